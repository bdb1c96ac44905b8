//! Acquires wait for replicas. Releases and renewals don't.

use redisson_lock_tests::{Raw, Replicated, Server, eventually, throughout};

use crate::support::{acquire, builder, connect, cycle, secs};

#[tokio::test(flavor = "multi_thread")]
async fn a_lock_is_on_every_replica_when_it_is_granted() {
    let group = Replicated::start(2);
    for yaml in [group.yaml(), group.replicated_yaml(), group.master().yaml()] {
        let client = connect(builder(&yaml).replica_sync_timeout(secs(30))).await;
        let waits = group.master().info("cmdstat_wait");
        let guard = acquire(&client, "job").await;
        assert_ne!(group.master().info("cmdstat_wait"), waits);
        assert!(group.nodes().iter().all(|node| node.exists("job")));
        guard.unlock().await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn with_the_only_replica_frozen_an_acquire_is_undone_and_holds_carry_on() {
    let group = Replicated::start(1);
    let (master, replica) = (&group.nodes()[0], &group.nodes()[1]);
    let client = connect(builder(&group.yaml()).watchdog_timeout(secs(4)).retry_attempts(1)).await;
    let held = acquire(&client, "held").await;

    replica.freeze();
    let Err(error) = client.get_lock("job").try_lock().await else { panic!("the attempt did not fail") };
    assert!(error.to_string().contains("replica"), "{error}");
    // Well before it could expire.
    redisson_lock_tests::eventually_within(secs(2), "the acquire is undone", || !master.exists("job"));
    throughout(secs(4), "the earlier hold is renewed", || held.check().is_ok());
    held.unlock().await.unwrap();
    assert!(master.keys().is_empty());

    replica.thaw();
    cycle(&client, master, "job").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missing_acknowledgement_is_no_error_where_java_would_not_check() {
    let group = Replicated::start(1);
    let master = &group.nodes()[0];
    let unchecked =
        connect(builder(&group.yaml().top("checkLockSyncedSlaves", false).top("slavesSyncTimeout", 200))).await;
    let single = connect(builder(&master.yaml())).await;
    group.nodes()[1].freeze();
    cycle(&unchecked, master, "job").await;
    cycle(&single, master, "job").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn one_frozen_replica_of_two_does_not_cost_each_acquire_a_timeout() {
    const LOCKS: u32 = 40;
    let group = Replicated::start(2);
    let client = connect(builder(&group.yaml()).replica_sync_timeout(secs(2))).await;
    group.nodes()[1].freeze();
    let start = std::time::Instant::now();
    for number in 0..LOCKS {
        let name = format!("job:{number}");
        let guard = acquire(&client, &name).await;
        assert!(group.nodes()[2].exists(&name));
        guard.unlock().await.unwrap();
    }
    assert!(start.elapsed() < secs(2) * LOCKS / 4, "{:?}", start.elapsed());
}

#[tokio::test(flavor = "multi_thread")]
async fn replicas_that_join_and_leave_are_noticed() {
    let (master, replica) = (Server::start(), Server::start());
    let client = connect(redisson_lock::Config::builder().master_slave(master.url(), [replica.url()])).await;
    cycle(&client, &master, "job").await;
    assert_eq!(master.info("cmdstat_wait"), None);

    replica.run(&["REPLICAOF", "127.0.0.1", &master.port().to_string()]);
    let waited = async {
        while master.info("cmdstat_wait").is_none() {
            cycle(&client, &master, "job").await;
            tokio::time::sleep(secs(1) / 10).await;
        }
    };
    tokio::time::timeout(redisson_lock_tests::PATIENCE, waited).await.unwrap();

    replica.kill();
    eventually("the master has no replica", || master.info("connected_slaves").unwrap() == "0");
    cycle(&client, &master, "job").await;
}
