//! A server that is restricted, full, flushed, restarted or away.

use futures_util::future::join_all;
use redisson_lock::config::Delay;
use redisson_lock::{Error, Loss};
use redisson_lock_tests::{Raw, eventually_async};
use tokio::time::sleep;

use crate::scene::*;

#[tokio::test]
async fn an_acl_limited_to_a_prefix_allows_all_that_a_lock_needs() {
    let scene = Scene::new();
    scene.run(&["ACL", "SETUSER", "app", "on", ">secret", "+@all", "resetchannels", "&app:*", "~app:*"]);
    let config = || scene.config().username("app").password("secret");
    let (client, other) = (connect(config()).await, connect(config()).await.get_lock("app:job"));
    let names = ["app:job", "denied", "app:other"];
    let mut results = join_all(names.map(async |name| client.get_lock(name).lock().await)).await;
    assert!(fails!(results.remove(1), Error::Refused(_)).contains("NOPERM"));
    let (next, ()) = tokio::join!(soon(other.lock()), async {
        sleep(ms(200)).await;
        for guard in results.into_iter().map(Result::unwrap) {
            guard.reenter().await.unwrap().unlock().await.unwrap();
            guard.unlock().await.unwrap();
        }
    });
    next.unwrap().unlock().await.unwrap();
    assert_eq!(scene.server.keys(), [""; 0]);
}

#[tokio::test]
async fn a_refused_pexpire_leaves_no_lock_without_a_ttl() {
    let scene = Scene::new();
    let lock = scene.client().await.get_lock("job");
    scene.run(&["ACL", "SETUSER", "default", "-pexpire"]);
    fails!(soon(lock.lock()).await, Error::Refused(_));
    assert!(!scene.exists("job"));
}

#[tokio::test]
async fn a_full_server_refuses_new_locks_but_renews_and_releases() {
    let scene = Scene::new();
    let client = scene.brisk_client().await;
    let outer = client.get_lock("job").lock().await.unwrap();
    let inner = outer.reenter().await.unwrap();
    scene.run(&["CONFIG", "SET", "maxmemory", "1"]);
    assert!(fails!(soon(client.get_lock("other").lock()).await, Error::Refused(_)).contains("OOM"));
    sleep(WATCHDOG * 3 / 2).await;
    soon(inner.unlock()).await.unwrap();
    assert_eq!(scene.depth("job"), 1);
    outer.unlock().await.unwrap();
    assert_eq!(scene.server.keys(), [""; 0]);
}

#[tokio::test]
async fn the_script_can_be_flushed_between_any_two_steps() {
    let scene = Scene::new();
    let lock = scene.brisk_client().await.get_lock("job");
    let flush = || scene.run(&["SCRIPT", "FLUSH"]);
    flush();
    let outer = acquired(lock.try_lock().await);
    flush();
    let inner = outer.reenter().await.unwrap();
    for _ in 0..2 {
        flush();
        let renewals = scene.calls("hexists");
        eventually_async("it is renewed", || scene.calls("hexists") > renewals).await;
    }
    flush();
    assert_eq!(lock.holder().await.unwrap().unwrap().count, 2);
    flush();
    inner.unlock().await.unwrap();
    let (next, unlocked) = tokio::join!(biased; lock.lock(), async {
        flush();
        outer.unlock().await
    });
    unlocked.unwrap();
    flush();
    next.unwrap().unlock().await.unwrap();
    assert!(!scene.exists("job"));
}

#[tokio::test]
async fn after_a_restart_the_holder_is_told_and_the_waiter_acquires() {
    let scene = Scene::new();
    let client = connect(scene.config().watchdog_timeout(3 * WATCHDOG)).await;
    let guard = client.get_lock("held").lock().await.unwrap();
    scene.occupy("job", LONG);
    let lock = client.get_lock("job");
    let (next, ()) = tokio::join!(soon(lock.lock()), async {
        scene.listeners(CHANNEL, 1).await;
        scene.server.restart();
    });
    next.unwrap().unlock().await.unwrap();
    assert_eq!(soon(guard.lost()).await, Loss::Deleted);
    assert_eq!(loss(guard.unlock().await), Loss::Deleted);
    assert_eq!(scene.server.keys(), [""; 0]);
}

#[tokio::test]
async fn a_hold_survives_a_restart_that_keeps_the_data() {
    let scene = Scene::new();
    let guard = scene.client().await.get_lock("job").lock().await.unwrap();
    scene.run(&["SAVE"]);
    scene.server.restart();
    soon(guard.extend(2 * LONG)).await.unwrap();
    guard.unlock().await.unwrap();
    assert!(!scene.exists("job"));
}

#[tokio::test]
async fn an_unlock_during_a_twelve_second_outage_is_delivered_afterwards() {
    let scene = Scene::new();
    let slow = Delay::Constant(LONG);
    let config =
        scene.config().watchdog_timeout(ms(30_000)).timeout(ms(3000)).retry_delay(slow).reconnection_delay(slow);
    let client = connect(config).await;
    let (guard, kept) = (client.get_lock("job").lock().await.unwrap(), client.get_lock("kept").lock().await.unwrap());
    scene.link.outage();
    let (unlocked, ()) = tokio::join!(guard.unlock(), sleep(ms(12_000)));
    unlocked.unwrap();
    assert!(scene.exists("job"));
    scene.link.heal();
    let ((), took) = timed(scene.freed("job")).await;
    assert!(took < ms(1500) + SLACK, "{took:?}");
    eventually_async("the other lock is renewed", || scene.pttl("kept") > 25_000).await;
    kept.unlock().await.unwrap();
}
