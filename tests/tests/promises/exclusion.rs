//! Two acquisitions overlap only if one encloses the other.

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use redisson_lock::{Error, Lock};
use redisson_lock_tests::Raw;
use tokio::time::sleep;

use crate::scene::*;

async fn by_run(lock: &Lock, section: &Section) {
    assert_eq!(lock.run(|_| section.pass()).await.unwrap().lost, None);
}

async fn by_guard(lock: &Lock, section: &Section) {
    let _guard = lock.lock().await.unwrap();
    section.pass().await;
}

/// Contends in every way that one task can.
async fn contend_in_one_task(lock: &Lock) {
    let (section, clone) = (&Section::default(), &lock.clone());
    tokio::join!(by_run(lock, section), by_guard(lock, section), by_run(clone, section), by_guard(clone, section));
    stream::iter(0..20).map(|_| by_run(lock, section)).buffer_unordered(8).count().await;
    stream::iter(0..20).for_each_concurrent(8, |_| by_guard(clone, section)).await;
    assert_eq!(section.entries(), 44);
    for _ in 0..10 {
        tokio::select! {
            () = by_run(lock, section) => {}
            () = by_guard(lock, section) => {}
            () = by_run(clone, section) => {}
        }
    }
    assert!(section.entries() >= 54);
}

#[tokio::test]
async fn branches_of_one_task_take_turns() {
    let scene = Scene::new();
    soon(contend_in_one_task(&scene.client().await.get_lock("job"))).await;
    scene.freed("job").await;
}

#[tokio::test]
async fn branches_inside_run_take_turns_at_every_depth() {
    let scene = Scene::new();
    let lock = &scene.client().await.get_lock("job");
    let nested = lock.run(|_| async {
        contend_in_one_task(lock).await;
        lock.run(|_| contend_in_one_task(lock)).await.unwrap().lost
    });
    let done = soon(nested).await.unwrap();
    assert_eq!((done.value, done.lost), (None, None));
    scene.freed("job").await;
}

#[tokio::test]
async fn cousins_take_turns() {
    let scene = Scene::new();
    let (lock, section) = (&scene.client().await.get_lock("job"), &Section::default());
    let family = || lock.run(|_| join_all((0..4).map(|_| by_run(lock, section))));
    let done = soon(lock.run(|_| join_all((0..4).map(|_| family())))).await.unwrap();
    assert!(done.value.iter().all(Result::is_ok));
    assert_eq!(section.entries(), 16);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn spawned_tasks_and_other_clients_take_turns() {
    let scene = Scene::new();
    let (clients, section) = ([scene.client().await, scene.rival().await], Section::default());
    let tasks = (0..12).map(|task| {
        let (lock, section) = (clients[task % 2].clone().get_lock("job"), section.clone());
        tokio::spawn(async move {
            for _ in 0..10 {
                by_run(&lock, &section).await;
                by_guard(&lock, &section).await;
            }
        })
    });
    soon(join_all(tasks)).await.into_iter().for_each(Result::unwrap);
    assert_eq!(section.entries(), 240);
    scene.freed("job").await;
}

#[tokio::test]
async fn a_guard_lends_nothing_to_its_own_task() {
    let scene = Scene::new();
    let lock = scene.client().await.get_lock("job");
    let guard = lock.lock().await.unwrap();
    assert!(is_busy(lock.try_lock().await));
    fails!(lock.wait(ms(100)).run(|_| async {}).await, Error::Busy { .. });
    assert_eq!(scene.depth("job"), 1);
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn run_lends_nothing_to_a_spawned_task_another_client_or_another_key() {
    let scene = Scene::new();
    let (client, rival) = (scene.client().await, scene.rival().await);
    scene.occupy("other", LONG);
    let lock = client.get_lock("job");
    let done = lock.run(|_| async {
        let spawned = lock.clone();
        assert!(tokio::spawn(async move { is_busy(spawned.try_lock().await) }).await.unwrap());
        assert!(is_busy(rival.get_lock("job").try_lock().await));
        assert!(is_busy(client.get_lock("other").try_lock().await));
        assert!(!client.new_owner().get_lock("job").try_lock().await.unwrap());
        assert!(!is_busy(client.clone().get_lock("job").try_lock().await));
    });
    assert_eq!(done.await.unwrap().lost, None);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn scoped_tasks_reenter_one_at_a_time_and_keep_the_lock() {
    let scene = Scene::new();
    let (lock, section) = (scene.client().await.get_lock("job"), Section::default());
    let guard = lock.lock().await.unwrap();
    let (start, started) = tokio::sync::watch::channel(false);
    let spawn = |_| {
        let (lock, section, mut started) = (lock.clone(), section.clone(), started.clone());
        tokio::spawn(guard.scope(async move {
            started.wait_for(|started| *started).await.unwrap();
            by_run(&lock, &section).await;
            lock.run(|held| async move { held.owner().to_owned() }).await.unwrap().value
        }))
    };
    let (tasks, owner): (Vec<_>, _) = ((0..8).map(spawn).collect(), guard.owner().to_owned());
    guard.unlock().await.unwrap();
    assert_eq!(scene.depth("job"), 1, "released under the scoped tasks");
    start.send_replace(true);
    assert!(soon(join_all(tasks)).await.into_iter().all(|seen| seen.unwrap() == owner));
    scene.freed("job").await;
}

#[tokio::test]
async fn reentries_of_one_guard_take_turns() {
    let scene = Scene::new();
    let (guard, section) = (scene.client().await.get_lock("job").lock().await.unwrap(), Section::default());
    let reenter = |_| async {
        let _inner = guard.reenter().await.unwrap();
        section.pass().await;
    };
    soon(join_all((0..8).map(reenter))).await;
    assert_eq!(section.entries(), 8);
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn a_guard_that_escapes_run_keeps_the_lock() {
    let scene = Scene::new();
    let lock = scene.client().await.get_lock("job");
    let escaped = lock.run(|_| lock.lock()).await.unwrap().value.unwrap();
    sleep(ms(100)).await;
    assert!(is_busy(lock.try_lock().await));
    escaped.unlock().await.unwrap();
    assert!(!scene.exists("job"));
}

/// The loop's body waits behind futures that only the loop can poll.
async fn lock_in_the_body_of_a_stream(lock: &Lock) {
    let section = Section::default();
    let take = |_| async {
        let guard = lock.lock().await.unwrap();
        drop((section.enter(), guard));
    };
    let mut results = stream::iter(0..6).map(take).buffer_unordered(3);
    while results.next().await.is_some() {
        by_run(lock, &section).await;
    }
    assert_eq!(section.entries(), 12);
}

#[tokio::test]
async fn a_waiter_that_is_not_polled_is_passed_over() {
    let scene = Scene::new();
    let lock = scene.client().await.get_lock("job");
    soon(lock_in_the_body_of_a_stream(&lock)).await;
    assert_eq!(soon(lock.run(|_| lock_in_the_body_of_a_stream(&lock))).await.unwrap().lost, None);
}

#[tokio::test]
async fn a_grant_that_is_not_collected_is_given_back() {
    let scene = Scene::new();
    let (lock, rival) = (scene.client().await.get_lock("job"), scene.rival().await.get_lock("job"));
    let before = scene.calls("hset");
    let mut neglected = Box::pin(lock.lock());
    assert!(futures_util::poll!(&mut neglected).is_pending());
    redisson_lock_tests::eventually_async("it is granted", || scene.calls("hset") > before).await;
    let guard = soon(rival.lock()).await.unwrap();
    assert!(tokio::time::timeout(ms(200), &mut neglected).await.is_err(), "it collected a grant that had gone");
    guard.unlock().await.unwrap();
    soon(neglected).await.unwrap().unlock().await.unwrap();
}
