//! The settings in effect, under their names in `redisson.yaml`.

use std::time::Duration;

use redisson_lock::config::{Address, Settings, Topology, Verification};

use super::Findings;

pub(super) fn effective(settings: &Settings) -> Vec<(&'static str, String)> {
    let topology = match &settings.topology {
        Topology::Single { .. } => "single server".into(),
        Topology::Sentinel { master_name, .. } => format!("sentinel, master {master_name}"),
        Topology::Cluster { sharded_pubsub, .. } => format!("cluster, sharded pub/sub {sharded_pubsub:?}"),
        Topology::Replicated { .. } => "replicated".into(),
        Topology::MasterSlave { .. } => "master/slave".into(),
    };
    let time = |time: Duration| humantime::format_duration(time).to_string();
    let mut rows = vec![
        ("topology", topology),
        ("addresses", settings.topology.addresses().map(Address::to_string).collect::<Vec<_>>().join(", ")),
        ("database", settings.database.to_string()),
        ("username", settings.credentials.username.as_deref().unwrap_or("default").into()),
        ("password", if settings.credentials.password.is_some() { "set" } else { "none" }.into()),
        ("clientName", settings.client_name.as_deref().unwrap_or("none").into()),
        ("nameMapper", format!("{:?}", settings.name_mapper)),
        ("natMapper", format!("{:?}", settings.nat_mapper)),
        ("lockWatchdogTimeout", time(settings.watchdog_timeout)),
        ("fairLockWaitTimeout", time(settings.fair_wait_timeout)),
        ("checkLockSyncedSlaves", settings.check_synced_replicas.to_string()),
        ("slavesSyncTimeout", time(settings.replica_sync_timeout)),
        ("connectTimeout", time(settings.connect_timeout)),
        ("timeout", time(settings.timeout)),
        ("retryAttempts", settings.retry_attempts.to_string()),
        ("retryDelay", format!("{:?}", settings.retry_delay)),
    ];
    rows.extend(uses_tls(settings).then(|| ("sslVerificationMode", format!("{:?}", settings.tls.verification))));
    rows
}

fn uses_tls(settings: &Settings) -> bool {
    settings.topology.addresses().any(|address| matches!(address, Address::Tcp { tls: true, .. }))
}

pub(super) fn check(settings: &Settings) -> Findings {
    let mut found = Findings::about("settings");
    if uses_tls(settings) && settings.tls.verification == Verification::None {
        let advice = "Set sslVerificationMode to STRICT, and name the authority in sslTruststore.";
        found.warning("tls", "the server's certificate is not checked", advice);
    }
    if !settings.check_synced_replicas {
        let advice = "Set checkLockSyncedSlaves to true, or have the database check a fencing token.";
        found.warning("replicas", "an acquire succeeds even if no replica has it", advice);
    }
    found
}
