//! A message is only a hint, and waits end on time.

use futures_util::future::{join_all, try_join_all};
use redisson_lock::config::Delay;
use redisson_lock::{Error, Lock};
use redisson_lock_tests::{Next, Raw, Role, eventually_async};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::scene::*;

const GRACE: std::time::Duration = ms(500);

fn waiter(lock: Lock) -> JoinHandle<()> {
    tokio::spawn(async move { lock.lock().await.unwrap().unlock().await.unwrap() })
}

#[tokio::test]
async fn a_release_wakes_a_waiter_by_message() {
    let scene = Scene::new();
    let (lock, rival) = (scene.client().await.get_lock("job"), scene.rival().await.get_lock("job"));
    let mut fastest = LONG;
    for _ in 0..5 {
        let (guard, waiter) = (rival.lock().await.unwrap(), waiter(lock.clone()));
        scene.listeners(CHANNEL, 1).await;
        sleep(ms(50)).await;
        guard.unlock().await.unwrap();
        let (woken, took) = timed(waiter).await;
        woken.unwrap();
        fastest = fastest.min(took);
    }
    assert!(fastest < ms(500), "it only polls: {fastest:?}");
}

#[tokio::test]
async fn a_waiter_needs_no_message() {
    let scene = Scene::new();
    scene.occupy("job", LONG);
    let waiter = waiter(scene.client().await.get_lock("job"));
    scene.listeners(CHANNEL, 1).await;
    sleep(ms(100)).await;
    scene.run(&["DEL", "job"]);
    let (woken, took) = timed(waiter).await;
    woken.unwrap();
    assert!(took < ms(1000) + SLACK, "{took:?}");
}

#[tokio::test]
async fn a_waiter_tries_again_at_the_reported_ttl() {
    let scene = Scene::new();
    let (lock, mut fastest) = (scene.client().await.get_lock("job"), LONG);
    for _ in 0..5 {
        scene.occupy("job", ms(150));
        let (guard, took) = timed(lock.lock()).await;
        guard.unwrap().unlock().await.unwrap();
        fastest = fastest.min(took);
    }
    assert!(fastest < ms(700), "{fastest:?}");
}

#[tokio::test]
async fn a_waiter_tries_again_once_it_has_subscribed() {
    let scene = Scene::new();
    let (client, mut fastest) = (scene.client().await, LONG);
    for name in ["a", "b", "c", "d", "e"] {
        scene.occupy(name, LONG);
        let trap = scene.link.hold(Next::request(format!("channel:{{{name}}}")));
        let waiter = waiter(client.get_lock(name));
        trap.wait_async().await;
        scene.run(&["DEL", name]);
        trap.release();
        let (woken, took) = timed(waiter).await;
        woken.unwrap();
        fastest = fastest.min(took);
    }
    assert!(fastest < ms(500), "{fastest:?}");
}

#[tokio::test]
async fn a_false_message_grants_nothing() {
    let scene = Scene::new();
    scene.occupy("job", LONG);
    let lock = scene.client().await.get_lock("job");
    let (attempt, ()) = tokio::join!(lock.try_lock_for(ms(1500)), async {
        scene.listeners(CHANNEL, 1).await;
        ["0", "1", "nonsense"].iter().for_each(|message| scene.run(&["PUBLISH", CHANNEL, message]));
    });
    assert!(is_busy(attempt));
    assert_eq!(scene.owner_of("job").unwrap(), STRANGER);
}

#[tokio::test]
async fn a_release_while_the_subscriber_is_cut_is_noticed() {
    let scene = Scene::new();
    let client = connect(scene.config().reconnection_delay(Delay::Constant(LONG))).await;
    let guard = scene.rival().await.get_lock("job").lock().await.unwrap();
    let waiter = waiter(client.get_lock("job"));
    scene.listeners(CHANNEL, 1).await;
    scene.link.outage();
    guard.unlock().await.unwrap();
    sleep(ms(1500)).await;
    scene.link.heal();
    let (woken, took) = timed(waiter).await;
    woken.unwrap();
    assert!(took < ms(1000) + SLACK, "{took:?}");
}

#[tokio::test]
async fn a_cut_subscription_is_restored() {
    let scene = Scene::new();
    let client = connect(scene.config().reconnection_delay(Delay::Constant(LONG))).await;
    let guard = scene.rival().await.get_lock("job").lock().await.unwrap();
    let waiter = waiter(client.get_lock("job"));
    scene.listeners(CHANNEL, 1).await;
    let again = scene.link.watch(Next::request(CHANNEL));
    assert_eq!(scene.link.only(Role::Subscriber).cut(), 1);
    again.wait_async().await;
    scene.listeners(CHANNEL, 1).await;
    guard.unlock().await.unwrap();
    soon(waiter).await.unwrap();
}

#[tokio::test]
async fn one_client_waits_on_two_thousand_names() {
    let scene = Scene::new();
    let (client, rival) = (scene.client().await, scene.rival().await);
    let names: Vec<_> = (0..2000).map(|n| format!("job:{n}")).collect();
    let guards = try_join_all(names.iter().map(async |name| rival.get_lock(name).lock().await)).await.unwrap();
    let waiters: Vec<_> = names.iter().map(|name| waiter(client.get_lock(name))).collect();
    let channels = || scene.query::<Vec<String>>(&["PUBSUB", "CHANNELS"]).len();
    eventually_async("all have subscribed", || channels() == 2000).await;
    assert_eq!(scene.link.only(Role::Subscriber).connections().len(), 1);
    drop(guards);
    soon(try_join_all(waiters)).await.unwrap();
    let ((), took) = timed(eventually_async("the subscriptions end", || channels() == 0)).await;
    assert!(took < ms(5000) + SLACK, "{took:?}");
    assert_eq!(scene.server.keys(), [""; 0]);
}

#[tokio::test]
async fn a_wait_for_a_busy_lock_ends_on_time() {
    let scene = Scene::new();
    scene.occupy("job", LONG);
    let (lock, wait) = (scene.client().await.get_lock("job"), ms(1300));
    for (attempt, took) in join_all((0..5).map(|_| timed(lock.try_lock_for(wait)))).await {
        assert!(is_busy(attempt));
        assert!(took >= wait && took < wait + GRACE + SLACK, "{took:?}");
    }
}

#[tokio::test]
async fn a_wait_on_a_silent_link_is_an_error_on_time() {
    let scene = Scene::new();
    let lock = scene.client().await.get_lock("job");
    scene.link.silence();
    for (attempt, took) in join_all((0..5).map(|_| timed(lock.try_lock_for(ms(500))))).await {
        fails!(attempt, Error::Unreachable(_));
        assert!(took >= ms(500) && took < ms(500) + GRACE + SLACK, "{took:?}");
    }
    scene.link.heal();
    soon(lock.lock()).await.unwrap().unlock().await.unwrap();
}

#[tokio::test]
async fn a_wait_that_outlasts_its_server_is_unreachable_not_busy() {
    let scene = Scene::new();
    scene.occupy("job", LONG);
    let lock = scene.client().await.get_lock("job");
    let attempts = join_all((0..3).map(|_| lock.try_lock_for(ms(3000))));
    let (attempts, ()) = tokio::join!(attempts, async {
        scene.listeners(CHANNEL, 1).await;
        scene.link.silence();
    });
    for attempt in attempts {
        fails!(attempt, Error::Unreachable(_));
    }
    scene.link.heal();
}

#[tokio::test]
async fn calls_with_no_wait_are_bounded_by_timeout() {
    let scene = Scene::new();
    let client = connect(scene.config().timeout(ms(1000))).await;
    let (lock, guard) = (client.get_lock("job"), client.get_lock("held").lock().await.unwrap());
    scene.link.silence();
    let calls = async { tokio::join!(lock.try_lock(), lock.is_locked(), lock.force_unlock(), guard.extend(LONG)) };
    let ((tried, looked, forced, extended), took) = timed(calls).await;
    assert!(took < ms(1000) + SLACK, "{took:?}");
    for result in [tried.map(drop), looked.map(drop), forced.map(drop), extended] {
        fails!(result, Error::Unreachable(_));
    }
    let (unlocked, took) = timed(guard.unlock()).await;
    unlocked.unwrap();
    assert!(took < ms(1000) + SLACK, "{took:?}");
    scene.link.heal();
    scene.freed("held").await;
}

#[tokio::test]
async fn a_tiny_wait_gets_one_attempt() {
    let scene = Scene::new();
    let lock = scene.client().await.get_lock("job");
    scene.link.delay(ms(10));
    acquired(lock.try_lock_for(std::time::Duration::from_nanos(1)).await).unlock().await.unwrap();
}

#[tokio::test]
async fn a_wait_with_no_limit_fails_if_redis_never_answers() {
    let scene = Scene::new();
    let lock = connect(scene.config().retry_attempts(2).retry_delay(Delay::Constant(ms(100)))).await.get_lock("job");
    scene.link.outage();
    for result in soon(join_all((0..20).map(|_| lock.lock()))).await {
        fails!(result, Error::Unreachable(_));
    }
    scene.link.heal();
}

#[tokio::test]
async fn a_local_holder_that_has_lost_the_lock_holds_nobody_up() {
    let scene = Scene::new();
    let lock = scene.client().await.get_lock("job");
    let expired = lock.lease(ms(500)).lock().await.unwrap();
    let forced = soon(lock.lock()).await.unwrap();
    let waiter = waiter(lock.clone());
    scene.listeners(CHANNEL, 1).await;
    assert!(scene.rival().await.get_lock("job").force_unlock().await.unwrap());
    soon(waiter).await.unwrap();
    assert!(expired.unlock().await.is_err() && forced.unlock().await.is_err());
}

#[tokio::test]
async fn a_likely_self_deadlock_is_logged_once_with_both_places() {
    let scene = Scene::new();
    let lock = scene.client().await.get_lock("self-deadlock");
    let (guard, holder) = (lock.lock().await.unwrap(), line!());
    let (attempt, waiter) = (lock.try_lock_for(ms(7500)).await, line!());
    assert!(is_busy(attempt));
    let warnings: Vec<_> = logged("self-deadlock").into_iter().filter(|line| line.contains("WARN")).collect();
    let [warning] = &warnings[..] else { panic!("{warnings:?}") };
    for part in [format!("waiting.rs:{holder}:"), format!("waiting.rs:{waiter}:"), "reenter".into()] {
        assert!(warning.contains(&part), "{warning}");
    }
    guard.unlock().await.unwrap();
}
