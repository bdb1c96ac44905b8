//! Users with few rights, and servers that refuse commands.

use redisson_lock::ConfigBuilder;
use redisson_lock_tests::{Cluster, Raw, Replicated, Sentinel, Server, Yaml, redis::Value};

use crate::{
    log::warnings,
    support::{acquire, await_renewal, builder, connect, cycle, secs, waiter},
};

/// The words of the `ACL SETUSER` command that the deployment page gives for `user`.
fn documented_rules(user: &str) -> impl Iterator<Item = &'static str> {
    let page = include_str!("../../../docs/deployment.md");
    let start = page.find(&format!("ACL SETUSER {user} ")).unwrap();
    page[start..].split("```").next().unwrap().split_whitespace()
}

fn documented_user(server: &Server, user: &str) {
    let words = documented_rules(user);
    // The page says that Redis 6 knows neither of these.
    let is_old = server.query::<String>(&["INFO", "server"]).contains("redis_version:6.");
    server.run(
        &words
            .filter(|word| !(is_old && matches!(*word, "+spublish" | "+ssubscribe" | "+sunsubscribe")))
            .collect::<Vec<_>>(),
    );
}

fn as_user(yaml: &Yaml) -> ConfigBuilder {
    builder(yaml).username("locks").password("secret").watchdog_timeout(secs(4))
}

/// Takes a lock, has it renewed, and hands it to a waiter in another client.
async fn contend(redis: &impl Raw, config: impl Fn() -> ConfigBuilder) {
    let (holder, other) = (connect(config()).await, connect(config()).await);
    cycle(&holder, redis, "app:job").await;
    let guard = acquire(&holder, "app:job").await;
    let waiter = waiter(&other, redis, "app:job");
    await_renewal(redis, "app:job");
    guard.unlock().await.unwrap();
    waiter.await.unwrap().unlock().await.unwrap();
}

#[track_caller]
fn assert_nothing_denied(servers: &[Server]) {
    for server in servers {
        assert_eq!(server.query::<Vec<Value>>(&["ACL", "LOG"]), []);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_documented_rules_suffice_under_sentinel() {
    let sentinel = Sentinel::start(1);
    sentinel.nodes().iter().for_each(|node| documented_user(node, "locks"));
    sentinel.sentinels().iter().for_each(|node| documented_user(node, "discovery"));
    let yaml = sentinel.yaml();
    contend(&sentinel, || as_user(&yaml).sentinel_username("discovery").sentinel_password("secret")).await;
    assert_nothing_denied(sentinel.nodes());
    assert_nothing_denied(sentinel.sentinels());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_documented_rules_suffice_in_a_cluster() {
    let cluster = Cluster::start(0);
    cluster.nodes().iter().for_each(|node| documented_user(node, "locks"));
    contend(&cluster, || as_user(&cluster.yaml())).await;
    let client = connect(as_user(&cluster.yaml())).await;
    for name in ["app:kinds", "app:{tagged}"] {
        let both = client.get_read_write_lock(name);
        let kinds = [client.get_fenced_lock(name), client.get_fair_lock(name), client.get_token_lock(name)];
        for lock in kinds.into_iter().chain([both.read(), both.write()]) {
            lock.lock().await.unwrap().unlock().await.unwrap();
        }
    }
    let _left = cluster.begin_migration("app:asked", (cluster.shard_of("app:asked") + 1) % Cluster::SHARDS);
    acquire(&client, "app:asked").await.unlock().await.unwrap();
    assert_nothing_denied(cluster.nodes());
}

#[test]
fn the_documented_rules_allow_every_command_of_the_script() {
    let calls = ["call('", "try('"].iter().flat_map(|call| redisson_lock_lua::SCRIPT.split(call).skip(1));
    let needed: Vec<_> = calls.map(|rest| format!("+{}", rest.split('\'').next().unwrap())).collect();
    assert!(needed.iter().any(|rule| rule == "+hset"));
    for rule in needed {
        assert!(documented_rules("locks").any(|word| word == rule), "{rule}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_refused_command_is_logged_once_and_the_lock_works() {
    for (rule, warning) in
        [("-wait", "WAIT is refused"), ("-info", "INFO is refused"), ("-client", "CLIENT is refused")]
    {
        let group = Replicated::start(1);
        group.run(&["ACL", "SETUSER", "locks", "on", ">secret", "~*", "&*", "+@all", rule]);
        let client = connect(as_user(&group.yaml())).await;
        for _ in 0..3 {
            cycle(&client, &group, "job").await;
        }
        assert_eq!(warnings(group.master(), warning), 1, "{rule}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn without_info_the_master_is_found_and_its_replica_is_waited_for() {
    let group = Replicated::start(1);
    for node in group.nodes() {
        node.run(&["ACL", "SETUSER", "locks", "on", ">secret", "~*", "&*", "+@all", "-@dangerous"]);
    }
    let client =
        connect(as_user(&group.yaml()).retry_attempts(0).replicated(group.nodes().iter().rev().map(Server::url))).await;
    cycle(&client, &group, "job").await;
    group.nodes()[1].freeze();
    assert!(client.get_lock("job").try_lock().await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn without_pubsub_a_waiter_still_acquires() {
    let server = Server::start();
    server.run(&["ACL", "SETUSER", "locks", "on", ">secret", "~*", "+@all", "-@pubsub"]);
    let config = || as_user(&server.yaml()).watchdog_timeout(secs(600));
    let (holder, other) = (connect(config()).await, connect(config()).await);
    let guard = acquire(&holder, "job").await;
    let waiter = tokio::spawn(async move { acquire(&other, "job").await.unlock().await });
    redisson_lock_tests::eventually("the refusal is logged", || warnings(&server, "subscribing is refused") > 0);
    guard.unlock().await.unwrap();
    waiter.await.unwrap().unwrap();
    assert_eq!(warnings(&server, "subscribing is refused"), 1);
}
