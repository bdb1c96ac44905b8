//! The task that keeps one master's connection subscribed to what the registry wants.

use std::{convert::Infallible, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, stream::FuturesUnordered};
use redisson_lock_transport::{Failure, Listener, Messages, Node};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until, timeout_at},
};

use crate::{
    Shared,
    registry::{Batch, Heard},
};

/// The most channels in one exchange.
const BATCH: usize = 512;
/// How often a connection is checked.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// How often refused channels are tried again.
const RETRY_REFUSED: Duration = Duration::from_secs(10);
/// The pause after a failed connection.
const RECONNECT: Duration = Duration::from_millis(100);
/// How long an attempt to connect may take before another starts beside it.
const REDIAL: Duration = Duration::from_secs(1);

struct Link {
    shared: Arc<Shared>,
    node: Arc<Node>,
    work: Arc<Notify>,
}

/// Runs until the node is retired.
pub(crate) async fn run(shared: Arc<Shared>, node: Arc<Node>, work: Arc<Notify>) {
    let link = Link { shared, node, work };
    tokio::select! {
        () = link.node.retired() => link.shared.registry.lock().close_link(link.node.id()),
        never = link.serve() => match never {},
    }
}

impl Link {
    async fn serve(&self) -> Infallible {
        loop {
            let mut listener = self.connect().await;
            let messages = listener.messages();
            let Err(why) = tokio::select! {
                ended = self.dispatch(messages) => ended,
                ended = self.reconcile(&mut listener) => ended,
            };
            tracing::debug!(node = %self.node.address(), "the subscriber's connection ended: {why}");
            drop(listener);
            self.reset();
            self.shared.router.suspect();
            sleep(RECONNECT).await;
        }
    }

    fn reset(&self) -> bool {
        self.shared.registry.lock().reset(self.node.id())
    }

    /// Connects as soon as a channel needs it.
    async fn connect(&self) -> Listener {
        let mut attempts = FuturesUnordered::new();
        let mut pause = RECONNECT;
        loop {
            while !self.reset() {
                attempts.clear();
                self.work.notified().await;
            }
            attempts.push(self.shared.router.listen(&self.node));
            let start = Instant::now();
            while let Ok(Some(attempt)) = timeout_at(start + REDIAL, attempts.next()).await {
                match attempt {
                    Ok(listener) => return listener,
                    Err(why) => tracing::debug!("the subscriber cannot connect: {why}"),
                }
            }
            sleep_until(start + pause).await;
            pause = REDIAL.min(pause * 2);
        }
    }

    async fn dispatch(&self, mut messages: Messages) -> Result<Infallible, Failure> {
        loop {
            match messages.next().await? {
                Some(channel) => self.shared.wake(|registry| registry.users([&channel])),
                None => self.shared.wake(|registry| registry.users(&registry.channels())),
            }
        }
    }

    async fn reconcile(&self, listener: &mut Listener) -> Result<Infallible, Failure> {
        let (mut checked, mut retried) = (Instant::now(), Instant::now());
        loop {
            let batch = self.shared.registry.lock().take_batch(self.node.id(), BATCH);
            match batch {
                Some(batch) => self.apply(listener, batch).await?,
                None => drop(timeout_at(checked + HEARTBEAT, self.work.notified()).await),
            }
            if checked.elapsed() >= HEARTBEAT {
                self.check(listener).await?;
                checked = Instant::now();
            }
            if retried.elapsed() >= RETRY_REFUSED {
                self.retry();
                retried = Instant::now();
            }
        }
    }

    fn retry(&self) {
        self.shared.registry.lock().retry(self.node.id(), self.wanted().count());
    }

    fn wanted(&self) -> Heard {
        let flavours = self.shared.router.flavours();
        Heard { plain: flavours.plain, sharded: flavours.sharded }
    }

    async fn apply(&self, listener: &mut Listener, Batch { mut join, leave }: Batch) -> Result<(), Failure> {
        let wanted = self.wanted();
        let missing = names(&join, |heard| wanted.plain && !heard.plain);
        let refused = self.subscribe_plain(listener, missing).await?;
        for (name, heard) in &mut join {
            heard.plain = wanted.plain && !refused.contains(name);
        }
        let missing = names(&join, |heard| wanted.sharded && !heard.sharded);
        if !missing.is_empty() {
            let answers = listener.subscribe_sharded(&missing).await?;
            for ((_, heard), answer) in join.iter_mut().filter(|(_, heard)| !heard.sharded).zip(answers) {
                heard.sharded = answer.inspect_err(|why| self.refused(why)).is_ok();
            }
        }
        self.shared.wake(|registry| registry.confirm(self.node.id(), join));
        listener.unsubscribe(names(&leave, |heard| heard.plain), names(&leave, |heard| heard.sharded)).await
    }

    /// Returns the channels that the server refused.
    async fn subscribe_plain(&self, listener: &mut Listener, channels: Vec<Bytes>) -> Result<Vec<Bytes>, Failure> {
        let (mut groups, mut refused) = (vec![channels], Vec::new());
        while let Some(group) = groups.pop().filter(|group| !group.is_empty()) {
            match listener.subscribe(group.clone()).await {
                // One forbidden channel refuses the whole command.
                Err(Failure::Refused(why)) if group.len() > 1 && why.contains("channel") => {
                    groups.extend(group.into_iter().map(|channel| vec![channel]));
                }
                Err(why @ Failure::Refused(_)) => {
                    self.refused(&why);
                    refused.extend(group);
                }
                other => other?,
            }
        }
        Ok(refused)
    }

    fn refused(&self, why: &Failure) {
        let text = why.to_string();
        if ["MOVED", "ASK", "TRYAGAIN", "BUSY", "LOADING"].iter().any(|passing| text.starts_with(passing)) {
            self.shared.router.redirect(&self.node, &text);
        } else {
            self.shared.refusal_logged.call_once(|| {
                tracing::warn!(node = %self.node.address(), "subscribing is refused, so waiters may hear of a release up to a second late: {why}");
            });
        }
    }

    /// Fails if the connection is silent. A slot that leaves the node ends its shard subscriptions
    /// unnoticed, so this also repeats one of them, whose reply says how many remain.
    async fn check(&self, listener: &mut Listener) -> Result<(), Failure> {
        let (sample, expected) = {
            let mut registry = self.shared.registry.lock();
            let mut sharded = registry.link_mut(self.node.id()).filter(|(_, heard)| heard.sharded);
            (sharded.next().map(|(name, _)| name.clone()), 1 + sharded.count())
        };
        let Some(sample) = sample else { return listener.ping().await };
        if !matches!(listener.subscribe_sharded(&[sample]).await?[..], [Ok(count)] if count >= expected) {
            self.shared.registry.lock().link_mut(self.node.id()).for_each(|(_, heard)| heard.sharded = false);
            self.retry();
        }
        Ok(())
    }
}

fn names(channels: &[(Bytes, Heard)], pick: impl Fn(Heard) -> bool) -> Vec<Bytes> {
    channels.iter().filter(|(_, heard)| pick(*heard)).map(|(name, _)| name.clone()).collect()
}
