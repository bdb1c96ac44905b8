//! Waiting on conditions, so that no test depends on how fast the machine is.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long a wait lasts before it fails the test.
pub const PATIENCE: Duration = Duration::from_secs(60);

const POLL: Duration = Duration::from_millis(10);

/// Waits until `condition` holds. Panics with `what` after [`PATIENCE`].
#[track_caller]
pub fn eventually(what: &str, condition: impl FnMut() -> bool) {
    eventually_within(PATIENCE, what, condition);
}

/// [`eventually`] with a limit of its own.
#[track_caller]
pub fn eventually_within(limit: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < limit, "waited {limit:?} in vain until {what}");
        sleep(POLL);
    }
}

/// Waits until `probe` finds something, and returns it.
#[track_caller]
pub fn eventually_some<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let mut found = None;
    eventually(what, || {
        found = probe();
        found.is_some()
    });
    found.expect("the wait ended on a value")
}

/// [`eventually`] that lets the caller's runtime go on between looks.
pub async fn eventually_async(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "waited {PATIENCE:?} in vain until {what}");
        tokio::time::sleep(POLL).await;
    }
}

/// Checks again and again, for the whole `period` and once after it, that `condition` holds.
#[track_caller]
pub fn throughout(period: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    loop {
        let elapsed = start.elapsed();
        assert!(condition(), "after {elapsed:?} it is no longer true that {what}");
        if elapsed >= period {
            return;
        }
        sleep(POLL * 5);
    }
}
