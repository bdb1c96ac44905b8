//! The checks of one master.

use std::sync::Arc;
use std::time::{Duration, Instant};

use redisson_lock::config::Topology;
use redisson_lock_transport::{Failure, Health, Node, Value, info_field};

use super::{Findings, trial};
use crate::output::counted;
use crate::redis::{Redis, text};

const PINGS: usize = 5;
/// A script that runs this long makes every lock on its server wait noticeably.
const SLOW: Duration = Duration::from_millis(100);

pub(super) async fn check(redis: &Redis, node: &Arc<Node>, prefix: &str) -> Findings {
    let mut found = Findings::about(node.address());
    if let Err(why) = latency(redis, node, &mut found).await {
        let advice = "Locks on this master can't be taken or renewed. Check that it runs and can be reached.";
        found.problem("health", why.to_string(), advice);
        return found;
    }
    match redis.info(node, "default").await {
        Ok(info) => {
            replicas(redis, &info, &mut found);
            eviction(&info, &mut found);
        }
        Err(why) => found.warning("info", why.to_string(), "Allow +info, so that replicas and eviction can be seen."),
    }
    match redis.call(node, "WAIT", &[b"0", b"1"]).await {
        Ok(_) => found.ok("wait", "WAIT is allowed"),
        Err(why) => found.warning("wait", why.to_string(), "Allow +wait, or a failover can lose a lock just taken."),
    }
    trial::check(redis, node, prefix, &mut found).await;
    match redis.call(node, "SLOWLOG", &[b"GET", b"128"]).await {
        Ok(log) => slow_scripts(log.as_list().unwrap_or_default(), &mut found),
        Err(why) => found.warning("scripts", why.to_string(), "To see slow scripts, use a user with +slowlog|get."),
    }
    found
}

async fn latency(redis: &Redis, node: &Arc<Node>, found: &mut Findings) -> Result<(), Failure> {
    let mut times = Vec::new();
    for _ in 0..PINGS {
        let start = Instant::now();
        redis.call(node, "PING", &[]).await?;
        times.push(start.elapsed());
    }
    times.sort();
    let median = times[PINGS / 2];
    let message = format!("answers in {median:.1?}");
    if median > redis.config.settings().watchdog_timeout / 10 {
        found.warning("health", message, "Renewals have little room. Find the delay, or raise lockWatchdogTimeout.");
    } else {
        found.ok("health", message);
    }
    Ok(())
}

fn replicas(redis: &Redis, info: &str, found: &mut Findings) {
    let Health { is_master, connected, keeping_up, .. } = Health::parse(info);
    if !is_master {
        return found.problem("replicas", "this server is a replica", "Locks need the master: change the address.");
    }
    let message = format!("{}, {keeping_up} keeping up", counted(connected.into(), "replica"));
    let settings = redis.config.settings();
    let single = matches!(settings.topology, Topology::Single { .. });
    match (connected, keeping_up) {
        (0, _) if single => found.ok("replicas", "none"),
        (0, _) => found.warning("replicas", "none", "Nothing can take over from this master. Add a replica."),
        (_, 0) if !single && settings.check_synced_replicas => {
            found.problem(
                "replicas",
                message,
                "Acquires fail until one acknowledges. Mend or disconnect the replicas.",
            );
        }
        _ if keeping_up < connected => {
            found.warning(
                "replicas",
                message,
                "A failover to a late replica loses locks. Check its link and its load.",
            );
        }
        _ => found.ok("replicas", message),
    }
}

fn eviction(info: &str, found: &mut Findings) {
    let number = |name: &str| info_field(info, name).and_then(|value| value.parse::<u64>().ok());
    let (limit, used, evicted) = (number("maxmemory"), number("used_memory").unwrap_or(0), number("evicted_keys"));
    let advice = "Set maxmemory-policy to noeviction, or keep locks on another server than the cache.";
    match (info_field(info, "maxmemory_policy"), limit) {
        (None, _) => found.warning("eviction", "the server doesn't tell its maxmemory-policy", advice),
        (_, Some(0)) => found.ok("eviction", "no memory limit"),
        (Some("noeviction"), Some(limit)) if used >= limit / 10 * 9 => {
            let message = format!("{}% of maxmemory is in use", used.saturating_mul(100) / limit);
            found.warning("eviction", message, "A full server refuses acquires. Free memory or raise maxmemory.");
        }
        (Some("noeviction"), _) => found.ok("eviction", "noeviction"),
        (Some(policy), _) => {
            let so_far = counted(evicted.unwrap_or(0), "key");
            found.problem(
                "eviction",
                format!("{policy} can delete a lock that is held ({so_far} evicted so far)"),
                advice,
            );
        }
    }
}

/// Shows no arguments, which are the application's data.
fn slow_scripts(log: &[Value], found: &mut Findings) {
    let script = |entry: &Value| {
        let [_, _, Value::Int(micros), Value::List(command), ..] = entry.as_list()? else { return None };
        let name = text(command.first()?).to_uppercase();
        (name.starts_with("EVAL") || name.starts_with("FCALL")).then(|| Duration::from_micros(micros.unsigned_abs()))
    };
    let slow: Vec<Duration> = log.iter().filter_map(script).filter(|took| *took >= SLOW).collect();
    match slow.iter().max() {
        None => found.ok("scripts", format!("none of {SLOW:?} or more in the slow log")),
        Some(longest) => found.warning(
            "scripts",
            format!("{} in the slow log, the longest {longest:.1?}", counted(slow.len() as u64, "slow script")),
            "No lock is renewed while a script runs. Find it with SLOWLOG GET, and split it up.",
        ),
    }
}
