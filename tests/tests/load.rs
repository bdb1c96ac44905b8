//! Many locks, many waiters, many names and a long outage. Memory is this process's live heap bytes.

use std::time::Duration;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, stream};
use peak_alloc::PeakAlloc;
use redisson_lock::{Client, Config, ConfigBuilder, Guard};
use redisson_lock_tests::{Link, PATIENCE, Raw, Server, eventually_async};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const KIB: usize = 1024;
const IN_FLIGHT: usize = 512;

/// The tests share the heap, so each waits until the one before has ended and its clients have freed their memory.
async fn alone() -> impl Drop {
    static TURN: Mutex<()> = Mutex::const_new(());
    let turn = TURN.lock().await;
    eventually_async("the heap is all but empty", || HEAP.current_usage() < 512 * KIB).await;
    turn
}

fn config(url: String) -> ConfigBuilder {
    Config::builder().single(url).timeout(PATIENCE)
}

async fn connect(config: ConfigBuilder) -> Client {
    Client::connect(config.build().unwrap()).await.unwrap()
}

async fn hold(client: &Client, count: usize) -> Vec<Guard> {
    let take = |n| async move { client.get_lock(format!("job:{n}")).lock().await.unwrap() };
    stream::iter(0..count).map(take).buffer_unordered(IN_FLIGHT).collect().await
}

fn connections(server: &Server, client: &Client) -> usize {
    server.query::<String>(&["CLIENT", "LIST"]).matches(client.id()).count()
}

fn size(server: &Server) -> usize {
    server.query(&["DBSIZE"])
}

fn calls(server: &Server, command: &str) -> usize {
    let stats = server.info(&format!("cmdstat_{command}"));
    stats.map_or(0, |stats| stats.split(['=', ',']).nth(1).unwrap().parse().unwrap())
}

#[tokio::test]
async fn a_hundred_thousand_holds_and_ten_thousand_waiters_share_a_few_connections() {
    const HOLDS: usize = 100_000;
    const WAITERS: usize = 10_000;
    let _alone = alone().await;
    let server = Server::start();
    let (holder, waiter) = (connect(config(server.url())).await, connect(config(server.url())).await);
    let before = HEAP.current_usage();
    let guards = hold(&holder, HOLDS).await;
    let each = (HEAP.current_usage() - before) / HOLDS;
    println!("{each} bytes a hold");
    assert!(each < 2 * KIB, "{each} bytes a hold");

    let wait = |n| {
        let lock = waiter.get_lock(format!("job:{}", n % 1000));
        tokio::spawn(async move { lock.lock().await.unwrap().unlock().await.unwrap() })
    };
    let waiters: Vec<_> = (0..WAITERS).map(wait).collect();
    eventually_async("all names are awaited", || server.query::<Vec<String>>(&["PUBSUB", "CHANNELS"]).len() == 1000)
        .await;
    eventually_async("as many renewals as holds have run", || calls(&server, "hexists") >= HOLDS).await;
    assert_eq!(size(&server), HOLDS);
    assert!(connections(&server, &holder) <= 5 && connections(&server, &waiter) <= 5);

    stream::iter(guards).for_each_concurrent(IN_FLIGHT, |guard| async { guard.unlock().await.unwrap() }).await;
    timeout(PATIENCE, try_join_all(waiters)).await.unwrap().unwrap();
    assert_eq!(size(&server), 0);
}

#[tokio::test]
async fn memory_is_flat_after_a_million_names() {
    let _alone = alone().await;
    let server = Server::start();
    let client = &connect(config(server.url())).await;
    let churn = |names: std::ops::Range<usize>| {
        let cycle = async |n| client.get_lock(format!("job:{n}")).lock().await.unwrap().unlock().await.unwrap();
        stream::iter(names).for_each_concurrent(IN_FLIGHT, cycle)
    };
    churn(0..20_000).await;
    let warm = HEAP.current_usage();
    churn(20_000..1_000_000).await;
    println!("{} KiB after 20,000 names, {} KiB after a million", warm / KIB, HEAP.current_usage() / KIB);
    // Less than a byte a name.
    eventually_async("the heap is as it was", || HEAP.current_usage() < warm + 512 * KIB).await;
    assert_eq!(size(&server), 0);
}

#[tokio::test]
async fn an_outage_queues_only_a_bounded_amount() {
    const LIMIT: Duration = Duration::from_millis(500);
    let faults: [fn(&Link); 2] = [Link::outage, |link| link.silence()];
    for fault in faults {
        let _alone = alone().await;
        let server = Server::start();
        let link = Link::to(&server);
        let client = &connect(config(link.url()).timeout(LIMIT).connect_timeout(4 * LIMIT)).await;
        hold(client, 1).await.remove(0).unlock().await.unwrap();
        fault(&link);
        // Impatient callers, 2,000 a second at most.
        let waves = async |waves: std::ops::Range<usize>| {
            HEAP.reset_peak_usage();
            for wave in waves {
                let call = async |n| {
                    let lock = client.get_lock(format!("job:{wave}:{n}"));
                    assert!(!matches!(timeout(LIMIT / 10, lock.lock()).await, Ok(Ok(_))));
                };
                tokio::join!(stream::iter(0..200).for_each_concurrent(None, call), sleep(LIMIT / 5));
            }
            HEAP.peak_usage()
        };
        let (before, steps) = (HEAP.current_usage(), calls(&server, "hdel"));
        let early = waves(0..20).await.saturating_sub(before);
        let late = waves(20..80).await.saturating_sub(before);
        println!("{} KiB early in the outage, {} KiB late", early / KIB, late / KIB);
        assert!(late < 2 * early + 512 * KIB, "it grew from {early} to {late} bytes");

        link.heal();
        timeout(PATIENCE, hold(client, 1)).await.unwrap().remove(0).unlock().await.unwrap();
        sleep(4 * LIMIT).await;
        eventually_async("nothing is left", || size(&server) == 0).await;
        let replayed = calls(&server, "hdel") - steps;
        println!("{replayed} steps replayed");
        assert!(replayed < 8000, "16,000 abandoned calls left {replayed} steps to replay");
    }
}
