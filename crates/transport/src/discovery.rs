//! Reads the topology, at the start and then whenever it may have changed.

use std::{
    collections::HashMap,
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use redisson_lock_config::{Address, Topology};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use crate::{
    Connection, Failure, Flavours, Node, Router, cluster::Cluster, dial::Dialer, health::Health, router::Layout,
    sentinel::Sentinels,
};

/// The least time between two readings.
const PAUSE: Duration = Duration::from_millis(100);
/// The most time between two readings while a master is down.
const DURING_OUTAGE: Duration = Duration::from_millis(500);
/// How long a slow server may hold up a reading that others can answer.
pub(crate) const PATIENCE: Duration = Duration::from_millis(250);

pub(crate) struct Discovery {
    peers: Peers,
    suspicion: Arc<Notify>,
    source: Source,
}

enum Source {
    Fixed(Address),
    Replicated(Vec<Address>),
    Sentinel(Sentinels),
    Cluster(Cluster),
}

impl Discovery {
    pub(crate) fn new(dialer: Arc<Dialer>, suspicion: Arc<Notify>) -> Self {
        let source = match &dialer.settings.topology {
            Topology::Single { address: master } | Topology::MasterSlave { master, .. } => {
                Source::Fixed(master.clone())
            }
            Topology::Replicated { nodes } => Source::Replicated(nodes.clone()),
            Topology::Sentinel { master_name, sentinels, discovery, .. } => {
                Source::Sentinel(Sentinels::new(master_name, sentinels, *discovery, suspicion.clone()))
            }
            Topology::Cluster { seeds, sharded_pubsub } => Source::Cluster(Cluster::new(seeds, *sharded_pubsub)),
        };
        Self { peers: Peers { dialer, idle: Mutex::default() }, suspicion, source }
    }

    /// Asks the servers. `masters` are those in use.
    pub(crate) async fn read(&mut self, masters: &[Arc<Node>]) -> Result<Layout, Failure> {
        let master = match &mut self.source {
            Source::Fixed(master) => master.clone(),
            Source::Replicated(nodes) => replicated_master(&self.peers, nodes, masters.first()).await?,
            Source::Sentinel(sentinels) => sentinels.master(&self.peers).await?,
            Source::Cluster(cluster) => return cluster.layout(&self.peers, masters).await,
        };
        Ok(vec![(0..=0, master)])
    }

    /// Known after the first reading.
    pub(crate) fn flavours(&self) -> Flavours {
        match &self.source {
            Source::Cluster(cluster) => cluster.flavours(),
            _ => Flavours { plain: true, sharded: false },
        }
    }

    /// Keeps the router's map fresh.
    pub(crate) async fn follow(mut self, router: Weak<Router>) {
        let mut failing = false;
        while !matches!(self.source, Source::Fixed(_)) {
            sleep(PAUSE).await;
            let mut rest = self.peers.dialer.settings.scan_interval.saturating_sub(PAUSE);
            if router.upgrade().is_some_and(|router| router.masters().iter().any(|node| node.down.load(Relaxed))) {
                rest = rest.min(DURING_OUTAGE);
            }
            let _ = timeout(rest, self.suspicion.notified()).await;
            let Some(masters) = router.upgrade().map(|router| router.masters()) else { return };
            let layout = self.read(&masters).await;
            match (&layout, router.upgrade()) {
                (Ok(layout), Some(router)) => router.apply(layout),
                (Err(why), _) if !failing => tracing::warn!("cannot read the topology, so the last one stays: {why}"),
                _ => {}
            }
            failing = layout.is_err();
        }
    }
}

/// Finds the master among fixed nodes. The one in use is kept for as long as it may be a master.
async fn replicated_master(peers: &Peers, nodes: &[Address], current: Option<&Arc<Node>>) -> Result<Address, Failure> {
    let ask = |address| async move {
        let health = peers.ask(address, |connection| async move { Health::read(&connection).await }).await?;
        if health.is_master {
            Ok((address, health.connected))
        } else {
            Err(Failure::NotSent(format!("{address} is a replica").into()))
        }
    };
    if let Some(current) = current.filter(|node| !node.down.load(Relaxed))
        && ask(current.address()).await.is_ok()
    {
        return Ok(current.address().clone());
    }
    // A former master that restarts may claim the role too, but the replicas follow the real one.
    let mut masters = gather(nodes.iter().map(ask).collect()).await?;
    masters.sort_by_key(|(address, replicas)| (std::cmp::Reverse(*replicas), nodes.iter().position(|n| n == *address)));
    Ok(masters[0].0.clone())
}

/// The connections through which the topology is read.
pub(crate) struct Peers {
    pub(crate) dialer: Arc<Dialer>,
    idle: Mutex<HashMap<Address, Arc<Connection>>>,
}

impl Peers {
    /// Puts a question to one server. A connection is kept only if it gave an answer.
    pub(crate) async fn ask<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        address: &Address,
        question: impl FnOnce(Arc<Connection>) -> F,
    ) -> Result<T, Failure> {
        const ROLE: &str = "topology";
        let kept = self.idle.lock().remove(address).filter(|connection| !connection.is_closed());
        let connection = match (kept, &self.dialer.settings.topology) {
            (Some(connection), _) => connection,
            (None, Topology::Sentinel { .. }) => Arc::new(self.dialer.open_sentinel(address, ROLE).await?),
            (None, _) => Arc::new(self.dialer.open(address, ROLE).await?),
        };
        let answer = answered(address, self.dialer.settings.timeout, question(connection.clone())).await??;
        self.idle.lock().insert(address.clone(), connection);
        Ok(answer)
    }

    /// Closes the connections to other servers than these.
    pub(crate) fn keep(&self, addresses: &[Address]) {
        self.idle.lock().retain(|address, _| addresses.contains(address));
    }
}

/// Bounds the wait for a reply.
pub(crate) async fn answered<T>(from: &Address, limit: Duration, reply: impl Future<Output = T>) -> Result<T, Failure> {
    timeout(limit, reply).await.map_err(|_| Failure::NotSent(format!("{from} gave no reply in {limit:?}").into()))
}

/// Collects the first answer and those that follow it closely. The list is never empty.
pub(crate) async fn gather<T>(
    mut asked: FuturesUnordered<impl Future<Output = Result<T, Failure>>>,
) -> Result<Vec<T>, Failure> {
    let mut failures = Vec::new();
    let mut answers = loop {
        match asked.next().await {
            Some(Ok(answer)) => break vec![answer],
            Some(Err(failure)) => failures.push(failure),
            None => return Err(summary(&failures)),
        }
    };
    let rest = async {
        while let Some(answer) = asked.next().await {
            answers.extend(answer);
        }
    };
    let _ = timeout(PATIENCE, rest).await;
    Ok(answers)
}

/// One failure for a reading that no server answered.
pub(crate) fn summary(failures: &[Failure]) -> Failure {
    let causes: Vec<_> = failures.iter().map(Failure::to_string).collect();
    let text = format!("found no master: {}", causes.join("; ")).into();
    if failures.iter().any(|failure| matches!(failure, Failure::Rejected(_))) {
        Failure::Rejected(text)
    } else {
        Failure::NotSent(text)
    }
}

/// Names the server and the command in a failure. A refusal means that the settings are wrong.
pub(crate) fn failed(address: &Address, command: &str, failure: &Failure) -> Failure {
    let text = format!("{command} failed on {address}: {failure}").into();
    match failure {
        Failure::Refused(why) if why.starts_with("ERR") || why.starts_with("NOPERM") => Failure::Rejected(text),
        _ => Failure::NotSent(text),
    }
}
