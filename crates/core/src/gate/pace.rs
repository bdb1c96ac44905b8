//! Standing back, so that a busy process doesn't starve waiters elsewhere.
//!
//! A streak is a run of holds with no real gap between them. After a streak the gate rests for long enough
//! that a waiter elsewhere can get the message and acquire. Streaks are short when a release has counted
//! someone else's subscription. They end anyway, since waiters on other nodes and those that poll are not counted.

use std::time::Duration;

use redisson_lock_watchdog::Moment;

use crate::kind::Kind;
use crate::target::Target;

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// How long a gate with nobody at it remembers its streak.
pub(super) const LINGER: Duration = millis(50);
/// A rest begins when the holders have left. New readers are kept back no longer than this for that.
const DRAIN_LIMIT: Duration = millis(200);
/// A shorter gap between holds gives nobody a chance.
const GAP: Duration = millis(2);

/// Whether a task that repeats such a hold leaves others too small a share of the time.
pub(super) fn is_long(held_for: Duration) -> bool {
    held_for >= millis(5)
}

#[derive(Default)]
pub(super) struct Pace {
    pub(super) others_wait: bool,
    in_streak: bool,
    draining: bool,
    streak_start: Moment,
    rest_until: Moment,
    /// When the lock was last free of local holds, unless it has been asked for since.
    idle_since: Option<Moment>,
}

impl Pace {
    pub(super) fn rest_until(&self) -> Moment {
        self.rest_until
    }

    /// The lengths of a streak and of the rest after it.
    fn rhythm(&self, kind: Kind) -> Option<(Duration, Duration)> {
        match kind {
            Kind::Fair => None,
            Kind::Read => self.others_wait.then_some((millis(100), millis(5))),
            _ if kind.polls() => Some((millis(25), millis(5))),
            _ if self.others_wait => Some((millis(10), millis(2))),
            _ => Some((millis(50), millis(1))),
        }
    }

    pub(super) fn asking(&mut self, now: Moment) {
        if self.idle_since.take().is_some_and(|since| now.since(since) >= GAP) {
            self.in_streak = false;
        }
    }

    pub(super) fn acquired(&mut self, kind: Kind, now: Moment) {
        if self.draining && now >= self.rest_until {
            // Long readers can't be waited out, so don't hold new ones up again soon.
            (self.draining, self.in_streak, self.streak_start) = (false, true, now + 5 * DRAIN_LIMIT);
        } else if !std::mem::replace(&mut self.in_streak, true) {
            self.streak_start = now;
        } else if kind.is_shared() {
            self.rest_if_due(kind, now);
        }
    }

    /// Someone else has had the lock.
    pub(super) fn refused(&mut self) {
        self.in_streak = false;
    }

    /// Begins a rest if the streak is long enough, and says whether one is on.
    pub(super) fn rest_if_due(&mut self, kind: Kind, now: Moment) -> bool {
        let due = self.in_streak && self.rhythm(kind).is_some_and(|(streak, _)| now >= self.streak_start + streak);
        if due && !self.draining {
            (self.draining, self.rest_until) = (true, now + DRAIN_LIMIT);
        }
        self.draining
    }

    /// The last local hold has been released.
    pub(super) fn drained(&mut self, target: &Target, now: Moment) {
        self.idle_since = Some(now);
        if std::mem::take(&mut self.draining) {
            let rest = self.rhythm(target.kind).map_or(Duration::ZERO, |(_, rest)| rest);
            (self.in_streak, self.rest_until) = (false, now + rest + target.engine.lane(false).round_trip());
        }
    }
}
