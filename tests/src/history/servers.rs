//! The servers of a run, the faults that they can suffer, and looks at what they keep.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use redis::{FromRedisValue, Value};

use super::record::{FaultKind, Kind};
use crate::{Cluster, Raw, Replicated, Sentinel, Server, Yaml};

/// The longest freeze that neither the sentinels nor the cluster take for a death.
const BRIEF: Duration = Duration::from_millis(1200);

/// How the servers are arranged. Every master but a single server has one replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Topology {
    /// One server.
    Single,
    /// A master that three sentinels watch.
    Sentinel,
    /// Three shards.
    Cluster,
    /// A master that clients find by asking each server.
    Replicated,
    /// A master that never changes.
    MasterSlave,
}

impl Topology {
    pub(super) fn faults(self) -> &'static [FaultKind] {
        use FaultKind::*;
        match self {
            Self::Single => &[ScriptFlush, FreezeMaster, Restart],
            Self::Sentinel => &[ScriptFlush, FreezeMaster, FreezeReplica, KillMaster, Promote, Depose],
            Self::Cluster => {
                &[ScriptFlush, FreezeMaster, FreezeReplica, KillMaster, Handover, Depose, Reshard, Reshard]
            }
            Self::Replicated => &[ScriptFlush, FreezeMaster, FreezeReplica, KillMaster, Promote],
            Self::MasterSlave => &[ScriptFlush, FreezeMaster, FreezeReplica],
        }
    }
}

pub(super) enum Servers {
    Single(Box<Server>),
    Sentinel(Sentinel),
    Cluster(Cluster),
    Replicated(Replicated),
    MasterSlave(Replicated),
}

impl Servers {
    pub(super) fn start(topology: Topology) -> Self {
        match topology {
            Topology::Single => Self::Single(Server::start().into()),
            Topology::Sentinel => Self::Sentinel(Sentinel::start(1)),
            Topology::Cluster => Self::Cluster(Cluster::start(1)),
            Topology::Replicated => Self::Replicated(Replicated::start(1)),
            Topology::MasterSlave => Self::MasterSlave(Replicated::start(1)),
        }
    }

    pub(super) fn nodes(&self) -> &[Server] {
        match self {
            Self::Single(server) => std::slice::from_ref(server),
            Self::Sentinel(sentinel) => sentinel.nodes(),
            Self::Cluster(cluster) => cluster.nodes(),
            Self::Replicated(group) | Self::MasterSlave(group) => group.nodes(),
        }
    }

    /// Keeps Redisson's idle connections few, because each costs a link four threads.
    pub(super) fn yaml(&self) -> Yaml {
        let yaml = match self {
            Self::Single(server) => return server.yaml().section("connectionMinimumIdleSize", 2),
            Self::Sentinel(sentinel) => sentinel.yaml(),
            Self::Cluster(cluster) => cluster.yaml().section("scanInterval", 1000),
            Self::Replicated(group) => group.replicated_yaml(),
            Self::MasterSlave(group) => group.yaml(),
        };
        yaml.section("masterConnectionMinimumIdleSize", 2).section("slaveConnectionMinimumIdleSize", 1)
    }

    /// The masters that are up now. It does not wait for a failover.
    pub(super) fn masters(&self) -> impl Iterator<Item = &Server> {
        self.nodes().iter().filter(|node| node.is_up()).filter(|node| {
            let role = node.try_query::<Vec<Value>>(&["ROLE"]).unwrap_or_default();
            role.first() == Some(&Value::BulkString(b"master".into()))
        })
    }

    /// Reads a key from its master. There is no answer while no master serves it, or two do.
    pub(super) fn look<T: FromRedisValue>(&self, command: &[&str]) -> Option<T> {
        let mut answers = self.masters().filter_map(|master| master.try_query(command).ok());
        answers.next().filter(|_| answers.next().is_none())
    }

    /// The locks that a fault aimed at the lock `name` touches.
    pub(super) fn neighbours(&self, kind: FaultKind, name: &'static str) -> Vec<&'static str> {
        let mut names = Kind::ALL.map(Kind::name).to_vec();
        names.dedup();
        match (self, kind) {
            (_, FaultKind::Reshard) => names.retain(|other| *other == name),
            (Self::Cluster(cluster), _) => names.retain(|other| cluster.shard_of(other) == cluster.shard_of(name)),
            _ => {}
        }
        names
    }

    /// Does `kind` to the servers of the lock `name`, and returns once they are whole again.
    pub(super) fn suffer(&self, kind: FaultKind, name: &str, period: Duration, rng: &mut Rng) {
        let (master, replica) = self.pair(name);
        let replica = || replica.expect("only a topology with replicas has this fault");
        match (kind, self) {
            (FaultKind::ScriptFlush, _) => master.run(&["SCRIPT", "FLUSH"]),
            (FaultKind::FreezeMaster, _) => freeze(master, || sleep(period.min(BRIEF))),
            (FaultKind::FreezeReplica, _) => freeze(replica(), || sleep(period)),
            (FaultKind::Restart, _) => master.restart(),
            (FaultKind::Depose, _) => freeze(master, || self.await_master(name)),
            (FaultKind::KillMaster, _) => {
                master.kill();
                if let Self::Replicated(group) = self {
                    sleep(super::WATCHDOG);
                    group.promote(replica());
                }
                self.await_master(name);
                // It comes back empty and takes itself for a master, so clients first get time to move on.
                sleep(super::WATCHDOG);
                master.restart();
                if !matches!(self, Self::Cluster(_)) {
                    master.run(&["REPLICAOF", "127.0.0.1", &replica().port().to_string()]);
                }
            }
            (FaultKind::Promote, Self::Sentinel(sentinel)) => _ = sentinel.failover(),
            (FaultKind::Promote, Self::Replicated(group)) => group.promote(replica()),
            (FaultKind::Handover, Self::Cluster(cluster)) => _ = cluster.failover(cluster.shard_of(name)),
            (FaultKind::Reshard, Self::Cluster(cluster)) => {
                let to = (cluster.shard_of(name) + rng.usize(1..Cluster::SHARDS)) % Cluster::SHARDS;
                let migration = cluster.begin_migration(name, to);
                sleep(period / 2);
                migration.move_key(name);
                sleep(period / 2);
                migration.finish();
            }
            _ => unreachable!("{kind:?} is not among this topology's faults"),
        }
        match self {
            Self::Single(_) => {}
            Self::Sentinel(sentinel) => sentinel.settle(),
            Self::Cluster(cluster) => cluster.settle(),
            Self::Replicated(group) | Self::MasterSlave(group) => group.promote(group.master()),
        }
    }

    fn await_master(&self, name: &str) {
        match self {
            Self::Cluster(cluster) => cluster.settle(),
            _ => _ = self.pair(name),
        }
    }

    /// Waits for the master of `name`, and returns it with its replica.
    fn pair(&self, name: &str) -> (&Server, Option<&Server>) {
        match self {
            Self::Single(server) => (server, None),
            Self::Sentinel(sentinel) => (sentinel.master(), sentinel.replicas().pop()),
            Self::Cluster(cluster) => (cluster.master_of(name), cluster.replicas(cluster.shard_of(name)).pop()),
            Self::Replicated(group) | Self::MasterSlave(group) => (group.master(), group.replicas().pop()),
        }
    }
}

fn freeze(server: &Server, meanwhile: impl FnOnce()) {
    server.freeze();
    meanwhile();
    server.thaw();
}
