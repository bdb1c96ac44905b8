//! From Redisson's keys to calls on the builder.

use super::{
    classes,
    keys::{self, SECTIONS},
    placeholders::Unresolved,
    tree::{Kind, Node, at_line},
    value::{Fields, Value},
};
use crate::{Config, ConfigBuilder as Builder, ConfigError, Delay, ShardedPubSub, Verification, builder::Servers};

/// For each `key: reader => method`, passes the key's value to the builder if the key is there.
macro_rules! apply {
    ($builder:ident, $fields:ident, { $($key:literal: $read:expr => $set:ident,)* }) => {$(
        if let Some(value) = $fields.get($key, $read)? {
            $builder = $builder.$set(value);
        }
    )*};
}

pub(super) fn read(root: &Node, unresolved: &Unresolved) -> Result<Config, ConfigError> {
    if !matches!(root.kind, Kind::Map(_)) {
        return Err(at_line(root.line, "expected `key: value` pairs, with a space after each colon"));
    }
    let mut top = Value { key: "", node: root, unresolved }.fields()?;
    keys::check(&top, None)?;
    let chosen = server_section(&mut top)?;
    let mut section = chosen.fields()?;
    keys::check(&section, Some(chosen.key))?;

    let mut builder = connection(Config::builder(), &mut section, chosen.key)?;
    builder = identity(builder, &mut top, &mut section)?;
    builder = tls(builder, &mut top, &mut section)?;
    apply!(builder, top, {
        "lockWatchdogTimeout": Value::millis => watchdog_timeout,
        "lockWatchdogBatchSize": Value::count => watchdog_batch_size,
        "fairLockWaitTimeout": Value::millis => fair_wait_timeout,
        "checkLockSyncedSlaves": Value::flag => check_synced_replicas,
        "slavesSyncTimeout": Value::millis => replica_sync_timeout,
        "tcpKeepAlive": Value::flag => tcp_keepalive,
        "tcpNoDelay": Value::flag => tcp_nodelay,
    });
    // Last, because credentials in an address beat the configured ones.
    builder = builder.servers(servers(chosen.key, &mut section));

    // A blank key sets nothing, and may be the tail of a password that an unquoted comma split.
    let unused = |fields: Fields<'_>, prefix: &str| -> Vec<_> {
        let set = fields.0.into_values().filter(|value| !value.node.is_absent());
        set.map(|value| format!("{prefix}{}", value.key)).collect()
    };
    builder.ignored.extend(unused(section, &format!("{}.", chosen.key)));
    builder.ignored.extend(unused(top, ""));
    builder.build()
}

fn server_section<'a>(top: &mut Fields<'a>) -> Result<Value<'a>, ConfigError> {
    let names = SECTIONS.map(|(name, _)| name);
    match names.iter().filter_map(|name| top.take(name)).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        [first, second, ..] => Err(first.error(format!("and `{}` are both present: keep one", second.key))),
        [] => Err(ConfigError::new(format!("no server address is set: fill in one of {}", names.join(", ")))),
    }
}

fn servers(name: &str, section: &mut Fields<'_>) -> Result<Servers, ConfigError> {
    Ok(match name {
        "singleServerConfig" => Servers::Single(section.need("address")?.endpoint()?),
        "sentinelServersConfig" => Servers::Sentinel(
            section.need("masterName")?.text()?.to_owned(),
            section.need("sentinelAddresses")?.endpoints()?,
        ),
        "clusterServersConfig" => Servers::Cluster(section.need("nodeAddresses")?.endpoints()?),
        "replicatedServersConfig" => Servers::Replicated(section.need("nodeAddresses")?.endpoints()?),
        _ => Servers::MasterSlave(
            section.need("masterAddress")?.endpoint()?,
            section.get("slaveAddresses", Value::endpoints)?.unwrap_or_default(),
        ),
    })
}

fn connection(mut builder: Builder, section: &mut Fields<'_>, name: &str) -> Result<Builder, ConfigError> {
    let sharding = [("AUTO", ShardedPubSub::Auto), ("ON", ShardedPubSub::On), ("OFF", ShardedPubSub::Off)];
    for (key, set) in
        [("retryDelay", Builder::retry_delay as fn(_, _) -> _), ("reconnectionDelay", Builder::reconnection_delay)]
    {
        match section.get(key, classes::delay)? {
            Some(Some(delay)) => builder = set(builder, delay),
            Some(None) => builder.ignored.push(format!("{name}.{key}")),
            None => {}
        }
    }
    apply!(builder, section, {
        "database": Value::count => database,
        "clientName": Value::text => client_name,
        "connectTimeout": Value::millis => connect_timeout,
        "timeout": Value::millis => timeout,
        "retryAttempts": Value::count => retry_attempts,
        "retryInterval": |value| value.millis().map(Delay::Constant) => retry_delay,
        "pingConnectionInterval": Value::interval => ping_interval,
        "dnsMonitoringInterval": Value::interval => dns_interval,
        "scanInterval": Value::millis => scan_interval,
        "keepAlive": Value::flag => tcp_keepalive,
        "tcpNoDelay": Value::flag => tcp_nodelay,
        "natMapper": classes::nat_mapper => nat,
        "sentinelUsername": Value::text => sentinel_username,
        "sentinelPassword": Value::text => sentinel_password,
        "sentinelsDiscovery": Value::flag => sentinel_discovery,
        "shardedSubscriptionMode": |value| value.choice(&sharding) => sharded_pubsub,
    });
    Ok(builder)
}

/// Redisson 3 has these keys in the section, and Redisson 4 at the top level, where a value other
/// than the default wins.
fn identity<'a>(mut builder: Builder, top: &mut Fields<'a>, section: &mut Fields<'a>) -> Result<Builder, ConfigError> {
    for fields in [section, top] {
        apply!(builder, fields, {
            "username": Value::text => username,
            "password": Value::text => password,
        });
        if let Some(prefix) = fields.get("nameMapper", classes::name_prefix)?.flatten() {
            builder = builder.name_prefix(prefix);
        }
        fields.get("commandMapper", classes::command_mapper)?;
    }
    Ok(builder)
}

/// The two levels combine as in [`identity`].
fn tls<'a>(mut builder: Builder, top: &mut Fields<'a>, section: &mut Fields<'a>) -> Result<Builder, ConfigError> {
    let modes = [("STRICT", Verification::Strict), ("CA_ONLY", Verification::CaOnly), ("NONE", Verification::None)];
    if section.get("sslEnableEndpointIdentification", Value::flag)? == Some(false) {
        // Redisson 3.41 and later then check nothing, but the key only asks to skip the host name.
        builder = builder.tls_verification(Verification::CaOnly);
    }
    for fields in [&mut *section, &mut *top] {
        let mode = fields.get("sslVerificationMode", |value| value.choice(&modes))?;
        if let Some(mode) = mode.filter(|mode| *mode != Verification::Strict) {
            builder = builder.tls_verification(mode);
        }
        apply!(builder, fields, { "sslProtocols": Value::texts => tls_protocols, });
    }
    let mut either = |key: &str| {
        let inner = section.take(key);
        top.take(key).or(inner)
    };
    for (key, set) in
        [("sslTruststore", Builder::tls_truststore as fn(_, _, _) -> _), ("sslKeystore", Builder::tls_keystore)]
    {
        if let (Some(path), password) = (either(key), either(&format!("{key}Password"))) {
            builder = set(builder, path.path()?, password.map_or(Ok(""), Value::text)?);
        }
    }
    Ok(builder)
}
