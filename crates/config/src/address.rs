//! Server addresses. An error never quotes one, because a mistyped address can have its password
//! in any position.

use std::{fmt, path::PathBuf};

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use crate::{ConfigError, Credentials};

pub(crate) const REDIS_PORT: u16 = 6379;
pub(crate) const SENTINEL_PORT: u16 = 26379;

/// Where a server listens. It never holds credentials.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    /// `redis://host:port` or `rediss://host:port`.
    Tcp {
        /// A name or an IP address. IPv6 has no brackets.
        host: String,
        /// Never zero.
        port: u16,
        /// Whether to use TLS.
        tls: bool,
    },
    /// `redis+uds:///path`.
    Unix(PathBuf),
}

impl Address {
    /// Reads the server out of a URL, leaving its credentials and database aside.
    ///
    /// # Errors
    /// If the scheme is unknown, or the host or port is malformed.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        Ok(Endpoint::parse("address", text, Dialect::Url(REDIS_PORT))?.address)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port, tls } => {
                let scheme = if *tls { "rediss" } else { "redis" };
                if host.contains(':') {
                    write!(f, "{scheme}://[{host}]:{port}")
                } else {
                    write!(f, "{scheme}://{host}:{port}")
                }
            }
            Self::Unix(path) => write!(f, "redis+uds://{}", path.display()),
        }
    }
}

/// Redisson reads an address differently from other Redis clients.
#[derive(Clone, Copy)]
pub(crate) enum Dialect {
    /// As any Redis client, with this default port.
    Url(u16),
    /// The port is required, and `+` in credentials is a space.
    Redisson,
}

/// An address with everything else that its URL carried.
pub(crate) struct Endpoint {
    pub(crate) address: Address,
    pub(crate) credentials: Credentials,
    /// Without its leading slash. Empty for a unix socket.
    pub(crate) path: String,
    pub(crate) query: Vec<(String, String)>,
}

impl Endpoint {
    pub(crate) fn parse(key: &str, text: &str, dialect: Dialect) -> Result<Self, ConfigError> {
        Self::read(text.trim(), dialect).map_err(|why| ConfigError::at(key, why))
    }

    fn read(text: &str, dialect: Dialect) -> Result<Self, String> {
        const ESCAPE: &str = "in a password, write / ? # as %2F %3F %23";
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let tls = match scheme.to_ascii_lowercase().as_str() {
            "redis" | "valkey" => false,
            "rediss" | "valkeys" => true,
            "redis+uds" | "valkey+uds" | "redis+unix" | "unix" => return Self::socket(rest),
            _ => return Err("must start with redis://, rediss:// or redis+uds://".into()),
        };
        let url = Url::parse(text).map_err(|why| format!("is malformed: {why} ({ESCAPE})"))?;
        // An unescaped `/` ends the host early, which would turn credentials into a host and port.
        if url[url::Position::BeforePath..].contains('@') || url.fragment().is_some() {
            return Err(format!("has an @ or # after its host ({ESCAPE})"));
        }
        let host = match url.host() {
            Some(Host::Ipv6(ip)) => ip.to_string(),
            Some(Host::Domain(name)) if is_host_name(name) => name.to_owned(),
            _ => return Err("needs one host name or IP address".into()),
        };
        let port = match (url.port(), dialect) {
            (Some(port @ 1..), _) | (None, Dialect::Url(port)) => port,
            _ => return Err("needs a port from 1 to 65535, as in redis://host:6379".into()),
        };
        let (username, password) = match url.password() {
            Some(password) => (url.username(), password),
            // `Url` reads `user:@host` and `password@host` alike.
            None if rest.contains(":@") => (url.username(), ""),
            None => ("", url.username()),
        };
        Ok(Self {
            address: Address::Tcp { host, port, tls },
            credentials: Credentials::new(&decode(username, dialect)?, &decode(password, dialect)?),
            path: url.path().trim_matches('/').to_owned(),
            query: url.query_pairs().into_owned().collect(),
        })
    }

    fn socket(rest: &str) -> Result<Self, String> {
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        if path.is_empty() || (!path.starts_with('/') && path.contains('@')) {
            return Err("needs a socket's path and no credentials, as in redis+uds:///run/redis.sock".into());
        }
        Ok(Self {
            address: Address::Unix(path.into()),
            credentials: Credentials::default(),
            path: String::new(),
            query: url::form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
        })
    }
}

pub(crate) fn is_host_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._".contains(&b))
}

fn decode(text: &str, dialect: Dialect) -> Result<String, String> {
    let text = match dialect {
        Dialect::Redisson => text.replace('+', " "),
        Dialect::Url(_) => text.to_owned(),
    };
    let decoded = percent_decode_str(&text).decode_utf8();
    decoded.map(String::from).map_err(|_| "has credentials that are not UTF-8 once decoded (write % as %25)".into())
}
