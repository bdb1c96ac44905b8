//! Tells from a series of TTLs whether a lock is being renewed.

use std::time::Duration;

use crate::output::time;

/// Redis rounds a TTL, and its clock is not ours.
const SLACK: Duration = Duration::from_millis(20);

/// Times count from the start of the watch.
pub(super) struct Trend {
    /// The latest that the key expires if nothing renews it.
    expiry: Option<Duration>,
    /// The last renewal, or the first sight of the hold.
    since: Duration,
    renewed: bool,
    /// A watchdog renews after a third of its timeout, so half of it with no renewal shows that none runs.
    patience: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Undecided(Duration),
    Renewed(Duration),
    RunningDown(Duration),
}

impl Trend {
    pub(super) fn new(now: Duration, watchdog_timeout: Duration) -> Trend {
        Trend { expiry: None, since: now, renewed: false, patience: watchdog_timeout / 2 }
    }

    /// Takes a TTL that Redis read at some time from `asked` to `answered`.
    pub(super) fn observe(&mut self, asked: Duration, answered: Duration, ttl: Duration) -> Verdict {
        if self.expiry.is_some_and(|expiry| asked + ttl > expiry + SLACK) {
            // The holder's timeout may not be ours, and a TTL just renewed shows it.
            (self.since, self.renewed, self.patience) = (answered, true, ttl / 2);
        }
        self.expiry = Some(answered + ttl);
        let quiet = answered.saturating_sub(self.since);
        match self.patience.checked_sub(quiet) {
            None => Verdict::RunningDown(quiet),
            Some(_) if self.renewed => Verdict::Renewed(quiet),
            Some(left) => Verdict::Undecided(left.min(ttl)),
        }
    }
}

impl Verdict {
    pub(super) fn name(self) -> &'static str {
        match self {
            Verdict::Undecided(_) => "undecided",
            Verdict::Renewed(_) => "renewed",
            Verdict::RunningDown(_) => "running_down",
        }
    }

    pub(super) fn sentence(self) -> String {
        match self {
            Verdict::Undecided(left) => format!("No renewal seen yet. One would show within {}.", time(left)),
            Verdict::Renewed(ago) => format!("Being renewed, last {} ago: the holder's process is alive.", time(ago)),
            Verdict::RunningDown(quiet) => {
                format!("Running down, with no renewal for {}: a fixed lease, or the holder has gone.", time(quiet))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdicts(looks: &[[u64; 3]]) -> Vec<&'static str> {
        let mut trend = Trend::new(Duration::ZERO, Duration::from_secs(30));
        let looks = looks.iter().map(|look| look.map(Duration::from_secs));
        looks.map(|[asked, answered, ttl]| trend.observe(asked, answered, ttl).name()).collect()
    }

    #[test]
    fn a_renewed_lock_runs_down_once_its_holder_dies() {
        let seen = verdicts(&[[0, 0, 25], [6, 6, 29], [15, 15, 20], [22, 22, 13]]);
        assert_eq!(seen, ["undecided", "renewed", "renewed", "running_down"]);
    }

    #[test]
    fn slow_replies_are_not_renewals() {
        let seen = verdicts(&[[0, 2, 58], [3, 6, 57], [7, 7, 53], [16, 16, 44]]);
        assert_eq!(seen, ["undecided", "undecided", "undecided", "running_down"]);
    }
}
