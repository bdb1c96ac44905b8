//! The map from slots to masters.

use std::{
    collections::HashMap,
    ops::RangeInclusive,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::RwLock;
use redisson_lock_config::{Address, Settings, Topology};
use tokio::{
    runtime::Handle,
    sync::{Notify, watch},
};

use crate::{
    Connection, Failure, Listener, Node,
    dial::{Dialer, SUBSCRIBER},
    discovery::Discovery,
    monitor,
};

pub(crate) const SLOTS: u16 = 16384;
/// How long a master that owns no slot is kept after it last received one's keys.
const IMPORT_MEMORY: Duration = Duration::from_secs(30);

/// The cluster slot of a key or channel.
pub fn slot(key: &[u8]) -> u16 {
    fred::util::redis_keyslot(key)
}

/// The kinds of pub/sub in which releases are announced and heard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flavours {
    /// `PUBLISH` and `SUBSCRIBE`.
    pub plain: bool,
    /// `SPUBLISH` and `SSUBSCRIBE`.
    pub sharded: bool,
}

/// Where a cluster node sent a command instead of running it.
#[derive(Clone, Debug)]
pub enum Redirect {
    /// The slot's new master.
    Moved(Arc<Node>),
    /// The master that is importing the slot. Send `ASKING` first.
    Ask(Arc<Node>),
}

/// Which master serves which slots. Outside a cluster there is only slot 0.
pub(crate) type Layout = Vec<(RangeInclusive<u16>, Address)>;

/// Knows the masters of a deployment, and keeps that knowledge fresh until it is closed or dropped.
pub struct Router {
    me: Weak<Self>,
    dialer: Arc<Dialer>,
    runtime: Handle,
    flavours: Flavours,
    table: RwLock<Table>,
    generation: AtomicU64,
    changes: watch::Sender<u64>,
    suspicion: Arc<Notify>,
    closed: watch::Sender<bool>,
}

struct Table {
    owners: Vec<Option<Arc<Node>>>,
    nodes: HashMap<Address, Arc<Node>>,
    /// When each target of an `ASK` was last named.
    importing: HashMap<Address, Instant>,
}

impl Router {
    /// Finds the masters. The tasks that watch them run on `runtime`.
    ///
    /// # Errors
    /// If no configured server answers, or the servers reject the settings.
    pub async fn connect(settings: Arc<Settings>, client_id: &str, runtime: Handle) -> Result<Arc<Self>, Failure> {
        let dialer = Arc::new(Dialer::new(settings, client_id));
        let suspicion = Arc::new(Notify::new());
        let mut discovery = Discovery::new(dialer.clone(), suspicion.clone());
        let layout = discovery.read(&[]).await?;
        let is_cluster = matches!(dialer.settings.topology, Topology::Cluster { .. });
        let owners = vec![None; if is_cluster { SLOTS.into() } else { 1 }];
        let router = Arc::new_cyclic(|me| Self {
            me: me.clone(),
            dialer,
            runtime,
            flavours: discovery.flavours(),
            table: RwLock::new(Table { owners, nodes: HashMap::new(), importing: HashMap::new() }),
            generation: AtomicU64::new(0),
            changes: watch::Sender::new(0),
            suspicion: suspicion.clone(),
            closed: watch::Sender::new(false),
        });
        // A cluster has answered by now, and one shard that is down must not keep the others from use.
        if !is_cluster && let Some((_, address)) = layout.first() {
            let node = Arc::new(Node::new(address.clone(), &router.settings().topology));
            let connection = router.open(&node, monitor::ROLE).await?;
            router.admit(&mut router.table.write(), node, Some(connection));
        }
        router.apply(&layout);
        router.spawn(discovery.follow(router.me.clone()));
        Ok(router)
    }

    /// The settings that it was made with.
    pub fn settings(&self) -> &Arc<Settings> {
        &self.dialer.settings
    }

    /// Whether the deployment is a Redis Cluster.
    pub fn is_cluster(&self) -> bool {
        matches!(self.settings().topology, Topology::Cluster { .. })
    }

    /// The master for a slot, if it has one. Outside a cluster, all slots have the same.
    pub fn route(&self, slot: u16) -> Option<Arc<Node>> {
        let table = self.table.read();
        table.owners[usize::from(slot) % table.owners.len()].clone()
    }

    /// Every master.
    pub fn masters(&self) -> Vec<Arc<Node>> {
        self.table.read().nodes.values().cloned().collect()
    }

    /// Rises whenever a route changes or a node is retired.
    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    /// Follows [`generation`](Self::generation).
    pub fn changes(&self) -> watch::Receiver<u64> {
        self.changes.subscribe()
    }

    /// Asks for the topology to be read again soon. Frequent calls are merged.
    pub fn suspect(&self) {
        self.suspicion.notify_one();
    }

    /// Reads a `MOVED` or `ASK` error that `from` gave. `MOVED` also updates the map.
    pub fn redirect(&self, from: &Node, error_text: &str) -> Option<Redirect> {
        let mut words = error_text.split(' ');
        let kind = words.next().filter(|kind| self.is_cluster() && matches!(*kind, "MOVED" | "ASK"))?;
        let slot = words.next()?.parse::<u16>().ok().filter(|slot| *slot < SLOTS)?;
        let (host, port) = words.next()?.rsplit_once(':')?;
        let address = crate::cluster::endpoint(&self.dialer, from.address(), host, port.parse().ok()?)?;

        let mut table = self.table.write();
        let node = self.node(&mut table, &address);
        if kind == "ASK" {
            table.importing.insert(address, Instant::now());
            return Some(Redirect::Ask(node));
        }
        if assign(&mut table.owners[usize::from(slot)], &node) {
            self.announce();
            self.suspect();
        }
        Some(Redirect::Moved(node))
    }

    /// Connects to `node` from the calling runtime, within `connect_timeout`. `role` ends the
    /// connection's name in `CLIENT LIST`.
    pub fn open(
        &self,
        node: &Arc<Node>,
        role: &'static str,
    ) -> impl Future<Output = Result<Connection, Failure>> + Send + 'static + use<> {
        let (dialer, node) = (self.dialer.clone(), node.clone());
        async move {
            let address = node.address();
            let open = async {
                let connection = dialer.open(address, role).await?;
                if !node.is_probed() {
                    let probed = node.probe(&connection).await;
                    probed.map_err(|why| Failure::NotSent(format!("cannot connect to {address}: {why}").into()))?;
                }
                Ok(connection)
            };
            dialer.in_time(address, open).await
        }
    }

    /// Like [`open`](Self::open), for subscriptions.
    pub fn listen(&self, node: &Arc<Node>) -> impl Future<Output = Result<Listener, Failure>> + Send + 'static + use<> {
        let (open, timeout) = (self.open(node, SUBSCRIBER), self.settings().timeout);
        async move { Ok(Listener::new(open.await?, timeout)) }
    }

    /// The kinds of pub/sub to use. A cluster uses both, unless the settings pick one or the server lacks one.
    pub fn flavours(&self) -> Flavours {
        self.flavours
    }

    /// Stops watching the servers. The last known routes stay.
    pub fn close(&self) {
        self.closed.send_replace(true);
    }

    /// Makes `layout` the map, and retires the masters that it leaves out.
    pub(crate) fn apply(&self, layout: &Layout) {
        let mut table = self.table.write();
        let mut changed = false;
        for (slots, address) in layout {
            let node = self.node(&mut table, address);
            for slot in slots.clone() {
                changed |= assign(&mut table.owners[usize::from(slot)], &node);
            }
        }
        let Table { owners, nodes, importing } = &mut *table;
        importing.retain(|_, named| named.elapsed() < IMPORT_MEMORY);
        nodes.retain(|address, node| {
            let stays = importing.contains_key(address) || layout.iter().any(|(_, master)| master == address);
            if !stays {
                node.retire();
                owners.iter_mut().for_each(|owner| drop(owner.take_if(|owner| owner.id() == node.id())));
                changed = true;
            }
            stays
        });
        if changed {
            self.announce();
        }
    }

    /// Replaces a node whose address now leads to another server, so that everyone reconnects.
    pub(crate) fn renew(&self, old: &Node) {
        let mut table = self.table.write();
        if old.is_retired() {
            return;
        }
        old.retire();
        table.nodes.remove(old.address());
        let new = self.node(&mut table, old.address());
        for owner in table.owners.iter_mut().flatten().filter(|owner| owner.id() == old.id()) {
            *owner = new.clone();
        }
        self.announce();
    }

    fn node(&self, table: &mut Table, address: &Address) -> Arc<Node> {
        table.nodes.get(address).cloned().unwrap_or_else(|| {
            let node = Arc::new(Node::new(address.clone(), &self.settings().topology));
            self.admit(table, node.clone(), None);
            node
        })
    }

    fn admit(&self, table: &mut Table, node: Arc<Node>, connection: Option<Connection>) {
        tracing::debug!(node = %node.address(), "found a master");
        table.nodes.insert(node.address().clone(), node.clone());
        self.spawn(monitor::watch(self.me.clone(), self.dialer.clone(), node, connection));
    }

    fn announce(&self) {
        self.changes.send_replace(self.generation.fetch_add(1, Ordering::AcqRel) + 1);
    }

    /// Runs a task until the router is closed or dropped.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let mut closed = self.closed.subscribe();
        self.runtime.spawn(async move {
            tokio::select! {
                biased;
                _ = closed.wait_for(|closed| *closed) => {}
                () = task => {}
            }
        });
    }
}

/// Returns whether the owner changed.
fn assign(owner: &mut Option<Arc<Node>>, node: &Arc<Node>) -> bool {
    let changes = owner.as_ref().is_none_or(|owner| owner.id() != node.id());
    if changes {
        *owner = Some(node.clone());
    }
    changes
}
