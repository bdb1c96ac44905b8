//! What is particular to Redis Cluster.

use redisson_lock::Attempt;
use redisson_lock_tests::{Cluster, Link, Next, Peer, Port, Raw, Yaml, eventually, setup, throughout};

use crate::support::{acquire, await_renewal, builder, channel, connect, cycle, secs, waiter};

pub(crate) fn has_sharded_pubsub(cluster: &Cluster) -> bool {
    cluster.nodes()[0].try_query::<()>(&["PUBSUB", "SHARDNUMSUB"]).is_ok()
}

/// A file for each flavour of pub/sub that Java can use with these versions.
pub(crate) fn java_flavours(cluster: &Cluster) -> Vec<Yaml> {
    if has_sharded_pubsub(cluster) && setup::redisson_is_at_least(3, 27) {
        ["\"OFF\"", "\"ON\""].map(|mode| cluster.yaml().section("shardedSubscriptionMode", mode)).into()
    } else {
        vec![cluster.yaml()]
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_seed_leads_to_every_shard_even_after_a_dead_one() {
    let cluster = Cluster::start(0);
    let dead = Port::reserve();
    let seeds = [format!("redis://{}", dead.address()), cluster.nodes()[1].url()];
    let client = connect(redisson_lock::Config::builder().cluster(seeds)).await;
    for shard in 0..Cluster::SHARDS {
        cycle(&client, &cluster, &cluster.name_on(shard, "job")).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_nat_mapper_applies_to_the_slot_map_and_to_redirections() {
    let cluster = Cluster::start(0);
    let links: Vec<_> = cluster.nodes().iter().map(Link::to).collect();
    let yaml = links.iter().fold(cluster.yaml().section("scanInterval", 600_000), |yaml, link| yaml.via(link));
    let client = connect(builder(&yaml)).await;
    let name = cluster.name_on(1, "job");
    for shard in [2, 0] {
        cluster.migrate(&name, shard);
        let seen = links[shard].watch(Next::request(&name));
        cycle(&client, &cluster, &name).await;
        assert!(seen.is_sprung());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frozen_shard_costs_no_lock_on_another() {
    let cluster = Cluster::start(0);
    let names = [0, 1, 2].map(|shard| cluster.name_on(shard, "job"));
    let (fresh, masters) = (cluster.name_on(1, "fresh"), cluster.nodes());
    let client = connect(builder(&cluster.yaml()).watchdog_timeout(secs(4))).await;
    let frozen = acquire(&client, &names[0]).await;
    let others = [acquire(&client, &names[1]).await, acquire(&client, &names[2]).await];

    masters[0].freeze();
    throughout(secs(9), "the other shards' locks are held", || others.iter().all(|guard| guard.check().is_ok()));
    assert!(frozen.check().is_err());
    assert!(masters[1].exists(&names[1]) && masters[2].exists(&names[2]));
    cycle(&client, &masters[1], &fresh).await;
    // The first seed is the frozen one.
    cycle(&connect(builder(&cluster.yaml())).await, &masters[1], &fresh).await;
    for guard in others {
        guard.unlock().await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn locks_work_in_a_slot_that_is_left_migrating() {
    let cluster = Cluster::start(0);
    let tag = cluster.name_on(0, "tag");
    let [stays, moves, fresh] = ["stays", "moves", "fresh"].map(|name| format!("{name}{{{tag}}}"));
    let client = connect(builder(&cluster.yaml()).watchdog_timeout(secs(4))).await;
    let guards = [acquire(&client, &stays).await, acquire(&client, &moves).await];

    let migration = cluster.begin_migration(&tag, 1);
    migration.move_key(&moves);
    let imported = || migration.target.keys();
    assert_eq!(imported(), [&*moves]);
    throughout(secs(5), "both locks are renewed", || guards.iter().all(|guard| guard.check().is_ok()));
    let other = connect(builder(&cluster.yaml())).await;
    // Made together, these share a script call, of whose keys only one has moved.
    let (here, there) = (other.get_lock(&stays), other.get_lock(&moves));
    for attempt in <[_; 2]>::from(tokio::join!(here.try_lock(), there.try_lock())) {
        assert!(!matches!(attempt.unwrap(), Attempt::Acquired(_)));
    }

    let guard = acquire(&client, &fresh).await;
    assert_eq!(imported(), [&*fresh, &*moves]);
    for guard in guards.into_iter().chain([guard]) {
        guard.unlock().await.unwrap();
    }
    assert!(imported().is_empty() && migration.source.keys().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hold_and_its_waiter_follow_their_slot() {
    let cluster = Cluster::start(0);
    let name = cluster.name_on(0, "job");
    let config = || builder(&cluster.yaml()).watchdog_timeout(secs(6));
    let (holder, other) = (connect(config()).await, connect(config()).await);
    let guard = acquire(&holder, &name).await;
    let waiter = waiter(&other, &cluster, &name);

    cluster.migrate(&name, 2);
    await_renewal(cluster.master(2), &name);
    assert!(!waiter.is_finished());
    guard.unlock().await.unwrap();
    waiter.await.unwrap().unlock().await.unwrap();
    assert!(!cluster.exists(&name));
}

#[tokio::test(flavor = "multi_thread")]
async fn names_whose_keys_would_span_slots_are_refused_before_any_write() {
    let cluster = Cluster::start(0);
    let client = connect(builder(&cluster.yaml())).await;
    for name in ["a{b", "a}b", "{}x"] {
        let Err(error) = client.get_lock(name).try_lock().await else { panic!("{name} was accepted") };
        assert!(error.to_string().contains(name), "{error}");
    }
    assert!(cluster.nodes().iter().all(|node| node.info("cmdstat_hset").is_none()));
    cycle(&client, &cluster, "x{t}y").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_release_wakes_java_in_either_flavour() {
    let cluster = Cluster::start(0);
    let client = connect(builder(&cluster.yaml())).await;
    for (number, yaml) in java_flavours(&cluster).iter().enumerate() {
        let (java, name) = (Peer::java(yaml), format!("job:{number}"));
        // Without a message, Java would sleep for the whole lease.
        let guard = client.get_lock(&name).lease(secs(600)).lock().await.unwrap();
        let scripts = || ["cmdstat_eval", "cmdstat_evalsha"].map(|field| cluster.master_of(&name).info(field));
        let pending = java.begin_lock(1, "lock", &name, -1, -1);
        eventually("Java listens", || cluster.nodes().iter().any(|node| node.subscribers(&channel(&name)) > 0));
        eventually("Java sleeps", || {
            let before = scripts();
            pending.wait_for(secs(1) / 2).is_none() && scripts() == before
        });
        guard.unlock().await.unwrap();
        assert!(pending.value::<bool>());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_settings_can_pick_one_flavour() {
    let cluster = Cluster::start(0);
    let sharded = has_sharded_pubsub(&cluster);
    for (mode, uses_sharded) in [("OFF", false), ("ON", sharded)] {
        let (yaml, name) = (cluster.yaml().section("shardedSubscriptionMode", format!("{mode:?}")), mode);
        let (holder, other) = (connect(builder(&yaml)).await, connect(builder(&yaml)).await);
        let master = cluster.master_of(name);
        master.run(&["CONFIG", "RESETSTAT"]);
        let guard = acquire(&holder, name).await;
        let waiter = waiter(&other, &cluster, name);
        guard.unlock().await.unwrap();
        waiter.await.unwrap().unlock().await.unwrap();
        let used = ["publish", "subscribe", "spublish", "ssubscribe"]
            .map(|it| master.info(&format!("cmdstat_{it}")).is_some());
        assert_eq!(used, [!uses_sharded, !uses_sharded, uses_sharded, uses_sharded], "{mode}");
    }
}
