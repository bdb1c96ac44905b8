//! The history checker: peers contend under faults, and what they saw is checked against a model of the lock.
//!
//! [`run`] records a [`History`], and [`check`] judges one. `docs/history-checker.md` has the rules.

mod broken;
mod check;
mod record;
mod report;
mod schedule;
mod servers;
mod stage;
mod stalls;
mod worker;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ScopedJoinHandle, sleep};
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;

pub use check::{Excuse, Rule, Verdict, Violation, check};
pub use record::{Call, FAIR_WAIT, Fault, FaultKind, History, Kind, Leftover, Outcome, Place, Round, Target, WATCHDOG};
pub use report::Report;
pub use servers::Topology;

use self::stage::{CAST, Stage};
use self::worker::Worker;
use crate::PATIENCE;

/// What to run.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// The servers.
    pub topology: Topology,
    /// Decides the faults, and each owner's choices.
    pub seed: u64,
    /// How long faults go on.
    pub duration: Duration,
    /// How often each language must take each kind of lock. A slow run gets up to [`PATIENCE`] more for that.
    pub least_holds: usize,
    /// Breaks the Rust side's locks on purpose.
    pub broken: bool,
}

/// Starts servers and peers, records their history and checks it.
pub fn run(plan: Plan) -> Report {
    let (stage, mut rng) = (&Stage::start(plan.topology), Rng::with_seed(plan.seed));
    let (rounds, stop) = (&Mutex::new(Vec::new()), &AtomicBool::new(false));
    let (for_peers, for_servers) = (rng.fork(), rng.fork());
    let done = &AtomicBool::new(false);
    let (mut faults, stalls) = thread::scope(|scope| {
        let (stopping, ending, mut workers) = (Raise(stop), Raise(done), Vec::new());
        let stalls = scope.spawn(|| stalls::watch(stage, done));
        for (seat, (_, owners)) in CAST.into_iter().enumerate() {
            for number in 0..owners {
                let mut worker = Worker::new(stage, seat, number, plan.broken, rng.fork());
                workers.push(scope.spawn(move || {
                    while !stop.load(Ordering::Relaxed) {
                        let round = worker.round();
                        let orphans = worker.release_orphans();
                        rounds.lock().extend(orphans.into_iter().chain([round]));
                    }
                }));
            }
        }
        let peers = scope.spawn(|| schedule::trouble_peers(stage, for_peers, plan.duration));
        let mut faults = schedule::trouble_servers(stage, plan.topology.faults(), for_servers, plan.duration);
        faults.extend(join(peers));
        sleep(plan.duration.saturating_sub(stage.now()));
        let limit = stage.now() + PATIENCE;
        while check::tally(&rounds.lock()).iter().any(|it| it.holds < plan.least_holds) && stage.now() < limit {
            sleep(WATCHDOG / 10);
        }
        drop(stopping);
        workers.into_iter().for_each(join);
        drop(ending);
        (faults, join(stalls))
    });
    faults.sort_by_key(|fault| fault.from);
    let history = History { rounds: std::mem::take(&mut rounds.lock()), faults, stalls, leftovers: stage.leftovers() };
    Report { plan, verdict: check(&history, plan.least_holds), history }
}

/// Stops threads even after a panic, which their scope would otherwise keep waiting.
struct Raise<'a>(&'a AtomicBool);

impl Drop for Raise<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
