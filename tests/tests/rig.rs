//! The rig, the fault link and the peers do what the other suites rely on.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use redisson_lock_tests::{
    Cluster, Language, Link, Next, PATIENCE, Peer, Raw, Replicated, Role, Sentinel, Server, Yaml, eventually, setup,
};

/// A client that can send without waiting for the reply.
struct Wire(BufReader<TcpStream>);

impl Wire {
    fn to(link: &Link) -> Self {
        Self(BufReader::new(TcpStream::connect(link.address()).unwrap()))
    }

    fn send(&mut self, command: &[&str]) -> &mut Self {
        self.0.get_mut().write_all(&redis::Cmd::new().arg(command).get_packed_command()).unwrap();
        self
    }

    fn line_within(&mut self, limit: Duration) -> Option<String> {
        self.0.get_ref().set_read_timeout(Some(limit)).unwrap();
        let mut line = String::new();
        self.0.read_line(&mut line).ok().map(|_| line.trim_end().to_owned())
    }

    /// The next line, which is empty once the connection has closed.
    fn line(&mut self) -> String {
        self.line_within(PATIENCE).unwrap()
    }

    fn is_silent(&mut self) -> bool {
        self.line_within(Duration::from_millis(150)).is_none()
    }
}

fn java_locks_on(yaml: &Yaml, redis: &impl Raw) {
    let java = Peer::java(yaml);
    assert!(java.lock(1, "lock", "job", 0, -1));
    assert!(redis.hash("job").keys().all(|field| field.starts_with(java.id())) && redis.exists("job"));
    java.unlock(1, "lock", "job");
    assert!(java.finish().success());
}

#[test]
fn a_server_freezes_restarts_empty_and_ends_when_dropped() {
    let server = Server::with_args(&["--requirepass", "secret"]);
    let link = Link::to(&server);
    server.run(&["SET", "key", "1"]);
    server.freeze();
    let mut wire = Wire::to(&link);
    assert!(wire.send(&["AUTH", "secret"]).is_silent());
    server.thaw();
    assert_eq!(wire.line(), "+OK");
    server.restart();
    assert!(!server.exists("key"));
    let mut connection = server.connect().unwrap();
    drop(server);
    assert!(redis::cmd("PING").exec(&mut connection).is_err());
}

#[test]
fn a_replica_can_be_promoted() {
    let group = Replicated::start(2);
    java_locks_on(&group.yaml(), &group);
    group.promote(&group.nodes()[2]);
    assert_eq!(group.master().port(), group.nodes()[2].port());
    assert_eq!(group.master().info("connected_slaves").unwrap(), "2");
    java_locks_on(&group.replicated_yaml(), &group);
}

#[test]
fn sentinels_fail_over_on_order_and_on_a_kill() {
    let sentinel = Sentinel::start(2);
    java_locks_on(&sentinel.yaml(), &sentinel);
    sentinel.run(&["SET", "key", "1"]);
    sentinel.settle();
    let first = sentinel.master().port();
    let second = sentinel.kill_master().port();
    assert_ne!(first, second);
    assert_ne!(sentinel.failover().port(), second);
    assert!(sentinel.exists("key"));
}

#[test]
fn a_cluster_migrates_slots_and_fails_over() {
    let cluster = Cluster::start(1);
    let link = Link::to(cluster.master_of("job"));
    let seen = link.watch(Next::request("redisson_lock__channel:{job}"));
    java_locks_on(&cluster.yaml().via(&link), &cluster);
    assert!(seen.is_sprung());

    let key = cluster.name_on(0, "key");
    cluster.run(&["SET", &key, "1"]);
    let migration = cluster.begin_migration(&key, 1);
    migration.move_key(&key);
    assert_eq!(migration.source.try_query::<bool>(&["EXISTS", &key]).unwrap_err().code(), Some("ASK"));
    migration.finish();
    assert_eq!(cluster.shard_of(&key), 1);

    let first = cluster.master(1).port();
    assert_ne!(cluster.failover(1).port(), first);
    assert_eq!(cluster.kill_master(1).port(), first);
    assert!(cluster.exists(&key));
}

#[test]
fn a_held_request_arrives_after_its_sender_has_gone() {
    let server = Server::start();
    let link = Link::to(&server);
    let trap = link.hold(Next::request("late"));
    assert!(Wire::to(&link).send(&["SET", "late", "1"]).is_silent());
    trap.wait();
    assert_eq!(Wire::to(&link).send(&["EXISTS", "late"]).line(), ":0");
    trap.release();
    eventually("the request arrives", || server.exists("late"));
    eventually("the link forgets closed connections", || link.connections().is_empty());
}

#[test]
fn replies_can_be_lost_held_or_cut() {
    let server = Server::start();
    let link = Link::to(&server);
    let lost = link.lose(Next::reply_to("lost"));
    assert!(Wire::to(&link).send(&["INCR", "lost"]).is_silent());
    lost.wait();
    assert!(server.exists("lost"));

    link.cut_at(Next::reply_to("cut"));
    assert_eq!(Wire::to(&link).send(&["INCR", "cut"]).line(), "");
    assert!(server.exists("cut"));

    let held = link.hold(Next::reply("PONG"));
    let mut wire = Wire::to(&link);
    assert!(wire.send(&["PING"]).is_silent());
    held.release();
    assert_eq!(wire.line(), "+PONG");
}

#[test]
fn faults_pick_connections_by_age_and_role() {
    let server = Server::start();
    let link = Link::to(&server);
    let (mut named, mut subscriber) = (Wire::to(&link), Wire::to(&link));
    assert_eq!(named.send(&["CLIENT", "SETNAME", "app:uuid:renew"]).line(), "+OK");
    assert_eq!(subscriber.send(&["SUBSCRIBE", "news"]).line(), "*3");
    assert_eq!(link.only(Role::Subscriber).cut(), 1);
    eventually("the subscriber is gone", || server.subscribers("news") == 0);

    assert_eq!(link.only(Role::Named("renew")).silence_open(), 1);
    assert!(named.send(&["PING"]).is_silent());
    assert_eq!(Wire::to(&link).send(&["PING"]).line(), "+PONG");
    link.silence();
    assert!(Wire::to(&link).send(&["PING"]).is_silent());
    link.refuse();
    eventually("connections are refused", || TcpStream::connect(link.address()).is_err());
    link.heal();
    assert_eq!(named.line(), "+PONG");
    assert_eq!(Wire::to(&link).send(&["PING"]).line(), "+PONG");
}

#[test]
fn a_delay_applies_in_both_directions() {
    let server = Server::start();
    let link = Link::to(&server);
    link.delay(Duration::from_millis(40));
    let start = Instant::now();
    assert_eq!(Wire::to(&link).send(&["PING"]).line(), "+PONG");
    assert!(start.elapsed() >= Duration::from_millis(80));
    println!("a round trip set to 1 ms takes {:?}", link.set_round_trip(Duration::from_millis(1)));
}

fn follows_the_protocol(language: Language, churns: &[&str]) {
    let servers = [Server::start(), Server::start(), Server::start()];
    let peer =
        Peer::builder(language).redisson(setup::DEFAULT_REDISSON).start_on_all(&servers.each_ref().map(Server::yaml));
    for kind in "lock fenced fair write spin non-reentrant non-reentrant-fair multi redlock".split(' ') {
        assert!(peer.lock(1, kind, kind, -1, -1), "{kind}");
        assert!(!peer.lock(2, kind, kind, 0, -1), "{kind}");
        assert_eq!(servers.iter().filter(|server| server.exists(kind)).count() > 1, kind == "redlock");
        peer.unlock(1, kind, kind);
        for operation in churns {
            assert!(peer.ask::<u64>(1, &[operation, kind, kind, "2", "500", "own"]) > 0, "{operation} {kind}");
        }
    }
    assert!(peer.ask::<u64>(1, &["token", "fenced", "fenced"]) > 0);

    peer.request(1, &["hold-many", "many", "300"]).unwrap();
    assert_eq!(peer.send(2, &["unlock", "lock", "many:299"]).error_class(), "not-held");
    let waiter = peer.begin_lock(2, "lock", "many:0", -1, -1);
    eventually("the peer waits", || servers[0].subscribers("redisson_lock__channel:{many:0}") == 1);
    peer.request(2, &["cancel"]).unwrap();
    assert_eq!(waiter.error_class(), "cancelled");

    for bad in [&["dance"][..], &["lock", "odd", "x", "0", "-1"], &["lock", "lock", "x", "soon", "-1"], &["unlock"]] {
        assert_eq!(peer.send(1, bad).error_class(), "other", "{bad:?}");
    }

    peer.pause();
    let question = peer.send(1, &["is-held", "lock", "many:0"]);
    assert_eq!(question.wait_for(Duration::from_millis(150)), None);
    peer.resume();
    assert!(question.value::<bool>());
    peer.kill();
    assert_eq!(peer.send(1, &["is-held", "lock", "many:0"]).error_class(), "gone");
}

#[test]
fn the_java_peer_follows_the_protocol() {
    follows_the_protocol(Language::Java, &["churn", "churn-async"]);
}

#[test]
fn the_rust_peer_follows_the_protocol() {
    follows_the_protocol(Language::Rust, &["churn"]);
}

#[test]
fn a_peer_that_cannot_start_says_why() {
    let server = Server::start();
    let file = server.yaml().top("lockWatchdogTimeout", "soon").file();
    for language in [Language::Java, Language::Rust] {
        let error = Peer::builder(language).try_start(&[&file]).err().expect("the file is refused");
        assert!(error.to_string().contains("lockWatchdogTimeout"), "{error}");
    }
}

#[test]
fn the_rust_peer_exits_at_the_end_of_its_input_and_leaves_no_lock() {
    let server = Server::start();
    let rust = Peer::rust(&server.yaml());
    assert!(rust.lock(1, "lock", "job", 0, 600_000));
    assert!(rust.finish().success());
    eventually("the release arrives", || !server.exists("job"));
}
