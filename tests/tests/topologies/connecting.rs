//! Addresses, credentials and names.

use std::sync::Arc;

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use parking_lot::Mutex;
use redisson_lock::{Config, config::Credentials};
use redisson_lock_tests::{Port, Raw, Sentinel, Server, eventually};

use crate::support::{acquire, await_renewal, builder, connect, connect_error, cycle, secs};

#[tokio::test(flavor = "multi_thread")]
async fn a_unix_socket_and_a_host_name() {
    let server = Server::with_args(&["--unixsocket", "redis.sock"]);
    let socket = format!("redis+uds://{}", server.dir().join("redis.sock").display());
    for address in [socket, format!("redis://localhost:{}", server.port())] {
        cycle(&connect(Config::builder().single(address)).await, &server, "job").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_connection_has_the_database_and_a_name() {
    let server = Server::with_args(&["--databases", "400"]);
    let client = connect(builder(&server.yaml()).database(300).client_name("billing")).await;
    let _guard = acquire(&client, "job").await;
    assert!(server.info("db300").unwrap().starts_with("keys=1,"));
    eventually("all but this test's own connection are set up", || {
        let list: String = server.query(&["CLIENT", "LIST"]);
        list.lines().filter(|line| !(line.contains("name=billing:") && line.contains("db=300"))).count() == 1
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failure_to_connect_names_its_cause_and_no_password() {
    let (server, nobody) = (Server::with_args(&["--requirepass", "right"]), Port::reserve());
    let no_auth = Server::with_args(&["--rename-command", "AUTH", ""]);
    let at = |server: &Server| Config::builder().single(format!("redis://{}", server.address()));
    for (config, cause) in [
        (Config::builder().single(format!("redis://{}", nobody.address())), "refused"),
        (at(&server), "NOAUTH"),
        (at(&server).password("hunter2"), "WRONGPASS"),
        (at(&no_auth).password("hunter2"), "unknown command"),
        (at(&server).password("right").database(99), "database 99"),
        (at(&server).credentials_provider(|| Err("the vault is sealed".into())), "the vault is sealed"),
        (Config::builder().cluster([server.url()]), "cluster support disabled"),
        (Config::builder().sentinel("locks", [server.url()]), "SENTINEL"),
    ] {
        let error = connect_error(config).await;
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
    server.freeze();
    let error = connect_error(at(&server).connect_timeout(secs(1) / 5)).await;
    assert!(error.contains("no answer"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hold_outlives_its_password() {
    let server = Server::start();
    server.run(&["ACL", "SETUSER", "app", "on", ">first", "+@all", "~*", "&*"]);
    let password = Arc::new(Mutex::new("first"));
    let current = password.clone();
    let config = builder(&server.yaml()).credentials_provider(move || Ok(Credentials::new("app", &current.lock())));
    let client = connect(config.watchdog_timeout(secs(6))).await;
    let guard = acquire(&client, "job").await;

    server.run(&["ACL", "SETUSER", "app", "resetpass", ">second"]);
    assert!(server.query::<u32>(&["CLIENT", "KILL", "USER", "app"]) > 0);
    // For a moment the provider is behind the server.
    eventually("the old password is refused", || {
        server.query::<Vec<redisson_lock_tests::redis::Value>>(&["ACL", "LOG"]).len() == 1
    });
    *password.lock() = "second";
    await_renewal(&server, "job");
    guard.unlock().await.unwrap();
    cycle(&client, &server, "job").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sentinels_get_their_own_password_or_else_the_servers_if_they_ask() {
    let sentinel = Sentinel::with_args(0, &["--requirepass", "data"]);
    let config = || builder(&sentinel.yaml());
    cycle(&connect(config()).await, &sentinel, "job").await;
    let error = connect_error(config().sentinel("other", [sentinel.sentinels()[0].url()])).await;
    assert!(error.contains("no master named \"other\""), "{error}");

    let first = &sentinel.sentinels()[0];
    let only_first = || config().sentinel(Sentinel::MASTER_NAME, [first.url()]).sentinel_discovery(false);
    let master = sentinel.master();
    first.run(&["ACL", "SETUSER", "default", ">data"]);
    cycle(&connect(only_first()).await, master, "job").await;
    first.run(&["ACL", "SETUSER", "default", "resetpass", ">own"]);
    assert!(connect_error(only_first()).await.contains("WRONGPASS"));
    cycle(&connect(only_first().sentinel_password("own")).await, master, "job").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn gauges_tell_whether_a_node_is_up() {
    let recorder = DebuggingRecorder::new();
    let snapshots = recorder.snapshotter();
    recorder.install().unwrap();
    let server = Server::start();
    let _client = connect(builder(&server.yaml())).await;
    let gauge = |name: &str| {
        snapshots.snapshot().into_vec().into_iter().find_map(|(key, _, _, value)| match value {
            DebugValue::Gauge(value) if key.key().name() == name => key
                .key()
                .labels()
                .any(|label| label.key() == "node" && label.value() == server.url())
                .then_some(value.0),
            _ => None,
        })
    };
    eventually("it is up", || gauge("redisson_lock_node_up") == Some(1.0));
    eventually("it has a round trip", || gauge("redisson_lock_node_round_trip_seconds").is_some_and(|it| it > 0.0));
    server.kill();
    eventually("it is down", || gauge("redisson_lock_node_up") == Some(0.0));
}
