//! Ending a client.

use redisson_lock::{Error, Loss};
use redisson_lock_tests::{Raw, eventually_async};
use tokio::time::sleep;

use crate::scene::*;

#[tokio::test]
async fn shutdown_fails_waiters_and_tells_holders_but_frees_no_running_work() {
    let scene = Scene::new();
    let client = scene.brisk_client().await;
    let (lock, held) = (client.get_lock("job"), client.get_lock("held"));
    scene.occupy("job", LONG);
    let guard = held.lock().await.unwrap();
    let stop = async {
        scene.listeners(CHANNEL, 1).await;
        client.shutdown().await;
    };
    let all = async { tokio::join!(lock.lock(), lock.lock(), held.lock(), guard.lost(), stop) };
    let (head, behind, local, told, ()) = soon(all).await;
    for result in [head, behind, local, client.get_lock("later").lock().await] {
        fails!(result, Error::Shutdown);
    }
    assert_eq!(told, Loss::Shutdown);
    sleep(WATCHDOG * 3 / 2).await;
    assert_eq!(scene.owner_of("held").unwrap(), guard.owner());
    drop(guard);
    scene.freed("held").await;
    eventually_async("the connections close", || scene.link.connections().is_empty()).await;
}

#[tokio::test]
async fn shutdown_delivers_queued_releases() {
    let scene = Scene::new();
    let client = scene.client().await;
    let guards =
        futures_util::future::join_all((0..50).map(async |n| client.get_lock(format!("job:{n}")).lock().await));
    let guards = guards.await;
    assert_eq!(scene.server.keys().len(), 50);
    scene.link.delay(ms(100));
    drop(guards);
    soon(client.shutdown()).await;
    assert_eq!(scene.server.keys(), [""; 0]);
}

#[tokio::test]
async fn a_guard_outlives_its_client_and_then_the_connections_close() {
    let scene = Scene::new();
    let lock = scene.client().await.get_lock("job");
    let guard = lock.lock().await.unwrap();
    assert!(is_busy(lock.try_lock_for(ms(50)).await));
    drop(lock);
    guard.unlock().await.unwrap();
    assert!(!scene.exists("job"));
    eventually_async("the connections close", || scene.link.connections().is_empty()).await;
}
