//! `list`, `show` and `watch`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use redisson_lock_tests::{Cluster, Peer, Raw, Sentinel, Server, Yaml, eventually};
use serde_json::{Value, json};

use crate::invoke::{OWNER, Rlock, Running, bare};

/// Java holds one lock of each kind. Returns once `unlock` has woken a Java waiter.
fn java_locks_are_understood(redis: &impl Raw, yaml: &Yaml) {
    let (java, rlock) = (Peer::java(yaml), Rlock::on(yaml));
    let holds = [(1, "lock", "a"), (1, "lock", "a"), (1, "fenced", "b"), (1, "fair", "c"), (1, "write", "d")];
    for (owner, kind, name) in holds.into_iter().chain([(1, "read", "e"), (2, "read", "e")]) {
        assert!(java.lock(owner, kind, name, 0, 600_000));
    }
    let listed = rlock.expect(0, &["list", "--json"]).json();
    let summary = |lock: &Value| {
        let holders = lock["holders"].as_array().unwrap();
        assert!(holders.iter().all(|holder| holder["owner"].as_str().unwrap().starts_with(java.id())));
        assert!((1..=600_000).contains(&lock["ttl_ms"].as_u64().unwrap()));
        json!([lock["key"], lock["kind"], holders.len(), holders[0]["count"], holders[0]["language"]])
    };
    assert_eq!(
        Value::from_iter(listed.iter().map(summary)),
        json!([
            ["a", "lock", 1, 2, "java"],
            ["b", "lock", 1, 1, "java"],
            ["c", "lock", 1, 1, "java"],
            ["d", "write", 1, 1, "java"],
            ["e", "read", 2, 1, "java"]
        ])
    );
    let show = |name| rlock.expect(0, &["show", name, "--json"]).json().remove(0);
    assert_eq!(show("b")["last_token"], 1);
    rlock.expect(75, &["run", "a", "--wait", "0", "--", "echo", "started"]).omits("started");
    rlock.expect(0, &["run", "e", "--kind", "read", "--wait", "0", "--", "true"]);

    // With ten minutes of TTL left, only a message can wake these in time.
    let waiters = [(3, "lock", "a"), (4, "fair", "c"), (5, "write", "d")];
    let waiters = waiters.map(|(owner, kind, name)| (name, java.begin_lock(owner, kind, name, -1, -1)));
    eventually("the waiters show", || show("a")["subscribers"] == 1 && show("d")["subscribers"] == 1);
    eventually("the queue shows", || show("c")["queue_length"] == 1);
    assert!(show("c")["queue"][0].as_str().unwrap().starts_with(java.id()));
    assert_eq!(show("c")["unknown"], json!([]));
    for (name, waiter) in waiters {
        rlock.expect(0, &["unlock", name, "--yes"]).says(java.id()).says("Unlocked");
        assert!(waiter.value::<bool>());
    }
    rlock.expect(0, &["unlock", "e", "--yes"]);
    assert!(!redis.exists("e"));
    rlock.expect(0, &["doctor"]).says("released a trial lock").omits("PROBLEM");
}

#[test]
fn java_on_one_server() {
    let server = Server::start();
    java_locks_are_understood(&server, &server.yaml());
}

#[test]
fn java_under_sentinels() {
    let sentinel = Sentinel::start(1);
    java_locks_are_understood(&sentinel, &sentinel.yaml());
}

#[test]
fn java_in_a_cluster_and_a_list_that_misses_no_shard() {
    let cluster = Cluster::start(0);
    java_locks_are_understood(&cluster, &cluster.yaml());

    let names = [0, 1, 2].map(|shard| cluster.name_on(shard, "stuck"));
    names.iter().for_each(|name| cluster.run(&["HSET", name, OWNER, "1"]));
    let url = cluster.master(0).url();
    assert_eq!(Running::start(&mut bare(&["list", "--no-ttl", "--url", &url])).expect(3).out().lines().count(), 3);
    cluster.master(2).kill();
    Running::start(&mut bare(&["list", "--no-ttl", "--url", &url])).expect(69).says("incomplete");
}

#[test]
fn list_tells_locks_from_other_data_and_escapes_names() {
    let server = Server::start();
    let rlock = Rlock::on(&server.yaml());
    for command in [
        &["HSET", "app:cart", "sku:12", "3"][..],
        &["PEXPIRE", "app:cart", "600000"],
        &["HSET", "app:user", "name", "Ada"],
        &["RPUSH", "app:list", "x"],
        &["SET", "app:token", "secret", "PX", "600000"],
        &["SET", "redisson_lock_token:{app:job}", "5"],
    ] {
        server.run(command);
    }
    assert_eq!(rlock.expect(0, &["list", "*", "--no-ttl"]).out(), "");
    server.run(&["SET", "app:forever", "secret"]);
    server.run(&["HSET", "app:\x1b[2J\t\u{9b}é", OWNER, "2"]);
    let stuck = format!("app:\\u{{1b}}[2J\\t\\u{{9b}}é\tlock\t{OWNER}\tjava\t2\tnone\n");
    assert_eq!(rlock.expect(0, &["list"]).out(), stuck);
    assert_eq!(rlock.expect(3, &["list", "app:*", "--no-ttl"]).out(), stuck + "app:forever\tstring\t-\t-\t-\tnone\n");
    let listed = rlock.expect(0, &["list", "app:*", "--json"]);
    assert_eq!(listed.omits("secret").omits("\u{9b}").json()[0]["key"], "app:\x1b[2J\t\u{9b}é");
    rlock.expect(0, &["list", "app:t*", "--kind", "token"]).says("app:token\ttoken\tsecret");
    rlock.expect(1, &["show", "app:token"]).says("--kind token").omits("secret");
    rlock.expect(1, &["show", "app:cart"]).says("not a lock");
    rlock.expect(0, &["show", "app:none"]).says("free");
}

#[test]
fn a_long_list_is_whole_and_ends_quietly_when_its_reader_goes() {
    let server = Server::start();
    server.run(&["EVAL", "for i = 1, 6000 do redis.call('hset', 'job:' .. i, ARGV[1], 1) end", "0", OWNER]);
    server.run(&["ACL", "SETUSER", "default", "-keys"]);
    let rlock = Rlock::on(&server.yaml());
    assert_eq!(rlock.expect(0, &["list"]).out().lines().count(), 6000);

    let mut child = rlock.command(&["list"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    assert!(BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap().starts_with("job:"));
    let done = child.wait_with_output().unwrap();
    assert_eq!((done.status.code(), done.stderr), (Some(0), Vec::new()));
}

#[test]
fn show_names_a_rust_holder_and_watch_tells_its_fate() {
    let server = Server::start();
    let rlock = Rlock::on(&server.yaml().section("clientName", "'pay:pod-7'").top("lockWatchdogTimeout", 4000));
    let watch = rlock.start(&["watch", "job", "--interval", "50ms"]);
    watch.awaits("Free");
    let holder = rlock.start(&["run", "job", "--", "sleep", "600"]);
    watch.awaits("Being renewed");
    rlock.expect(0, &["show", "job"]).says("(rust, pay:pod-7 at 127.0.0.1:");
    let owner = server.hash("job").into_keys().next().unwrap();
    drop(holder);
    server.run(&["PERSIST", "job"]);
    watch.awaits("No TTL");
    eventually("the holder shows as gone", || rlock.expect(0, &["show", "job"]).out().contains("not connected"));

    server.run(&["PEXPIRE", "job", "600000"]);
    let leased = rlock.start(&["watch", "job", "--json", "--interval", "50ms"]);
    leased.awaits("running_down");
    leased.says(&owner).omits("\"renewed\"");
    watch.says(&owner);
    assert_eq!(rlock.expect(0, &["watch", "other", "--json", "--for", "10ms"]).json()[0]["state"], "free");
}
