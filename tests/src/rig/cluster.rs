//! A cluster of three shards.

use std::ops::Range;

use super::replicated::await_replicas;
use super::{Raw, Server, Yaml};
use crate::{eventually, eventually_some};

const SLOTS: usize = 16_384;

/// Three shards, numbered 0 to 2, each with a third of the slots at the start.
///
/// A master that is silent for three seconds is failed over, and the other shards go on serving meanwhile.
pub struct Cluster {
    /// Node `i` belongs to shard `i % SHARDS`.
    nodes: Vec<Server>,
    ids: Vec<String>,
}

impl Cluster {
    /// The number of shards.
    pub const SHARDS: usize = 3;

    /// Starts three masters with `replicas` replicas each, and waits until all know each other.
    pub fn start(replicas: usize) -> Self {
        Self::with_args(replicas, &[])
    }

    /// [`start`](Self::start) with more arguments for every server, which win over the rig's own.
    pub fn with_args(replicas: usize, args: &[&str]) -> Self {
        let own = "--cluster-enabled yes --cluster-node-timeout 3000 --cluster-require-full-coverage no \
                   --cluster-allow-replica-migration no --cluster-replica-validity-factor 0";
        let args: Vec<_> = own.split(' ').chain(args.iter().copied()).collect();
        let nodes: Vec<_> = (0..Self::SHARDS * (1 + replicas)).map(|_| Server::with_args(&args)).collect();
        let ids: Vec<String> = nodes.iter().map(|node| node.query(&["CLUSTER", "MYID"])).collect();
        for (index, node) in nodes.iter().enumerate() {
            node.run(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
            if index < Self::SHARDS {
                let slots: Vec<_> = first_slots(index).map(|slot| slot.to_string()).collect();
                node.run(&["CLUSTER", "ADDSLOTS"].into_iter().chain(slots.iter().map(|s| &**s)).collect::<Vec<_>>());
            }
            for earlier in &nodes[..index] {
                node.run(&["CLUSTER", "MEET", "127.0.0.1", &earlier.port().to_string()]);
            }
        }
        for (index, replica) in nodes.iter().enumerate().skip(Self::SHARDS) {
            let follow = ["CLUSTER", "REPLICATE", &ids[index % Self::SHARDS]];
            eventually("a replica knows its master", || replica.try_query::<()>(&follow).is_ok());
        }
        let this = Self { nodes, ids };
        this.settle();
        this
    }

    /// Every server: the first masters of shards 0 to 2, then their replicas.
    pub fn nodes(&self) -> &[Server] {
        &self.nodes
    }

    /// The shard's master, once one is up. After a kill, this waits for the failover.
    pub fn master(&self, shard: usize) -> &Server {
        eventually_some("the shard has one live master", || {
            let masters: Vec<_> = self.members(shard).filter(|node| node.is_master()).collect();
            (masters.len() == 1).then(|| masters[0])
        })
    }

    /// The shard's other servers, up or not.
    pub fn replicas(&self, shard: usize) -> Vec<&Server> {
        let master = self.master(shard).port();
        self.members(shard).filter(|node| node.port() != master).collect()
    }

    /// The slot of `key`.
    pub fn slot(&self, key: &str) -> usize {
        self.any_node().query(&["CLUSTER", "KEYSLOT", key])
    }

    /// The shard that owns the slot of `key` now.
    pub fn shard_of(&self, key: &str) -> usize {
        let slot = self.slot(key);
        eventually_some("the slot has an owner", || {
            let owner = view(self.any_node()).into_iter().find(|node| node.owns(slot))?;
            Some(self.ids.iter().position(|id| *id == owner.id)? % Self::SHARDS)
        })
    }

    /// A name of the form `PREFIX:NUMBER` that `shard` owns.
    pub fn name_on(&self, shard: usize, prefix: &str) -> String {
        let mut names = (0..1000).map(|number| format!("{prefix}:{number}"));
        names.find(|name| self.shard_of(name) == shard).expect("the prefix has no hash tag and the shard has slots")
    }

    /// Hands the shard to one of its replicas in an orderly way, and returns the new master.
    pub fn failover(&self, shard: usize) -> &Server {
        let replica = self.replicas(shard).into_iter().find(|node| node.is_up()).expect("the shard has a live replica");
        replica.run(&["CLUSTER", "FAILOVER"]);
        eventually("the replica takes over", || replica.is_master());
        self.settle();
        replica
    }

    /// Kills the shard's master and returns the replica that takes over.
    pub fn kill_master(&self, shard: usize) -> &Server {
        self.master(shard).kill();
        self.settle();
        self.master(shard)
    }

    /// Moves the slot of `key`, with every key in it, to the shard `to`.
    pub fn migrate(&self, key: &str, to: usize) {
        self.begin_migration(key, to).finish();
    }

    /// Marks the slot of `key` as on its way to the shard `to`, and moves nothing yet.
    pub fn begin_migration(&self, key: &str, to: usize) -> Migration<'_> {
        let (slot, source, target) = (self.slot(key).to_string(), self.master_of(key), self.master(to));
        assert_ne!(source.port(), target.port(), "shard {to} already owns {key}");
        target.run(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", self.id(source)]);
        source.run(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", self.id(target)]);
        Migration { cluster: self, slot, source, target }
    }

    /// Waits until the servers that are up agree on roles and slots, and the replicas acknowledge writes.
    ///
    /// Every shard needs a server that is up.
    pub fn settle(&self) {
        eventually("the cluster's nodes agree", || {
            let live: Vec<_> = self.nodes.iter().filter(|node| node.is_up()).collect();
            let views: Vec<_> = live.iter().map(|node| view(node)).collect();
            let serving = |node: &&Server| node.query::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok");
            let owners: Vec<_> = views[0].iter().filter(|node| !node.slots.is_empty()).collect();
            views.iter().all(|view| view.len() == self.nodes.len() && *view == views[0])
                && owners.iter().flat_map(|node| &node.slots).map(Range::len).sum::<usize>() == SLOTS
                && owners.iter().all(|owner| live.iter().any(|node| self.id(node) == owner.id))
                && live.iter().all(serving)
        });
        for shard in 0..Self::SHARDS {
            let replicas = self.replicas(shard).into_iter().filter(|node| node.is_up()).count();
            await_replicas(self.master(shard), replicas, &self.name_on(shard, "rig"));
        }
    }

    /// A `redisson.yaml` with `clusterServersConfig`.
    pub fn yaml(&self) -> Yaml {
        Yaml::new("clusterServersConfig", self.nodes[0].password())
            .addresses("nodeAddresses", self.nodes.iter().map(Server::address))
    }

    fn members(&self, shard: usize) -> impl Iterator<Item = &Server> {
        self.nodes.iter().skip(shard).step_by(Self::SHARDS)
    }

    fn any_node(&self) -> &Server {
        self.nodes.iter().find(|node| node.is_up()).expect("a cluster node is up")
    }

    fn id(&self, server: &Server) -> &str {
        &self.ids[self.nodes.iter().position(|node| node.port() == server.port()).expect("a node of this cluster")]
    }
}

impl Raw for Cluster {
    fn master_of(&self, key: &str) -> &Server {
        self.master(self.shard_of(key))
    }
}

/// A slot on its way between two shards. Dropping this leaves it half done.
pub struct Migration<'a> {
    cluster: &'a Cluster,
    slot: String,
    /// The master that still owns the slot.
    pub source: &'a Server,
    /// The master that imports it. It serves a moved key only after `ASKING`.
    pub target: &'a Server,
}

impl Migration<'_> {
    /// Moves one key, if it exists.
    pub fn move_key(&self, key: &str) {
        let port = self.target.port().to_string();
        let mut command = vec!["MIGRATE", "127.0.0.1", &port, "", "0", "30000", "REPLACE"];
        command.extend(self.target.password().into_iter().flat_map(|password| ["AUTH", password]));
        command.extend(["KEYS", key]);
        self.source.run(&command);
    }

    /// Moves the keys that are left and hands the slot over.
    pub fn finish(self) {
        let next_key = || self.source.query::<Vec<String>>(&["CLUSTER", "GETKEYSINSLOT", &self.slot, "1"]).pop();
        while let Some(key) = next_key() {
            self.move_key(&key);
        }
        let hand_over = ["CLUSTER", "SETSLOT", &self.slot, "NODE", self.cluster.id(self.target)];
        self.target.run(&hand_over);
        self.source.run(&hand_over);
        self.cluster.settle();
    }
}

/// One line of `CLUSTER NODES`, less what differs from one observer to the next.
#[derive(PartialEq)]
struct Seen {
    id: String,
    follows: String,
    slots: Vec<Range<usize>>,
}

impl Seen {
    fn owns(&self, slot: usize) -> bool {
        self.slots.iter().any(|range| range.contains(&slot))
    }
}

fn view(observer: &Server) -> Vec<Seen> {
    let range = |text: &&str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.parse().ok()?..last.parse::<usize>().ok()? + 1)
    };
    let text: String = observer.query(&["CLUSTER", "NODES"]);
    let mut nodes: Vec<_> = text
        .lines()
        .map(|line| line.split(' ').collect::<Vec<_>>())
        .map(|it| Seen { id: it[0].into(), follows: it[3].into(), slots: it[8..].iter().filter_map(range).collect() })
        .collect();
    nodes.sort_by(|a, b| a.id.cmp(&b.id));
    nodes
}

fn first_slots(shard: usize) -> Range<usize> {
    SLOTS * shard / Cluster::SHARDS..SLOTS * (shard + 1) / Cluster::SHARDS
}
