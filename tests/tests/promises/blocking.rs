//! The blocking API, whose owner is the thread.

use std::thread;

use redisson_lock::Error;
use redisson_lock::blocking::Client;
use redisson_lock_tests::{Next, Raw, Role, eventually, throughout};
use tokio::task::{block_in_place, spawn_blocking};

use crate::scene::*;

#[test]
fn a_thread_reenters_and_is_renewed_with_no_runtime() {
    let scene = Scene::new();
    let lock = Client::connect(scene.config().watchdog_timeout(WATCHDOG).build().unwrap()).unwrap().get_lock("job");
    let (outer, inner) = (lock.lock().unwrap(), acquired(lock.try_lock()));
    assert_eq!(lock.run(|_| (lock.hold_count(), scene.depth("job"))).unwrap().value, (3, 3));
    thread::scope(|threads| {
        threads.spawn(|| assert!(is_busy(lock.try_lock_for(ms(50))) && !lock.is_held() && lock.is_locked().unwrap()));
    });
    throughout(WATCHDOG * 3 / 2, "it is held twice", || scene.depth("job") == 2);
    inner.unlock().unwrap();
    outer.unlock().unwrap();
    assert!(!lock.is_held() && !scene.exists("job"));
}

#[test]
fn threads_take_turns_and_a_panic_releases() {
    let scene = Scene::new();
    let lock = Client::connect(scene.config().build().unwrap()).unwrap().get_lock("job");
    let section = Section::default();
    let work = || {
        let _inside = section.enter();
        thread::sleep(ms(1));
    };
    thread::scope(|threads| {
        for _ in 0..6 {
            threads.spawn(|| (0..20).for_each(|_| assert_eq!(lock.run(|_| work()).unwrap().lost, None)));
        }
    });
    assert_eq!(section.entries(), 120);
    assert!(thread::spawn(move || lock.run(|_| panic!("on purpose")).is_ok()).join().is_err());
    eventually("the lock is free", || !scene.exists("job"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_blocking_call_is_refused_in_async_code_and_allowed_where_tokio_allows_blocking() {
    let scene = Scene::new();
    let lock = scene.client().await.blocking().get_lock("job");
    fails!(lock.lock(), Error::BlockingInAsync);
    fails!(lock.is_locked(), Error::BlockingInAsync);
    fails!(Client::connect(scene.config().build().unwrap()), Error::BlockingInAsync);
    let take = move || lock.lock().and_then(|guard| guard.unlock());
    let [in_task, in_place, in_pool] = [take.clone(), take.clone(), take];
    fails!(tokio::spawn(async move { in_task() }).await.unwrap(), Error::BlockingInAsync);
    tokio::spawn(async move { block_in_place(in_place) }).await.unwrap().unwrap();
    spawn_blocking(in_pool).await.unwrap().unwrap();
    assert!(!scene.exists("job"));
}

#[tokio::test]
async fn scope_blocking_lends_reentry_only_while_it_runs() {
    let scene = Scene::new();
    let client = scene.client().await;
    let guard = client.get_lock("job").lock().await.unwrap();
    let (held, lock) = (redisson_lock::Held::clone(&guard), client.blocking().get_lock("job"));
    let work = spawn_blocking(move || {
        assert!(is_busy(lock.try_lock()));
        let count = held.scope_blocking(|| lock.run(|_| lock.run(|_| lock.holder().unwrap().unwrap().count)));
        assert_eq!(count.unwrap().value.unwrap().value, 3);
        assert!(is_busy(lock.try_lock()));
    });
    soon(work).await.unwrap();
    guard.unlock().await.unwrap();
    assert!(!scene.exists("job"));
}

#[test]
fn connections_are_pinged_between_calls_and_close_with_their_client() {
    let scene = Scene::new();
    let lock = Client::connect(scene.config().ping_interval(ms(100)).build().unwrap()).unwrap().get_lock("job");
    let own_io = scene.link.only(Role::Named("lock"));
    eventually("a call does its own I/O", || {
        lock.lock().unwrap().unlock().unwrap();
        !own_io.connections().is_empty()
    });
    own_io.watch(Next::request("PING")).wait();
    drop(lock);
    eventually("every connection has closed", || scene.link.connections().is_empty());
}
