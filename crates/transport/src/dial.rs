//! Opens connections: socket, TLS, credentials, database and name.

use std::sync::Arc;

use fred::{
    clients::Client,
    error::{Error, ErrorKind},
    interfaces::{ClientLike, EventInterface},
    socket2::TcpKeepalive,
    types::config::{Config, ConnectionConfig, PerformanceConfig, Server, ServerConfig, TcpConfig},
};
use futures_util::FutureExt;
use redisson_lock_config::{Address, Credentials, ExposeSecret, Settings, Topology};
use tokio::{task::spawn_blocking, time::timeout};

use crate::{Command, Connection, Failure, connection::cause, tls::TlsCache};

/// The role of connections that receive messages.
pub(crate) const SUBSCRIBER: &str = "subscriber";
/// Messages that a subscriber may be behind before it loses some.
const MESSAGE_BACKLOG: usize = 1024;

pub(crate) struct Dialer {
    pub(crate) settings: Arc<Settings>,
    name: String,
    tls: Arc<TlsCache>,
}

impl Dialer {
    pub(crate) fn new(settings: Arc<Settings>, client_id: &str) -> Self {
        let prefix = settings.client_name.as_deref().unwrap_or("redisson-lock");
        let name = format!("{prefix}:{client_id}");
        Self { settings, name, tls: Arc::default() }
    }

    /// Where to reach a server that another one announced.
    pub(crate) fn announced(&self, host: &str, port: u16) -> Address {
        let (host, port) = self.settings.nat_mapper.map(host, port);
        let tls = self.settings.topology.addresses().any(|address| matches!(address, Address::Tcp { tls: true, .. }));
        Address::Tcp { host, port, tls }
    }

    /// Connects to a data server.
    pub(crate) async fn open(&self, address: &Address, role: &str) -> Result<Connection, Failure> {
        self.in_time(address, async {
            let connection = self.dial(address, self.credentials().await?, role).await?;
            let database = self.settings.database;
            if database != 0 {
                let selected = connection.call(Command::new("SELECT", &[&database.to_string()])).await;
                selected.map_err(|failure| {
                    let text = format!("cannot select database {database} on {address}: {failure}").into();
                    match failure {
                        Failure::Refused(why) if !why.starts_with("BUSY") => Failure::Rejected(text),
                        _ => Failure::NotSent(text),
                    }
                })?;
            }
            Ok(connection)
        })
        .await
    }

    /// Connects to a sentinel. It gets the data servers' password only if it demands one and has none of its own.
    pub(crate) async fn open_sentinel(&self, address: &Address, role: &str) -> Result<Connection, Failure> {
        let own = match &self.settings.topology {
            Topology::Sentinel { sentinel_credentials, .. } => sentinel_credentials.clone(),
            _ => Credentials::default(),
        };
        self.in_time(address, async {
            match self.dial(address, own.clone(), role).await {
                Err(Failure::Rejected(why)) if own.password.is_none() && why.contains("NOAUTH") => {
                    let password = self.credentials().await?.password;
                    self.dial(address, Credentials { password, ..own }, role).await
                }
                other => other,
            }
        })
        .await
    }

    /// Bounds a step of connecting by `connect_timeout`.
    pub(crate) async fn in_time<T>(
        &self,
        address: &Address,
        step: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let limit = self.settings.connect_timeout;
        timeout(limit, step).await.unwrap_or_else(|_| {
            Err(Failure::NotSent(format!("cannot connect to {address}: no answer in {limit:?}").into()))
        })
    }

    async fn credentials(&self) -> Result<Credentials, Failure> {
        let Some(provider) = self.settings.credentials_provider.clone() else {
            return Ok(self.settings.credentials.clone());
        };
        let fetched = spawn_blocking(move || provider.get()).await.unwrap_or_else(|_| Err("it panicked".into()));
        fetched.map_err(|why| Failure::NotSent(format!("the credentials provider failed: {why}").into()))
    }

    async fn dial(&self, address: &Address, credentials: Credentials, role: &str) -> Result<Connection, Failure> {
        let mut config = Config {
            username: credentials.username,
            password: credentials.password.map(|password| password.expose_secret().to_owned()),
            ..Config::default()
        };
        match address {
            Address::Tcp { host, port, tls } => {
                config.server = ServerConfig::Centralized { server: Server::new(host.as_str(), *port) };
                if *tls {
                    let (cache, settings) = (self.tls.clone(), self.settings.clone());
                    let loaded = spawn_blocking(move || cache.get(&settings)).await;
                    let loaded = loaded.map_err(|why| Failure::NotSent(why.to_string().into()))?;
                    config.tls = Some(loaded.map_err(|why| Failure::Rejected(why.into()))?.into());
                }
            }
            Address::Unix(path) => config.server = ServerConfig::Unix { path: path.clone() },
        }
        let performance = PerformanceConfig {
            broadcast_channel_capacity: if role == SUBSCRIBER { MESSAGE_BACKLOG } else { 2 },
            ..PerformanceConfig::default()
        };
        let client = Client::new(config, Some(performance), Some(self.connection_config()), None);

        // `init` would leave its task running if this future were dropped.
        let (mut connected, mut failed) = (client.reconnect_rx(), client.error_rx());
        let task = client.connect();
        let connection = Connection::supervise(client, task);
        tokio::select! {
            biased;
            Ok((error, _)) = failed.recv() => return Err(failure(address, &error)),
            _ = connected.recv() => {}
            () = connection.0.ended() => return Err(failure(address, &Error::new_canceled())),
        }
        // The name is a courtesy to operators, so its reply is not awaited.
        let _ = connection.call(Command::new("CLIENT", &["SETNAME", &format!("{}:{role}", self.name)])).now_or_never();
        Ok(connection)
    }

    fn connection_config(&self) -> ConnectionConfig {
        ConnectionConfig {
            // Zero turns fred's timers off. `in_time` bounds the whole.
            connection_timeout: std::time::Duration::ZERO,
            internal_command_timeout: std::time::Duration::ZERO,
            max_command_attempts: 1,
            max_redirections: 0,
            reconnect_errors: Vec::new(),
            tcp: TcpConfig {
                nodelay: Some(self.settings.tcp_nodelay),
                keepalive: self.settings.tcp_keepalive.then(TcpKeepalive::new),
                ..TcpConfig::default()
            },
            ..ConnectionConfig::default()
        }
    }
}

fn failure(address: &Address, error: &Error) -> Failure {
    /// Redis's words and rustls's for a fault in the settings.
    const LASTING: [&str; 6] = ["NOPERM", "DENIED", "AUTH", "InvalidCertificate", "AlertReceived", "InvalidMessage"];
    let why = cause(error);
    let text = format!("cannot connect to {address}: {why}").into();
    if matches!(error.kind(), ErrorKind::Auth | ErrorKind::Tls) || LASTING.iter().any(|word| why.contains(word)) {
        Failure::Rejected(text)
    } else {
        Failure::NotSent(text)
    }
}
