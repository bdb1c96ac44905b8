//! The fair lock's queue.

use std::time::Instant;

use redisson_lock::{Attempt, Client, Guard};
use redisson_lock_tests::{Link, Raw, Role, Server, eventually_async};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::support::{LONG, calls, connect, emptied, is_busy, millis, pair, take, waiter};

const QUEUE: &str = "redisson_lock_queue:{job}";
const DEADLINES: &str = "redisson_lock_timeout:{job}";

fn queue(server: &Server) -> Vec<String> {
    server.query(&["LRANGE", QUEUE, "0", "-1"])
}

async fn queue_reaches(server: &Server, length: usize) {
    let reached = || queue(server).len() == length && server.query::<usize>(&["ZCARD", DEADLINES]) == length;
    eventually_async(&format!("{length} are queued"), reached).await;
}

async fn join_queue(server: &Server, client: &Client) -> JoinHandle<Guard> {
    let (before, waiting) = (queue(server).len(), waiter(&client.get_fair_lock("job")));
    queue_reaches(server, before + 1).await;
    waiting
}

/// Queues a waiter that will never ask again, and whose place lasts `for_millis`.
fn queue_the_dead(server: &Server, for_millis: u64) {
    const DEAD: &str = "0b0c2f5e-6d0a-4c57-9d5e-3f1a7c9e8b21:1";
    let (seconds, micros): (u64, u64) = server.query(&["TIME"]);
    server.run(&["ZADD", DEADLINES, &(seconds * 1000 + micros / 1000 + for_millis).to_string(), DEAD]);
    server.run(&["RPUSH", QUEUE, DEAD]);
}

#[tokio::test]
async fn waiters_are_served_in_order_of_arrival() {
    let (server, a, b) = pair().await;
    let mut holder = take(&a.get_fair_lock("job")).await;
    let mut waiters = Vec::new();
    for client in [&b, &a, &a, &b, &b, &a, &b, &a] {
        waiters.push(join_queue(&server, client).await);
    }
    for (waiting, owner) in waiters.into_iter().zip(queue(&server)) {
        holder.unlock().await.unwrap();
        assert!(is_busy(&a.get_fair_lock("job")).await, "a try doesn't jump the queue");
        holder = waiting.await.unwrap();
        assert_eq!(holder.owner(), owner);
    }
    holder.unlock().await.unwrap();
    assert_eq!(server.keys(), [""; 0]);
}

#[tokio::test]
async fn a_waiter_that_gives_up_leaves_the_queue() {
    let (server, a, b) = pair().await;
    let holder = take(&a.get_fair_lock("job")).await;
    let (cancelled, patient) = (join_queue(&server, &b).await, join_queue(&server, &b).await);
    let before = queue(&server);
    assert!(is_busy(&b.get_fair_lock("job")).await);
    assert_eq!(queue(&server), before, "a try doesn't queue");
    assert!(matches!(b.get_fair_lock("job").try_lock_for(millis(300)).await, Ok(Attempt::Busy)));
    cancelled.abort();
    queue_reaches(&server, 1).await;
    assert_eq!(queue(&server), before[1..]);
    holder.unlock().await.unwrap();
    drop(patient.await.unwrap());
    emptied(&server).await;
}

#[tokio::test]
async fn a_live_waiter_keeps_its_place_past_the_allowance() {
    let server = Server::start();
    let yaml = server.yaml().top("fairLockWaitTimeout", 1000).top("lockWatchdogTimeout", 2000);
    let (a, b) = (connect(&yaml).await, connect(&yaml).await);
    let holder = take(&a.get_fair_lock("job")).await;
    let (first, second) = (join_queue(&server, &b).await, join_queue(&server, &a).await);
    let before = queue(&server);
    let deadline: u64 = server.query(&["ZSCORE", DEADLINES, &before[0]]);
    eventually_async("the first deadline has passed", || server.query::<(u64, u64)>(&["TIME"]).0 * 1000 > deadline)
        .await;
    assert!(is_busy(&b.get_fair_lock("job")).await, "this try drops overdue heads");
    assert_eq!(queue(&server), before);
    drop(holder);
    assert_eq!(first.await.unwrap().owner(), before[0]);
    assert_eq!(second.await.unwrap().owner(), before[1]);
    emptied(&server).await;
}

#[tokio::test]
async fn a_dead_waiter_blocks_only_until_its_deadline() {
    let (server, a, _) = pair().await;
    let start = Instant::now();
    queue_the_dead(&server, 1000);
    take(&a.get_fair_lock("job")).await.unlock().await.unwrap();
    assert!(start.elapsed() >= millis(990));
    assert_eq!(server.keys(), [""; 0]);
}

/// Behind a dead head, behind a holder with no TTL, and far from the server.
#[tokio::test]
async fn nobody_spins() {
    let scene = |one_way: u64, block: fn(&Server)| async move {
        let server = Server::start();
        let link = Link::to(&server);
        let client = connect(&link.yaml()).await;
        block(&server);
        link.delay(millis(one_way));
        let waiting = join_queue(&server, &client).await;
        let (start, before) = (Instant::now(), calls(&server, "evalsha"));
        sleep(millis(3000)).await;
        let asks = calls(&server, "evalsha") - before;
        assert!(asks <= start.elapsed().as_secs() * 8 / 7 + 3, "{asks} attempts in {:?}", start.elapsed());
        assert_eq!(calls(&server, "subscribe"), 1);
        waiting.abort();
        queue_reaches(&server, usize::from(!server.exists("job"))).await;
    };
    let dead_head = |server: &Server| queue_the_dead(server, LONG.as_millis() as u64);
    let no_ttl = |server: &Server| server.run(&["HSET", "job", "0b0c2f5e-6d0a-4c57-9d5e-3f1a7c9e8b21:1", "1"]);
    tokio::join!(scene(0, dead_head), scene(0, no_ttl), scene(50, dead_head));
}

#[tokio::test]
async fn a_local_waiter_is_told_of_its_turn_without_a_message() {
    let server = Server::start();
    let link = Link::to(&server);
    let lock = connect(&link.yaml()).await.get_fair_lock("job");
    link.only(Role::Subscriber).silence();
    let mut holder = take(&lock).await;
    for _ in 0..20 {
        let next = waiter(&lock);
        queue_reaches(&server, 1).await;
        // The reply that queued the waiter comes before this one.
        assert!(lock.is_locked().await.unwrap());
        let before = calls(&server, "hset");
        holder.unlock().await.unwrap();
        assert!(lock.is_locked().await.unwrap(), "the waiter's acquire came right behind the release");
        assert_eq!(calls(&server, "hset"), before + 1);
        holder = next.await.unwrap();
    }
}
