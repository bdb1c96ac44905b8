//! The ways in which a hold ends.

use redisson_lock::{Loss, Ticket};
use redisson_lock_tests::{Link, Next, Raw};

use crate::case::{Case, lock_of};
use crate::support::{LONG, connect, is_busy, loss, millis, soon, take, waiter};

pub(super) async fn a_drop_or_a_panic_releases(case: Case) {
    let lock = case.lock().lease(LONG);
    drop(take(&lock).await);
    assert!(!is_busy(&case.rival_in(&case.here)).await, "a process never finds its own released hold busy");

    let (started, start) = tokio::sync::oneshot::channel();
    tokio::select! {
        _ = lock.run(|_| async { started.send(()).unwrap(); std::future::pending::<()>().await }) => unreachable!(),
        _ = start => {}
    }
    case.leaves_nothing().await;

    let panicking = async move { lock.run(|_| async { std::panic::resume_unwind(Box::new(())) }).await.map(drop) };
    assert!(tokio::spawn(panicking).await.unwrap_err().is_panic());
}

pub(super) async fn a_lease_runs_out_and_the_holder_hears_first(case: Case) {
    for lock in [case.lock().lease(millis(1500)), case.lock().max_hold(millis(1500))] {
        let guard = take(&lock).await;
        let next = take(&case.rival()).await;
        assert_eq!(loss(guard.check()), Loss::LeaseExpired);
        assert_eq!(guard.lost().await, Loss::LeaseExpired);
        assert_eq!(loss(guard.extend(LONG).await), Loss::LeaseExpired);
        assert_eq!(loss(guard.unlock().await), Loss::LeaseExpired);
        next.unlock().await.unwrap();
    }
}

pub(super) async fn a_deleted_key_is_a_loss(case: Case) {
    let lock = case.lock();
    let delete = || case.keys().iter().for_each(|key| case.redis.run(&["DEL", key]));
    let until_lost = lock.run_until_lost(|_| async {
        delete();
        std::future::pending::<()>().await;
    });
    let done = soon("renewal finds the key gone", until_lost).await.unwrap();
    assert_eq!((done.value, done.lost), (None, Some(Loss::Deleted)));
    // Too short for a renewal, so the release finds out.
    assert_eq!(lock.run(|_| async { delete() }).await.unwrap().lost, Some(Loss::Deleted));
}

pub(super) async fn can_be_forced_open(case: Case) {
    assert!(!case.twin().force_unlock().await.unwrap());
    let guard = take(&case.lock().lease(LONG)).await;
    // A waiter for several keys may get in between the deletions, and be forced out as well.
    let waiting = (case.keys().len() == 1).then(|| waiter(&case.rival()));
    tokio::time::sleep(millis(100)).await;
    assert!(case.twin().force_unlock().await.unwrap());
    let next = waiting.unwrap_or_else(|| waiter(&case.rival())).await.unwrap();
    assert!(matches!(soon("the holder is told", guard.lost()).await, Loss::Deleted | Loss::TakenOver));
    loss(guard.unlock().await);
    next.unlock().await.expect("the old holder leaves the new one alone");
}

pub(super) async fn can_be_detached(case: Case) {
    let ticket = take(&case.lock().lease(LONG)).await.detach().unwrap();
    let ticket: Ticket = serde_json::from_str(&serde_json::to_string(&ticket).unwrap()).unwrap();
    assert!(is_busy(&case.rival_in(&case.here)).await);
    case.there.release(&ticket).await.unwrap();
    let next = take(&case.lock()).await;
    loss(case.there.release(&ticket).await);
    next.unlock().await.expect("a stale ticket leaves a later hold alone");
    // Nothing renews or releases this one, so it expires.
    take(&case.lock().lease(millis(1000))).await.detach().unwrap();
}

pub(super) async fn a_lost_reply_to_a_release_is_no_loss(case: Case) {
    let link = Link::to(case.redis.master_of(""));
    let client = connect(&link.yaml()).await;
    let guard = take(&lock_of!(client, case.kind, case.name).lease(LONG)).await;
    let trap = link.cut_at(Next::reply_to(&case.name));
    let next = waiter(&case.rival());
    guard.unlock().await.unwrap();
    trap.wait_async().await;
    next.await.unwrap().unlock().await.expect("the repeated release leaves the next hold alone");
    case.leaves_nothing().await;
}
