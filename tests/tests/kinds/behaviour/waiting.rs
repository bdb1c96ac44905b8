//! Waits that succeed, run out or are cancelled.

use std::time::Instant;

use redisson_lock::{Attempt, Error};
use redisson_lock_tests::{Link, Next, PATIENCE, Raw};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::case::{Case, lock_of};
use crate::support::{LONG, connect, is_busy, millis, take, waiter};

/// No waiter that relies on messages asks again by itself within half a second, so one quick round is proof.
pub(super) async fn a_release_wakes_a_waiter(case: Case) {
    let began = Instant::now();
    loop {
        let guard = take(&case.rival().lease(LONG)).await;
        let (start, waiting) = (Instant::now(), waiter(&case.lock()));
        sleep(millis(200)).await;
        assert!(!waiting.is_finished());
        guard.unlock().await.unwrap();
        let guard = waiting.await.unwrap();
        let quick = start.elapsed() < millis(490);
        guard.unlock().await.unwrap();
        if quick {
            return;
        }
        assert!(began.elapsed() < PATIENCE, "the waiter only ever found the lock free by itself");
    }
}

pub(super) async fn a_timed_wait_ends(case: Case) {
    let (guard, wait) = (take(&case.rival()).await, millis(200));
    let start = Instant::now();
    assert!(matches!(case.lock().try_lock_for(wait).await, Ok(Attempt::Busy)));
    let refused = case.lock().wait(wait).run(|_| async { panic!("the work started") }).await;
    assert!(matches!(refused, Err(Error::Busy { .. })));
    assert!(!lock_of!(case.here.new_owner(), case.kind, case.name).try_lock_for(wait).await.unwrap());
    let blocking = lock_of!(case.here.blocking(), case.kind, case.name);
    assert!(spawn_blocking(move || matches!(blocking.try_lock_for(wait), Ok(Attempt::Busy))).await.unwrap());
    assert!(start.elapsed() >= 4 * wait);
    guard.unlock().await.unwrap();
    let Ok(Attempt::Acquired(guard)) = case.lock().try_lock_for(PATIENCE).await else { panic!("it is free") };
    guard.unlock().await.unwrap();
}

/// A leftover would have the long lease, and so outlast the test.
pub(super) async fn a_cancelled_wait_takes_nothing(case: Case) {
    let lock = case.lock().lease(LONG);
    let guard = take(&case.rival()).await;
    assert!(timeout(millis(100), lock.lock()).await.is_err());
    guard.unlock().await.unwrap();
    case.leaves_nothing().await;
    for polls in (1..=4).cycle().take(20) {
        let mut attempt = Box::pin(lock.lock());
        for _ in 0..polls {
            if futures_util::FutureExt::now_or_never(&mut attempt).is_some() {
                break;
            }
            sleep(millis(1)).await;
        }
    }
    take(&case.rival()).await.unlock().await.unwrap();
}

pub(super) async fn a_lost_reply_to_an_acquire_takes_effect_once(case: Case) {
    let link = Link::to(case.redis.master_of(""));
    let client = connect(&link.yaml()).await;
    let lock = lock_of!(client, case.kind, case.name).lease(LONG);
    assert!(!lock.is_locked().await.unwrap());
    let trap = link.cut_at(Next::reply_to(&case.name));
    let guard = take(&lock).await;
    assert!(trap.is_sprung());
    case.shows_count(1).await;
    assert!(is_busy(&case.rival()).await);
    guard.unlock().await.unwrap();
    case.leaves_nothing().await;
}
