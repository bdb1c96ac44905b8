//! Re-entry and extension never weaken a hold.

use redisson_lock::{Lock, Loss};
use redisson_lock_tests::Raw;
use tokio::time::sleep;

use crate::scene::*;

#[tokio::test]
async fn the_count_in_redis_follows_the_depth() {
    async fn descend(scene: &Scene, lock: &Lock, depth: u32) {
        let done = lock.run(async |_| {
            assert_eq!(scene.depth("job"), depth);
            if depth < 20 {
                Box::pin(descend(scene, lock, depth + 1)).await;
            }
        });
        assert_eq!(done.await.unwrap().lost, None);
        assert_eq!(scene.depth("job"), depth - 1);
    }
    let scene = Scene::new();
    descend(&scene, &scene.client().await.get_lock("job"), 1).await;
}

#[tokio::test]
async fn a_short_leased_reentry_leaves_the_outer_hold_renewed() {
    let scene = Scene::new();
    let lock = scene.brisk_client().await.get_lock("job");
    let done = lock.run(async |_| {
        let inner = lock.lease(ms(200)).lock().await.unwrap();
        assert!(scene.pttl("job") > 200);
        sleep(ms(300)).await;
        inner.unlock().await.unwrap();
        sleep(WATCHDOG * 3 / 2).await;
        assert_eq!(scene.depth("job"), 1);
    });
    assert_eq!(done.await.unwrap().lost, None);
}

#[tokio::test]
async fn a_watched_reentry_is_renewed_only_while_it_lives() {
    let scene = Scene::new();
    let lock = scene.brisk_client().await.get_lock("job");
    let outer = lock.lease(WATCHDOG).lock().await.unwrap();
    assert_eq!(outer.scope(lock.run(|_| sleep(WATCHDOG * 3 / 2))).await.unwrap().lost, None);
    assert_eq!(soon(outer.lost()).await, Loss::LeaseExpired);
    scene.freed("job").await;
    assert_eq!(loss(outer.unlock().await), Loss::LeaseExpired);
}

#[tokio::test]
async fn no_step_lowers_a_long_lease() {
    let scene = Scene::new();
    let lock = scene.brisk_client().await.get_lock("job");
    let outer = lock.lease(LONG).lock().await.unwrap();
    let assert_long = || assert!(scene.pttl("job") > 500_000);
    for inner in [lock.clone(), lock.lease(ms(1)), lock.max_hold(ms(1))] {
        let inner = outer.scope(inner.lock()).await.unwrap();
        assert_long();
        sleep(WATCHDOG / 2).await;
        assert_long();
        inner.unlock().await.unwrap();
        assert_long();
    }
    outer.extend(ms(1)).await.unwrap();
    assert_long();
    outer.unlock().await.unwrap();
}

#[tokio::test]
async fn a_longer_inner_lease_and_extend_raise_the_ttl() {
    let scene = Scene::new();
    let lock = scene.client().await.get_lock("job");
    let guard = lock.lease(WATCHDOG).lock().await.unwrap();
    guard.extend(LONG).await.unwrap();
    assert!((500_000..=600_000).contains(&scene.pttl("job")));
    let inner = guard.scope(lock.lease(2 * LONG).lock()).await.unwrap();
    assert!((1_100_000..=1_200_000).contains(&scene.pttl("job")));
    sleep(WATCHDOG).await;
    inner.unlock().await.unwrap();
    guard.unlock().await.unwrap();
    assert!(!scene.exists("job"));
}

#[tokio::test]
async fn the_lock_outlasts_an_outer_guard_that_goes_first() {
    let scene = Scene::new();
    let outer = scene.brisk_client().await.get_lock("job").lock().await.unwrap();
    let inner = outer.reenter().await.unwrap();
    outer.unlock().await.unwrap();
    sleep(WATCHDOG * 3 / 2).await;
    inner.check().unwrap();
    assert!(scene.exists("job"));
    inner.unlock().await.unwrap();
    assert!(!scene.exists("job"));
}
