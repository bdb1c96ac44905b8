//! Where each key belongs, and which unknown keys are slips that must not pass in silence.

use super::{
    tree::{Node, at_line},
    value::Fields,
};
use crate::ConfigError;

const MAX_KEYS: usize = 256;

/// Each server section, with the keys that it takes besides `ANY_SECTION` and `EITHER_LEVEL`.
pub(super) const SECTIONS: [(&str, &str); 5] = [
    ("singleServerConfig", "address"),
    (
        "sentinelServersConfig",
        "sentinelAddresses masterName sentinelUsername sentinelPassword sentinelsDiscovery scanInterval natMapper",
    ),
    ("clusterServersConfig", "nodeAddresses shardedSubscriptionMode scanInterval natMapper"),
    ("replicatedServersConfig", "nodeAddresses scanInterval natMapper"),
    ("masterSlaveServersConfig", "masterAddress slaveAddresses"),
];
const TOP_LEVEL: &str = "lockWatchdogTimeout lockWatchdogBatchSize fairLockWaitTimeout checkLockSyncedSlaves slavesSyncTimeout tcpKeepAlive";
const ANY_SECTION: &str = "database connectTimeout timeout retryAttempts retryInterval retryDelay reconnectionDelay \
    pingConnectionInterval dnsMonitoringInterval clientName keepAlive sslEnableEndpointIdentification";
const EITHER_LEVEL: &str = "username password nameMapper commandMapper tcpNoDelay sslVerificationMode sslTruststore \
    sslTruststorePassword sslKeystore sslKeystorePassword sslProtocols";

/// Real keys of Redisson's that would otherwise pass for slips.
const LOOKALIKES: [&str; 4] = ["pingTimeout", "reconnectionTimeout", "reliableTopicWatchdogTimeout", "sslKeystoreType"];

/// What other clients call these settings.
const SYNONYMS: [(&str, &str); 6] = [
    ("address", "host hostname port url uri addr ssl tls"),
    ("database", "db dbindex databaseindex"),
    ("username", "user"),
    ("password", "pass passwd pwd auth requirepass"),
    ("nameMapper", "prefix keyprefix nameprefix namespace"),
    ("masterName", "master"),
];

fn has(list: &str, key: &str) -> bool {
    list.split(' ').any(|known| known == key)
}

fn known() -> impl Iterator<Item = &'static str> {
    let sections = SECTIONS.iter().flat_map(|(section, keys)| [*section, *keys]);
    [TOP_LEVEL, ANY_SECTION, EITHER_LEVEL].into_iter().chain(sections).flat_map(|list| list.split(' '))
}

/// Refuses slips and misplaced keys among `fields`, which are those of `section` or else of the top level.
pub(super) fn check(fields: &Fields<'_>, section: Option<&str>) -> Result<(), ConfigError> {
    if fields.0.len() > MAX_KEYS {
        return Err(ConfigError::new(format!(
            "a level of the configuration has more than the limit of {MAX_KEYS} keys"
        )));
    }
    for (&key, value) in &fields.0 {
        let line = value.node.line;
        // Such a key is not quoted, because `password:secret` and `{password: sec,ret}` both make one.
        if key.len() > 64 || !key.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b)) {
            return Err(at_line(line, "a key has a stray character, or no space after its colon"));
        }
        if known().any(|known| known == key) {
            place(key, section)?;
        } else if let Some(meant) = meant(key) {
            let unknown = format!("on line {line} is not a Redisson key: did you mean `{meant}`?");
            return Err(ConfigError::at(key, unknown));
        } else if key.ends_with("ServersConfig") {
            return Err(ConfigError::at(key, "is a kind of deployment that is not supported"));
        } else if let Some(buried) = buried(value.node).filter(|_| !key.starts_with("x-")) {
            return Err(ConfigError::at(buried, format!("has no effect inside `{key}`: check its indentation")));
        }
    }
    Ok(())
}

fn place(key: &str, section: Option<&str>) -> Result<(), ConfigError> {
    let top = has(TOP_LEVEL, key) || SECTIONS.iter().any(|(name, _)| *name == key);
    let owners: Vec<_> = SECTIONS.iter().filter(|(_, keys)| has(keys, key)).map(|(name, _)| *name).collect();
    let why = match section {
        _ if has(EITHER_LEVEL, key) => return Ok(()),
        None if top => return Ok(()),
        None => "belongs inside the server section, such as `singleServerConfig`, not at the top level".to_owned(),
        Some(section) if top => format!("belongs at the top level, not inside `{section}`"),
        Some(section) if owners.is_empty() || owners.contains(&section) => return Ok(()),
        Some(section) => format!("belongs in `{}`, not in `{section}`", owners.join("` or `")),
    };
    Err(ConfigError::at(key, why))
}

fn buried(node: &Node) -> Option<&str> {
    node.entries().find_map(|(key, child)| known().find(|known| *known == key).or_else(|| buried(child)))
}

/// The known key that this unknown one looks like.
fn meant(key: &str) -> Option<&'static str> {
    if LOOKALIKES.contains(&key) {
        return None;
    }
    let key = key.rsplit('.').next()?.replace(['-', '_'], "").to_ascii_lowercase();
    let bare = ["ms", "millis", "seconds"].iter().find_map(|unit| key.strip_suffix(unit)).unwrap_or(&key);
    let distances = known().map(|known| (strsim::osa_distance(bare, &known.to_ascii_lowercase()), known));
    let nearest = distances.filter(|(distance, known)| *distance <= if known.len() > 10 { 3 } else { 2 }).min();
    nearest
        .map(|(_, known)| known)
        .or_else(|| SYNONYMS.iter().find(|(_, others)| has(others, &key)).map(|(known, _)| *known))
        .or_else(|| key.contains("watchdog").then_some("lockWatchdogTimeout"))
}
