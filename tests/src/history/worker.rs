//! One owner's work: take a lock, keep asking whether it is still held, perhaps re-enter, and unlock.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::broken;
use super::record::{Call, FAIR_WAIT, Kind, Outcome, Round, WATCHDOG};
use super::stage::Stage;
use crate::{Language, PATIENCE, Peer, Pending};

/// The time between two checks of a hold.
const PULSE: Duration = Duration::from_millis(25);
/// The size of each worker's range of owner numbers.
const OWNERS: u64 = 1_000_000;

pub(super) struct Worker<'a> {
    stage: &'a Stage,
    seat: usize,
    owner: u64,
    broken: bool,
    rng: Rng,
    /// Java rounds that may have left a hold.
    doubts: Vec<Visit<'a>>,
}

/// A round in progress.
struct Visit<'a> {
    stage: &'a Stage,
    peer: Arc<Peer>,
    /// The kind that the peer is asked for.
    word: &'static str,
    depth: u32,
    /// The peer has said that the hold is gone.
    gone: bool,
    round: Round,
}

impl<'a> Worker<'a> {
    pub(super) fn new(stage: &'a Stage, seat: usize, number: u64, broken: bool, rng: Rng) -> Self {
        Self { stage, seat, owner: (number + 1) * OWNERS, broken, rng, doubts: Vec::new() }
    }

    /// Redisson can go on renewing an acquire that it reported as interrupted or failed. That would block the lock for
    /// the rest of the run, so such a hold is looked for until it can no longer appear, and released.
    pub(super) fn release_orphans(&mut self) -> Vec<Round> {
        let (mut orphans, now) = (Vec::new(), self.stage.now());
        self.doubts.retain_mut(|visit| {
            let (sent, round) = (self.stage.now(), &visit.round);
            let ask = |operation| {
                visit.peer.send(round.owner, &[operation, visit.word, round.kind.name()]).wait_for(PATIENCE / 2)
            };
            match ask("hold-count") {
                Some(Ok(count)) if count == ["0"] => round.calls.iter().any(|call| now < call.answered + 2 * WATCHDOG),
                Some(Ok(_)) => {
                    if let Some(Ok(_)) = ask("unlock") {
                        let calls = vec![Call { sent, answered: self.stage.now(), outcome: Outcome::Orphan }];
                        orphans.push(Round { calls, ..round.clone() });
                    }
                    true
                }
                Some(Err(failure)) => failure.class != "gone",
                None => false,
            }
        });
        orphans
    }

    pub(super) fn round(&mut self) -> Round {
        let rng = &mut self.rng.fork();
        sleep(millis(rng, 10..150));
        let (peer, kind) = (self.stage.seats[self.seat].peer(), Kind::ALL[rng.usize(..Kind::ALL.len())]);
        let wait = match rng.u8(..6) {
            0 => Duration::ZERO,
            _ if kind == Kind::Fair => FAIR_WAIT,
            _ => millis(rng, 100..3_000),
        };
        let lease = (rng.u8(..4) == 0).then(|| millis(rng, 300..2_000));
        let (language, owner) = (peer.language(), self.owner);
        let round = Round { peer: self.seat, language, owner, kind, wait, lease, calls: Vec::new(), lost: None };
        let broken = self.broken && language == Language::Rust;
        let word = if broken { broken::kind(kind) } else { kind }.word();
        let mut visit = Visit { stage: self.stage, peer, word, depth: 0, gone: false, round };

        let mut clean = visit.acquire(rng);
        if visit.depth > 0 {
            if broken {
                broken::after_grant(&self.stage.servers, kind);
            }
            clean = visit.work(rng).is_some() & visit.release();
        }
        if !clean {
            // The next round must not re-enter what this one left, nor be blamed for its events.
            self.owner += 1;
            visit.hear_of_loss();
            let killed = visit.round.calls.iter().any(|call| call.outcome == Outcome::Gone);
            sleep(if killed { WATCHDOG / 2 } else { WATCHDOG / 10 });
        }
        let round = visit.round.clone();
        self.doubts.extend((!clean && language == Language::Java).then_some(visit));
        round
    }
}

impl Visit<'_> {
    /// Returns whether the outcome is certain.
    fn acquire(&mut self, rng: &mut Rng) -> bool {
        let fair = self.round.kind == Kind::Fair;
        if fair {
            self.look(|visit| visit.stage.queue().map(Outcome::Queue));
        }
        // An interrupted Java waiter stays in the fair queue, and would keep the lock idle for much of the run.
        let cancels = rng.u8(..8) == 0 && (self.is_rust() || !fair);
        let patience = cancels.then(|| Duration::from_micros(1 << rng.u8(6..18)));
        match self.lock(self.round.wait, self.round.lease, patience) {
            Outcome::Granted | Outcome::Busy => true,
            Outcome::Cancelled => self.is_rust(),
            _ => false,
        }
    }

    /// Returns `None` at the first sign that the hold is not what it should be.
    fn work(&mut self, rng: &mut Rng) -> Option<()> {
        let faults = self.stage.faults.load(Ordering::Relaxed);
        self.inspect()?;
        if rng.u8(..4) == 0 {
            // In Redisson, an inner lease would end the outer hold's renewal.
            let lease = if self.is_rust() { rng.bool().then(|| millis(rng, 200..400)) } else { self.round.lease };
            (self.lock(Duration::ZERO, lease, None) == Outcome::Granted).then_some(())?;
            self.inspect()?;
            (self.unlock() == Outcome::Unlocked).then_some(())?;
            self.inspect()?;
        }
        self.keep(millis(rng, 0..80))?;
        // Long holds need their renewals or outlast their lease. They show most when a fault has just begun.
        let odds = if self.stage.faults.load(Ordering::Relaxed) == faults { 100 } else { 2 };
        if rng.u8(..odds) == 0 { self.keep(WATCHDOG + millis(rng, 0..700)) } else { Some(()) }
    }

    fn keep(&mut self, period: Duration) -> Option<()> {
        let end = Instant::now() + period;
        while Instant::now() < end {
            sleep(PULSE);
            self.check()?;
        }
        Some(())
    }

    /// Reads the token and the hash between two checks, which vouch for them.
    fn inspect(&mut self) -> Option<()> {
        self.check()?;
        if self.round.kind == Kind::Fenced {
            let operation = if self.is_rust() { "held-token" } else { "token" };
            self.ask(operation, |value| value.parse().ok().map(Outcome::Token));
        }
        self.look_at_fields();
        self.check()
    }

    fn release(&mut self) -> bool {
        let mut clean = true;
        while self.depth > 0 {
            clean &= self.unlock() == Outcome::Unlocked;
        }
        self.look_at_fields();
        clean
    }

    fn check(&mut self) -> Option<()> {
        let outcome = self.ask("hold-count", |value| value.parse().ok().map(Outcome::Count));
        self.gone |= matches!(outcome, Outcome::Count(count) if count < self.depth);
        (outcome == Outcome::Count(self.depth)).then_some(())
    }

    fn lock(&mut self, wait: Duration, lease: Option<Duration>, cancel_after: Option<Duration>) -> Outcome {
        let (sent, Round { owner, kind, .. }) = (self.stage.now(), &self.round);
        let lease = lease.map_or(-1, |lease| lease.as_millis() as i64);
        let pending = self.peer.begin_lock(*owner, self.word, kind.name(), wait.as_millis() as i64, lease);
        if cancel_after.is_some_and(|patience| pending.wait_for(patience).is_none()) {
            drop(self.peer.send(*owner, &["cancel"]));
        }
        let outcome = self
            .finish(sent, &pending, |value| Some(if value.parse().ok()? { Outcome::Granted } else { Outcome::Busy }));
        self.depth += u32::from(outcome == Outcome::Granted);
        outcome
    }

    fn unlock(&mut self) -> Outcome {
        let outcome = self.ask("unlock", |_| Some(Outcome::Unlocked));
        self.depth -= 1;
        self.gone |= outcome == Outcome::NotHeld;
        outcome
    }

    fn ask(&mut self, operation: &str, read: impl FnOnce(&str) -> Option<Outcome>) -> Outcome {
        let sent = self.stage.now();
        let pending = self.peer.send(self.round.owner, &[operation, self.word, self.round.kind.name()]);
        self.finish(sent, &pending, read)
    }

    fn finish(&mut self, sent: Duration, pending: &Pending, read: impl FnOnce(&str) -> Option<Outcome>) -> Outcome {
        let outcome = match pending.wait_for(PATIENCE / 2) {
            None => Outcome::Silent,
            Some(Ok(values)) => read(&values.concat()).unwrap_or_else(|| panic!("a peer answered {values:?}")),
            Some(Err(failure)) => match &*failure.class {
                "not-held" => Outcome::NotHeld,
                "cancelled" => Outcome::Cancelled,
                "gone" => Outcome::Gone,
                _ => Outcome::Failed(failure.message),
            },
        };
        let answered = pending.answered_at().map_or_else(|| self.stage.now(), |at| self.stage.time_of(at));
        self.round.calls.push(Call { sent, answered, outcome: outcome.clone() });
        outcome
    }

    /// Only a lone holder can tell its field from those of its peer's other owners.
    fn look_at_fields(&mut self) {
        if self.round.kind != Kind::Read {
            self.look(|visit| visit.stage.fields(visit.round.kind.name(), &visit.peer).map(Outcome::Fields));
        }
    }

    fn look(&mut self, read: impl FnOnce(&Self) -> Option<Outcome>) {
        let sent = self.stage.now();
        if let Some(outcome) = read(self) {
            self.round.calls.push(Call { sent, answered: self.stage.now(), outcome });
        }
    }

    /// Notes the `lost` event, and waits for one that is due.
    fn hear_of_loss(&mut self) {
        let limit = Instant::now() + 3 * WATCHDOG;
        loop {
            let event = self.peer.events().into_iter().find(|event| event.owner == self.round.owner);
            self.round.lost = event.map(|event| self.stage.time_of(event.at));
            if self.round.lost.is_some() || !self.gone || !self.is_rust() || Instant::now() > limit {
                return;
            }
            sleep(PULSE);
        }
    }

    fn is_rust(&self) -> bool {
        self.round.language == Language::Rust
    }
}

fn millis(rng: &mut Rng, range: std::ops::Range<u64>) -> Duration {
    Duration::from_millis(rng.u64(range))
}
