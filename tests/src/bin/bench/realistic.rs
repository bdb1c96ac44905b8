//! Cases that look like a service: a network and real work, and a Java waiter beside a busy Rust process.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use redisson_lock_tests::{Link, Peer, Server};

use crate::Bench;
use crate::measure::{Load, duel, median, quantile, warm_java};
use crate::report::{Report, Table, millis};

/// What the peers' `work` mode spends under the lock.
const WORK: Duration = Duration::from_millis(2);
const JAVA_WAITS: usize = 300;

pub(crate) fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let (network, waiter) =
        ("1 ms round trip, 2 ms of work, 16 on one name", "a Java waiter against 16 saturating workers");
    if !bench.wants(network) && !bench.wants(waiter) {
        return Ok(());
    }
    let mut table = Table::new("Like a service", ["workload", "measure", "ours", "Redisson"]);
    let server = Server::start();
    if bench.begins(network) {
        let link = Link::to(&server);
        let (java, rust) = ([warm_java(&[link.yaml()])?], [Peer::rust(&link.yaml())]);
        let round_trip = link.set_round_trip(Duration::from_millis(1));
        let samples = duel(bench, Load { kind: "lock", workers: 16, mode: "work" }, &rust, &java, Vec::new())?;
        let [ours, theirs] = [0, 1].map(|side| format!("{:.0}%", samples[side].rate * WORK.as_secs_f64() * 100.0));
        table.row([network.into(), format!("time in use (round trip {round_trip:.2?})"), ours, theirs]);
        table.row([network.into(), "p99 wait, ms".into(), millis(samples[0].p99), millis(samples[1].p99)]);
    }
    if bench.begins(waiter) {
        let java = warm_java(&[server.yaml()])?;
        let against_rust = waits(&java, &Peer::rust(&server.yaml()), &server)?;
        let against_java = waits(&java, &warm_java(&[server.yaml()])?, &server)?;
        let [ours, theirs] = [against_rust, against_java].map(|waits| {
            format!("{} / {}", millis(median(waits.iter().copied())), millis(quantile(waits.into_iter(), 0.99)))
        });
        table.row([waiter.into(), "its median / p99 wait, ms".into(), ours, theirs]);
    }
    report.add(table);
    Ok(())
}

/// How many ms `waiter` takes, again and again, to get a lock that `busy` is saturating.
fn waits(waiter: &Peer, busy: &Peer, server: &Server) -> Result<Vec<f64>> {
    let name = format!("busy:{}", busy.id());
    let churn = busy.send(1, &["churn", "lock", &name, "16", "3600000", "shared"]);
    redisson_lock_tests::eventually("the workers start", || server.keys().contains(&name));
    let mut waits = Vec::new();
    for _ in 0..JAVA_WAITS {
        std::thread::sleep(Duration::from_millis(fastrand::u64(10..40)));
        let start = Instant::now();
        ensure!(waiter.lock(2, "lock", &name, -1, -1), "the Java waiter gave up");
        waits.push(start.elapsed().as_secs_f64() * 1000.0);
        waiter.unlock(2, "lock", &name);
    }
    ensure!(!churn.is_done(), "the workers stopped early");
    Ok(waits)
}
