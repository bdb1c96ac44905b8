//! Fencing tokens.

use futures_util::future::join_all;
use parking_lot::Mutex;
use redisson_lock::Error;
use redisson_lock_tests::Raw;

use crate::support::{assert_invalid, is_busy, millis, pair, soon, take};

const COUNTER: &str = "redisson_lock_token:{job}";

#[tokio::test]
async fn tokens_rise_in_the_order_of_the_holds() {
    let (server, a, b) = pair().await;
    let tokens = &Mutex::new(Vec::new());
    let worker = |lock: redisson_lock::Lock| async move {
        for _ in 0..25 {
            let done = lock.run(|held| async move { tokens.lock().push(held.token().unwrap()) }).await;
            assert_eq!(done.unwrap().lost, None);
        }
    };
    soon("the workers finish", join_all([&a, &b, &a, &b].map(|client| worker(client.get_fenced_lock("job"))))).await;
    let tokens = tokens.lock().clone();
    assert!(tokens.len() == 100 && tokens.is_sorted_by(|a, b| a < b), "{tokens:?}");
    assert_eq!(a.get_fenced_lock("job").last_token().await.unwrap(), tokens[99]);
    assert_eq!((server.keys(), server.pttl(COUNTER)), (vec![COUNTER.to_owned()], -1));
}

#[tokio::test]
async fn only_a_new_grant_moves_the_counter() {
    let (_server, a, b) = pair().await;
    let (lock, other) = (a.get_fenced_lock("job"), b.get_fenced_lock("job"));
    assert_eq!(lock.last_token().await.unwrap(), 0);
    let first = take(&lock).await;
    assert_eq!((first.token(), first.reenter().await.unwrap().token()), (Some(1), Some(1)));
    assert!(is_busy(&other).await && is_busy(&b.get_lock("job")).await);
    assert!(other.force_unlock().await.unwrap());
    let expiring = take(&other.lease(millis(1000))).await;
    assert_eq!((expiring.token(), first.token()), (Some(2), Some(1)));
    assert_eq!(take(&lock).await.token(), Some(3));
}

#[tokio::test]
async fn a_token_keeps_every_digit() {
    let (server, a, _) = pair().await;
    server.run(&["SET", COUNTER, "9007199254740994"]);
    assert_eq!(take(&a.get_fenced_lock("job")).await.token(), Some(9_007_199_254_740_995));
}

#[tokio::test]
async fn a_damaged_counter_grants_nothing() {
    let (server, a, _) = pair().await;
    for damage in ["many", "-5", "9223372036854775807"] {
        server.run(&["SET", COUNTER, damage]);
        let outcome = soon("the wait fails", a.get_fenced_lock("job").lock()).await;
        assert!(matches!(outcome, Err(Error::Refused(_))), "{damage}: {outcome:?}");
        assert!(!server.exists("job"));
        assert_eq!(server.query::<String>(&["GET", COUNTER]), damage);
    }
}

#[tokio::test]
async fn a_plain_hold_has_no_token_to_lend() {
    let (_server, a, _) = pair().await;
    let guard = take(&a.get_lock("job")).await;
    assert_eq!(guard.token(), None);
    assert!(matches!(guard.scope(a.get_fenced_lock("job").lock()).await, Err(Error::Reentry { .. })));
    assert_invalid(a.get_lock("job").last_token().await, "only a fenced lock");
}
