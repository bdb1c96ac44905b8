//! What acquiring returns.

use std::ops::Deref;
use std::panic::Location;
use std::sync::Arc;

use redisson_lock_watchdog::Moment;

use crate::kind::Kind;
use crate::shape::Shape;
use crate::target::{Target, Terms};
use crate::{Error, Held, Loss, Result, Ticket};

/// A held lock. Dropping it releases the lock in the background; [`unlock`](Self::unlock) also reports a loss.
#[derive(Debug)]
#[must_use = "dropping the guard releases the lock"]
pub struct Guard(Held);

/// The result of a try.
///
/// It has no `bool` form on purpose: `if lock.try_lock().await?.is_acquired() { .. }` would release the lock
/// before the work.
#[derive(Debug)]
#[must_use = "dropping the guard releases the lock"]
pub enum Attempt<G = Guard> {
    /// The lock is held until the guard goes.
    Acquired(G),
    /// Someone else has it.
    Busy,
}

/// The result of work that ran under a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "the lock may have been lost during the work"]
pub struct Finished<T> {
    /// What the work returned.
    pub value: T,
    /// Set if the lock was lost, so that someone else may have had it during the work.
    pub lost: Option<Loss>,
}

impl<G> Attempt<G> {
    pub(crate) fn of(guard: Option<G>) -> Attempt<G> {
        guard.map_or(Attempt::Busy, Attempt::Acquired)
    }
}

impl<T> Finished<T> {
    /// The value, for callers to whom work that outlived its lock is a failure.
    ///
    /// # Errors
    /// The loss, if there was one. The work has still run.
    pub fn into_result(self) -> Result<T, Loss> {
        self.lost.map_or(Ok(self.value), Err)
    }

    pub(crate) fn after(value: T, unlocked: Result<()>) -> Finished<T> {
        Finished { value, lost: if let Err(Error::Lost { loss, .. }) = unlocked { Some(loss) } else { None } }
    }
}

impl Guard {
    pub(crate) fn new(held: Held) -> Guard {
        Guard(held)
    }

    /// Releases the lock, and waits up to `timeout` for Redis to confirm it. After that the release goes on
    /// in the background. While a clone of the [`Held`] or a nested level is alive, the release waits for it.
    ///
    /// # Errors
    /// Only [`Error::Lost`]: the hold was lost before this call, and whoever has the lock now is left alone.
    ///
    /// # Cancel safety
    /// The lock is released whether or not the future is awaited.
    pub async fn unlock(self) -> Result<()> {
        self.0.close().await
    }

    /// Stops renewal and leaves the lock to expire. Any process can end it sooner, with the ticket and
    /// [`Client::release`](crate::Client::release).
    ///
    /// # Errors
    /// [`Error::Lost`], or [`Error::Invalid`] for a re-entry, whose hold is its outer level's to end. The
    /// guard is then dropped as usual.
    pub fn detach(self) -> Result<Ticket> {
        self.check()?;
        let levels = self.levels();
        if levels.iter().any(|level| level.is_nested()) {
            return Err(Error::Invalid(format!(
                "can't detach a re-entry of {:?}: detach its outermost guard",
                self.key()
            )));
        }
        levels.iter().for_each(|level| level.hold.detach());
        Ok(Ticket::of(levels.iter().map(|level| &*level.hold)))
    }

    /// Turns a write lock into a read lock on the same terms, with no gap for another writer.
    ///
    /// # Errors
    /// [`Error::Invalid`] unless this is a write lock; [`Error::Lost`]; [`Error::Unreachable`].
    ///
    /// # Cancel safety
    /// After an error or a dropped future, neither lock is held.
    #[track_caller]
    pub fn downgrade(self) -> impl Future<Output = Result<Guard>> + Send {
        let at = Location::caller();
        async move {
            let (hold, renew_until) = (&self.first().hold, self.first().renew_until());
            if hold.target.kind != Kind::Write || !self.members().is_empty() {
                return Err(Error::Invalid(format!(
                    "only a write lock can be downgraded, and {:?} is not one",
                    self.key()
                )));
            }
            let read = Shape::One(Arc::new(Target { kind: Kind::Read, ..Target::clone(&hold.target) }));
            let renewal = renew_until.since(Moment::now());
            let terms = if renewal.is_zero() {
                Terms { lease: Some(hold.time_left()), max_hold: None, meters: hold.meters }
            } else {
                Terms { lease: None, max_hold: Some(renewal), meters: hold.meters }
            };
            let reader = self.acquire_inside(read, terms, at).await?;
            self.unlock().await.map(|()| reader)
        }
    }
}

impl Deref for Guard {
    type Target = Held;

    fn deref(&self) -> &Held {
        &self.0
    }
}
