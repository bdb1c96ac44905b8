//! An `Owner` behaves as a Java thread does.

use futures_util::future::try_join_all;
use redisson_lock::{Error, Loss};
use redisson_lock_tests::Raw;

use crate::scene::*;

#[tokio::test]
async fn an_owner_reenters_from_any_task_and_excludes_other_owners() {
    let scene = Scene::new();
    let client = scene.client().await;
    let (owner, other) = (client.new_owner(), client.new_owner().get_lock("job"));
    let lock = owner.get_lock("job");
    lock.lock().await.unwrap();
    assert!(tokio::spawn(async move { owner.get_lock("job").try_lock().await }).await.unwrap().unwrap());
    assert!(lock.try_lock_for(LONG).await.unwrap());
    assert!(!other.try_lock().await.unwrap() && !other.try_lock_for(ms(50)).await.unwrap());
    assert!(!other.is_held() && other.held().is_none());
    for depth in (1..=3).rev() {
        assert_eq!((lock.is_held(), lock.hold_count(), scene.depth("job")), (true, depth, depth as u32));
        lock.unlock().await.unwrap();
    }
    assert_eq!((lock.is_held(), lock.hold_count(), scene.depth("job")), (false, 0, 0));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn tasks_of_one_owner_share_one_hold() {
    let scene = Scene::new();
    let (lock, rival) = (scene.client().await.new_owner().get_lock("job"), scene.rival().await.get_lock("job"));
    for round in 0..20 {
        let first = if round % 2 == 0 { Some(rival.lock().await.unwrap()) } else { None };
        let locks = || std::iter::repeat_n(lock.clone(), 8);
        let tasks: Vec<_> = locks().map(|lock| tokio::spawn(async move { lock.lock().await.unwrap() })).collect();
        drop(first);
        soon(try_join_all(tasks)).await.unwrap();
        assert_eq!((lock.hold_count(), scene.depth("job")), (8, 8));
        let tasks = locks().map(|lock| tokio::spawn(async move { lock.unlock().await.unwrap() }));
        soon(try_join_all(tasks)).await.unwrap();
        assert_eq!((lock.hold_count(), scene.depth("job")), (0, 0));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn an_owner_never_finds_itself_busy() {
    let scene = Scene::new();
    let lock = scene.client().await.new_owner().get_lock("job");
    let tasks = std::iter::repeat_n(lock, 6).map(|lock| {
        tokio::spawn(async move {
            for _ in 0..200 {
                assert!(lock.try_lock().await.unwrap());
                lock.unlock().await.unwrap();
            }
        })
    });
    soon(try_join_all(tasks)).await.unwrap();
    scene.freed("job").await;
}

#[tokio::test]
async fn a_held_keeps_the_lock_after_its_owner_unlocks() {
    let scene = Scene::new();
    let lock = scene.client().await.new_owner().get_lock("job");
    lock.lock().await.unwrap();
    let held = lock.held().unwrap();
    lock.unlock().await.unwrap();
    assert!(!soon(lock.try_lock()).await.unwrap());
    drop(held);
    assert!(lock.try_lock().await.unwrap());
    lock.unlock().await.unwrap();
}

#[tokio::test]
async fn holds_go_with_the_owner_and_its_last_lock() {
    let scene = Scene::new();
    let owner = scene.client().await.new_owner();
    for name in ["job", "job", "other"] {
        owner.get_lock(name).lock().await.unwrap();
    }
    let lock = owner.get_lock("job");
    drop(owner);
    assert!(lock.is_locked().await.unwrap());
    assert_eq!(scene.server.keys(), ["job", "other"]);
    drop(lock);
    scene.freed("job").await;
    scene.freed("other").await;
}

#[tokio::test]
async fn an_unlock_by_a_non_holder_names_the_cause_and_changes_nothing() {
    let scene = Scene::new();
    let lock = scene.client().await.new_owner().get_lock("job");
    let assert_untouched = || {
        assert_eq!(scene.hash("job"), [(STRANGER.to_owned(), "1".to_owned())].into());
        scene.run(&["DEL", "job"]);
    };

    scene.occupy("job", LONG);
    assert!(fails!(lock.unlock().await, Error::NotHeld { .. }).contains("never taken"));
    assert_untouched();

    lock.lease(ms(500)).lock().await.unwrap();
    scene.freed("job").await;
    scene.occupy("job", LONG);
    assert!(!lock.is_held());
    assert_eq!(loss(lock.unlock().await), Loss::LeaseExpired);
    assert_untouched();

    lock.lock().await.unwrap();
    scene.run(&["DEL", "job"]);
    assert_eq!(loss(lock.unlock().await), Loss::Deleted);

    lock.lock().await.unwrap();
    lock.lock().await.unwrap();
    scene.occupy("job", LONG);
    assert_eq!([loss(lock.unlock().await), loss(lock.unlock().await)], [Loss::TakenOver; 2]);
    fails!(lock.unlock().await, Error::NotHeld { .. });
    assert_untouched();
}

#[tokio::test]
async fn an_owner_whose_lease_ran_out_starts_again() {
    let scene = Scene::new();
    let lock = scene.client().await.new_owner().get_lock("job");
    lock.lease(ms(500)).lock().await.unwrap();
    scene.freed("job").await;
    lock.lock().await.unwrap();
    assert_eq!((lock.hold_count(), scene.depth("job")), (1, 1));
    lock.unlock().await.unwrap();
    assert!(!scene.exists("job"));
}
