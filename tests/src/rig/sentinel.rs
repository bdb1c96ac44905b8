//! A master and its replicas under three sentinels.

use std::collections::HashMap;

use super::replicated::{await_replicas, others};
use super::{Raw, Replicated, Server, Yaml};
use crate::{eventually, eventually_some};

/// Servers under three sentinels, which fail a master over once it has been silent for two seconds.
pub struct Sentinel {
    sentinels: Vec<Server>,
    group: Replicated,
}

impl Sentinel {
    /// The name that the sentinels know the master by.
    pub const MASTER_NAME: &str = "locks";

    /// Starts a master, `replicas` replicas and the sentinels, and waits until all know each other.
    pub fn start(replicas: usize) -> Self {
        Self::with_args(replicas, &[])
    }

    /// [`start`](Self::start) with more arguments for the master and the replicas.
    pub fn with_args(replicas: usize, args: &[&str]) -> Self {
        let group = Replicated::with_args(replicas, args);
        let (name, master) = (Self::MASTER_NAME, group.master());
        let mut config = format!(
            "sentinel monitor {name} 127.0.0.1 {} 2\n\
             sentinel down-after-milliseconds {name} 2000\n\
             sentinel failover-timeout {name} 5000\n",
            master.port()
        );
        config.extend(master.password().map(|password| format!("sentinel auth-pass {name} {password:?}\n")));
        let this = Self { sentinels: (0..3).map(|_| Server::sentinel(&config)).collect(), group };
        this.settle();
        this
    }

    /// The sentinels.
    pub fn sentinels(&self) -> &[Server] {
        &self.sentinels
    }

    /// The master and the replicas, in the order in which they were started.
    pub fn nodes(&self) -> &[Server] {
        self.group.nodes()
    }

    /// The master, once it is up and every sentinel that is up names it. After a kill, this waits for the failover.
    pub fn master(&self) -> &Server {
        eventually_some("the sentinels agree on a live master", || {
            self.nodes().iter().find(|node| {
                let names_it = |sentinel: &Server| {
                    let address = sentinel.try_query(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", Self::MASTER_NAME]);
                    address.is_ok_and(|(_, port): (String, u16)| port == node.port())
                };
                node.is_master() && self.live_sentinels().all(names_it)
            })
        })
    }

    /// Every server but the master, up or not.
    pub fn replicas(&self) -> Vec<&Server> {
        others(self.nodes(), self.master())
    }

    /// Orders a failover and returns the new master. The old one takes writes until the sentinels demote it.
    pub fn failover(&self) -> &Server {
        let old = self.master().port();
        eventually_some("a replica takes over", || {
            let sentinel = self.live_sentinels().next().expect("a sentinel is up");
            let state: HashMap<String, String> = sentinel.query(&["SENTINEL", "MASTER", Self::MASTER_NAME]);
            if state["port"] == old.to_string() && !state["flags"].contains("failover_in_progress") {
                // Refused until the sentinel has seen a fit replica.
                sentinel.try_query::<()>(&["SENTINEL", "FAILOVER", Self::MASTER_NAME]).ok()?;
            }
            Some(self.master()).filter(|master| master.port() != old)
        })
    }

    /// Kills the master and returns the one that takes over.
    pub fn kill_master(&self) -> &Server {
        self.master().kill();
        self.master()
    }

    /// Waits until every server that is up follows the master, and the sentinels know them and each other.
    pub fn settle(&self) {
        let replicas = self.replicas().into_iter().filter(|node| node.is_up()).count();
        await_replicas(self.master(), replicas, "rig");
        let healthy = |sentinel: &Server, what| {
            let known: Vec<HashMap<String, String>> = sentinel.query(&["SENTINEL", what, Self::MASTER_NAME]);
            let linked = |peer: &HashMap<_, _>| peer.get("master-link-status").is_none_or(|status| status == "ok");
            known.iter().filter(|peer| matches!(&*peer["flags"], "slave" | "sentinel") && linked(peer)).count()
        };
        let peers = self.live_sentinels().count().saturating_sub(1);
        eventually("the sentinels know every server", || {
            self.live_sentinels().all(|it| healthy(it, "REPLICAS") >= replicas && healthy(it, "SENTINELS") >= peers)
        });
    }

    /// A `redisson.yaml` with `sentinelServersConfig`.
    pub fn yaml(&self) -> Yaml {
        Yaml::new("sentinelServersConfig", self.nodes()[0].password())
            .section("masterName", Self::MASTER_NAME)
            .addresses("sentinelAddresses", self.sentinels.iter().map(Server::address))
    }

    fn live_sentinels(&self) -> impl Iterator<Item = &Server> {
        self.sentinels.iter().filter(|sentinel| sentinel.is_up())
    }
}

impl Raw for Sentinel {
    fn master_of(&self, _: &str) -> &Server {
        self.master()
    }
}
