//! The checks that every configuration passes, wherever it came from.

use std::time::Duration;

use crate::{Address, ConfigError, Settings, Tls, Topology};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_ADDRESSES: usize = 1000;
const TLS_VERSIONS: [&str; 2] = ["TLSv1.2", "TLSv1.3"];

pub(crate) fn validate(settings: &Settings) -> Result<(), ConfigError> {
    topology(&settings.topology)?;
    tls(&settings.tls)?;
    durations(settings)?;
    require(settings.database <= i32::MAX.unsigned_abs(), "database", "must be at most 2147483647")?;
    require(settings.watchdog_batch_size > 0, "lockWatchdogBatchSize", "must be at least 1")?;
    require(
        settings.client_name.iter().flat_map(|name| name.bytes()).all(|b| b.is_ascii_graphic()),
        "clientName",
        "must be printable ASCII with no spaces, or Redis refuses it",
    )
}

fn require(holds: bool, key: &str, message: &str) -> Result<(), ConfigError> {
    holds.then_some(()).ok_or_else(|| ConfigError::at(key, message))
}

fn topology(topology: &Topology) -> Result<(), ConfigError> {
    let key = match topology {
        Topology::Single { .. } => return Ok(()),
        Topology::Sentinel { master_name, .. } => {
            require(!master_name.trim().is_empty(), "masterName", "is missing")?;
            "sentinelAddresses"
        }
        Topology::Cluster { .. } | Topology::Replicated { .. } => "nodeAddresses",
        Topology::MasterSlave { .. } => "masterAddress",
    };
    let mut secure = Vec::new();
    for address in topology.addresses() {
        match address {
            Address::Tcp { tls, .. } => secure.push(*tls),
            Address::Unix(_) => {
                return Err(ConfigError::at(key, "has a unix socket, which only a single server can use"));
            }
        }
    }
    require((1..=MAX_ADDRESSES).contains(&secure.len()), key, &format!("needs from 1 to {MAX_ADDRESSES} addresses"))?;
    require(
        secure.iter().all(|tls| *tls == secure[0]),
        key,
        "mixes redis:// and rediss://: use TLS for every address or for none",
    )
}

fn tls(tls: &Tls) -> Result<(), ConfigError> {
    require(
        tls.protocols.iter().all(|version| TLS_VERSIONS.contains(&version.as_str())),
        "sslProtocols",
        "can only name TLSv1.2 and TLSv1.3",
    )
}

fn durations(settings: &Settings) -> Result<(), ConfigError> {
    let watchdog = settings.watchdog_timeout.as_millis();
    if (1..1000).contains(&watchdog) {
        let message = format!(
            "is in milliseconds, and {watchdog} is too short to renew (the least is 1000): for {watchdog} seconds, write {watchdog}000"
        );
        return Err(ConfigError::at("lockWatchdogTimeout", message));
    }
    // Redis reads a zero `WAIT` timeout as "for ever", and a zero interval would spin.
    for (key, value, least) in [
        ("lockWatchdogTimeout", Some(settings.watchdog_timeout), 1000),
        ("connectTimeout", Some(settings.connect_timeout), 1),
        ("timeout", Some(settings.timeout), 1),
        ("retryDelay", Some(settings.retry_delay.longest()), 0),
        ("reconnectionDelay", Some(settings.reconnection_delay.longest()), 0),
        ("pingConnectionInterval", settings.ping_interval, 1),
        ("dnsMonitoringInterval", settings.dns_interval, 1),
        ("scanInterval", Some(settings.scan_interval), 1),
        ("fairLockWaitTimeout", Some(settings.fair_wait_timeout), 1),
        ("slavesSyncTimeout", Some(settings.replica_sync_timeout), 1),
    ] {
        if value.is_some_and(|value| value.as_millis() < least || value > DAY) {
            let message = format!("must be from {least} to {} milliseconds (24 hours)", DAY.as_millis());
            return Err(ConfigError::at(key, message));
        }
    }
    Ok(())
}
