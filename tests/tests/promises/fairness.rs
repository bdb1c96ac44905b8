//! Local waiters go in order, and a busy process starves nobody.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures_util::future::{join_all, try_join_all};
use parking_lot::Mutex;
use redisson_lock::Attempt;
use redisson_lock_tests::{Raw, eventually_async};
use tokio::time::sleep;

use crate::scene::*;

#[tokio::test]
async fn local_waiters_go_in_arrival_order_and_only_the_head_asks() {
    let scene = Scene::new();
    let lock = scene.client().await.get_lock("job");
    let guard = scene.rival().await.get_lock("job").lock().await.unwrap();
    let (order, before) = (Mutex::new(Vec::new()), scene.calls("evalsha"));
    let waiters = join_all((0..100).map(async |n| lock.run(async |_| order.lock().push(n)).await.unwrap().lost));
    let (losses, ()) = tokio::join!(soon(waiters), async {
        scene.listeners(CHANNEL, 1).await;
        sleep(ms(1200)).await;
        let calls = scene.calls("evalsha") - before;
        assert!(calls < 20, "100 waiters made {calls} calls");
        guard.unlock().await.unwrap();
    });
    assert_eq!(losses, [None; 100]);
    assert_eq!(*order.lock(), Vec::from_iter(0..100));
}

/// Runs `outsider` while `workers` tasks of one client take the lock without a pause.
async fn under_pressure(scene: &Scene, workers: usize, outsider: impl AsyncFnOnce(&Section)) {
    let (lock, section) = (scene.client().await.get_lock("job"), Section::default());
    let stop = Arc::new(AtomicBool::new(false));
    let work = |_| {
        let (lock, section, stop) = (lock.clone(), section.clone(), stop.clone());
        tokio::spawn(async move {
            while !stop.load(SeqCst) {
                assert_eq!(lock.run(|_| section.pass()).await.unwrap().lost, None);
            }
        })
    };
    let workers: Vec<_> = (0..workers).map(work).collect();
    for_a_while(&section).await;
    soon(outsider(&section)).await;
    stop.store(true, SeqCst);
    soon(try_join_all(workers)).await.unwrap();
    assert!(!scene.exists("job"));
}

async fn for_a_while(section: &Section) {
    let before = section.entries();
    eventually_async("the workers have the lock", || section.entries() > before + 3).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_busy_process_stands_back_for_a_waiter_elsewhere() {
    let scene = Scene::new();
    let rival = scene.rival().await.get_lock("job");
    for workers in [1, 16] {
        under_pressure(&scene, workers, async |section| {
            for _ in 0..10 {
                assert_eq!(rival.run(|_| section.pass()).await.unwrap().lost, None);
                for_a_while(section).await;
            }
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_busy_process_stands_back_for_one_that_only_tries() {
    let scene = Scene::new();
    let rival = scene.rival().await.get_lock("job");
    under_pressure(&scene, 16, async |section| {
        for _ in 0..5 {
            let guard = loop {
                if let Attempt::Acquired(guard) = rival.try_lock().await.unwrap() {
                    break guard;
                }
            };
            section.pass().await;
            guard.unlock().await.unwrap();
            for_a_while(section).await;
        }
    })
    .await;
}
