//! The subscriber alone. Waiters also poll, which would hide its faults from a test of the lock.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use redisson_lock_config::Config;
use redisson_lock_pubsub::{Subscriber, Subscription};
use redisson_lock_tests::{Cluster, Link, Peer, Raw, Role, Sentinel, Server, Yaml, eventually, throughout};
use redisson_lock_transport::Router;
use tokio::runtime::Handle;

use crate::{
    log,
    support::{channel, secs},
};

async fn subscriber(yaml: &Yaml) -> Subscriber {
    log::capture();
    let settings = Config::from_yaml(&yaml.to_string()).unwrap().settings().clone();
    Subscriber::new(Router::connect(Arc::new(settings), "test", Handle::current()).await.unwrap(), Handle::current())
}

/// A subscription that counts its wake-ups.
struct Ear {
    wakes: Arc<AtomicUsize>,
    _subscription: Subscription,
}

impl Ear {
    fn new(subscriber: &Subscriber, channel: &str) -> Self {
        let wakes = Arc::new(AtomicUsize::new(0));
        let counter = wakes.clone();
        let wake = Arc::new(move || {
            counter.fetch_add(1, SeqCst);
        });
        Self { wakes, _subscription: subscriber.subscribe(channel.to_owned().into(), true, wake) }
    }

    fn confirmed(subscriber: &Subscriber, channel: &str) -> Self {
        let ear = Self::new(subscriber, channel);
        eventually("the subscription is confirmed", || ear.wakes() > 0);
        ear
    }

    fn wakes(&self) -> usize {
        self.wakes.load(SeqCst)
    }

    #[track_caller]
    fn wakes_after(&self, event: impl FnOnce()) {
        let before = self.wakes();
        event();
        eventually("the user is woken", || self.wakes() > before);
    }

    /// Checks that a message in each of these flavours reaches it, once it has subscribed on the channel's master.
    #[track_caller]
    fn hears(&self, redis: &impl Raw, channel: &str, flavours: &[&str]) {
        let master = redis.master_of(channel);
        eventually("the channel is subscribed to", || master.subscribers(channel) == flavours.len() as u64);
        for publish in flavours {
            self.wakes_after(|| assert_eq!(master.query::<u32>(&[publish, channel, "0"]), 1));
        }
    }
}

const BOTH: &[&str] = &["PUBLISH", "SPUBLISH"];

/// The flavours that a cluster's servers have.
fn flavours(cluster: &Cluster) -> &'static [&'static str] {
    if crate::cluster::has_sharded_pubsub(cluster) { BOTH } else { &BOTH[..1] }
}

#[tokio::test(flavor = "multi_thread")]
async fn ten_thousand_channels_share_one_connection_and_end_after_their_users() {
    let server = Server::start();
    let subscriber = subscriber(&server.yaml()).await;
    let ears: Vec<_> = (0..10_000).map(|number| Ear::new(&subscriber, &format!("c{number}"))).collect();
    eventually("all are confirmed", || ears.iter().all(|ear| ear.wakes() > 0));
    assert_eq!(server.info("pubsub_channels").unwrap(), "10000");
    assert_eq!(server.query::<String>(&["CLIENT", "LIST", "TYPE", "pubsub"]).lines().count(), 1);
    assert_eq!(subscriber.own_receivers(b"c7"), 1);

    // More at once than the connection's queue of messages holds.
    let burst = "for i = 0, 9999 do redis.call('publish', 'c' .. i, 0) end";
    server.run(&["EVAL", burst, "0"]);
    eventually("all are woken", || ears.iter().all(|ear| ear.wakes() > 1));

    drop(ears);
    eventually("all have ended", || server.info("pubsub_channels").unwrap() == "0");
    assert_eq!(subscriber.own_receivers(b"c7"), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_newcomer_to_a_confirmed_channel_is_woken_without_a_message() {
    let server = Server::start();
    let subscriber = subscriber(&server.yaml()).await;
    let first = Ear::confirmed(&subscriber, "c");
    let second = Ear::confirmed(&subscriber, "c");
    assert_eq!((first.wakes(), second.wakes()), (1, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cut_or_silent_connection_is_replaced_and_its_users_are_woken() {
    let server = Server::start();
    let link = Link::to(&server);
    let subscriber = subscriber(&link.yaml().section("timeout", 1000)).await;
    let ear = Ear::confirmed(&subscriber, "c");
    ear.wakes_after(|| assert!(link.only(Role::Subscriber).cut() > 0));
    ear.wakes_after(|| assert!(link.only(Role::Subscriber).silence_open() > 0));
    link.heal();
    ear.hears(&server, "c", &["PUBLISH"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_forbidden_channel_is_logged_once_and_disturbs_no_other() {
    let server = Server::start();
    server.run(&["ACL", "SETUSER", "app", "on", ">secret", "+@all", "resetchannels", "&open:*"]);
    let subscriber = subscriber(&server.yaml().section("username", "app").section("password", "secret")).await;
    let ears = ["open:1", "shut:1", "open:2", "shut:2"].map(|channel| Ear::new(&subscriber, channel));
    eventually("the open ones are confirmed", || ears[0].wakes() > 0 && ears[2].wakes() > 0);
    let late = Ear::confirmed(&subscriber, "open:3");

    let attempts = || (server.info("cmdstat_subscribe"), server.info("total_connections_received"));
    let before = attempts();
    throughout(secs(2), "nothing is tried again", || attempts() == before);
    late.hears(&server, "open:3", &["PUBLISH"]);
    assert_eq!((ears[1].wakes(), subscriber.own_receivers(b"shut:1")), (0, 0));
    assert_eq!(log::warnings(&server, "subscribing is refused"), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn subscriptions_follow_a_slot_and_a_failover() {
    let cluster = Cluster::start(1);
    // No scan comes to its help.
    let subscriber = subscriber(&cluster.yaml().section("scanInterval", 600_000)).await;
    let (name, flavours) = (cluster.name_on(0, "c"), flavours(&cluster));
    let ear = Ear::confirmed(&subscriber, &name);
    assert_eq!(subscriber.own_receivers(name.as_bytes()) as usize, flavours.len());
    ear.hears(&cluster, &name, flavours);

    cluster.migrate(&name, 1);
    if flavours == BOTH {
        ear.hears(&cluster, &name, BOTH);
        cluster.failover(1);
        ear.hears(&cluster, &name, BOTH);
    } else {
        // Classic messages reach every node, so there is nothing to follow.
        ear.wakes_after(|| cluster.run(&["PUBLISH", &name, "0"]));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn subscriptions_follow_a_sentinel_announcement() {
    let sentinel = Sentinel::start(1);
    let subscriber = subscriber(&sentinel.yaml().section("scanInterval", 600_000)).await;
    let ear = Ear::confirmed(&subscriber, "c");
    sentinel.failover();
    ear.hears(&sentinel, "c", &["PUBLISH"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_release_by_java_is_heard_in_either_flavour() {
    let cluster = Cluster::start(0);
    let subscriber = subscriber(&cluster.yaml()).await;
    let ear = Ear::confirmed(&subscriber, &channel("job"));
    for yaml in crate::cluster::java_flavours(&cluster) {
        let java = Peer::java(&yaml);
        assert!(java.lock(1, "lock", "job", 0, -1));
        ear.wakes_after(|| java.unlock(1, "lock", "job"));
    }
}
