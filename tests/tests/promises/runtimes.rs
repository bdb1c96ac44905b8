//! One client on runtimes of every sort.

use std::thread;

use redisson_lock::{Client, Error, Guard, Held, Lock, Owner, OwnerLock, Ticket, blocking};
use redisson_lock_tests::{PATIENCE, Raw, Role, eventually, throughout};
use tokio::runtime::{Builder, Runtime};

use crate::scene::*;

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

#[test]
fn runtimes_share_a_client_and_take_turns() {
    let scene = Scene::new();
    let (lock, section) = (runtime().block_on(scene.client()).get_lock("job"), Section::default());
    let work = || async {
        for _ in 0..25 {
            assert_eq!(lock.run(|_| section.pass()).await.unwrap().lost, None);
        }
    };
    thread::scope(|threads| (0..4).for_each(|_| drop(threads.spawn(|| runtime().block_on(soon(work()))))));
    assert_eq!(section.entries(), 100);
    assert!(!scene.exists("job"));
    let lanes = scene.link.only(Role::Named("lock"));
    eventually("the ended runtimes' connections close", || lanes.connections().is_empty());
}

#[test]
fn a_hold_outlives_its_runtime() {
    let scene = Scene::new();
    let guard = runtime().block_on(async { scene.brisk_client().await.get_lock("job").lock().await.unwrap() });
    throughout(WATCHDOG * 3 / 2, "it is held", || scene.exists("job"));
    runtime().block_on(soon(guard.unlock())).unwrap();
    assert!(!scene.exists("job"));
}

#[test]
fn an_idle_runtime_holds_nothing_up() {
    let (scene, idle, busy) = (Scene::new(), runtime(), runtime());
    let lock = idle.block_on(scene.client()).get_lock("job");
    idle.block_on(async { drop(lock.lock().await.unwrap()) });
    eventually("the dropped guard is released", || !scene.exists("job"));

    // A waiter and then an acquire are stranded on it.
    let (guard, stranded) = (busy.block_on(lock.lock()).unwrap(), lock.clone());
    let stranded = idle.spawn(async move { stranded.lock().await.unwrap().unlock().await });
    idle.block_on(scene.listeners(CHANNEL, 1));
    busy.block_on(soon(guard.unlock())).unwrap();
    busy.block_on(soon(async { lock.lock().await.unwrap().unlock().await })).unwrap();
    idle.block_on(soon(stranded)).unwrap().unwrap();
    assert!(!scene.exists("job"));
}

#[test]
fn an_acquire_in_flight_on_a_runtime_that_goes_idle_is_undone() {
    let (scene, idle) = (Scene::new(), runtime());
    let lock = idle.block_on(scene.client()).get_lock("job");
    let trap = scene.link.hold(redisson_lock_tests::Next::reply_to("job"));
    idle.block_on(async {
        tokio::select! {
            _ = lock.lock() => panic!("acquired with no reply"),
            () = trap.wait_async() => {}
        }
    });
    trap.release();
    eventually("the grant is released", || !scene.exists("job"));
    runtime().block_on(async { acquired(lock.try_lock().await).unlock().await }).unwrap();
}

#[test]
fn a_dropped_runtime_releases_what_its_tasks_held() {
    let scene = Scene::new();
    for runtime in [runtime(), Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap()] {
        let client = runtime.block_on(scene.client());
        for n in 0..20 {
            let lock = client.get_lock(format!("job:{}", n / 2));
            runtime.spawn(async move { lock.run(|_| std::future::pending::<()>()).await.is_ok() });
        }
        runtime.block_on(redisson_lock_tests::eventually_async("all are held", || scene.server.keys().len() == 10));
        drop(runtime);
        eventually("all are released", || scene.server.keys().is_empty());
    }
}

#[test]
fn dedicated_io_works_with_a_paused_clock_or_no_timers() {
    let scene = Scene::new();
    let paused = Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
    for runtime in [paused, Builder::new_current_thread().build().unwrap()] {
        runtime.block_on(async {
            let lock = connect(scene.config().dedicated_io(true)).await.get_lock("job");
            scene.occupy("job", ms(300));
            let guard = acquired(lock.try_lock_for(PATIENCE).await);
            let start = std::time::Instant::now();
            assert!(is_busy(lock.try_lock_for(ms(300)).await));
            assert!(start.elapsed() >= ms(300), "a wait is in real time");
            guard.reenter().await.unwrap().unlock().await.unwrap();
            guard.unlock().await.unwrap();
        });
        assert!(!scene.exists("job"));
    }
}

#[tokio::test]
async fn handles_and_futures_cross_threads() {
    fn shared<T: Send + Sync + 'static>() {}
    fn sent<F: Future + Send>(future: F) -> F {
        future
    }
    shared::<(Client, Lock, Guard, Held, Owner, OwnerLock, Ticket, Error, blocking::Client, blocking::Lock)>();
    let scene = Scene::new();
    let client = sent(Client::connect(scene.config().build().unwrap())).await.unwrap();
    let (lock, owned) = (client.get_lock("job"), client.new_owner().get_lock("job"));
    assert_eq!(sent(lock.run(|held| async move { held.extend(LONG).await })).await.unwrap().lost, None);
    assert_eq!(sent(lock.run_until_lost(|_| lock.holder())).await.unwrap().lost, None);
    sent(owned.lock()).await.unwrap();
    sent(owned.unlock()).await.unwrap();
    let ticket = sent(lock.lock()).await.unwrap().detach().unwrap();
    sent(client.release(&ticket)).await.unwrap();
    let guard = acquired(sent(lock.try_lock()).await);
    sent(sent(guard.reenter()).await.unwrap().unlock()).await.unwrap();
    thread::spawn(move || drop(guard)).join().unwrap();
    scene.freed("job").await;
    sent(client.shutdown()).await;
}
