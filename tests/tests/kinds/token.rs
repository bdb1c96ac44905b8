//! The token lock against hand-written `SET NX PX` locks.

use redisson_lock::{Error, Loss};
use redisson_lock_tests::{Raw, Server, setup};
use tokio::time::sleep;

use crate::support::{connect, is_busy, loss, millis, pair, take, waiter};

fn set_nx(server: &Server, token: &str) -> bool {
    server.query::<Option<String>>(&["SET", "job", token, "NX", "PX", "600000"]).is_some()
}

async fn shares_the_key(server: Server, delete_if: fn(&Server, &str) -> bool) {
    let lock = connect(&server.yaml()).await.get_token_lock("job");
    assert!(set_nx(&server, "theirs"));
    assert!(is_busy(&lock).await);
    assert_eq!(lock.holder().await.unwrap().unwrap().owner, "theirs");
    let waiting = waiter(&lock);
    sleep(millis(200)).await;
    assert!(!waiting.is_finished() && delete_if(&server, "theirs"));

    let guard = waiting.await.unwrap();
    assert_eq!(server.query::<String>(&["GET", "job"]), guard.owner());
    assert!(server.pttl("job") > 0 && !set_nx(&server, "theirs") && !delete_if(&server, "theirs"));
    assert!(delete_if(&server, guard.owner()) && set_nx(&server, "theirs"));
    assert_eq!(loss(guard.unlock().await), Loss::TakenOver);
    assert!(delete_if(&server, "theirs"), "their hold was left alone");
}

#[tokio::test]
async fn it_shares_the_key_with_a_compare_and_delete_script() {
    const SCRIPT: &str = "return redis.call('get', KEYS[1]) == ARGV[1] and redis.call('del', KEYS[1]) or 0";
    shares_the_key(Server::start(), |server, token| server.query(&["EVAL", SCRIPT, "1", "job", token])).await;
}

#[tokio::test]
async fn it_shares_the_key_with_delex() {
    let server = Server::with_program(&setup::redis_build("redis-server=8.8").unwrap(), &[]);
    shares_the_key(server, |server, token| server.query(&["DELEX", "job", "IFEQ", token])).await;
}

#[tokio::test]
async fn every_hold_has_a_token_of_its_own() {
    let (_server, a, _) = pair().await;
    let lock = a.get_token_lock("job");
    let first = take(&lock).await.owner().to_owned();
    assert_ne!(take(&lock).await.owner(), first);
}

#[tokio::test]
async fn it_does_not_mix_with_a_hash_lock() {
    let (_server, a, b) = pair().await;
    for (held, asked) in [(a.get_token_lock("x"), b.get_lock("x")), (a.get_lock("y"), b.get_token_lock("y"))] {
        let guard = take(&held).await;
        assert!(matches!(asked.try_lock().await, Err(Error::NotALock { .. })));
        guard.unlock().await.unwrap();
    }
}
