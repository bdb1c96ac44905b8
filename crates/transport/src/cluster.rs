//! Reads the slot map of a Redis Cluster.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use futures_util::{StreamExt, stream::FuturesUnordered};
use redisson_lock_config::{Address, ShardedPubSub};
use tokio::time::timeout;

use crate::{
    Command, Connection, Failure, Flavours, Node, Value,
    dial::Dialer,
    discovery::{PATIENCE, Peers, failed, summary},
    router::{Layout, SLOTS},
};

pub(crate) struct Cluster {
    seeds: Vec<Address>,
    /// The nodes to ask, in order: the last that answered comes first.
    candidates: Vec<Address>,
    mode: ShardedPubSub,
    has_sharded: Option<bool>,
}

struct View {
    layout: Layout,
    members: Vec<Address>,
    has_sharded: bool,
}

impl Cluster {
    pub(crate) fn new(seeds: &[Address], mode: ShardedPubSub) -> Self {
        Self { seeds: seeds.to_vec(), candidates: seeds.to_vec(), mode, has_sharded: None }
    }

    pub(crate) fn flavours(&self) -> Flavours {
        let sharded = self.mode != ShardedPubSub::Off && self.has_sharded == Some(true);
        Flavours { plain: self.mode != ShardedPubSub::On || !sharded, sharded }
    }

    pub(crate) async fn layout(&mut self, peers: &Peers, masters: &[Arc<Node>]) -> Result<Layout, Failure> {
        // The usual informant may be cut off from the others, and not know of a failover.
        if masters.iter().any(|master| master.down.load(Relaxed)) {
            self.candidates.rotate_left(1);
        }
        let (informant, view) = self.first_view(peers).await?;
        peers.keep(std::slice::from_ref(&informant));
        self.has_sharded = Some(view.has_sharded);
        self.candidates.retain(|address| view.members.contains(address) || self.seeds.contains(address));
        for member in view.members {
            if !self.candidates.contains(&member) {
                self.candidates.push(member);
            }
        }
        let position = self.candidates.iter().position(|address| *address == informant);
        self.candidates.rotate_left(position.unwrap_or(0));
        Ok(view.layout)
    }

    /// Asks one node after another, without waiting long for any, until one answers.
    async fn first_view(&self, peers: &Peers) -> Result<(Address, View), Failure> {
        let ask = |address| async move {
            let view = peers.ask(address, |connection| self.view(&peers.dialer, address, connection)).await?;
            Ok((Address::clone(address), view))
        };
        let (mut candidates, mut asked, mut failures) = (self.candidates.iter(), FuturesUnordered::new(), Vec::new());
        loop {
            asked.extend(candidates.next().map(ask));
            match timeout(PATIENCE, asked.next()).await {
                Ok(Some(Ok(answer))) => return Ok(answer),
                Ok(Some(Err(failure))) => failures.push(failure),
                Ok(None) => return Err(summary(&failures)),
                Err(_) => {}
            }
        }
    }

    async fn view(&self, dialer: &Dialer, from: &Address, connection: Arc<Connection>) -> Result<View, Failure> {
        let has_sharded = async {
            match self.has_sharded {
                Some(known) => known,
                // An ACL's refusal says nothing about the server's version.
                None => !matches!(
                    connection.call(Command::new("PUBSUB", &["SHARDNUMSUB"])).await,
                    Err(Failure::Refused(why)) if why.starts_with("ERR")
                ),
            }
        };
        let (slots, has_sharded) = tokio::join!(connection.call(Command::new("CLUSTER", &["SLOTS"])), has_sharded);
        let slots = slots.map_err(|why| failed(from, "CLUSTER SLOTS", &why))?;
        let mut view = View { layout: Layout::new(), members: Vec::new(), has_sharded };
        for range in slots.as_list().unwrap_or_default() {
            let Some([first, last, nodes @ ..]) = range.as_list() else { continue };
            let slot = |value: &Value| u16::try_from(value.as_int()?).ok().filter(|slot| *slot < SLOTS);
            let master = nodes.first().and_then(|node| member(dialer, from, node));
            if let (Some(first), Some(last), Some(master)) = (slot(first), slot(last), master) {
                view.layout.push((first..=last, master));
            }
            view.members.extend(nodes.iter().filter_map(|node| member(dialer, from, node)));
        }
        if view.layout.is_empty() {
            return Err(Failure::NotSent(format!("{from} knows no master for any slot").into()));
        }
        Ok(view)
    }
}

fn member(dialer: &Dialer, from: &Address, node: &Value) -> Option<Address> {
    let [host, port, ..] = node.as_list()? else { return None };
    endpoint(dialer, from, host.as_str().unwrap_or_default(), port.as_int()?.try_into().ok()?)
}

/// The address of a node that `from` announced. No host means the same host as `from`, and `?` an unknown one.
pub(crate) fn endpoint(dialer: &Dialer, from: &Address, host: &str, port: u16) -> Option<Address> {
    match (host.trim_matches(['[', ']']), from) {
        ("", Address::Tcp { host, .. }) => Some(dialer.announced(host, port)),
        ("" | "?", _) => None,
        (host, _) => Some(dialer.announced(host, port)),
    }
}
