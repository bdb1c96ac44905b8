//! Exclusion, re-entry, renewal and inspection.

use std::sync::Arc;

use futures_util::future::join_all;
use redisson_lock::{Attempt, Error};
use redisson_lock_tests::Raw;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::case::{Case, Kind, lock_of};
use crate::support::{Counter, LONG, SHORT, is_busy, millis, soon, take};

/// Two processes, each with a worker for `run`, guards, an owner and a thread, and one for the rival.
pub(super) async fn excludes(case: Case) {
    const ROUNDS: u64 = 6;
    let counter = Arc::new(Counter::default());
    let mut workers = Vec::new();
    for (client, form) in [&case.here, &case.there].into_iter().flat_map(|client| (0..5).map(move |n| (client, n))) {
        let (case, client, counter) = (case.clone(), client.clone(), counter.clone());
        workers.push(tokio::spawn(async move {
            let (kind, shared) = (case.kind, counter.clone());
            let work = move || {
                let counter = shared.clone();
                async move { if kind == Kind::Read { counter.stays().await } else { counter.add_one().await } }
            };
            let (lock, owned) = (lock_of!(client, kind, case.name), lock_of!(client.new_owner(), kind, case.name));
            for _ in 0..ROUNDS {
                match form {
                    0 => assert_eq!(lock.run(|_| work()).await.unwrap().lost, None),
                    1 => {
                        let guard = lock.lock().await.unwrap();
                        work().await;
                        drop(guard);
                    }
                    2 => {
                        owned.lock().await.unwrap();
                        work().await;
                        owned.unlock().await.unwrap();
                    }
                    3 => {
                        let (lock, work) = (lock_of!(client.blocking(), kind, case.name), work());
                        let done = spawn_blocking(move || lock.run(|_| Handle::current().block_on(work)));
                        assert_eq!(done.await.unwrap().unwrap().lost, None);
                    }
                    _ => assert_eq!(case.rival_in(&client).run(|_| counter.add_one()).await.unwrap().lost, None),
                }
            }
        }));
    }
    soon("the workers finish", join_all(workers)).await.into_iter().for_each(Result::unwrap);
    assert_eq!(counter.get(), ROUNDS * if case.kind == Kind::Read { 2 } else { 10 });
}

pub(super) async fn reenters(case: Case) {
    let lock = case.lock();
    let outer = lock.run(|held| async move {
        if !case.kind.reenters() {
            assert!(matches!(case.lock().try_lock().await, Err(Error::Reentry { .. })));
            assert!(matches!(held.reenter().await, Err(Error::Reentry { .. })));
        } else {
            let second = take(&case.lock()).await;
            case.shows_count(2).await;
            let third = second.reenter().await.unwrap();
            case.shows_count(3).await;
            assert_eq!(third.token(), held.token());
            third.unlock().await.unwrap();
            case.shows_count(2).await;
            drop(second);
        }
        case.shows_count(1).await;
        assert!(is_busy(&case.rival()).await);
    });
    assert_eq!(outer.await.unwrap().lost, None);
}

pub(super) async fn children_of_one_hold_exclude_each_other(case: Case) {
    let (lock, counter) = (case.lock(), Counter::default());
    let children = |_| join_all((0..8).map(|_| lock.run(|_| counter.stays())));
    let writers = |_| join_all((0..8).map(|_| lock.run(|_| counter.add_one())));
    if case.kind == Kind::Read {
        let done = soon("the readers finish", lock.run(children)).await.unwrap();
        assert!(done.value.iter().all(Result::is_ok));
    } else {
        let done = soon("the children finish", lock.run(writers)).await.unwrap();
        let entered = if case.kind.reenters() { 8 } else { 0 };
        assert_eq!((counter.get(), done.value.iter().flatten().count() as u64), (entered, entered));
    }
}

pub(super) async fn an_owner_counts_its_holds(case: Case) {
    let lock = lock_of!(case.here.new_owner(), case.kind, case.name);
    let stranger = lock_of!(case.here.new_owner(), case.kind, case.name);
    lock.lock().await.unwrap();
    if case.kind.reenters() {
        assert!(lock.try_lock().await.unwrap());
        assert_eq!(lock.hold_count(), 2);
        case.shows_count(2).await;
        lock.unlock().await.unwrap();
    } else {
        assert!(matches!(lock.try_lock().await, Err(Error::Reentry { .. })));
    }
    assert!(matches!(stranger.unlock().await, Err(Error::NotHeld { .. })));
    assert_eq!((lock.hold_count(), stranger.hold_count()), (1, 0));
    assert!(is_busy(&case.rival_in(&case.here)).await);
    lock.unlock().await.unwrap();
    assert!(matches!(lock.unlock().await, Err(Error::NotHeld { .. })));
    // Dropping the owner releases this.
    stranger.lock().await.unwrap();
    stranger.held().unwrap().check().unwrap();
}

pub(super) async fn a_thread_counts_its_guards(case: Case) {
    let lock = lock_of!(case.here.blocking(), case.kind, case.name);
    assert!(matches!(lock.lock(), Err(Error::BlockingInAsync)));
    let thread = spawn_blocking(move || {
        let outer = lock.lock().unwrap();
        match lock.try_lock() {
            Ok(Attempt::Acquired(inner)) if case.kind.reenters() => {
                assert_eq!(lock.hold_count(), 2);
                Handle::current().block_on(case.shows_count(2));
                inner.unlock().unwrap();
            }
            other => assert!(!case.kind.reenters() && matches!(other, Err(Error::Reentry { .. })), "{other:?}"),
        }
        let shared = || matches!(lock.try_lock().unwrap(), Attempt::Acquired(_));
        assert_eq!(std::thread::scope(|scope| scope.spawn(shared).join().unwrap()), case.kind == Kind::Read);
        assert_eq!(lock.hold_count(), 1);
        outer.unlock().unwrap();
        assert!(!lock.is_held());
    });
    thread.await.unwrap();
}

pub(super) async fn is_renewed(case: Case) {
    let guard = take(&case.lock()).await;
    if case.kind.reenters() {
        // A short lease inside must neither cut the TTL nor end renewal.
        let inner = guard.scope(case.lock().lease(millis(500)).run(|_| async {})).await;
        assert_eq!(inner.unwrap().lost, None);
    }
    sleep(SHORT + millis(500)).await;
    guard.check().unwrap();
    assert!(case.enough(|key| (1..=SHORT.as_millis() as i64).contains(&case.redis.pttl(key))));
    assert!(is_busy(&case.rival()).await);
    guard.extend(LONG).await.unwrap();
    assert!(case.enough(|key| case.redis.pttl(key) > LONG.as_millis() as i64 / 2));
    guard.unlock().await.unwrap();
}

pub(super) async fn can_be_inspected(case: Case) {
    let seen = case.twin();
    assert!(!seen.is_locked().await.unwrap());
    assert_eq!((seen.holder().await.unwrap(), seen.remaining_ttl().await.unwrap()), (None, None));
    let guard = take(&case.lock().lease(LONG)).await;
    assert!(case.keys().iter().any(|key| key == guard.key()));
    assert!(seen.is_locked().await.unwrap());
    assert!((LONG / 2..=LONG).contains(&seen.remaining_ttl().await.unwrap().unwrap()));
    let holders = seen.holders().await.unwrap();
    assert!(holders.iter().any(|holder| holder.owner == guard.owner()));
    assert!(holders.iter().all(|holder| holder.count == 1 && holder.owner.starts_with(case.here.id())));
    guard.unlock().await.unwrap();
    assert!(!seen.is_locked().await.unwrap());
}

pub(super) async fn refuses_other_data(case: Case) {
    let lock = case.lock();
    case.keys().iter().for_each(|key| case.redis.run(&["HSET", key, "name", "Ada"]));
    assert!(matches!(soon("the wait fails", lock.lock()).await, Err(Error::NotALock { .. })));
    assert!(matches!(lock.try_lock().await, Err(Error::NotALock { .. })));
    assert!(matches!(lock.is_locked().await, Err(Error::NotALock { .. })));
    assert!(matches!(lock.force_unlock().await, Err(Error::NotALock { .. })));
    for key in case.keys() {
        assert_eq!((case.redis.hash(&key), case.redis.pttl(&key)), ([("name".into(), "Ada".into())].into(), -1));
        case.redis.run(&["DEL", &key]);
    }
}
