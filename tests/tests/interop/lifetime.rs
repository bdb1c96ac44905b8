//! How a hold lasts, and the ways in which it ends without an unlock.

use std::time::{Duration, Instant};

use redisson_lock_tests::setup::redisson_is_at_least;
use redisson_lock_tests::{Language, Raw, eventually, throughout};

use crate::case::{Actor, Case, FOREVER, KINDS, SHORT_WATCHDOG, Scene, WATCHDOG};

/// Has the rival wait for a lock that will expire. The result returns once the rival has it.
fn outwait(case: &Case<'_>) -> impl FnOnce() {
    // Before 3.32, a Java fair waiter sleeps through an expiry, whoever the holder was. It has to come afterwards.
    let oversleeps = !case.rival.is_rust() && case.rival.kind == "fair" && !redisson_is_at_least(3, 32);
    let waiter = (!oversleeps).then(|| case.rival.begin(FOREVER, WATCHDOG));
    move || match waiter {
        Some(waiter) => assert!(waiter.value::<bool>()),
        None => eventually("the lock expires", || case.rival.try_lock()),
    }
}

/// The rival has the lock now. The former holder is told if it is Rust, and its unlock fails and does no harm.
#[track_caller]
fn assert_taken_over(case: &Case<'_>) {
    if case.holder.is_rust() {
        case.holder.peer.wait_lost(case.holder.owner, &case.holder.name);
    }
    assert_eq!(case.holder.send("unlock").error_class(), "not-held");
    assert!(case.is_held_by(&case.rival));
    case.rival.unlock();
    assert!(case.is_free());
}

#[test]
fn the_watchdog_keeps_a_hold_past_its_ttl() {
    let scene = Scene::with_short_watchdog();
    scene.each_case(&KINDS, |case| {
        case.holder.lock(WATCHDOG);
        let (hashes, waiter) = (case.hashes(), case.rival.begin(FOREVER, WATCHDOG));
        throughout(Duration::from_millis(2 * SHORT_WATCHDOG), "the hold is renewed", || {
            let ttls_are_short =
                case.keys.iter().all(|key| (1..=SHORT_WATCHDOG as i64).contains(&case.redis.pttl(key)));
            ttls_are_short && case.hashes() == hashes && !waiter.is_done()
        });
        case.holder.unlock();
        assert!(waiter.value::<bool>());
    });
    assert!(scene.rust.events().is_empty(), "{:?}", scene.rust.events());
}

#[test]
fn a_lease_runs_out_and_the_waiter_takes_over() {
    Scene::with_short_watchdog().each_case(&KINDS, |case| {
        let (start, lease) = (Instant::now(), Duration::from_millis(2500));
        case.holder.lock(lease.as_millis() as i64);
        outwait(case)();
        // Redis keeps time in whole milliseconds.
        assert!(start.elapsed() + Duration::from_millis(1) >= lease, "taken over after {:?}", start.elapsed());
        assert_taken_over(case);
    });
}

#[test]
fn a_force_unlock_opens_the_other_languages_lock() {
    Scene::with_short_watchdog().each_case(&KINDS, |case| {
        // Java can't force a multi-lock, only its members.
        let kind = if case.kind == "multi" { "lock" } else { case.kind };
        let force = |key: &String| Actor::new(case.rival.peer, kind, key).send("force-unlock").value::<bool>();
        assert!(!case.keys.iter().any(force));
        case.holder.lock(WATCHDOG);
        assert!(case.keys.iter().all(force));
        assert!(case.is_free());
        case.rival.lock(WATCHDOG);
        assert_taken_over(case);
    });
}

fn a_killed_holders_locks_expire(language: Language) {
    let scene = Scene::with_short_watchdog();
    let (holder, rival) = scene.both_ways().into_iter().find(|(holder, _)| holder.language() == language).unwrap();
    let cases = KINDS.map(|kind| scene.case(kind, holder, rival));
    let waiters = cases.each_ref().map(|case| {
        case.holder.lock(WATCHDOG);
        outwait(case)
    });
    throughout(Duration::from_millis(SHORT_WATCHDOG), "the holder keeps its locks", || {
        cases.iter().all(|case| case.is_held_by(&case.holder))
    });
    holder.kill();
    for (case, take_over) in cases.iter().zip(waiters) {
        take_over();
        assert!(case.is_held_by(&case.rival) && !case.is_held_by(&case.holder), "{}", case.kind);
    }
}

#[test]
fn rust_takes_over_from_a_killed_java_holder() {
    a_killed_holders_locks_expire(Language::Java);
}

#[test]
fn java_takes_over_from_a_killed_rust_holder() {
    a_killed_holders_locks_expire(Language::Rust);
}
