//! Renewal can't be starved.

use futures_util::future::try_join_all;
use redisson_lock::{Client, Guard, Loss};
use redisson_lock_tests::{Next, Raw, Role, eventually_async, throughout};
use tokio::time::sleep;

use crate::scene::*;

async fn hold_many(client: &Client, count: usize) -> Vec<Guard> {
    try_join_all((0..count).map(async |n| client.get_lock(format!("app:{n}")).lock().await)).await.unwrap()
}

#[tokio::test]
async fn renewal_goes_on_while_the_runtime_is_blocked() {
    let scene = Scene::new();
    let guard = scene.brisk_client().await.get_lock("job").lock().await.unwrap();
    let ttls = 1..=WATCHDOG.as_millis() as i64;
    throughout(WATCHDOG * 3 / 2, "the lock has the watchdog's TTL", || ttls.contains(&scene.pttl("job")));
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn renewal_does_not_queue_behind_other_calls() {
    let scene = Scene::new();
    let client = scene.brisk_client().await;
    let guard = client.get_lock("job").lock().await.unwrap();
    scene.link.only(Role::Named("lock")).silence();
    scene.link.only(Role::Named("library")).silence();
    let queued = try_join_all((0..500).map(async |n| client.get_lock(format!("app:{n}")).is_locked().await));
    let (queued, ()) = tokio::join!(queued, async {
        sleep(WATCHDOG * 3 / 2).await;
        scene.link.heal();
    });
    queued.unwrap();
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn a_hold_survives_when_open_connections_go_silent() {
    let scene = Scene::new();
    let watchdog = 2 * WATCHDOG;
    let guard = connect(scene.config().watchdog_timeout(watchdog)).await.get_lock("job").lock().await.unwrap();
    eventually_async("it has been renewed", || scene.calls("hexists") > 0).await;
    assert!(scene.link.silence_open() >= 2);
    sleep(watchdog + ms(500)).await;
    guard.unlock().await.unwrap();
    assert!(!scene.exists("job"));
}

#[tokio::test]
async fn one_overwritten_key_of_fifty_is_the_only_loss() {
    let scene = Scene::new();
    let mut guards = hold_many(&scene.brisk_client().await, 50).await;
    let overwritten = guards.remove(25);
    scene.run(&["SET", overwritten.key(), "data"]);
    sleep(WATCHDOG * 3 / 2).await;
    assert_eq!(loss(overwritten.unlock().await), Loss::TakenOver);
    try_join_all(guards.into_iter().map(Guard::unlock)).await.unwrap();
    assert_eq!(scene.server.keys(), ["app:25"]);
    assert_eq!(scene.query::<String>(&["GET", "app:25"]), "data");
}

#[tokio::test]
async fn one_key_that_an_acl_denies_is_the_only_loss() {
    let scene = Scene::new();
    scene.run(&["ACL", "SETUSER", "app", "on", ">secret", "+@all", "&*", "~app:*", "~job"]);
    let client = connect(scene.config().watchdog_timeout(WATCHDOG).username("app").password("secret")).await;
    let lock = client.get_lock("job");
    let (guards, denied) = tokio::join!(hold_many(&client, 20), lock.lock());
    scene.run(&["ACL", "SETUSER", "app", "resetkeys", "~app:*"]);
    assert_eq!(soon(denied.as_ref().unwrap().lost()).await, Loss::Unreachable);
    sleep(WATCHDOG / 2).await;
    try_join_all(guards.into_iter().map(Guard::unlock)).await.unwrap();
}

#[tokio::test]
async fn a_backlog_of_renewals_does_not_feed_itself() {
    let scene = Scene::new();
    let config = scene.config().watchdog_timeout(ms(9000)).watchdog_batch_size(1);
    let guards = hold_many(&connect(config).await, 100).await;
    // Each renewal that is not confirmed falls due twice more meanwhile.
    let stall = scene.link.only(Role::Named("renew")).hold(Next::request("app:"));
    stall.wait_async().await;
    sleep(ms(2000)).await;
    stall.release();
    eventually_async("each is renewed", || guards.iter().all(|guard| scene.pttl(guard.key()) > 5000)).await;
    sleep(ms(200)).await;
    let renewals = scene.calls("hexists");
    assert!(renewals < 250, "{renewals} renewals for 100 locks");
    try_join_all(guards.into_iter().map(Guard::unlock)).await.unwrap();
}

#[tokio::test]
async fn renewals_share_calls() {
    let scene = Scene::new();
    let guards = hold_many(&scene.brisk_client().await, 300).await;
    let before = scene.calls("evalsha");
    eventually_async("each is renewed twice", || scene.calls("hexists") >= 600).await;
    let calls = scene.calls("evalsha") - before;
    assert!(calls < 100, "600 renewals took {calls} calls");
    try_join_all(guards.into_iter().map(Guard::unlock)).await.unwrap();
}
