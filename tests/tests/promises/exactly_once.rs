//! Each call takes effect once, and never touches a later hold.

use std::collections::HashSet;

use futures_util::future::join_all;
use redisson_lock::{Client, Error};
use redisson_lock_tests::{Faults, Next, Raw, Role, Trap, eventually_async};
use tokio::time::sleep;

use crate::scene::*;

type Fault = fn(&Faults, Next) -> Trap;

/// Runs `case` for a message that vanishes and for one that goes with its connection, in each direction.
async fn for_each_loss(case: impl AsyncFn(&Scene, Client, &dyn Fn() -> Trap)) {
    let faults: [Fault; 2] = [Faults::lose, Faults::cut_at];
    let cases = faults.into_iter().flat_map(|fault| [(fault, Next::reply_to("job")), (fault, Next::request("job"))]);
    let scenes: Vec<_> = cases.map(|case| (Scene::new(), case)).collect();
    soon(join_all(scenes.iter().map(async |(scene, (fault, next))| {
        let client = connect(scene.config().timeout(SLACK)).await;
        case(scene, client, &|| fault(&scene.link, next.clone())).await;
    })))
    .await;
}

#[tokio::test]
async fn an_acquire_whose_message_is_lost_takes_effect_once() {
    for_each_loss(async |scene, client, arm| {
        let trap = arm();
        let guard = client.get_lock("job").lock().await.unwrap();
        assert!(trap.is_sprung());
        // The lost attempt's undo is repeated meanwhile.
        sleep(ms(500)).await;
        assert_eq!(scene.hash("job"), [(guard.owner().to_owned(), "1".to_owned())].into());
        guard.unlock().await.unwrap();
        assert!(!scene.exists("job"));
    })
    .await;
}

#[tokio::test]
async fn a_try_whose_reply_is_cut_off_does_not_find_itself_busy() {
    let scene = Scene::new();
    let lock = scene.client().await.get_lock("job");
    let trap = scene.link.cut_at(Next::reply_to("job"));
    let guard = acquired(lock.try_lock().await);
    assert!(trap.is_sprung());
    assert_eq!(scene.depth("job"), 1);
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn a_reentry_whose_message_is_lost_counts_once() {
    for_each_loss(async |scene, client, arm| {
        let outer = client.get_lock("job").lock().await.unwrap();
        let trap = arm();
        let inner = outer.reenter().await.unwrap();
        assert!(trap.is_sprung());
        assert_eq!(scene.depth("job"), 2);
        inner.unlock().await.unwrap();
        assert_eq!(scene.depth("job"), 1);
        outer.unlock().await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn an_inner_release_whose_message_is_lost_counts_once() {
    for_each_loss(async |scene, client, arm| {
        let outer = client.get_lock("job").lock().await.unwrap();
        let inner = outer.reenter().await.unwrap();
        let trap = arm();
        inner.unlock().await.unwrap();
        assert!(trap.is_sprung());
        eventually_async("the count is 1", || scene.depth("job") == 1).await;
        sleep(ms(500)).await;
        assert_eq!(scene.depth("job"), 1);
        outer.unlock().await.unwrap();
        scene.freed("job").await;
    })
    .await;
}

#[tokio::test]
async fn a_release_whose_message_is_lost_is_no_error() {
    for_each_loss(async |scene, client, arm| {
        let guard = client.get_lock("job").lock().await.unwrap();
        let trap = arm();
        guard.unlock().await.unwrap();
        assert!(trap.is_sprung());
        scene.freed("job").await;
    })
    .await;
}

#[tokio::test]
async fn a_delayed_release_leaves_the_same_owners_next_hold_alone() {
    let scene = Scene::new();
    let lock = connect(scene.config().timeout(SLACK)).await.new_owner().get_lock("job");
    lock.lock().await.unwrap();
    let trap = scene.link.hold(Next::request("job"));
    lock.unlock().await.unwrap();
    soon(lock.lock()).await.unwrap();
    let (held, deletions) = (scene.hash("job"), scene.calls("hdel"));
    trap.release();
    eventually_async("the old release arrives", || scene.calls("hdel") > deletions).await;
    assert_eq!((scene.hash("job"), scene.depth("job")), (held, 1));
    lock.unlock().await.unwrap();
}

#[tokio::test]
async fn a_delayed_reentry_does_not_bring_a_released_hold_back() {
    let scene = Scene::new();
    let guard = scene.client().await.get_lock("job").lock().await.unwrap();
    let trap = scene.link.hold(Next::request("job"));
    tokio::select! {
        _ = guard.reenter() => panic!("re-entered with no reply"),
        () = trap.wait_async() => {}
    }
    guard.unlock().await.unwrap();
    let checks = scene.calls("hexists");
    trap.release();
    eventually_async("the re-entry arrives", || scene.calls("hexists") > checks).await;
    assert!(!scene.exists("job"));
}

#[tokio::test]
async fn a_count_that_arrives_late_is_put_right_by_the_next_renewal() {
    let scene = Scene::new();
    let client = connect(scene.config().watchdog_timeout(2 * WATCHDOG).timeout(SLACK)).await;
    let outer = client.get_lock("job").lock().await.unwrap();
    let trap = scene.link.only(Role::Named("lock")).hold(Next::request("job"));
    outer.reenter().await.unwrap().unlock().await.unwrap();
    let renewal = scene.link.only(Role::Named("renew")).hold(Next::request("job"));
    renewal.wait_async().await;
    let writes = scene.calls("hset");
    trap.release();
    eventually_async("the old count arrives", || scene.calls("hset") > writes).await;
    renewal.release();
    eventually_async("the count is 1 again", || scene.depth("job") == 1).await;
    outer.unlock().await.unwrap();
}

#[tokio::test]
async fn an_acquire_that_arrives_after_its_undo_is_undone_again() {
    let scene = Scene::new();
    let lock = connect(scene.config().timeout(SLACK)).await.get_lock("job");
    let (trap, grants) = (scene.link.hold(Next::request("job")), scene.calls("hset"));
    fails!(lock.try_lock().await, Error::Unreachable(_));
    eventually_async("the client gives the connection up", || {
        !scene.link.only(Role::Named("library")).connections().is_empty()
    })
    .await;
    let undos = scene.calls("hdel");
    sleep(ms(500)).await;
    eventually_async("an undo overtakes the acquire", || scene.calls("hdel") > undos).await;
    trap.release();
    eventually_async("the acquire arrives", || scene.calls("hset") > grants).await;
    scene.freed("job").await;
}

#[tokio::test]
async fn every_hold_has_a_number_of_its_own() {
    let scene = Scene::new();
    let client = scene.client().await;
    let (lock, mut numbers) = (client.new_owner().get_lock("job"), HashSet::new());
    for _ in 0..20 {
        lock.lock().await.unwrap();
        let field = scene.owner_of("job").unwrap();
        let (id, number) = field.split_once(':').unwrap();
        assert_eq!(id, client.id());
        assert!(numbers.insert(number.parse::<i64>().unwrap()));
        lock.unlock().await.unwrap();
    }
}

#[tokio::test]
async fn the_last_release_deletes_whatever_the_count_says() {
    let scene = Scene::new();
    let guard = scene.client().await.get_lock("job").lock().await.unwrap();
    scene.run(&["HSET", "job", guard.owner(), "5"]);
    guard.unlock().await.unwrap();
    assert_eq!(scene.server.keys(), [""; 0]);
}

#[tokio::test]
async fn a_try_after_a_dropped_guard_never_finds_it_busy() {
    let scene = Scene::new();
    let lock = scene.client().await.get_lock("job");
    for _ in 0..200 {
        drop(acquired(lock.try_lock().await));
    }
    scene.freed("job").await;
}
