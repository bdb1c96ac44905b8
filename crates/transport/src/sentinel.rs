//! Finds the master through Redis Sentinel.

use std::{collections::HashMap, sync::Arc, time::Duration};

use bytes::Bytes;
use redisson_lock_config::Address;
use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    Command, Connection, Failure, Listener, Value,
    dial::Dialer,
    discovery::{Peers, failed, gather},
};

/// The first comes from the sentinel that leads a failover, about a second before the second.
const EVENTS: [Bytes; 2] = [Bytes::from_static(b"+promoted-slave"), Bytes::from_static(b"+switch-master")];
const HEARTBEAT: Duration = Duration::from_secs(10);

pub(crate) struct Sentinels {
    name: String,
    configured: Vec<Address>,
    discovery: bool,
    /// The configured sentinels and the discovered ones.
    known: Vec<Address>,
    /// The newest answer so far.
    latest: Option<(u64, Address)>,
    suspicion: Arc<Notify>,
    /// Dropping a set ends its task.
    listeners: HashMap<Address, JoinSet<()>>,
}

struct View {
    /// Rises with each failover.
    epoch: u64,
    master: Address,
    others: Vec<Address>,
}

impl Sentinels {
    pub(crate) fn new(name: &str, configured: &[Address], discovery: bool, suspicion: Arc<Notify>) -> Self {
        Self {
            name: name.to_owned(),
            configured: configured.to_vec(),
            discovery,
            known: configured.to_vec(),
            latest: None,
            suspicion,
            listeners: HashMap::new(),
        }
    }

    /// Asks every sentinel and believes the newest view, since one that is cut off still names the old master.
    pub(crate) async fn master(&mut self, peers: &Peers) -> Result<Address, Failure> {
        let this = &*self;
        let ask = |address| peers.ask(address, move |connection| this.view(&peers.dialer, address, connection));
        let mut views = gather(self.known.iter().map(ask).collect()).await?;
        views.sort_by_key(|view| std::cmp::Reverse(view.epoch));
        // If most sentinels are behind what was seen before, they have been set up anew.
        let most = views.len() * 2 > self.known.len();
        let View { epoch, master, others } = views.swap_remove(0);
        if let Some((_, master)) = self.latest.as_ref().filter(|(latest, _)| epoch < *latest && !most) {
            return Ok(master.clone());
        }
        self.latest = Some((epoch, master.clone()));
        if self.discovery {
            // A sentinel does not list itself, so every view is needed for the whole set.
            self.known.clone_from(&self.configured);
            for other in others.into_iter().chain(views.into_iter().flat_map(|view| view.others)) {
                if !self.known.contains(&other) {
                    self.known.push(other);
                }
            }
        }
        self.listen(peers);
        Ok(master)
    }

    async fn view(&self, dialer: &Dialer, address: &Address, connection: Arc<Connection>) -> Result<View, Failure> {
        // Only the second names a promoted replica before the failover is complete.
        let questions = ["MASTER", "GET-MASTER-ADDR-BY-NAME", "SENTINELS"];
        let replies =
            connection.pipeline(questions.map(|what| Command::new("SENTINEL", &[what, &self.name])).into()).await;
        let master = replies[1].as_ref().map_err(|why| failed(address, "SENTINEL", why))?;
        let announced = |host: Option<&str>, port: Option<&str>| Some(dialer.announced(host?, port?.parse().ok()?));
        let master = match master.as_list() {
            Some([host, port]) => announced(host.as_str(), port.as_str()),
            _ => None,
        };
        let unknown = || Failure::Rejected(format!("{address} knows no master named {:?}", self.name).into());
        let others = replies[2].as_ref().ok().and_then(Value::as_list).unwrap_or_default();
        Ok(View {
            epoch: replies[0].as_ref().ok().and_then(|state| state.field("config-epoch")?.parse().ok()).unwrap_or(0),
            master: master.ok_or_else(unknown)?,
            others: others.iter().filter_map(|other| announced(other.field("ip"), other.field("port"))).collect(),
        })
    }

    /// Keeps one listener on each known sentinel.
    fn listen(&mut self, peers: &Peers) {
        peers.keep(&self.known);
        self.listeners.retain(|address, _| self.known.contains(address));
        for address in &self.known {
            self.listeners.entry(address.clone()).or_insert_with(|| {
                let (dialer, address, suspicion) = (peers.dialer.clone(), address.clone(), self.suspicion.clone());
                JoinSet::from_iter([async move {
                    loop {
                        let _ = relay_events(&dialer, &address, &suspicion).await;
                        sleep(Duration::from_secs(1)).await;
                    }
                }])
            });
        }
    }
}

/// Asks for a reading whenever the sentinel announces a failover. Without this, the next scan finds it.
async fn relay_events(dialer: &Dialer, address: &Address, suspicion: &Notify) -> Result<(), Failure> {
    let mut listener = Listener::new(dialer.open_sentinel(address, "events").await?, dialer.settings.timeout);
    let mut messages = listener.messages();
    match listener.subscribe(EVENTS.into()).await {
        Ok(()) | Err(Failure::Refused(_)) => {}
        Err(failure) => return Err(failure),
    }
    loop {
        match timeout(HEARTBEAT, messages.next()).await {
            Ok(message) => message.map(|_| suspicion.notify_one())?,
            Err(_) => listener.ping().await?,
        }
    }
}
