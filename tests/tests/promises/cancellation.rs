//! A dropped future, a timeout or a panic leaves nothing behind.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use redisson_lock::Lock;
use redisson_lock_tests::{Next, Raw, eventually_async};
use tokio::time::{sleep, timeout};

use crate::scene::*;

/// Where a future is dropped: after so many polls, at once or only when it has been woken again.
#[derive(Clone, Copy, Debug)]
struct Cut {
    polls: usize,
    when_woken: bool,
}

impl Cut {
    /// Says whether `work` finished first.
    async fn apply(self, work: impl Future) -> bool {
        let (mut work, mut left) = (pin!(work), self.polls);
        poll_fn(|cx| {
            if left == 0 {
                return Poll::Ready(false);
            }
            left -= 1;
            match work.as_mut().poll(cx) {
                Poll::Pending if left == 0 && !self.when_woken => Poll::Ready(false),
                polled => polled.map(|_| true),
            }
        })
        .await
    }
}

/// Runs `case` with later and later cuts, until it says that its future finished.
async fn at_every_await(case: impl AsyncFn(Cut) -> bool) {
    for when_woken in [false, true] {
        let mut polls = 0;
        while !soon(case(Cut { polls, when_woken })).await {
            polls += 1;
        }
        assert!(polls >= 2, "the future was never dropped in flight");
    }
}

/// The lock is free here and in Redis. The try goes behind whatever the dropped future had sent.
async fn assert_clean(scene: &Scene, lock: &Lock) {
    acquired(lock.try_lock().await).unlock().await.unwrap();
    assert_eq!(scene.server.keys(), [""; 0]);
}

#[tokio::test]
async fn an_acquire_can_be_dropped_at_every_await() {
    let scene = Scene::new();
    let client = scene.client().await;
    let (lock, owned) = (client.get_lock("job"), client.new_owner().get_lock("job"));
    let check = async |finished| {
        assert_clean(&scene, &lock).await;
        finished
    };
    at_every_await(async |cut| check(cut.apply(lock.lock()).await).await).await;
    at_every_await(async |cut| check(cut.apply(lock.try_lock()).await).await).await;
    at_every_await(async |cut| check(cut.apply(lock.run(|_| sleep(ms(1)))).await).await).await;
    at_every_await(async |cut| {
        let finished = cut.apply(owned.lock()).await;
        assert_eq!(owned.unlock().await.is_ok(), finished);
        check(finished).await
    })
    .await;
}

#[tokio::test]
async fn a_contended_acquire_can_be_dropped_at_every_await() {
    let scene = Scene::new();
    let lock = scene.client().await.get_lock("job");
    for holder in [lock.clone(), scene.rival().await.get_lock("job")] {
        at_every_await(async |cut| {
            let guard = holder.lock().await.unwrap();
            let release = async {
                sleep(ms(30)).await;
                guard.unlock().await.unwrap();
            };
            let behind = async { lock.lock().await.unwrap().unlock().await.unwrap() };
            let (finished, (), ()) = tokio::join!(biased; cut.apply(lock.lock()), behind, release);
            assert_clean(&scene, &lock).await;
            finished
        })
        .await;
    }
    scene.listeners(CHANNEL, 0).await;
}

#[tokio::test]
async fn a_reentry_can_be_dropped_at_every_await() {
    let scene = Scene::new();
    let lock = scene.client().await.get_lock("job");
    let outer = lock.lock().await.unwrap();
    let check = async |finished| {
        let next = outer.reenter().await.unwrap();
        assert_eq!(scene.depth("job"), 2);
        next.unlock().await.unwrap();
        assert_eq!(scene.depth("job"), 1);
        finished
    };
    at_every_await(async |cut| check(cut.apply(outer.reenter()).await).await).await;
    at_every_await(async |cut| check(cut.apply(outer.scope(lock.run(|_| sleep(ms(1))))).await).await).await;
    at_every_await(async |cut| check(cut.apply(outer.reenter().await.unwrap().unlock()).await).await).await;
    outer.unlock().await.unwrap();
    assert_clean(&scene, &lock).await;
}

#[tokio::test]
async fn an_unlock_can_be_dropped_at_every_await() {
    let scene = Scene::new();
    let lock = scene.client().await.get_lock("job");
    at_every_await(async |cut| {
        let finished = cut.apply(lock.lock().await.unwrap().unlock()).await;
        scene.freed("job").await;
        finished
    })
    .await;
}

#[tokio::test]
async fn a_grant_whose_caller_has_gone_is_released_and_announced() {
    let scene = Scene::new();
    let lock = scene.client().await.get_lock("job");
    let mut connection = scene.server.connect().unwrap();
    let mut listener = connection.as_pubsub();
    listener.subscribe(CHANNEL).unwrap();
    let trap = scene.link.hold(Next::reply_to("job"));
    tokio::select! {
        _ = lock.lock() => panic!("acquired with no reply"),
        () = trap.wait_async() => assert!(scene.exists("job")),
    }
    trap.release();
    scene.freed("job").await;
    assert_eq!(listener.get_message().unwrap().get_payload_bytes(), b"0");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn timeouts_at_random_moments_keep_exclusion_and_leave_nothing() {
    let scene = Scene::new();
    let (clients, section) = ([scene.client().await, scene.rival().await], Section::default());
    let tasks = (0..8).map(|seed| {
        let (lock, section) = (clients[seed % 2].get_lock("job"), section.clone());
        tokio::spawn(async move {
            let mut random = fastrand::Rng::with_seed(seed as u64);
            for _ in 0..150 {
                let _ = timeout(ms(random.u64(0..12)), lock.run(|_| lock.run(|_| section.pass()))).await;
            }
            lock.run(|_| section.pass()).await.unwrap().lost
        })
    });
    for task in tasks.collect::<Vec<_>>() {
        assert_eq!(soon(task).await.unwrap(), None);
    }
    scene.freed("job").await;
}

#[tokio::test]
async fn a_panic_or_an_abort_releases_every_level() {
    let scene = Scene::new();
    let client = scene.client().await;
    let lock = client.get_lock("job");
    let panics = tokio::spawn(async move { lock.run(|_| lock.run(|_| async { panic!("on purpose") })).await.is_ok() });
    assert!(panics.await.unwrap_err().is_panic());
    scene.freed("job").await;

    let lock = client.get_lock("job");
    let stuck = tokio::spawn(async move { lock.run(|_| lock.run(|_| std::future::pending::<()>())).await.is_ok() });
    eventually_async("it has re-entered", || scene.depth("job") == 2).await;
    stuck.abort();
    scene.freed("job").await;
}

#[tokio::test]
async fn a_release_that_cannot_be_delivered_is_not_renewed() {
    let scene = Scene::new();
    let guard = scene.brisk_client().await.get_lock("job").lock().await.unwrap();
    scene.run(&["ACL", "SETUSER", "default", "-hdel"]);
    drop(guard);
    let ((), took) = timed(scene.freed("job")).await;
    assert!(took < WATCHDOG + SLACK, "{took:?}");
}
