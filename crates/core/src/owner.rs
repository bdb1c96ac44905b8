//! Java's shape of the API, for line-by-line ports.

use std::fmt;
use std::panic::Location;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use crate::acquire::Wait;
use crate::engine::Engine;
use crate::family::{awaited, getters, inspections, options};
use crate::holdings::Holdings;
use crate::lock::Caller;
use crate::scope::Within;
use crate::shape::Shape;
use crate::{Client, Error, Held, Lock, Result};

/// What a thread is to Redisson: every acquire by an owner re-enters what it already holds.
///
/// It may move between tasks. Clones are the same owner, and don't exclude each other. Its holds are released
/// when the last clone and the last of its locks are dropped.
#[derive(Clone)]
pub struct Owner(Arc<Identity>);

struct Identity {
    client: Client,
    holdings: Holdings,
    /// Cloned by each acquire in progress.
    acquiring: Arc<()>,
}

/// A lock of an [`Owner`]. There are no guards: a hold lasts until [`unlock`](Self::unlock).
#[derive(Clone, Debug)]
pub struct OwnerLock {
    lock: Lock,
    owner: Owner,
}

impl Owner {
    pub(crate) fn new(client: Client) -> Owner {
        Owner(Arc::new(Identity { client, holdings: Holdings::default(), acquiring: Arc::new(()) }))
    }

    getters!(OwnerLock);

    fn engine(&self) -> &Arc<Engine> {
        self.0.client.engine()
    }

    fn wrap(&self, lock: Lock) -> OwnerLock {
        OwnerLock { lock, owner: self.clone() }
    }
}

impl OwnerLock {
    /// Waits for the lock, or re-enters it. If the owner's earlier hold was lost, this is a new one.
    ///
    /// # Errors
    /// As [`Lock::lock`].
    ///
    /// # Cancel safety
    /// A dropped future takes nothing.
    #[track_caller]
    pub fn lock(&self) -> impl Future<Output = Result<()>> + Send + use<'_> {
        let taken = self.acquire(self.lock.wait, Location::caller());
        async move { if taken.await? { Ok(()) } else { Err(self.lock.busy()) } }
    }

    /// Takes the lock if it is free, and says whether it did.
    ///
    /// # Errors
    /// As [`Lock::try_lock`].
    #[track_caller]
    pub fn try_lock(&self) -> impl Future<Output = Result<bool>> + Send + use<'_> {
        self.try_lock_for(Duration::ZERO)
    }

    /// Waits up to `wait` for the lock, and says whether it got it.
    ///
    /// # Errors
    /// As [`Lock::try_lock_for`].
    #[track_caller]
    pub fn try_lock_for(&self, wait: Duration) -> impl Future<Output = Result<bool>> + Send + use<'_> {
        self.acquire(Some(wait), Location::caller())
    }

    /// Undoes one acquire, as [`Guard::unlock`](crate::Guard::unlock) does.
    ///
    /// # Errors
    /// [`Error::NotHeld`] if the owner has nothing to unlock, or [`Error::Lost`] with the cause. Whoever holds
    /// the lock is left alone.
    ///
    /// # Cancel safety
    /// Once polled, the release goes on in the background.
    pub async fn unlock(&self) -> Result<()> {
        let held = self.holdings().pop(Shape::checked(&self.lock.shape)?);
        held.ok_or_else(|| Error::NotHeld { key: self.key().to_owned() })?.close().await
    }

    /// Whether the owner holds the lock and can trust it. It asks nothing of Redis, so a deleted key shows at
    /// the next renewal.
    pub fn is_held(&self) -> bool {
        self.hold_count() > 0
    }

    /// The owner's depth of re-entry, or zero as [`is_held`](Self::is_held) has it.
    pub fn hold_count(&self) -> usize {
        self.lock.shape.as_ref().map_or(0, |shape| self.holdings().count(shape))
    }

    /// The owner's innermost hold, lost or not. The lock is not released while the `Held` is alive.
    pub fn held(&self) -> Option<Held> {
        self.holdings().top(self.lock.shape.as_ref().ok()?)
    }

    options!();
    inspections!(awaited async);

    async fn acquire(&self, wait: Option<Duration>, at: Caller) -> Result<bool> {
        let (holdings, wait) = (self.holdings(), Wait::from_now(wait));
        let (within, acquiring) = (Within::Owner(holdings), self.owner.0.acquiring.clone());
        let held = loop {
            // Another task of this owner may get the lock meanwhile. Then this one starts again, and re-enters.
            let version = holdings.version();
            let overtaken = || {
                holdings.version() != version
                    && self.lock.shape.as_ref().is_ok_and(|shape| holdings.gained(shape, version))
            };
            let mut attempt = pin!(self.lock.acquire(wait, &within, at));
            let outcome = std::future::poll_fn(|cx| match attempt.as_mut().poll(cx) {
                Poll::Pending | Poll::Ready(Ok(None)) if overtaken() => Poll::Ready(None),
                outcome => outcome.map(Some),
            });
            if let Some(outcome) = outcome.await {
                break outcome?;
            }
        };
        let Some(held) = held else { return Ok(false) };
        holdings.add(&held);
        if Arc::strong_count(&acquiring) > 2 {
            held.for_each(|level| level.hold.gate.wake_all());
        }
        Ok(true)
    }

    fn holdings(&self) -> &Holdings {
        &self.owner.0.holdings
    }

    fn plain(&self) -> &Lock {
        &self.lock
    }

    fn with(&self, change: impl FnOnce(&mut Lock)) -> OwnerLock {
        self.owner.wrap(self.lock.with(change))
    }
}

/// The same lock with no owner, as a member for a multi-lock.
impl From<OwnerLock> for Lock {
    fn from(lock: OwnerLock) -> Lock {
        lock.lock
    }
}

impl fmt::Debug for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Owner").field("client", &self.0.client).finish_non_exhaustive()
    }
}
