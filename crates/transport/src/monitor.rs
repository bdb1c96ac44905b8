//! Watches one master: whether it answers, its role, its replicas and its host name.

use std::{
    collections::HashSet,
    net::IpAddr,
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
    time::Duration,
};

use redisson_lock_config::Address;
use tokio::{
    net::lookup_host,
    time::{Instant, sleep, timeout},
};

use crate::{Connection, Failure, Node, Router, dial::Dialer};

pub(crate) const ROLE: &str = "monitor";
const UP: &str = "redisson_lock_node_up";
const ROUND_TRIP: &str = "redisson_lock_node_round_trip_seconds";
const INTERVAL: Duration = Duration::from_secs(1);
/// The least time between two looks, and the usual time while the node is down.
const PAUSE: Duration = Duration::from_millis(250);

/// Runs until the node is retired.
pub(crate) async fn watch(router: Weak<Router>, dialer: Arc<Dialer>, node: Arc<Node>, connection: Option<Connection>) {
    metrics::describe_gauge!(UP, "Whether the master answered its last check");
    metrics::describe_gauge!(ROUND_TRIP, metrics::Unit::Seconds, "How long the master took to answer");
    tokio::select! {
        () = node.retired() => {
            // A gauge can't be removed, and a master that was replaced must not look down for ever.
            for name in [UP, ROUND_TRIP] {
                metrics::gauge!(name, "node" => node.address().to_string()).set(f64::NAN);
            }
            return;
        }
        () = until_role_changes(&router, &dialer, &node, connection) => {}
        () = until_name_moves(node.address(), dialer.settings.dns_interval) => {}
    }
    tracing::info!(node = %node.address(), "the server at this address has changed; reconnecting");
    if let Some(router) = router.upgrade() {
        router.suspect();
        router.renew(&node);
    }
}

async fn until_role_changes(router: &Weak<Router>, dialer: &Dialer, node: &Node, mut connection: Option<Connection>) {
    let label = [("node", node.address().to_string())];
    let mut was_master = None;
    loop {
        let looked = look(dialer, node, &mut connection).await;
        metrics::gauge!(UP, &label).set(u8::from(looked.is_ok()));
        let was_down = node.down.swap(looked.is_err(), Relaxed);
        let is_master = match looked {
            Ok((is_master, round_trip)) => {
                metrics::gauge!(ROUND_TRIP, &label).set(round_trip);
                if was_down {
                    tracing::info!(node = %node.address(), "the server answers again");
                }
                if was_master.replace(is_master) == Some(!is_master) {
                    return;
                }
                is_master
            }
            Err(why) => {
                if !was_down {
                    tracing::warn!(node = %node.address(), "the server does not answer: {why}");
                }
                false
            }
        };
        if !is_master {
            // Behind a load balancer, only a new connection can reach the new master.
            connection = None;
            router.upgrade().inspect(|router| router.suspect());
        }
        sleep(PAUSE).await;
        if !node.down.load(Relaxed) {
            let _ = timeout(INTERVAL - PAUSE, node.look.notified()).await;
        }
    }
}

/// Returns whether the node is a master, and how long it took to say so.
async fn look(dialer: &Dialer, node: &Node, kept: &mut Option<Connection>) -> Result<(bool, Duration), Failure> {
    let connection = match kept.take().filter(|connection| !connection.is_closed()) {
        Some(connection) => kept.insert(connection),
        None => kept.insert(dialer.open(node.address(), ROLE).await?),
    };
    let start = Instant::now();
    // The probe may block in `WAIT`, so a `PING` ahead of it gives the round trip.
    let ping = async {
        let _ = connection.call(crate::Command::new("PING", &[])).await;
        start.elapsed()
    };
    let both = async { tokio::join!(biased; ping, node.probe(connection)) };
    let (round_trip, health) = crate::discovery::answered(node.address(), dialer.settings.timeout, both).await?;
    Ok((health?.is_master, round_trip))
}

/// Resolves once a host name leads to none of the addresses that it led to before.
async fn until_name_moves(address: &Address, interval: Option<Duration>) {
    let (host, port, interval) = match (address, interval) {
        (Address::Tcp { host, port, .. }, Some(interval)) if host.parse::<IpAddr>().is_err() => (host, *port, interval),
        _ => return std::future::pending().await,
    };
    until_disjoint(interval, || async move {
        lookup_host((host.as_str(), port)).await.into_iter().flatten().map(|found| found.ip()).collect()
    })
    .await;
}

async fn until_disjoint<F: Future<Output = HashSet<IpAddr>>>(interval: Duration, mut resolve: impl FnMut() -> F) {
    let mut known = HashSet::new();
    loop {
        let found = resolve().await;
        // A failed lookup is no reason to leave a working server.
        if known.is_empty() {
            known = found;
        } else if !found.is_empty() && found.is_disjoint(&known) {
            return;
        }
        sleep(interval).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_name_has_moved_only_when_every_known_address_is_gone() {
        let mut answers = [&[][..], &[1, 2], &[], &[2, 3], &[3, 4], &[9]].into_iter();
        until_disjoint(Duration::ZERO, || {
            std::future::ready(answers.next().unwrap().iter().map(|last| IpAddr::from([10, 0, 0, *last])).collect())
        })
        .await;
        assert_eq!(answers.next(), Some(&[9][..]));
    }
}
