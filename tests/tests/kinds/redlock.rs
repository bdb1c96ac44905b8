//! A majority of five independent servers.

use futures_util::future::join_all;
use redisson_lock::{Attempt, Client, Error, Guard, Lock, Loss};
use redisson_lock_tests::{Raw, Server};
use tokio::time::sleep;

use crate::support::{
    Counter, SHORT, assert_invalid, connect, emptied, is_busy, loss, millis, pair, short, soon, take,
};

const STRANGER: &str = "0b0c2f5e-6d0a-4c57-9d5e-3f1a7c9e8b21:1";

fn five() -> [Server; 5] {
    std::array::from_fn(|_| Server::start())
}

/// The lock as one more process sees it.
async fn red_lock(servers: &[Server]) -> Lock {
    let clients: Vec<Client> = join_all(servers.iter().map(async |server| connect(&short(server.yaml())).await)).await;
    clients[0].get_red_lock(clients.iter().map(|client| client.get_lock("job")))
}

/// A slow server may be left out of a hold.
async fn take_all_five(lock: &Lock) -> Guard {
    let tries = async {
        loop {
            let guard = take(lock).await;
            if guard.members().len() == 5 {
                return guard;
            }
        }
    };
    soon("all five grant the lock", tries).await
}

async fn works_without_two(stop: fn(&Server), resume: fn(&Server)) {
    let servers = five();
    let (lock, rival) = (red_lock(&servers).await, red_lock(&servers).await);
    let guard = take_all_five(&lock).await;
    servers[..2].iter().for_each(stop);
    sleep(SHORT + millis(500)).await;
    guard.check().expect("three servers renew it");
    assert!(is_busy(&rival).await);
    guard.reenter().await.unwrap().unlock().await.unwrap();
    guard.unlock().await.unwrap();

    let counter = Counter::default();
    let worker = async |lock: &Lock| {
        for _ in 0..5 {
            assert_eq!(lock.run(|_| counter.add_one()).await.unwrap().lost, None);
        }
    };
    soon("the workers finish", join_all([&lock, &rival, &lock, &rival].map(worker))).await;
    assert_eq!(counter.get(), 20);
    servers[..2].iter().for_each(resume);
    take_all_five(&rival).await.unlock().await.unwrap();
    join_all(servers.iter().map(emptied)).await;
}

#[tokio::test]
async fn it_works_with_two_servers_dead() {
    works_without_two(Server::kill, Server::restart).await;
}

#[tokio::test]
async fn it_works_with_two_servers_frozen() {
    works_without_two(Server::freeze, Server::thaw).await;
}

#[tokio::test]
async fn it_is_lost_when_the_majority_goes() {
    let servers = five();
    let lock = red_lock(&servers).await;
    let guard = take_all_five(&lock).await;
    servers[0].kill();
    servers[1].freeze();
    servers[2].run(&["DEL", "job"]);
    assert_eq!(soon("the holder is told", guard.lost()).await, Loss::Unreachable);
    loss(guard.unlock().await);
    servers[2].kill();
    assert!(matches!(lock.try_lock_for(millis(300)).await, Err(Error::Unreachable(_))), "unreachable is not busy");
    join_all(servers[3..].iter().map(emptied)).await;
}

#[tokio::test]
async fn a_minority_neither_holds_nor_blocks() {
    let servers = five();
    let lock = red_lock(&servers).await;
    let occupy = |server: &Server| server.run(&["HSET", "job", STRANGER, "1"]);
    servers[..2].iter().for_each(occupy);
    assert!(!lock.is_locked().await.unwrap());
    let guard = take(&lock).await;
    assert_eq!(guard.members().len(), 3);
    guard.unlock().await.unwrap();
    occupy(&servers[2]);
    assert!(is_busy(&lock).await && lock.is_locked().await.unwrap());
    join_all(servers[3..].iter().map(emptied)).await;
    assert!(servers[..3].iter().all(|server| server.hash("job").into_keys().eq([STRANGER])));
}

#[tokio::test]
async fn members_that_would_make_it_unsafe_are_refused() {
    let (server, a, b) = pair().await;
    let refusal = async |members: &[Lock]| a.get_red_lock(members).try_lock().await;
    assert_invalid(refusal(&[]).await, "at least one member");
    assert_invalid(refusal(&[a.get_lock("job"), a.get_lock("job"), b.get_lock("job")]).await, "independent");
    assert_invalid(refusal(&[a.get_segmented_lock("job", 2)]).await, "single locks");
    assert_invalid(refusal(&[a.get_fenced_lock("job"), b.get_fenced_lock("job")]).await, "tokens");
    assert_eq!(server.keys(), [""; 0]);
}

/// A waiter queues at one server behind a local holder. One grant before the grace is used up is proof.
#[tokio::test]
async fn a_short_wait_is_not_spent_on_a_frozen_server() {
    let servers = five();
    let lock = red_lock(&servers).await;
    let round = async || {
        let guard = take_all_five(&lock).await;
        servers[0].freeze();
        let start = std::time::Instant::now();
        let release = async {
            sleep(millis(50)).await;
            drop(guard);
        };
        let (attempt, ()) = tokio::join!(lock.try_lock_for(millis(300)), release);
        servers[0].thaw();
        matches!(attempt, Ok(Attempt::Acquired(_))) && start.elapsed() < millis(650)
    };
    soon("four servers grant the lock", async { while !round().await {} }).await;
}

/// If waiters kept spending half a second at the first server, this would take over a minute.
#[tokio::test]
async fn local_waiters_do_not_keep_queueing_at_a_server_that_is_down() {
    let scene = async |stop: fn(&Server)| {
        let servers = five();
        let (lock, counter) = (red_lock(&servers).await, Counter::default());
        let guard = take_all_five(&lock).await;
        stop(&servers[0]);
        let worker = async |_| {
            for _ in 0..100 {
                assert_eq!(lock.run(|_| counter.add_one()).await.unwrap().lost, None);
            }
        };
        tokio::join!(biased; soon("the workers finish", join_all((0..4).map(worker))), async { drop(guard) });
        assert_eq!(counter.get(), 400);
    };
    tokio::join!(scene(Server::kill), scene(Server::freeze));
}

#[tokio::test]
async fn a_stalled_runtime_does_not_end_a_wait_that_has_no_limit() {
    let server = Server::start();
    let client = connect(&server.yaml().section("retryInterval", 10)).await;
    let lock = client.get_red_lock(["a", "b", "c"].map(|name| client.get_lock(name)));
    // The stall outlasts both `timeout` and the retries.
    let (guard, ()) = tokio::join!(biased; lock.lock(), async { std::thread::sleep(millis(3200)) });
    guard.unwrap().unlock().await.unwrap();
}
