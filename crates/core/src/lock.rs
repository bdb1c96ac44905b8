//! The async lock.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use crate::acquire::{Request, Wait};
use crate::engine::Engine;
use crate::family::{awaited, inspections, options};
use crate::kind::Kind;
use crate::scope::{Frame, SCOPE, Within};
use crate::shape::{Blueprint, Shape};
use crate::target::{Target, Terms};
use crate::{Attempt, Error, Finished, Guard, Held, Result, group};

pub(crate) type Caller = &'static Location<'static>;

/// A lock of any kind, with its options. It is only a name: cloning it shares no hold.
///
/// Two acquisitions overlap only if one encloses the other: inside [`run`](Self::run) or [`Held::scope`], or
/// through [`Held::reenter`]. Asking again while merely holding a guard waits for that guard.
#[derive(Clone)]
pub struct Lock {
    pub(crate) shape: Blueprint,
    pub(crate) terms: Terms,
    pub(crate) wait: Option<Duration>,
}

impl Lock {
    /// Takes the lock, runs `work` and releases it. Code that `work` awaits re-enters this lock, however deep.
    ///
    /// The work is left to finish if the lock is lost, because a payment dropped between the charge and its
    /// record is charged again. Call [`Held::check`] before each step that needs the lock.
    ///
    /// ```no_run
    /// # async fn charge() -> redisson_lock::Result<()> { Ok(()) }
    /// # async fn example(client: redisson_lock::Client) -> redisson_lock::Result<()> {
    /// let lock = client.get_lock("lock:deduct:42").wait(std::time::Duration::from_secs(3));
    /// let done = lock.run(|held| async move {
    ///     held.check()?;
    ///     charge().await
    /// }).await?;
    /// if let Some(loss) = done.lost {
    ///     eprintln!("the charge may have overlapped another: {loss}");
    /// }
    /// done.value
    /// # }
    /// ```
    ///
    /// # Errors
    /// As [`lock`](Self::lock). An error means that the work never started.
    ///
    /// # Cancel safety
    /// Dropping the future drops the work and then releases the lock.
    #[track_caller]
    pub fn run<W, F>(&self, work: W) -> impl Future<Output = Result<Finished<F::Output>>> + use<'_, W, F>
    where
        W: FnOnce(Held) -> F,
        F: Future,
    {
        self.run_at(work, Location::caller())
    }

    /// As [`run`](Self::run), but drops the work as soon as the lock is lost, and the value is then `None`.
    /// It suits a leader's loop.
    #[track_caller]
    pub fn run_until_lost<W, F>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<Finished<Option<F::Output>>>> + use<'_, W, F>
    where
        W: FnOnce(Held) -> F,
        F: Future,
    {
        let until_lost = |held: Held| async move {
            tokio::select! {
                biased;
                _ = held.lost() => None,
                value = work(held.clone()) => Some(value),
            }
        };
        self.run_at(until_lost, Location::caller())
    }

    async fn run_at<F: Future>(&self, work: impl FnOnce(Held) -> F, at: Caller) -> Result<Finished<F::Output>> {
        let guard = self.lock_at(at).await?;
        let held = Held::clone(&guard);
        let value = SCOPE.scope(Frame::inside_current(held.clone()), async { work(held).await }).await;
        Ok(Finished::after(value, guard.unlock().await))
    }

    /// Waits for the lock, without limit unless [`wait`](Self::wait) sets one.
    ///
    /// # Errors
    /// [`Error::Busy`] when the wait runs out. [`Error::Unreachable`] if Redis was not answering then, or, with no
    /// limit, if it never answered in `retryAttempts` delays. [`Error::Lost`] on re-entering a lost hold.
    /// [`Error::Invalid`], [`Error::NotALock`], [`Error::Refused`] and the rest, as each says.
    ///
    /// # Cancel safety
    /// A dropped future leaves its queue, and a grant that is on its way is released.
    #[track_caller]
    pub fn lock(&self) -> impl Future<Output = Result<Guard>> + Send + use<'_> {
        self.lock_at(Location::caller())
    }

    async fn lock_at(&self, at: Caller) -> Result<Guard> {
        let held = self.acquire(Wait::from_now(self.wait), &Within::Scope(Frame::current()), at).await?;
        held.map(Guard::new).ok_or_else(|| self.busy())
    }

    /// Takes the lock if it is free. It answers within `timeout`.
    ///
    /// # Errors
    /// As [`lock`](Self::lock), but a busy lock is no error. It is as safe to cancel.
    #[track_caller]
    pub fn try_lock(&self) -> impl Future<Output = Result<Attempt>> + Send + use<'_> {
        self.try_lock_for(Duration::ZERO)
    }

    /// Waits up to `wait` for the lock. The attempt in flight may take up to 500 ms more.
    ///
    /// # Errors
    /// As [`lock`](Self::lock), but a busy lock is no error. It is as safe to cancel.
    #[track_caller]
    pub fn try_lock_for(&self, wait: Duration) -> impl Future<Output = Result<Attempt>> + Send + use<'_> {
        let at = Location::caller();
        async move {
            let held = self.acquire(Wait::from_now(Some(wait)), &Within::Scope(Frame::current()), at).await?;
            Ok(Attempt::of(held.map(Guard::new)))
        }
    }

    options!();
    inspections!(awaited async);

    pub(crate) fn new(shape: Blueprint) -> Lock {
        Lock { shape, terms: Terms::default(), wait: None }
    }

    pub(crate) fn segmented(engine: &Arc<Engine>, name: &str, segments: usize) -> Lock {
        if name.is_empty() {
            return Lock::new(Shape::one(Target::named(engine, Kind::Plain, name)));
        }
        Lock::new(Shape::segments(segments, |index| Target {
            segment: u16::try_from(index).ok(),
            ..Target::named(engine, Kind::Plain, &format!("{name}:{index}"))
        }))
    }

    pub(crate) async fn acquire(&self, wait: Wait, within: &Within<'_>, at: Caller) -> Result<Option<Held>> {
        self.terms.validate()?;
        group::acquire(Shape::checked(&self.shape)?, Request { terms: &self.terms, wait, within, at }).await
    }

    pub(crate) fn busy(&self) -> Error {
        Error::Busy { key: self.key().to_owned() }
    }

    fn plain(&self) -> &Lock {
        self
    }

    pub(crate) fn with(&self, change: impl FnOnce(&mut Lock)) -> Lock {
        let mut lock = self.clone();
        change(&mut lock);
        lock
    }
}

impl From<&Lock> for Lock {
    fn from(lock: &Lock) -> Lock {
        lock.clone()
    }
}

impl fmt::Debug for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Lock");
        fields
            .field("key", &self.key())
            .field("wait", &self.wait)
            .field("lease", &self.terms.lease)
            .finish_non_exhaustive()
    }
}
