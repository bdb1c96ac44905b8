//! The seeded order of faults. Peers and servers each have a schedule, so two faults can coincide.

use std::sync::atomic::Ordering;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;

use super::record::FaultKind::*;
use super::record::{Fault, FaultKind, Kind, Target};
use super::stage::{CAST, Stage};

const PEER_FAULTS: [FaultKind; 9] = [Cut, Delay, Outage, Silence, SilenceOpen, LoseReply, HoldRequest, Pause, Kill];

/// Troubles one peer after another until `end`.
pub(super) fn trouble_peers(stage: &Stage, rng: Rng, end: Duration) -> Vec<Fault> {
    deal(stage, &PEER_FAULTS, rng, 2_000, end, |kind, name, period, rng| {
        let peer = rng.usize(..CAST.len());
        stage.seats[peer].suffer(kind, name, period, rng);
        Target::Peer(peer)
    })
}

/// Troubles the servers of one lock after another until `end`.
pub(super) fn trouble_servers(stage: &Stage, kinds: &[FaultKind], rng: Rng, end: Duration) -> Vec<Fault> {
    deal(stage, kinds, rng, 8_000, end, |kind, name, period, rng| {
        let names = stage.servers.neighbours(kind, name);
        stage.servers.suffer(kind, name, period, rng);
        Target::Locks(names)
    })
}

/// Deals from a shuffled deck, so that every kind comes up once before any comes up again.
fn deal(
    stage: &Stage,
    kinds: &[FaultKind],
    mut rng: Rng,
    longest_calm_ms: u64,
    end: Duration,
    inject: impl Fn(FaultKind, &'static str, Duration, &mut Rng) -> Target,
) -> Vec<Fault> {
    let (mut faults, mut deck) = (Vec::new(), Vec::new());
    loop {
        let calm = Duration::from_millis(rng.u64(500..longest_calm_ms));
        if stage.now() + calm >= end {
            return faults;
        }
        sleep(calm);
        if deck.is_empty() {
            deck = kinds.to_vec();
            rng.shuffle(&mut deck);
        }
        let (kind, name) = (deck.remove(0), Kind::ALL[rng.usize(..Kind::ALL.len())].name());
        // On both sides of the watchdog timeout.
        let period = Duration::from_millis(rng.u64(200..3_500));
        let from = stage.now();
        stage.faults.fetch_add(1, Ordering::Relaxed);
        let target = inject(kind, name, period, &mut rng);
        faults.push(Fault { kind, target, from, until: stage.now() });
    }
}
