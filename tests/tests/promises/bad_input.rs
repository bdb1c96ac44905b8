//! Bad input gets a clear error and writes nothing.

use std::time::Duration;

use redisson_lock::{Error, Lock, Result};
use redisson_lock_tests::Raw;

use crate::scene::*;

async fn every_call(lock: &Lock) -> [Result<()>; 7] {
    [
        soon(lock.lock()).await.map(drop),
        lock.try_lock().await.map(drop),
        soon(lock.run(async |_| panic!("the work started"))).await.map(drop),
        lock.is_locked().await.map(drop),
        lock.holder().await.map(drop),
        lock.remaining_ttl().await.map(drop),
        lock.force_unlock().await.map(drop),
    ]
}

#[tokio::test]
async fn other_data_is_refused_and_left_alone() {
    let scene = Scene::new();
    let lock = scene.client().await.get_lock("data");
    let cases: [(&str, &[&str]); 9] = [
        ("string", &["SET", "data", "text"]),
        ("list", &["RPUSH", "data", "item"]),
        ("set", &["SADD", "data", "member"]),
        ("zset", &["ZADD", "data", "1", "member"]),
        ("stream", &["XADD", "data", "*", "field", "value"]),
        ("hash", &["HSET", "data", "name", "text"]),
        ("hash", &["HSET", "data", "stock", "12"]),
        ("hash", &["HSET", "data", "item:42", "3"]),
        ("hash", &["HSET", "data", STRANGER, "1", "name", "text"]),
    ];
    for (found, write) in cases {
        scene.run(write);
        let before: Vec<u8> = scene.query(&["DUMP", "data"]);
        for result in every_call(&lock).await {
            let message = fails!(result, Error::NotALock { .. });
            assert!(message.contains("\"data\"") && message.contains(found), "{message}");
        }
        assert_eq!((scene.query(&["DUMP", "data"]), scene.pttl("data")), (before, -1));
        scene.run(&["DEL", "data"]);
    }
}

#[tokio::test]
async fn force_unlock_spares_an_expiring_hash_that_only_resembles_a_lock() {
    let scene = Scene::new();
    scene.run(&["HSET", "cart", "item:42", "3"]);
    scene.run(&["EXPIRE", "cart", "600"]);
    fails!(scene.client().await.get_lock("cart").force_unlock().await, Error::NotALock { .. });
    assert!(scene.exists("cart"));
}

#[tokio::test]
async fn an_empty_or_oversized_name_is_refused() {
    let scene = Scene::new();
    let client = connect(scene.config().name_prefix("app:")).await;
    let before = scene.calls("evalsha");
    for (name, cause) in [(String::new(), "empty"), ("x".repeat(64 * 1024 - 3), "65536 bytes")] {
        for result in every_call(&client.get_lock(&name)).await {
            let message = fails!(result, Error::Invalid(_));
            assert!(message.contains(cause) && message.len() < 200, "{message}");
        }
    }
    assert_eq!(scene.calls("evalsha"), before);
}

#[tokio::test]
async fn a_zero_or_absurd_lease_is_refused() {
    let scene = Scene::new();
    let client = scene.client().await;
    let (lock, guard) = (client.get_lock("job"), client.get_lock("held").lock().await.unwrap());
    let (longest, before) = (Duration::from_secs(366 * 24 * 3600), scene.calls("evalsha"));
    for lease in [Duration::ZERO, Duration::from_micros(999), longest + ms(1), ms(i64::MAX as u64), Duration::MAX] {
        let (leased, limited) = (lock.lease(lease).lock().await, lock.max_hold(lease).lock().await);
        for result in [leased.map(drop), limited.map(drop), guard.extend(lease).await] {
            assert!(fails!(result, Error::Invalid(_)).contains("from 1 ms to 366 days"));
        }
    }
    assert_eq!(scene.calls("evalsha"), before);
    guard.unlock().await.unwrap();
    let ttl = lock.lease(longest).run(async |_| scene.pttl("job")).await.unwrap().value;
    assert!(longest - ms(ttl as u64) < LONG);
}

#[tokio::test]
async fn the_longest_wait_is_no_limit() {
    let scene = Scene::new();
    scene.occupy("job", ms(200));
    let lock = scene.client().await.get_lock("job");
    acquired(soon(lock.try_lock_for(Duration::MAX)).await).unlock().await.unwrap();
}

#[tokio::test]
async fn a_lease_shorter_than_the_round_trip_is_an_error_not_a_hang() {
    let scene = Scene::new();
    let config = scene.config().retry_attempts(2).retry_delay(redisson_lock::config::Delay::Constant(ms(100)));
    let lock = connect(config).await.get_lock("job").lease(ms(1));
    scene.link.delay(ms(5));
    assert!(fails!(soon(lock.lock()).await, Error::Unreachable(_)).contains("too long for a lease"));
    scene.freed("job").await;
}

#[tokio::test]
async fn a_name_in_a_message_cannot_steer_a_terminal() {
    let scene = Scene::new();
    let name = "steer\x1b[2J\nforged";
    let guard = scene.client().await.get_lock(name).lock().await.unwrap();
    scene.run(&["DEL", name]);
    let message = fails!(guard.unlock().await, Error::Lost { .. });
    assert!(!message.contains(char::is_control), "{message:?}");
    let lines = logged("steer");
    assert!(
        !lines.is_empty() && lines.iter().all(|line| line.contains("forged") && !line.contains("\x1b[2J")),
        "{lines:?}"
    );
}
