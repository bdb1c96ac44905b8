use std::{borrow::Cow, collections::BTreeMap, fmt, sync::Arc};

/// Turns a lock's name into its Redis key. It must agree with the Java side's `nameMapper`.
#[derive(Clone, Default)]
pub struct NameMapper(Names);

#[derive(Clone, Default)]
enum Names {
    #[default]
    Identity,
    Prefix(String),
    Custom(Arc<dyn Fn(&str) -> String + Send + Sync>),
}

impl NameMapper {
    pub(crate) fn prefix(prefix: String) -> Self {
        Self(Names::Prefix(prefix))
    }

    pub(crate) fn custom(map: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        Self(Names::Custom(Arc::new(map)))
    }

    /// The key of the lock called `name`.
    pub fn map<'a>(&self, name: &'a str) -> Cow<'a, str> {
        match &self.0 {
            Names::Prefix(prefix) if !name.starts_with(prefix) => format!("{prefix}{name}").into(),
            Names::Identity | Names::Prefix(_) => name.into(),
            Names::Custom(map) => map(name).into(),
        }
    }
}

impl fmt::Debug for NameMapper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Names::Identity => f.write_str("Identity"),
            Names::Prefix(prefix) => write!(f, "Prefix({prefix:?})"),
            Names::Custom(_) => f.write_str("Custom"),
        }
    }
}

pub(crate) type HostPort = (String, u16);
type MapAddress = dyn Fn(&str, u16) -> HostPort + Send + Sync;

/// Turns the address that a server announces into one that this process can reach.
#[derive(Clone, Default)]
pub struct NatMapper(pub(crate) Nat);

#[derive(Clone, Default)]
pub(crate) enum Nat {
    #[default]
    Identity,
    Hosts(BTreeMap<String, String>),
    HostPorts(BTreeMap<HostPort, HostPort>),
    Custom(Arc<MapAddress>),
}

impl NatMapper {
    /// Where to connect for `host` and `port`. IPv6 hosts have no brackets.
    pub fn map(&self, host: &str, port: u16) -> (String, u16) {
        let announced = (host.to_owned(), port);
        match &self.0 {
            Nat::Identity => None,
            Nat::Hosts(hosts) => hosts.get(host).map(|host| (host.clone(), port)),
            Nat::HostPorts(addresses) => addresses.get(&announced).cloned(),
            Nat::Custom(map) => Some(map(host, port)),
        }
        .unwrap_or(announced)
    }
}

impl fmt::Debug for NatMapper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Nat::Identity => f.write_str("Identity"),
            Nat::Hosts(hosts) => hosts.fmt(f),
            Nat::HostPorts(addresses) => addresses.fmt(f),
            Nat::Custom(_) => f.write_str("Custom"),
        }
    }
}
