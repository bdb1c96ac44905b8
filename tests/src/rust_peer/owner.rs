//! One task, which runs one owner's requests in order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::stream::{self, FuturesUnordered};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use redisson_lock::{Client, Error, Owner, OwnerLock};
use tokio::sync::{mpsc, oneshot};

use super::churn::churn;
use super::kinds::lock_of;
use super::say;

const MANY_AT_ONCE: usize = 256;

struct Request {
    id: String,
    fields: Vec<String>,
    cancelled: oneshot::Receiver<()>,
}

/// The way to an owner's task.
pub(super) struct Mailbox {
    requests: mpsc::UnboundedSender<Request>,
    /// One for each `lock` request, oldest first. It closes when the request is answered.
    cancels: VecDeque<oneshot::Sender<()>>,
}

impl Mailbox {
    pub(super) fn open(number: &str, clients: Arc<[Client]>) -> Self {
        let (requests, queue) = mpsc::unbounded_channel();
        tokio::spawn(Task { number: number.into(), owner: clients[0].new_owner(), clients }.serve(queue));
        Self { requests, cancels: VecDeque::new() }
    }

    pub(super) fn post(&mut self, id: &str, fields: &[String]) {
        self.cancels.retain(|cancel| !cancel.is_closed());
        if fields[0] == "cancel" {
            // The request may have just been answered.
            let _ = self.cancels.pop_front().map(|cancel| cancel.send(()));
            return say(&[id, "ok"]);
        }
        let (cancel, cancelled) = oneshot::channel();
        self.cancels.extend((fields[0] == "lock").then_some(cancel));
        if self.requests.send(Request { id: id.to_owned(), fields: fields.to_vec(), cancelled }).is_err() {
            say(&[id, "err", "other", "the owner's task has panicked"]);
        }
    }
}

struct Task {
    number: Arc<str>,
    owner: Owner,
    clients: Arc<[Client]>,
}

impl Task {
    async fn serve(self, mut queue: mpsc::UnboundedReceiver<Request>) {
        while let Some(Request { id, fields, cancelled }) = queue.recv().await {
            let fields: Vec<&str> = fields.iter().map(String::as_str).collect();
            let outcome = tokio::select! {
                biased;
                outcome = self.run(&fields) => Some(outcome),
                Ok(()) = cancelled => None,
            };
            match outcome {
                None => say(&[&id, "err", "cancelled", "the wait was abandoned"]),
                Some(Ok(values)) => say(&Vec::from_iter([&*id, "ok"].into_iter().chain(values.iter().map(|it| &**it)))),
                Some(Err(error)) => {
                    let not_held = matches!(error.downcast_ref(), Some(Error::NotHeld { .. } | Error::Lost { .. }));
                    let class = if not_held && fields[0] == "unlock" { "not-held" } else { "other" };
                    say(&[&id, "err", class, &error.to_string().replace(['\t', '\r', '\n'], " ")]);
                }
            }
        }
    }

    async fn run(&self, request: &[&str]) -> Result<Vec<String>> {
        let find = |kind: &str, name: &str| lock_of!(self.owner, self.clients, kind, name);
        let value = match *request {
            ["lock", kind, name, wait, lease] => {
                let lock = find(kind, name)?;
                let lock = millis(lease)?.map(|lease| lock.lease(lease)).unwrap_or(lock);
                self.lock(lock, name.to_owned(), millis(wait)?).await?.to_string()
            }
            ["unlock", kind, name] => return Ok(find(kind, name)?.unlock().await.map(|()| Vec::new())?),
            ["force-unlock", kind, name] => find(kind, name)?.force_unlock().await?.to_string(),
            ["is-locked", kind, name] => find(kind, name)?.is_locked().await?.to_string(),
            ["is-held", kind, name] => find(kind, name)?.is_held().to_string(),
            ["hold-count", kind, name] => find(kind, name)?.hold_count().to_string(),
            ["token", kind, name] => find(kind, name)?.last_token().await?.to_string(),
            ["held-token", kind, name] => match find(kind, name)?.held().and_then(|held| held.token()) {
                Some(token) => token.to_string(),
                None => bail!("the owner has no hold with a token"),
            },
            ["ttl", kind, name] => match find(kind, name)?.remaining_ttl().await? {
                None => "-2".to_owned(),
                Some(Duration::MAX) => "-1".to_owned(),
                Some(ttl) => ttl.as_millis().to_string(),
            },
            ["hold-many", name, count] => return self.hold_many(name, count.parse()?).await.map(|()| Vec::new()),
            ["churn", kind, name, workers, period, mode] => {
                let period = Duration::from_millis(period.parse()?);
                let figures = churn(&self.clients, kind, name, workers.parse()?, period, mode).await?;
                return Ok(figures.iter().map(u64::to_string).collect());
            }
            _ => bail!("unknown operation or wrong arguments: {request:?}"),
        };
        Ok(vec![value])
    }

    /// One task reports the losses of all these holds: a task for each would weigh half as much as the hold.
    async fn hold_many(&self, name: &str, count: u32) -> Result<()> {
        let take = async |index| {
            let lock = self.owner.get_lock(format!("{name}:{index}"));
            lock.lock().await?;
            let held = lock.held().filter(|_| lock.hold_count() <= 1);
            Ok::<_, Error>(held.map(|held| held.ended().map(move |loss| loss.map(|_| index))))
        };
        let mut ends = FuturesUnordered::new();
        let taken = stream::iter(0..count).map(take).buffer_unordered(MANY_AT_ONCE);
        let outcome = taken.map_ok(|end| ends.extend(end)).try_collect::<()>().await;
        let (number, name) = (self.number.clone(), name.to_owned());
        tokio::spawn(async move {
            while let Some(lost) = ends.next().await {
                lost.inspect(|index| say(&["*", "lost", &number, &format!("{name}:{index}")]));
            }
        });
        Ok(outcome?)
    }

    /// Acquires, and has the loss of a new hold reported.
    async fn lock(&self, lock: OwnerLock, name: String, wait: Option<Duration>) -> Result<bool> {
        let acquired = match wait {
            Some(wait) => lock.try_lock_for(wait).await?,
            None => lock.lock().await.map(|()| true)?,
        };
        if let Some(held) = lock.held().filter(|_| acquired && lock.hold_count() <= 1) {
            let (ended, number) = (held.ended(), self.number.clone());
            tokio::spawn(async move {
                if ended.await.is_some() {
                    say(&["*", "lost", &number, &name]);
                }
            });
        }
        Ok(acquired)
    }
}

/// A wait or a lease, where a negative number means none.
fn millis(field: &str) -> Result<Option<Duration>> {
    Ok(u64::try_from(field.parse::<i64>()?).ok().map(Duration::from_millis))
}
