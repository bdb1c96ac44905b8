//! A hold and its waiter carry on when the master changes.

use redisson_lock_tests::{Cluster, Link, Next, Raw, Replicated, Sentinel, Server, Yaml, eventually};

use crate::support::{acquire, await_renewal, builder, channel, connect, cycle, secs, waiter};

/// `fail_over` returns the new master.
async fn carries_on<'a>(redis: &impl Raw, yaml: &Yaml, name: &str, fail_over: impl FnOnce() -> &'a Server) {
    let config = || builder(yaml).watchdog_timeout(secs(21));
    let (holder, other) = (connect(config()).await, connect(config()).await);
    let guard = acquire(&holder, name).await;
    let held = redis.hash(name);
    let waiter = waiter(&other, redis, name);

    let master = fail_over();
    assert_eq!(master.hash(name), held);
    await_renewal(master, name);
    eventually("the waiter listens to the new master", || master.subscribers(&channel(name)) > 0);
    assert!(guard.check().is_ok() && !waiter.is_finished());

    guard.unlock().await.unwrap();
    let next = waiter.await.unwrap();
    assert!(master.exists(name) && master.hash(name) != held);
    next.unlock().await.unwrap();
    assert!(!master.exists(name));
}

#[tokio::test(flavor = "multi_thread")]
async fn sentinel_master_killed() {
    let sentinel = Sentinel::start(2);
    carries_on(&sentinel, &sentinel.yaml(), "job", || sentinel.kill_master()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sentinel_manual_failover() {
    let sentinel = Sentinel::start(2);
    carries_on(&sentinel, &sentinel.yaml(), "job", || sentinel.failover()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn cluster_master_killed() {
    let cluster = Cluster::start(1);
    // The only seed is the node that dies.
    let yaml = cluster.yaml().section("nodeAddresses", format!("[{:?}]", cluster.master(0).url()));
    carries_on(&cluster, &yaml, &cluster.name_on(0, "job"), || cluster.kill_master(0)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn cluster_manual_failover() {
    let cluster = Cluster::start(1);
    carries_on(&cluster, &cluster.yaml(), &cluster.name_on(0, "job"), || cluster.failover(0)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn replicated_promotion() {
    let group = Replicated::start(1);
    let replica = &group.nodes()[1];
    carries_on(&group, &group.replicated_yaml(), "job", || {
        group.promote(replica);
        replica
    })
    .await;
}

/// The old master takes writes for ten seconds after a manual failover, and they are all lost.
#[tokio::test(flavor = "multi_thread")]
async fn no_lock_is_granted_by_a_master_that_sentinel_is_replacing() {
    let sentinel = Sentinel::start(1);
    let client = connect(builder(&sentinel.yaml())).await;
    let (stop, mut stopped) = tokio::sync::oneshot::channel::<()>();
    let taker = tokio::spawn(async move {
        let mut held = Vec::new();
        while stopped.try_recv().is_err() {
            let name = format!("job:{}", held.len());
            held.push((acquire(&client, &name).await, name));
            tokio::time::sleep(secs(1) / 50).await;
        }
        (client, held)
    });
    eventually("locks are being taken", || sentinel.exists("job:3"));
    let master = sentinel.failover();
    let taken = master.keys().len();
    eventually("locks are taken on the new master", || master.keys().len() > taken + 3);
    stop.send(()).unwrap();
    let (_client, held) = taker.await.unwrap();
    let missing: Vec<_> = held.iter().map(|(_, name)| name).filter(|name| !master.exists(name)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn discovered_sentinels_stand_in_for_the_configured_one() {
    let sentinel = Sentinel::start(1);
    let first = &sentinel.sentinels()[0];
    let yaml = sentinel.yaml().section("sentinelAddresses", format!("[{:?}]", first.url()));
    let client = connect(builder(&yaml)).await;
    first.kill();
    let master = sentinel.failover();
    eventually("the client has found the new master", || {
        master.query::<String>(&["CLIENT", "LIST"]).contains(":monitor")
    });
    cycle(&client, master, "job").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_nat_mapper_applies_to_the_master_that_sentinel_names() {
    let sentinel = Sentinel::start(0);
    let link = Link::to(sentinel.master());
    let seen = link.watch(Next::request("job"));
    cycle(&connect(builder(&sentinel.yaml().via(&link))).await, &sentinel, "job").await;
    assert!(seen.is_sprung());
}
