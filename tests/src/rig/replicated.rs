//! A master and its replicas.

use super::{Raw, Server, Yaml};
use crate::{eventually, eventually_some};

/// A master with replicas, and nothing that fails over by itself.
pub struct Replicated {
    nodes: Vec<Server>,
}

impl Replicated {
    /// Starts a master and `replicas` replicas, and waits until they all acknowledge writes.
    pub fn start(replicas: usize) -> Self {
        Self::with_args(replicas, &[])
    }

    /// [`start`](Self::start) with more arguments for every server. A password also needs `--masterauth`.
    pub fn with_args(replicas: usize, args: &[&str]) -> Self {
        let nodes: Vec<_> = (0..=replicas).map(|_| Server::with_args(args)).collect();
        nodes[1..].iter().for_each(|replica| follow(replica, &nodes[0]));
        await_replicas(&nodes[0], replicas, "rig");
        Self { nodes }
    }

    /// Every server, the first master first.
    pub fn nodes(&self) -> &[Server] {
        &self.nodes
    }

    /// The first server that is up and a master. Waits for one.
    pub fn master(&self) -> &Server {
        eventually_some("a master is up", || self.nodes.iter().find(|node| node.is_master()))
    }

    /// Every server but [`master`](Self::master), up or not.
    pub fn replicas(&self) -> Vec<&Server> {
        others(&self.nodes, self.master())
    }

    /// Makes `master` the master of every other server that is up, as a managed service's failover does.
    pub fn promote(&self, master: &Server) {
        master.run(&["REPLICAOF", "NO", "ONE"]);
        let mut replicas = others(&self.nodes, master);
        replicas.retain(|node| node.is_up());
        replicas.iter().for_each(|replica| follow(replica, master));
        await_replicas(master, replicas.len(), "rig");
    }

    /// A `redisson.yaml` with `masterSlaveServersConfig`.
    pub fn yaml(&self) -> Yaml {
        Yaml::new("masterSlaveServersConfig", self.nodes[0].password())
            .address("masterAddress", self.master().address())
            .addresses("slaveAddresses", self.replicas().into_iter().map(Server::address))
    }

    /// A `redisson.yaml` with `replicatedServersConfig`.
    pub fn replicated_yaml(&self) -> Yaml {
        Yaml::new("replicatedServersConfig", self.nodes[0].password())
            .addresses("nodeAddresses", self.nodes.iter().map(Server::address))
    }
}

impl Raw for Replicated {
    fn master_of(&self, _: &str) -> &Server {
        self.master()
    }
}

fn follow(replica: &Server, master: &Server) {
    replica.run(&["REPLICAOF", "127.0.0.1", &master.port().to_string()]);
}

pub(super) fn others<'a>(nodes: &'a [Server], except: &Server) -> Vec<&'a Server> {
    nodes.iter().filter(|node| node.port() != except.port()).collect()
}

/// Waits until `count` replicas acknowledge a write to `key`, which is left deleted.
pub(super) fn await_replicas(master: &Server, count: usize, key: &str) {
    eventually("the replicas acknowledge a write", || {
        let mut pipeline = redis::pipe();
        pipeline.set(key, 1).ignore().del(key).ignore().cmd("WAIT").arg(count).arg(100);
        let acknowledged = master.connect().and_then(|mut connection| pipeline.query::<(usize,)>(&mut connection));
        acknowledged.is_ok_and(|(replicas,)| replicas >= count)
    });
}
