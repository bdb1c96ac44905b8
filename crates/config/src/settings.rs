use std::{path::PathBuf, time::Duration};

use secrecy::SecretString;

use crate::{Address, Credentials, CredentialsProvider, Delay, NameMapper, NatMapper};

/// The checked values of a [`Config`](crate::Config). `Debug` hides passwords.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The servers, and how to find the master among them.
    pub topology: Topology,
    /// The database that holds the locks.
    pub database: u32,
    /// For the data servers. Sentinels have their own, in [`Topology::Sentinel`].
    pub credentials: Credentials,
    /// Asked on each connect, in place of `credentials`.
    pub credentials_provider: Option<CredentialsProvider>,
    /// Shown by `CLIENT LIST`.
    pub client_name: Option<String>,
    /// Applies to the addresses that ask for TLS.
    pub tls: Tls,
    /// The time allowed for opening a connection.
    pub connect_timeout: Duration,
    /// The time allowed for a reply.
    pub timeout: Duration,
    /// How often a failed call is tried again.
    pub retry_attempts: u32,
    /// The pause between those tries.
    pub retry_delay: Delay,
    /// The pause between tries to reconnect.
    pub reconnection_delay: Delay,
    /// How often connections are pinged. Never zero.
    pub ping_interval: Option<Duration>,
    /// How often host names are resolved again. Never zero.
    pub dns_interval: Option<Duration>,
    /// How often the topology is read again.
    pub scan_interval: Duration,
    /// `SO_KEEPALIVE`.
    pub tcp_keepalive: bool,
    /// `TCP_NODELAY`.
    pub tcp_nodelay: bool,
    /// The TTL of a hold with no explicit lease, from 1 s to 24 h. It is renewed every third of this.
    pub watchdog_timeout: Duration,
    /// The most locks that one call renews. At least 1.
    pub watchdog_batch_size: usize,
    /// How long a fair lock's queue keeps the place of a silent waiter.
    pub fair_wait_timeout: Duration,
    /// Whether an acquire that no replica acknowledges fails.
    pub check_synced_replicas: bool,
    /// How long an acquire waits for replicas. Never zero.
    pub replica_sync_timeout: Duration,
    /// From a lock's name to its key.
    pub name_mapper: NameMapper,
    /// From an announced address to a reachable one.
    pub nat_mapper: NatMapper,
    /// Do all I/O and timers on the library's thread, for runtimes with paused or no timers.
    pub dedicated_io: bool,
}

/// The servers of a deployment. Its addresses all use TLS or none does.
#[derive(Clone, Debug)]
pub enum Topology {
    /// One server, or one endpoint of a managed service.
    Single {
        /// The only place where a unix socket is allowed.
        address: Address,
    },
    /// A master that Redis Sentinel names.
    Sentinel {
        /// The name under which the sentinels monitor it.
        master_name: String,
        /// At least one.
        sentinels: Vec<Address>,
        /// Only what was set for the sentinels themselves. If this has no password, a sentinel
        /// that demands one is to be sent the data servers' password, as in Redisson.
        sentinel_credentials: Credentials,
        /// Whether to also use the sentinels that these know.
        discovery: bool,
    },
    /// Redis Cluster.
    Cluster {
        /// At least one node to ask for the others.
        seeds: Vec<Address>,
        /// Which flavour of pub/sub announces releases.
        sharded_pubsub: ShardedPubSub,
    },
    /// A fixed set of nodes, of which any one may be the master.
    Replicated {
        /// At least one.
        nodes: Vec<Address>,
    },
    /// A fixed master.
    MasterSlave {
        /// Holds the locks.
        master: Address,
        /// May be empty.
        replicas: Vec<Address>,
    },
}

impl Topology {
    /// Every configured address.
    pub fn addresses(&self) -> impl Iterator<Item = &Address> {
        let (first, rest) = match self {
            Self::Single { address } => (Some(address), &[][..]),
            Self::MasterSlave { master, replicas } => (Some(master), &replicas[..]),
            Self::Sentinel { sentinels: all, .. }
            | Self::Cluster { seeds: all, .. }
            | Self::Replicated { nodes: all } => (None, &all[..]),
        };
        first.into_iter().chain(rest)
    }
}

/// Whether a cluster uses `SPUBLISH` and `SSUBSCRIBE`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ShardedPubSub {
    /// Both flavours, because Java's choice depends on its version.
    #[default]
    Auto,
    /// Sharded only.
    On,
    /// Classic only.
    Off,
}

/// Trust and identity for `rediss://` addresses.
#[derive(Clone, Debug, Default)]
pub struct Tls {
    /// What is checked of the server's certificate.
    pub verification: Verification,
    /// The authorities to trust, in place of the system's.
    pub truststore: Option<Store>,
    /// The client's certificate chain, and its key unless `private_key` is set.
    pub keystore: Option<Store>,
    /// A PEM file with the key for `keystore`.
    pub private_key: Option<PathBuf>,
    /// The versions allowed, `TLSv1.2` and `TLSv1.3`. Empty allows both.
    pub protocols: Vec<String>,
}

/// What is checked of a server's certificate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verification {
    /// Its authority and its host name.
    #[default]
    Strict,
    /// Its authority only.
    CaOnly,
    /// Nothing: anyone on the path can pose as the server.
    None,
}

/// A PEM file, or a JKS or PKCS#12 store. It is opened on connecting.
#[derive(Clone, Debug)]
pub struct Store {
    /// Absolute, or relative to the working directory.
    pub path: PathBuf,
    /// Opens a JKS or PKCS#12 store.
    pub password: Option<SecretString>,
}
