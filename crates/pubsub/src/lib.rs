//! Shared subscriptions for `redisson-lock`: one connection to each master, for any number of channels.
//!
//! A wake-up is only a hint. It comes with every message, and whenever one may have been missed.

mod link;
mod registry;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use redisson_lock_transport::{Router, slot};
use tokio::{
    runtime::Handle,
    sync::{Notify, watch},
    time::{Instant, sleep_until},
};

use crate::registry::{Registry, Wake};

/// How long a subscription outlasts its last user, if that asked for it.
const LINGER: Duration = Duration::from_secs(2);

/// Listens on behalf of all the waiters of one client. Dropping it closes it.
pub struct Subscriber(Arc<Shared>);

/// One user's interest in a channel. Dropping it ends that.
pub struct Subscription {
    shared: Arc<Shared>,
    channel: Bytes,
    id: u64,
    linger: bool,
}

struct Shared {
    router: Arc<Router>,
    runtime: Handle,
    registry: Mutex<Registry>,
    /// Tells `keep_house` that there is work.
    chores: Notify,
    closed: watch::Sender<bool>,
    refusal_logged: std::sync::Once,
}

impl Subscriber {
    /// Connects only when a channel is wanted. Its tasks run on `runtime`.
    pub fn new(router: Arc<Router>, runtime: Handle) -> Self {
        let shared = Arc::new(Shared {
            router,
            runtime,
            registry: Mutex::default(),
            chores: Notify::new(),
            closed: watch::Sender::new(false),
            refusal_logged: std::sync::Once::new(),
        });
        shared.spawn(keep_house(shared.clone(), shared.router.changes()));
        Self(shared)
    }

    /// Calls `wake` once the subscription is confirmed, on every message, and after every
    /// resubscription. The calls come from the subscriber's tasks, with no mutex held, and one may
    /// still come just after the [`Subscription`] is dropped.
    ///
    /// With `linger`, Redis's subscription stays for two seconds after its last user has gone.
    pub fn subscribe(&self, channel: Bytes, linger: bool, wake: Arc<dyn Fn() + Send + Sync>) -> Subscription {
        let mut registry = self.0.registry.lock();
        let id = registry.add(&channel, wake);
        if registry.is_placed(&channel) {
            if registry.greet(&channel, id) {
                self.0.chores.notify_one();
            }
        } else {
            self.0.place(&mut registry, &channel);
        }
        Subscription { shared: self.0.clone(), channel, id, linger }
    }

    /// How many of the receivers that `PUBLISH` and `SPUBLISH` count on the channel's master are this subscriber.
    pub fn own_receivers(&self, channel: &[u8]) -> u32 {
        self.0.registry.lock().heard(channel).count()
    }

    /// Closes the connections. Nobody is woken afterwards.
    pub fn close(&self) {
        self.0.closed.send_replace(true);
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        self.close();
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let until = (self.linger && !*self.shared.closed.borrow()).then(|| Instant::now() + LINGER);
        // `wake` may own anything, so it is dropped only once the mutex is free.
        let (_wake, first_to_linger) = self.shared.registry.lock().remove(&self.channel, self.id, until);
        if first_to_linger {
            self.shared.chores.notify_one();
        }
    }
}

impl Shared {
    /// Gives a channel to the link of the master that owns its slot.
    fn place(self: &Arc<Self>, registry: &mut Registry, channel: &Bytes) {
        let node = self.router.route(slot(channel));
        if let Some(node) = &node
            && let Some(work) = registry.open_link(node.id())
        {
            self.spawn(link::run(self.clone(), node.clone(), work));
        }
        registry.place(channel, node.map(|node| node.id()));
    }

    /// Runs a task until the subscriber is closed.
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

    /// Picks users under the mutex and wakes them outside it.
    fn wake(&self, pick: impl FnOnce(&mut Registry) -> Vec<Wake>) {
        let wakes = pick(&mut self.registry.lock());
        wakes.iter().for_each(|wake| wake());
    }
}

/// Greets newcomers, ends lingering subscriptions and follows the topology.
async fn keep_house(shared: Arc<Shared>, mut changes: watch::Receiver<u64>) {
    loop {
        shared.wake(Registry::take_greetings);
        let next = shared.registry.lock().expire(Instant::now());
        tokio::select! {
            () = shared.chores.notified() => {}
            () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {}
            Ok(()) = changes.changed() => {
                let mut registry = shared.registry.lock();
                for channel in registry.channels() {
                    shared.place(&mut registry, &channel);
                }
            }
        }
    }
}
