//! Whichever segment is free.

use futures_util::future::join_all;
use redisson_lock::Lock;
use redisson_lock_tests::eventually_async;

use crate::support::{Counter, assert_invalid, emptied, is_busy, pair, soon, take, waiter};

#[tokio::test]
async fn each_holder_gets_a_segment_of_its_own_and_a_waiter_the_first_to_be_freed() {
    let (server, a, b) = pair().await;
    let (stock, theirs) = (a.get_segmented_lock("stock", 4), b.get_segmented_lock("stock", 4));
    let mut guards = join_all([&stock, &theirs, &stock, &theirs].map(take)).await;
    guards.sort_by_key(|guard| guard.segment());
    let held: Vec<_> = guards.iter().map(|guard| (guard.segment().unwrap(), guard.key())).collect();
    assert_eq!(held, [(0, "stock:0"), (1, "stock:1"), (2, "stock:2"), (3, "stock:3")]);
    assert!(is_busy(&stock).await && stock.is_locked().await.unwrap());
    assert!(is_busy(&a.get_lock("stock:1")).await, "a segment is a plain lock");

    let (waiting, choosy) = (waiter(&stock), waiter(&theirs.segments([0, 1])));
    eventually_async("it waits", || server.subscribers("redisson_lock__channel:{stock:2}") > 0).await;
    drop(guards.remove(2));
    let third = waiting.await.unwrap();
    assert_eq!(third.segment(), Some(2));
    assert_eq!(third.scope(take(&stock)).await.segment(), Some(2), "re-entry keeps the segment");
    drop(guards.remove(1));
    assert_eq!(choosy.await.unwrap().segment(), Some(1));
    drop((guards, third));
    emptied(&server).await;
}

#[tokio::test]
async fn every_segment_keeps_an_exact_count() {
    let (server, a, b) = pair().await;
    let counters: [Counter; 3] = Default::default();
    let worker = async |lock: Lock| {
        for _ in 0..20 {
            assert_eq!(lock.run(|held| counters[held.segment().unwrap()].add_one()).await.unwrap().lost, None);
        }
    };
    let locks = [&a, &b].into_iter().cycle().take(12).map(|client| client.get_segmented_lock("stock", 3));
    soon("the workers finish", join_all(locks.map(worker))).await;
    assert_eq!(counters.iter().map(Counter::get).sum::<u64>(), 240);
    assert!(counters.iter().all(|counter| counter.get() > 0));
    emptied(&server).await;
}

#[tokio::test]
async fn impossible_segments_are_refused() {
    let (server, a, _) = pair().await;
    let stock = a.get_segmented_lock("stock", 4);
    for (lock, cause) in [
        (a.get_segmented_lock("stock", 0), "from 1 to 1024"),
        (a.get_segmented_lock("stock", usize::MAX), "from 1 to 1024"),
        (a.get_segmented_lock("", 4), "empty"),
        (stock.segments([]), "at least one"),
        (stock.segments(0..), "no such segment"),
        (a.get_lock("stock").segments([0]), "only a segmented lock"),
    ] {
        assert_invalid(lock.try_lock().await, cause);
    }
    assert_eq!(server.keys(), [""; 0]);
}
