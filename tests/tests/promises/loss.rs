//! The holder hears of a loss first, and of its cause.

use redisson_lock::{Error, Loss};
use redisson_lock_tests::{Next, Raw, Role, eventually_async};
use tokio::time::sleep;

use crate::scene::*;

#[tokio::test]
async fn a_holder_that_is_cut_off_hears_before_a_rival_acquires() {
    let scene = Scene::new();
    let (client, rival) = (scene.brisk_client().await, scene.rival().await);
    let guard = client.get_lock("job").lock().await.unwrap();
    scene.link.silence();
    let next = rival.get_lock("job");
    let next = tokio::select! {
        biased;
        cause = guard.lost() => {
            assert_eq!(cause, Loss::Unreachable);
            soon(next.lock()).await.unwrap()
        }
        _ = soon(next.lock()) => panic!("the rival was first"),
    };
    scene.link.heal();
    assert_eq!(loss(guard.unlock().await), Loss::Unreachable);
    assert_eq!(scene.owner_of("job").unwrap(), next.owner());
    next.unlock().await.unwrap();
}

#[tokio::test]
async fn trust_in_a_lease_ends_before_its_key_however_late_the_reply() {
    let scene = Scene::new();
    let lock = scene.client().await.get_lock("job").lease(WATCHDOG);
    let trap = scene.link.hold(Next::reply_to("job"));
    let (guard, ()) = tokio::join!(lock.lock(), async {
        trap.wait_async().await;
        sleep(ms(500)).await;
        trap.release();
    });
    let guard = guard.unwrap();
    // Nothing else on this runtime runs meanwhile.
    while scene.exists("job") {}
    assert_eq!(loss(guard.check()), Loss::LeaseExpired);
    assert_eq!(soon(guard.lost()).await, Loss::LeaseExpired);
    assert_eq!(loss(guard.unlock().await), Loss::LeaseExpired);
}

#[tokio::test]
async fn a_grant_that_arrives_after_its_lease_is_never_returned() {
    let scene = Scene::new();
    let lock = scene.client().await.get_lock("job").lease(ms(200));
    let trap = scene.link.hold(Next::reply_to("job"));
    let (attempt, ()) = tokio::join!(lock.try_lock(), async {
        trap.wait_async().await;
        scene.freed("job").await;
        scene.occupy("job", LONG);
        trap.release();
    });
    assert!(is_busy(attempt));
    assert_eq!(scene.owner_of("job").unwrap(), STRANGER);
}

#[tokio::test]
async fn a_deleted_or_taken_key_is_reported_by_the_next_renewal() {
    let scene = Scene::new();
    let client = scene.brisk_client().await;
    let deleted = client.get_lock("deleted").lock().await.unwrap();
    let leased = client.get_lock("leased").lease(LONG).lock().await.unwrap();
    let taken = client.get_lock("taken").lock().await.unwrap();
    scene.run(&["DEL", "deleted", "leased"]);
    scene.occupy("taken", LONG);
    // Had a renewal been missed, the cause would be another.
    let causes = soon(async { tokio::join!(deleted.lost(), leased.lost(), taken.lost()) }).await;
    assert_eq!(causes, (Loss::Deleted, Loss::Deleted, Loss::TakenOver));
    assert_eq!(loss(deleted.reenter().await), Loss::Deleted);
    assert_eq!(loss(leased.extend(LONG).await), Loss::Deleted);
    assert_eq!(loss(deleted.unlock().await), Loss::Deleted);
    assert_eq!(loss(leased.unlock().await), Loss::Deleted);
    assert_eq!(loss(taken.unlock().await), Loss::TakenOver);
    assert_eq!(scene.server.keys(), ["taken"]);
}

#[tokio::test]
async fn one_failed_renewal_is_not_a_loss() {
    let scene = Scene::new();
    let guard = scene.brisk_client().await.get_lock("job").lock().await.unwrap();
    scene.link.only(Role::Named("renew")).cut_at(Next::request("job")).wait_async().await;
    sleep(WATCHDOG).await;
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn a_lost_hold_stays_lost_and_is_still_released() {
    let scene = Scene::new();
    let guard = scene.brisk_client().await.get_lock("job").lock().await.unwrap();
    scene.run(&["PEXPIRE", "job", "600000"]);
    scene.link.silence();
    assert_eq!(soon(guard.lost()).await, Loss::Unreachable);
    // The renewals that were held back now succeed.
    scene.link.heal();
    sleep(ms(500)).await;
    assert_eq!(loss(guard.check()), Loss::Unreachable);
    assert!(scene.exists("job"));
    drop(guard);
    scene.freed("job").await;
}

#[tokio::test]
async fn run_finishes_its_work_and_run_until_lost_drops_it() {
    let scene = Scene::new();
    let lock = scene.brisk_client().await.get_lock("job");
    let done = lock.run(async |held| {
        scene.run(&["DEL", "job"]);
        held.lost().await;
        fails!(lock.lock().await, Error::Lost { .. });
        "recorded"
    });
    let done = soon(done).await.unwrap();
    assert_eq!((done.value, done.lost), ("recorded", Some(Loss::Deleted)));

    let done = lock.run_until_lost(async |_| {
        scene.occupy("job", LONG);
        std::future::pending::<()>().await;
    });
    let done = soon(done).await.unwrap();
    assert_eq!((done.value, done.lost), (None, Some(Loss::TakenOver)));
}

#[tokio::test]
async fn a_renewal_that_is_overtaken_by_the_release_is_no_loss() {
    let scene = Scene::new();
    let guard = scene.brisk_client().await.get_lock("job").lock().await.unwrap();
    let renewal = scene.link.only(Role::Named("renew")).hold(Next::request("job"));
    renewal.wait_async().await;
    scene.link.only(Role::Named("library")).silence();
    let (reply, ended) = (scene.link.only(Role::Named("lock")).hold(Next::reply_to("job")), guard.ended());
    let (unlocked, ()) = tokio::join!(guard.unlock(), async {
        reply.wait_async().await;
        let checks = scene.calls("hexists");
        renewal.release();
        eventually_async("the renewal arrives", || scene.calls("hexists") > checks).await;
        sleep(ms(100)).await;
        scene.link.heal();
    });
    unlocked.unwrap();
    assert_eq!(ended.await, None);
}

#[tokio::test]
async fn max_hold_ends_renewal() {
    let scene = Scene::new();
    let (lock, limit) = (scene.brisk_client().await.get_lock("job"), WATCHDOG + ms(1000));
    let ((guard, cause), took) = timed(async {
        let guard = lock.max_hold(limit).lock().await.unwrap();
        assert!(scene.pttl("job") <= WATCHDOG.as_millis() as i64);
        let cause = guard.lost().await;
        scene.freed("job").await;
        (guard, cause)
    })
    .await;
    assert_eq!(cause, Loss::LeaseExpired);
    assert!(took > limit - ms(50) && took < limit + SLACK, "{took:?}");
    assert_eq!(loss(guard.unlock().await), Loss::LeaseExpired);
}

#[tokio::test]
async fn work_that_is_cut_off_returns_without_waiting_for_its_release() {
    let scene = Scene::new();
    let client = connect(scene.config().watchdog_timeout(WATCHDOG).timeout(ms(3_600_000))).await;
    let lock = client.get_lock("job");
    assert_eq!(lock.run(|_| async { 7 }).await.unwrap().into_result(), Ok(7));
    let cut_off = lock.run_until_lost(|_| {
        scene.link.silence();
        std::future::pending::<()>()
    });
    assert_eq!(soon(cut_off).await.unwrap().into_result(), Err(Loss::Unreachable));
    scene.link.heal();
}
