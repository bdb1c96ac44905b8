//! Readers and writers.

use std::time::Instant;

use futures_util::future::join_all;
use redisson_lock::{Attempt, Client, Error, Lock, Loss};
use redisson_lock_tests::{Raw, Server, eventually_async};
use tokio::time::sleep;

use crate::support::{
    LONG, SHORT, assert_invalid, connect, emptied, is_busy, loss, millis, pair, short, soon, take, waiter,
};

const CHANNEL: &str = "redisson_rwlock:{doc}";
const JAVA_READER: &str = "0b0c2f5e-6d0a-4c57-9d5e-3f1a7c9e8b21:1";

fn sides(client: &Client) -> (Lock, Lock) {
    let lock = client.get_read_write_lock("doc");
    (lock.read(), lock.write())
}

fn hold_key(owner: &str, level: u32) -> String {
    format!("{{doc}}:{owner}:rwlock_timeout:{level}")
}

async fn short_client() -> (Server, Client) {
    let server = Server::start();
    let client = connect(&short(server.yaml())).await;
    (server, client)
}

#[tokio::test]
async fn readers_share_and_the_last_one_lets_the_writer_in() {
    let (server, a, b) = pair().await;
    let ((read, write), (their_read, their_write)) = (sides(&a), sides(&b));
    let readers = [take(&read).await, take(&read).await, take(&their_read).await];
    let inner = readers[0].reenter().await.unwrap();
    assert!(server.pttl(&hold_key(inner.owner(), 2)) > 0);
    inner.unlock().await.unwrap();
    assert_eq!((server.hash("doc")["mode"].as_str(), server.keys().len()), ("read", 4));
    assert_eq!((read.holders().await.unwrap().len(), write.is_locked().await.unwrap()), (3, false));
    assert!(!write.force_unlock().await.unwrap(), "the write side doesn't force readers out");
    let writer = waiter(&their_write);
    for reader in readers {
        assert!(is_busy(&write).await && !writer.is_finished());
        reader.unlock().await.unwrap();
    }
    let writer = writer.await.unwrap();
    assert!(is_busy(&read).await && is_busy(&their_read).await);
    writer.unlock().await.unwrap();
    assert_eq!(server.keys(), [""; 0]);
}

/// An expiry sends no message, and nor does a downgrade in Java. One a second, these would take two minutes.
#[tokio::test]
async fn waiting_readers_enter_together_however_the_writer_goes() {
    let (server, a, b) = pair().await;
    for expires in [false, true] {
        let writer = take(&sides(&a).1.lease(LONG)).await;
        let readers: Vec<_> = (0..120).map(|_| waiter(&sides(&b).0)).collect();
        eventually_async("the readers listen", || server.subscribers(CHANNEL) > 0).await;
        sleep(millis(300)).await;
        if expires {
            server.run(&["PEXPIRE", "doc", "1"]);
        } else {
            drop(writer);
        }
        let readers: Vec<_> = join_all(readers).await.into_iter().map(Result::unwrap).collect();
        assert_eq!(server.hash("doc").len(), readers.len() + 1);
    }
}

#[tokio::test]
async fn a_writer_may_read_even_while_others_wait() {
    let (server, a, _) = pair().await;
    let (read, write) = sides(&a);
    let writer = take(&write).await;
    let queued = waiter(&write);
    eventually_async("the next writer listens", || server.subscribers(CHANNEL) > 0).await;
    for _ in 0..2 {
        let reader = writer.scope(take(&read)).await;
        assert_eq!(format!("{}:write", reader.owner()), writer.owner());
        assert_eq!((server.hash("doc")["mode"].as_str(), server.hash("doc").len()), ("write", 3));
        writer.scope(reader.scope(take(&write))).await.unlock().await.unwrap();
        reader.unlock().await.unwrap();
    }
    writer.unlock().await.unwrap();
    drop(queued.await.unwrap());
    emptied(&server).await;
}

#[tokio::test]
async fn a_guard_that_outlives_the_level_around_it_still_excludes() {
    let (_server, a, _) = pair().await;
    let (read, write) = sides(&a);
    let outer = take(&write).await;
    for (middle, inner) in [(&read, &write), (&write, &read)] {
        let escaped = outer.scope(middle.run(|_| take(inner))).await.unwrap().value;
        assert!(outer.scope(is_busy(&write)).await, "neither would enclose the other");
        escaped.unlock().await.unwrap();
        assert!(!outer.scope(is_busy(&write)).await);
    }
}

#[tokio::test]
async fn a_downgrade_admits_readers_and_no_writer_and_is_renewed() {
    let (server, a) = short_client().await;
    let (their_read, their_write) = sides(&connect(&server.yaml()).await);
    let writer = take(&sides(&a).1).await;
    let (their_reader, their_writer) = (waiter(&their_read), waiter(&sides(&a).1));
    let inner = writer.reenter().await.unwrap().downgrade().await.unwrap();
    drop(writer);
    their_reader.await.unwrap().unlock().await.unwrap();
    sleep(SHORT + millis(500)).await;
    assert!(is_busy(&their_write).await && server.pttl(&hold_key(inner.owner(), 1)) > 0);
    inner.unlock().await.unwrap();

    let reader = their_writer.await.unwrap().downgrade().await.unwrap();
    assert_eq!(server.hash("doc"), [("mode".into(), "read".into()), (reader.owner().into(), "1".into())].into());
    assert_invalid(reader.downgrade().await, "only a write lock");
    emptied(&server).await;
}

#[tokio::test]
async fn an_upgrade_is_an_error() {
    let (_server, a, _) = pair().await;
    let (read, write) = sides(&a);
    let done = soon("the upgrade fails", read.run(|_| write.lock())).await.unwrap();
    assert!(matches!(done.value, Err(Error::Upgrade { .. })) && done.lost.is_none());

    let owned = a.new_owner().get_read_write_lock("doc");
    owned.read().lock().await.unwrap();
    assert!(matches!(soon("the upgrade fails", owned.write().lock()).await, Err(Error::Upgrade { .. })));

    let blocking = a.blocking().get_read_write_lock("doc");
    let thread = tokio::task::spawn_blocking(move || blocking.read().run(|_| blocking.write().try_lock().map(drop)));
    assert!(matches!(thread.await.unwrap().unwrap().value, Err(Error::Upgrade { .. })));
}

#[tokio::test]
async fn neither_side_shares_with_a_plain_lock_of_the_same_name() {
    let (server, a, b) = pair().await;
    for side in <[Lock; 2]>::from(sides(&a)) {
        for (held, asked) in [(&b.get_lock("doc"), &side), (&side, &a.get_lock("doc"))] {
            let guard = take(held).await;
            let before = server.hash("doc");
            assert!(matches!(guard.scope(asked.try_lock_for(millis(100))).await, Ok(Attempt::Busy)));
            assert_eq!(server.hash("doc"), before);
            guard.unlock().await.unwrap();
        }
    }
}

/// A live reader keeps the key from expiring, so only a sweep can remove the others.
#[tokio::test]
async fn dead_readers_are_swept() {
    let (server, a) = short_client().await;
    let read = sides(&a).0;
    let live = take(&read).await;
    take(&read.lease(millis(500))).await.detach().unwrap();
    server.run(&["HSET", "doc", JAVA_READER, "1"]);
    let start = Instant::now();
    while server.hash("doc").len() > 2 {
        assert!(start.elapsed() < redisson_lock_tests::PATIENCE, "{:?} remain", server.hash("doc"));
        assert!(!is_busy(&read).await);
        sleep(millis(100)).await;
    }
    live.unlock().await.unwrap();
    emptied(&server).await;
}

/// Redisson 3.44 to 3.52 can renew the lock's key and let a live reader's hold key lapse.
#[tokio::test]
async fn a_reader_that_renews_without_a_hold_key_is_left_alone() {
    let server = Server::start();
    let (read, write) = sides(&connect(&server.yaml().top("lockWatchdogTimeout", 2000)).await);
    server.run(&["HSET", "doc", "mode", "read", JAVA_READER, "1"]);
    server.run(&["PEXPIRE", "doc", "60000"]);
    assert!(!is_busy(&read).await);
    let start = Instant::now();
    while start.elapsed() < millis(6000) {
        assert!(server.query::<bool>(&["PEXPIRE", "doc", "5000"]), "the key went after {:?}", start.elapsed());
        sleep(millis(100)).await;
    }
    assert!(is_busy(&write).await && server.hash("doc").contains_key(JAVA_READER));
}

/// A Java reader's renewal sets the TTL to the watchdog timeout, whatever another reader's lease.
#[tokio::test]
async fn a_cut_ttl_is_restored() {
    let (server, a) = short_client().await;
    let reader = take(&sides(&a).0.lease(LONG)).await;
    let keys = ["doc".to_owned(), hold_key(reader.owner(), 1)];
    keys.iter().for_each(|key| server.run(&["PEXPIRE", key, &SHORT.as_millis().to_string()]));
    eventually_async("the TTLs are back", || keys.iter().all(|key| server.pttl(key) > 300_000)).await;
    reader.unlock().await.unwrap();
}

#[tokio::test]
async fn a_writer_that_was_replaced_learns_of_it_when_it_reads() {
    let (_server, a, b) = pair().await;
    let writer = take(&sides(&a).1).await;
    assert!(sides(&b).1.force_unlock().await.unwrap());
    let next = take(&sides(&b).1).await;
    assert_eq!(loss(writer.scope(sides(&a).0.lock()).await), Loss::TakenOver);
    assert_eq!(loss(writer.check()), Loss::TakenOver);
    next.unlock().await.unwrap();
}

#[tokio::test]
async fn a_writers_timed_read_ends_while_redis_is_silent() {
    let server = Server::start();
    let yaml = server.yaml().section("timeout", LONG.as_millis()).top("lockWatchdogTimeout", LONG.as_millis());
    let (read, write) = sides(&connect(&yaml).await);
    let writer = take(&write).await;
    server.freeze();
    let outcome = soon("the wait ends", writer.scope(read.try_lock_for(millis(100)))).await;
    assert!(matches!(outcome, Err(Error::Unreachable(_))));
    server.thaw();
    writer.unlock().await.unwrap();
    emptied(&server).await;
}
