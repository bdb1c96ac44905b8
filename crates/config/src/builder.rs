use std::{error::Error, path::PathBuf, sync::Arc, time::Duration};

use secrecy::ExposeSecret;

use crate::{
    Address, Config, ConfigError, Credentials, CredentialsProvider, Delay, NameMapper, NatMapper, Settings,
    ShardedPubSub, Store, Tls, Topology, Verification,
    address::{Dialect, Endpoint, REDIS_PORT, SENTINEL_PORT},
    credentials::present,
    mapper::Nat,
    validate::validate,
};

/// Collects settings; [`build`](Self::build) checks them. Of two calls for one setting, the later wins.
///
/// Credentials and a database in an address count as calls made at that point.
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until `build` is called"]
pub struct ConfigBuilder {
    settings: Settings,
    // These wait for `build`, so that they can be set before or after the topology.
    topology: Option<Result<Topology, ConfigError>>,
    sentinel_credentials: Credentials,
    sentinel_discovery: bool,
    sharded_pubsub: ShardedPubSub,
    scan_interval: Option<Duration>,
    pub(crate) ignored: Vec<String>,
}

/// A topology whose addresses still carry what their URLs said.
pub(crate) enum Servers {
    Single(Endpoint),
    Sentinel(String, Vec<Endpoint>),
    Cluster(Vec<Endpoint>),
    Replicated(Vec<Endpoint>),
    MasterSlave(Endpoint, Vec<Endpoint>),
}

impl Default for ConfigBuilder {
    fn default() -> Self {
        let ms = Duration::from_millis;
        Self {
            settings: Settings {
                topology: Topology::Replicated { nodes: Vec::new() },
                database: 0,
                credentials: Credentials::default(),
                credentials_provider: None,
                client_name: None,
                tls: Tls::default(),
                connect_timeout: ms(10_000),
                timeout: ms(3000),
                retry_attempts: 4,
                retry_delay: Delay::EqualJitter { base: ms(1000), max: ms(2000) },
                reconnection_delay: Delay::EqualJitter { base: ms(100), max: ms(10_000) },
                ping_interval: Some(ms(30_000)),
                dns_interval: Some(ms(5000)),
                scan_interval: ms(1000),
                tcp_keepalive: true,
                tcp_nodelay: true,
                watchdog_timeout: ms(30_000),
                watchdog_batch_size: 100,
                fair_wait_timeout: ms(300_000),
                check_synced_replicas: true,
                replica_sync_timeout: ms(1000),
                name_mapper: NameMapper::default(),
                nat_mapper: NatMapper::default(),
                dedicated_io: false,
            },
            topology: None,
            sentinel_credentials: Credentials::default(),
            sentinel_discovery: true,
            sharded_pubsub: ShardedPubSub::Auto,
            scan_interval: None,
            ignored: Vec::new(),
        }
    }
}

impl From<Config> for ConfigBuilder {
    fn from(Config { settings, ignored }: Config) -> Self {
        let mut builder = Self::default();
        match &settings.topology {
            Topology::Sentinel { sentinel_credentials, discovery, .. } => {
                builder.sentinel_credentials = sentinel_credentials.clone();
                builder.sentinel_discovery = *discovery;
            }
            Topology::Cluster { sharded_pubsub, .. } => builder.sharded_pubsub = *sharded_pubsub,
            _ => {}
        }
        Self {
            topology: Some(Ok(settings.topology.clone())),
            scan_interval: Some(settings.scan_interval),
            settings,
            ignored,
            ..builder
        }
    }
}

/// Defines methods that store their argument in one field.
macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident($arg:ident: $type:ty) => $($field:ident).+ = $value:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $arg: $type) -> Self {
            self.$($field).+ = $value;
            self
        }
    )*};
}

impl ConfigBuilder {
    /// One server, such as `redis://host:6379/2` or `redis+uds:///run/redis.sock`.
    pub fn single(self, address: impl AsRef<str>) -> Self {
        self.servers(endpoint("address", address, REDIS_PORT).map(Servers::Single))
    }

    /// The master that these sentinels know as `master_name`. Credentials in their addresses are the sentinels' own.
    pub fn sentinel(self, master_name: impl Into<String>, sentinels: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let sentinels = endpoints("sentinelAddresses", sentinels, SENTINEL_PORT);
        self.servers(sentinels.map(|all| Servers::Sentinel(master_name.into(), all)))
    }

    /// The cluster that these nodes belong to.
    pub fn cluster(self, seeds: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.servers(endpoints("nodeAddresses", seeds, REDIS_PORT).map(Servers::Cluster))
    }

    /// Whichever of these nodes is the master.
    pub fn replicated(self, nodes: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.servers(endpoints("nodeAddresses", nodes, REDIS_PORT).map(Servers::Replicated))
    }

    /// A fixed master and its replicas.
    pub fn master_slave(self, master: impl AsRef<str>, replicas: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.servers(
            endpoint("masterAddress", master, REDIS_PORT).and_then(|master| {
                Ok(Servers::MasterSlave(master, endpoints("slaveAddresses", replicas, REDIS_PORT)?))
            }),
        )
    }

    setters! {
        /// The database that holds the locks. Default 0.
        database(index: u32) => settings.database = index;
        /// The ACL user. Empty is none.
        username(name: impl Into<String>) => settings.credentials.username = present(name);
        /// The password. Empty is none.
        password(password: impl Into<String>) => settings.credentials.password = present(password);
        /// Fetches the credentials on each connect, in place of a fixed user and password. It may block.
        credentials_provider(get: impl Fn() -> Result<Credentials, Box<dyn Error + Send + Sync>> + Send + Sync + 'static)
            => settings.credentials_provider = Some(CredentialsProvider::new(get));
        /// The ACL user on the sentinels.
        sentinel_username(name: impl Into<String>) => sentinel_credentials.username = present(name);
        /// The sentinels' password, if it differs from the data servers'.
        sentinel_password(password: impl Into<String>) => sentinel_credentials.password = present(password);
        /// Whether to also use the sentinels that the listed ones know. Default true.
        sentinel_discovery(on: bool) => sentinel_discovery = on;
        /// A cluster's flavour of pub/sub. Default both.
        sharded_pubsub(mode: ShardedPubSub) => sharded_pubsub = mode;
        /// The name that `CLIENT LIST` shows.
        client_name(name: impl Into<String>) => settings.client_name = present(name);
        /// The time allowed for opening a connection. Default 10 s.
        connect_timeout(limit: Duration) => settings.connect_timeout = limit;
        /// The time allowed for a reply. Default 3 s.
        timeout(limit: Duration) => settings.timeout = limit;
        /// How often a failed call is tried again. Default 4.
        retry_attempts(count: u32) => settings.retry_attempts = count;
        /// The pause between those tries. Default equal jitter, 1 s to 2 s.
        retry_delay(delay: Delay) => settings.retry_delay = delay;
        /// The pause between tries to reconnect. Default equal jitter, 100 ms to 10 s.
        reconnection_delay(delay: Delay) => settings.reconnection_delay = delay;
        /// How often connections are pinged, or `None` for never. Default 30 s.
        ping_interval(every: impl Into<Option<Duration>>) => settings.ping_interval = every.into();
        /// How often host names are resolved again, or `None` for never. Default 5 s.
        dns_interval(every: impl Into<Option<Duration>>) => settings.dns_interval = every.into();
        /// How often the topology is read again. Default 5 s in a cluster, otherwise 1 s.
        scan_interval(every: Duration) => scan_interval = Some(every);
        /// `SO_KEEPALIVE`. Default true.
        tcp_keepalive(on: bool) => settings.tcp_keepalive = on;
        /// `TCP_NODELAY`. Default true.
        tcp_nodelay(on: bool) => settings.tcp_nodelay = on;
        /// The TTL of a hold with no explicit lease, from 1 s to 24 h. Default 30 s.
        watchdog_timeout(ttl: Duration) => settings.watchdog_timeout = ttl;
        /// The most locks that one call renews. Default 100.
        watchdog_batch_size(locks: usize) => settings.watchdog_batch_size = locks;
        /// How long a fair lock's queue keeps the place of a silent waiter. Default 5 min.
        fair_wait_timeout(limit: Duration) => settings.fair_wait_timeout = limit;
        /// Whether an acquire that no replica acknowledges fails. Default true.
        check_synced_replicas(on: bool) => settings.check_synced_replicas = on;
        /// How long an acquire waits for replicas. Default 1 s.
        replica_sync_timeout(limit: Duration) => settings.replica_sync_timeout = limit;
        /// Redisson's `PrefixNameMapper`: prepends `prefix` to each name that doesn't start with it.
        name_prefix(prefix: impl Into<String>) => settings.name_mapper = NameMapper::prefix(prefix.into());
        /// Turns a lock's name into its key. It must do exactly what the Java side's `nameMapper` does.
        name_mapper(map: impl Fn(&str) -> String + Send + Sync + 'static) => settings.name_mapper = NameMapper::custom(map);
        /// Turns a host and port that a server announces into ones that this process can reach.
        nat_mapper(map: impl Fn(&str, u16) -> (String, u16) + Send + Sync + 'static)
            => settings.nat_mapper = NatMapper(Nat::Custom(Arc::new(map)));
        /// Does all I/O and timers on the library's thread, for runtimes with paused or no timers. Default false.
        dedicated_io(on: bool) => settings.dedicated_io = on;
        /// What is checked of the server's certificate. Default its authority and host name.
        tls_verification(mode: Verification) => settings.tls.verification = mode;
        /// The TLS versions allowed, of `TLSv1.2` and `TLSv1.3`. Default both.
        tls_protocols(versions: impl IntoIterator<Item: Into<String>>)
            => settings.tls.protocols = versions.into_iter().map(Into::into).collect();
    }

    /// Trusts the authorities in a PEM file, in place of the system's.
    pub fn tls_ca_pem(self, path: impl Into<PathBuf>) -> Self {
        self.tls_truststore(path, "")
    }

    /// Presents the client certificate and key in these PEM files, which may be one file.
    pub fn tls_client_pem(self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        let mut builder = self.tls_keystore(certificate, "");
        builder.settings.tls.private_key = Some(key.into());
        builder
    }

    /// Trusts the authorities in a JKS or PKCS#12 store. An empty password is none.
    pub fn tls_truststore(mut self, path: impl Into<PathBuf>, password: impl Into<String>) -> Self {
        self.settings.tls.truststore = Some(Store { path: path.into(), password: present(password) });
        self
    }

    /// Presents the client certificate and key in a JKS or PKCS#12 store. An empty password is none.
    pub fn tls_keystore(mut self, path: impl Into<PathBuf>, password: impl Into<String>) -> Self {
        self.settings.tls.keystore = Some(Store { path: path.into(), password: present(password) });
        self.settings.tls.private_key = None;
        self
    }

    /// Checks the settings.
    ///
    /// # Errors
    /// If no server was given, an address is malformed or a value is out of range. The error names
    /// the setting as `redisson.yaml` spells it.
    pub fn build(self) -> Result<Config, ConfigError> {
        let mut settings = self.settings;
        settings.topology = self.topology.ok_or_else(|| {
            ConfigError::new("no server is set: call `single`, `sentinel`, `cluster`, `replicated` or `master_slave`")
        })??;
        match &mut settings.topology {
            Topology::Sentinel { sentinel_credentials, discovery, .. } => {
                *sentinel_credentials = self.sentinel_credentials;
                *discovery = self.sentinel_discovery;
            }
            Topology::Cluster { sharded_pubsub, .. } => {
                *sharded_pubsub = self.sharded_pubsub;
                settings.scan_interval = Duration::from_secs(5);
            }
            _ => {}
        }
        settings.scan_interval = self.scan_interval.unwrap_or(settings.scan_interval);
        validate(&settings)?;
        Ok(Config { settings, ignored: self.ignored })
    }

    pub(crate) fn nat(mut self, nat: Nat) -> Self {
        self.settings.nat_mapper = NatMapper(nat);
        self
    }

    pub(crate) fn servers(mut self, servers: Result<Servers, ConfigError>) -> Self {
        self.topology = Some(servers.and_then(|servers| self.adopt(servers)));
        self
    }

    /// Moves the credentials and database out of the addresses.
    fn adopt(&mut self, servers: Servers) -> Result<Topology, ConfigError> {
        let mut carried = Carried::default();
        let topology = match servers {
            Servers::Single(server) => Topology::Single { address: carried.take("address", server)? },
            Servers::Sentinel(master_name, sentinels) => Topology::Sentinel {
                master_name,
                sentinels: carried.take_all("sentinelAddresses", sentinels)?,
                sentinel_credentials: Credentials::default(),
                discovery: true,
            },
            Servers::Cluster(seeds) => Topology::Cluster {
                seeds: carried.take_all("nodeAddresses", seeds)?,
                sharded_pubsub: ShardedPubSub::Auto,
            },
            Servers::Replicated(nodes) => Topology::Replicated { nodes: carried.take_all("nodeAddresses", nodes)? },
            Servers::MasterSlave(master, replicas) => Topology::MasterSlave {
                master: carried.take("masterAddress", master)?,
                replicas: carried.take_all("slaveAddresses", replicas)?,
            },
        };
        match topology {
            Topology::Sentinel { .. } => self.sentinel_credentials.overlay(carried.credentials),
            _ => self.settings.credentials.overlay(carried.credentials),
        }
        self.settings.database = carried.database.unwrap_or(self.settings.database);
        Ok(topology)
    }
}

fn endpoint(key: &str, text: impl AsRef<str>, port: u16) -> Result<Endpoint, ConfigError> {
    Endpoint::parse(key, text.as_ref(), Dialect::Url(port))
}

fn endpoints(key: &str, texts: impl IntoIterator<Item: AsRef<str>>, port: u16) -> Result<Vec<Endpoint>, ConfigError> {
    texts.into_iter().map(|text| endpoint(key, text, port)).collect()
}

/// What a topology's addresses say besides host and port. They must agree on it.
#[derive(Default)]
struct Carried {
    credentials: Credentials,
    database: Option<u32>,
}

impl Carried {
    fn take(&mut self, key: &str, endpoint: Endpoint) -> Result<Address, ConfigError> {
        fn differ<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
            a.zip(b).is_some_and(|(a, b)| a != b)
        }
        if !endpoint.query.is_empty() {
            return Err(ConfigError::at(key, "has options after a ?, which only `Config::from_url` reads"));
        }
        let database = present::<String>(endpoint.path).map(|path| path.parse()).transpose();
        let database = database.map_err(|_| ConfigError::at(key, "has a path that is not a database number"))?;
        let (old, new) = (&self.credentials, &endpoint.credentials);
        if differ(self.database, database)
            || differ(old.username.as_ref(), new.username.as_ref())
            || differ(
                old.password.as_ref().map(ExposeSecret::expose_secret),
                new.password.as_ref().map(ExposeSecret::expose_secret),
            )
        {
            return Err(ConfigError::at(key, "has addresses with different credentials or databases"));
        }
        self.database = database.or(self.database);
        self.credentials.overlay(endpoint.credentials);
        Ok(endpoint.address)
    }

    fn take_all(&mut self, key: &str, endpoints: Vec<Endpoint>) -> Result<Vec<Address>, ConfigError> {
        endpoints.into_iter().map(|endpoint| self.take(key, endpoint)).collect()
    }
}
