//! The same locks for threads that may block. The owner is the OS thread, as in Java: it re-enters any lock for
//! which it has a guard.
//!
//! No runtime is needed. A call from async code fails with [`Error::BlockingInAsync`](crate::Error::BlockingInAsync); inside `spawn_blocking`
//! it is allowed.
//!
//! ```no_run
//! use redisson_lock::{Config, blocking::Client};
//!
//! let client = Client::connect(Config::from_url("redis://127.0.0.1:6379")?)?;
//! let guard = client.get_lock("lock:report").lock()?;
//! guard.check()?;
//! guard.unlock()?;
//! # Ok::<(), redisson_lock::Error>(())
//! ```

use std::ops::Deref;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::acquire::Wait;
use crate::block_on::block_on;
use crate::engine::Engine;
use crate::family::{getters, inspections, options};
use crate::holdings::Holdings;
use crate::scope::{Frame, Within};
use crate::{Attempt, Config, Finished, Held, Result, Ticket};

thread_local!(static THREAD: Rc<Holdings> = Rc::default());

/// The blocking form of [`crate::Client`].
#[derive(Clone, Debug)]
pub struct Client(crate::Client);

/// The blocking form of [`crate::Lock`].
#[derive(Clone, Debug)]
pub struct Lock(crate::Lock);

/// A lock held by this thread. Dropping it releases the lock in the background.
#[derive(Debug)]
#[must_use = "dropping the guard releases the lock"]
pub struct Guard {
    // Dropped first, so that the thread no longer keeps the hold when the guard goes.
    entry: Entry,
    guard: crate::Guard,
}

/// The thread's record of a guard.
struct Entry {
    held: Held,
    thread: Rc<Holdings>,
}

macro_rules! blocked {
    ($future:expr) => {
        block_on($future)
    };
}

/// A thread that is ending has no guards left to re-enter.
fn this_thread() -> Rc<Holdings> {
    THREAD.try_with(Rc::clone).unwrap_or_default()
}

impl Client {
    /// As [`crate::Client::connect`].
    pub fn connect(config: Config) -> Result<Client> {
        block_on(crate::Client::connect(config)).map(Client)
    }

    /// As [`crate::Client::id`].
    pub fn id(&self) -> &str {
        self.0.id()
    }

    getters!(Lock);

    /// As [`crate::Client::release`].
    pub fn release(&self, ticket: &Ticket) -> Result<()> {
        block_on(self.0.release(ticket))
    }

    /// As [`crate::Client::shutdown`].
    pub fn shutdown(&self) -> Result<()> {
        block_on(async {
            self.0.shutdown().await;
            Ok(())
        })
    }

    fn engine(&self) -> &Arc<Engine> {
        self.0.engine()
    }

    fn wrap(&self, lock: crate::Lock) -> Lock {
        Lock(lock)
    }
}

impl Lock {
    /// As [`crate::Lock::run`].
    #[track_caller]
    pub fn run<T>(&self, work: impl FnOnce(&Guard) -> T) -> Result<Finished<T>> {
        let guard = self.lock()?;
        let value = work(&guard);
        Ok(Finished::after(value, guard.unlock()))
    }

    /// As [`crate::Lock::lock`].
    #[track_caller]
    pub fn lock(&self) -> Result<Guard> {
        self.acquire(self.0.wait)?.ok_or_else(|| self.0.busy())
    }

    /// As [`crate::Lock::try_lock`].
    #[track_caller]
    pub fn try_lock(&self) -> Result<Attempt<Guard>> {
        self.try_lock_for(Duration::ZERO)
    }

    /// As [`crate::Lock::try_lock_for`].
    #[track_caller]
    pub fn try_lock_for(&self, wait: Duration) -> Result<Attempt<Guard>> {
        self.acquire(Some(wait)).map(Attempt::of)
    }

    /// Whether this thread holds the lock and can trust it.
    pub fn is_held(&self) -> bool {
        self.hold_count() > 0
    }

    /// How many guards this thread has for the lock, or zero if it is lost.
    pub fn hold_count(&self) -> usize {
        self.0.shape.as_ref().map_or(0, |shape| this_thread().count(shape))
    }

    options!();
    inspections!(blocked);

    #[track_caller]
    fn acquire(&self, wait: Option<Duration>) -> Result<Option<Guard>> {
        let thread = this_thread();
        let within = Within::Thread(&thread, Frame::current());
        let held = block_on(self.0.acquire(Wait::from_now(wait), &within, Location::caller()))?;
        Ok(held.map(|held| Guard::new(crate::Guard::new(held))))
    }

    fn plain(&self) -> &crate::Lock {
        &self.0
    }

    fn with(&self, change: impl FnOnce(&mut crate::Lock)) -> Lock {
        Lock(self.0.with(change))
    }
}

impl Guard {
    fn new(guard: crate::Guard) -> Guard {
        let entry = Entry { held: Held::clone(&guard), thread: this_thread() };
        entry.thread.add(&entry.held);
        Guard { entry, guard }
    }

    fn into_inner(self) -> crate::Guard {
        drop(self.entry);
        self.guard
    }

    /// As [`crate::Guard::unlock`].
    pub fn unlock(self) -> Result<()> {
        block_on(self.into_inner().unlock())
    }

    /// As [`crate::Guard::detach`].
    pub fn detach(self) -> Result<Ticket> {
        self.into_inner().detach()
    }

    /// As [`crate::Guard::downgrade`].
    #[track_caller]
    pub fn downgrade(self) -> Result<Guard> {
        block_on(self.into_inner().downgrade()).map(Guard::new)
    }

    /// As [`Held::reenter`].
    #[track_caller]
    pub fn reenter(&self) -> Result<Guard> {
        block_on(self.guard.reenter()).map(Guard::new)
    }

    /// As [`Held::extend`].
    pub fn extend(&self, lease: Duration) -> Result<()> {
        block_on(self.guard.extend(lease))
    }
}

impl Deref for Guard {
    type Target = Held;

    fn deref(&self) -> &Held {
        &self.guard
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.thread.remove(&self.held);
    }
}

impl std::fmt::Debug for Entry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::thread::current().id().fmt(f)
    }
}

impl From<crate::Client> for Client {
    fn from(client: crate::Client) -> Client {
        Client(client)
    }
}

/// The async form of the lock, also as a member for a multi-lock.
impl From<Lock> for crate::Lock {
    fn from(lock: Lock) -> crate::Lock {
        lock.0
    }
}
