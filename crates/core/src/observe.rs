//! Every metric and log line about locks. `docs/operations.md` lists them.

use std::collections::BTreeMap;
use std::panic::Location;
use std::sync::LazyLock;
use std::time::Duration;

use metrics::{Key, Label, Level, Metadata, Unit, describe_counter, describe_gauge, describe_histogram, with_recorder};
use parking_lot::RwLock;
use redisson_lock_transport::Failure;
use redisson_lock_watchdog::Moment;
use tracing::{debug, warn};

use crate::hold::Hold;
use crate::target::Target;
use crate::{Error, Loss};

const LOG: &str = "redisson_lock";
static METADATA: Metadata<'static> = Metadata::new(LOG, Level::INFO, None);
const OUTCOMES: [&str; 4] = ["acquired", "busy", "unreachable", "error"];
const CAUSES: [&str; 5] = ["lease_expired", "unreachable", "deleted", "taken_over", "shutdown"];

const ACQUISITIONS: &str = "redisson_lock_acquisitions_total";
const LOSSES: &str = "redisson_lock_losses_total";
const WAIT: &str = "redisson_lock_wait_seconds";
const HOLD: &str = "redisson_lock_hold_seconds";
const HELD: &str = "redisson_lock_held";
const WAITERS: &str = "redisson_lock_waiters";
const RENEWAL_FAILURES: &str = "redisson_lock_renewal_failures_total";
const NEAR_LEASE: &str = "redisson_lock_near_lease_total";

/// Tells the recorder what the metrics mean. Each new client does, as a recorder may have been installed since.
pub(crate) fn describe() {
    describe_counter!(ACQUISITIONS, "Acquires that ended, by outcome");
    describe_counter!(LOSSES, "Holds that were lost, by cause");
    describe_counter!(RENEWAL_FAILURES, "Renewals that failed and were to be tried again");
    describe_counter!(NEAR_LEASE, "Holds that used more than four fifths of their lease or max_hold");
    describe_histogram!(WAIT, Unit::Seconds, "How long acquires took");
    describe_histogram!(HOLD, Unit::Seconds, "How long locks were held");
    describe_gauge!(HELD, "Locks that this process holds");
    describe_gauge!(WAITERS, "Calls that are waiting for a lock");
    Meters::default_group().start_counters();
}

/// The metric keys of one group. Keys, not handles, so that a recorder may be installed at any time.
pub(crate) struct Meters {
    acquisitions: [Key; 4],
    losses: [Key; 5],
    wait: Key,
    hold: Key,
    held: Key,
    waiters: Key,
    renewal_failures: Key,
    near_lease: Key,
}

impl Meters {
    fn new(group: &'static str) -> Meters {
        let key = |name: &'static str, label: Option<(&'static str, &'static str)>| {
            let labels = [("group", group)].into_iter().chain(label);
            Key::from_parts(name, labels.map(|(name, value)| Label::from_static_parts(name, value)).collect::<Vec<_>>())
        };
        Meters {
            acquisitions: OUTCOMES.map(|outcome| key(ACQUISITIONS, Some(("outcome", outcome)))),
            losses: CAUSES.map(|cause| key(LOSSES, Some(("cause", cause)))),
            wait: key(WAIT, None),
            hold: key(HOLD, None),
            held: key(HELD, None),
            waiters: key(WAITERS, None),
            renewal_failures: key(RENEWAL_FAILURES, None),
            near_lease: key(NEAR_LEASE, None),
        }
    }

    pub(crate) fn default_group() -> &'static Meters {
        static DEFAULT: LazyLock<Meters> = LazyLock::new(|| Meters::new("default"));
        &DEFAULT
    }

    /// Groups are names in the program's text, so keeping each for ever is bounded.
    pub(crate) fn of_group(group: &'static str) -> &'static Meters {
        static GROUPS: RwLock<BTreeMap<&str, &Meters>> = RwLock::new(BTreeMap::new());
        let known = GROUPS.read().get(group).copied();
        known.unwrap_or_else(|| {
            let meters = *GROUPS.write().entry(group).or_insert_with(|| Box::leak(Box::new(Meters::new(group))));
            meters.start_counters();
            meters
        })
    }

    /// Prometheus sees no increase in a counter that first appears at one.
    fn start_counters(&self) {
        let losses = &self.losses[..Loss::Shutdown as usize];
        for key in self.acquisitions.iter().chain(losses).chain([&self.renewal_failures, &self.near_lease]) {
            with_recorder(|recorder| recorder.register_counter(key, &METADATA)).increment(0);
        }
    }
}

fn count(key: &Key) {
    with_recorder(|recorder| recorder.register_counter(key, &METADATA)).increment(1);
}

fn shift(key: &Key, by: f64) {
    with_recorder(|recorder| recorder.register_gauge(key, &METADATA)).increment(by);
}

fn record(key: &Key, duration: Duration) {
    with_recorder(|recorder| recorder.register_histogram(key, &METADATA)).record(duration);
}

pub(crate) fn acquired(target: &Target, meters: &Meters, start: Moment, outcome: Result<Option<&Hold>, &Error>) {
    let took = Moment::now().since(start);
    let index = match outcome {
        Ok(Some(_)) => 0,
        Ok(None) => 1,
        Err(error) if error.is_transient() => 2,
        Err(_) => 3,
    };
    count(&meters.acquisitions[index]);
    record(&meters.wait, took);
    debug!(
        target: LOG,
        key = &*target.key,
        owner = outcome.ok().flatten().map(Hold::owner_text),
        ?took,
        result = OUTCOMES[index],
        error = outcome.err().map(tracing::field::display),
        "acquire"
    );
}

pub(crate) fn waiting(meters: &'static Meters, by: f64) -> &'static Meters {
    shift(&meters.waiters, by);
    meters
}

pub(crate) fn began(hold: &Hold) {
    shift(&hold.meters.held, 1.0);
}

/// The last level has gone, with `left` to go of its lease or `max_hold`.
pub(crate) fn finished(hold: &Hold, held_for: Duration, left: Duration) {
    shift(&hold.meters.held, -1.0);
    record(&hold.meters.hold, held_for);
    if left < held_for / 4 {
        count(&hold.meters.near_lease);
    }
}

pub(crate) fn released(hold: &Hold, took: Duration, loss: Option<Loss>) {
    let result = loss.map_or("released", |loss| CAUSES[loss as usize]);
    debug!(target: LOG, key = &*hold.target.key, owner = hold.owner_text(), ?took, result, "release");
}

pub(crate) fn undelivered(hold: &Hold, took: Duration) {
    let (key, owner) = (&*hold.target.key, hold.owner_text());
    warn!(target: LOG, key, owner, ?took, result = "undelivered", "release never reached Redis, so the lock is left to expire");
}

pub(crate) fn lost(hold: &Hold, loss: Loss, took: Duration) {
    count(&hold.meters.losses[loss as usize]);
    let (key, owner) = (&*hold.target.key, hold.owner_text());
    warn!(target: LOG, key, owner, ?took, result = CAUSES[loss as usize], "lock lost: {loss}");
}

pub(crate) fn renewal_failed(hold: &Hold, failure: &Failure) {
    count(&hold.meters.renewal_failures);
    debug!(target: LOG, key = &*hold.target.key, owner = hold.owner_text(), error = %failure, "renewal failed and will be tried again");
}

pub(crate) fn maybe_deadlock(key: &str, waiter: &Location<'_>, holder: &Location<'_>) {
    warn!(
        target: LOG,
        key,
        %waiter,
        %holder,
        "waiting for a lock that this process has held for several seconds. If the holder is waiting for this call, \
         they are deadlocked: re-enter with `run`, `Held::reenter`, `Held::scope` or an `Owner`"
    );
}
