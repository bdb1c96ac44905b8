//! The calls that the async, owner and blocking APIs have in common.

/// The two sides of a read/write lock. Readers share, and a writer excludes everyone else.
///
/// A writer may also read. A reader that asks to write gets [`Error::Upgrade`](crate::Error::Upgrade).
#[derive(Clone, Debug)]
pub struct ReadWriteLock<L = crate::Lock> {
    pub(crate) read: L,
    pub(crate) write: L,
}

impl<L: Clone> ReadWriteLock<L> {
    /// The read side.
    pub fn read(&self) -> L {
        self.read.clone()
    }

    /// The write side.
    pub fn write(&self) -> L {
        self.write.clone()
    }
}

/// One call for each kind of lock. `Self` has `engine()`, and `wrap` to turn a `Lock` into `$lock`.
macro_rules! getters {
    ($lock:ty) => {
        $crate::family::getters! { @single $lock;
            /// Redisson's `RLock`. Getting a lock does no I/O, and a bad name is reported when it is used.
            get_lock: Plain, true;
            /// A plain lock whose every grant comes with a rising [token](crate::Held::token).
            get_fenced_lock: Fenced, true;
            /// A lock granted in order of arrival, across processes and languages.
            get_fair_lock: Fair, true;
            /// A plain lock that polls and uses no pub/sub.
            get_spin_lock: Spin, true;
            /// A plain lock that answers re-entry with [`Error::Reentry`](crate::Error::Reentry).
            get_non_reentrant_lock: Plain, false;
            /// A fair lock that answers re-entry with [`Error::Reentry`](crate::Error::Reentry).
            get_non_reentrant_fair_lock: Fair, false;
            /// A string key taken with `SET NX PX`, to share with hand-written locks. Its waiters poll.
            get_token_lock: Token, true;
        }

        /// Redisson's `RReadWriteLock`.
        pub fn get_read_write_lock(&self, name: impl AsRef<str>) -> $crate::ReadWriteLock<$lock> {
            use $crate::{kind::Kind, shape::Shape, target::Target};
            let write = Target::named(self.engine(), Kind::Write, name.as_ref());
            let read = Target { kind: Kind::Read, ..write.clone() };
            let [read, write] = [read, write].map(|target| self.wrap($crate::Lock::new(Shape::one(target))));
            $crate::ReadWriteLock { read, write }
        }

        /// Whichever is free of the plain locks `name:0` to `name:{segments - 1}`, from 1 to 1024 of them.
        /// [`Held::segment`](crate::Held::segment) says which.
        pub fn get_segmented_lock(&self, name: impl AsRef<str>, segments: usize) -> $lock {
            self.wrap($crate::Lock::segmented(self.engine(), name.as_ref(), segments))
        }

        /// All of `locks` or none. They may be of any kind and client, in any order, with repeats. The options
        /// that count are the multi-lock's, not its members'.
        pub fn get_multi_lock<L: Into<$crate::Lock>>(&self, locks: impl IntoIterator<Item = L>) -> $lock {
            let members = locks.into_iter().map(|lock| lock.into().shape);
            self.wrap($crate::Lock::new($crate::shape::Shape::all(members)))
        }

        /// A majority of `locks`, each from a client of its own independent server.
        pub fn get_red_lock<L: Into<$crate::Lock>>(&self, locks: impl IntoIterator<Item = L>) -> $lock {
            let members = locks.into_iter().map(|lock| lock.into().shape);
            self.wrap($crate::Lock::new($crate::shape::Shape::majority(members)))
        }
    };
    (@single $lock:ty; $($(#[$doc:meta])* $name:ident: $kind:ident, $reentrant:literal;)+) => {$(
        $(#[$doc])*
        pub fn $name(&self, name: impl AsRef<str>) -> $lock {
            let mut target = $crate::target::Target::named(self.engine(), $crate::kind::Kind::$kind, name.as_ref());
            target.reentrant = $reentrant;
            self.wrap($crate::Lock::new($crate::shape::Shape::one(target)))
        }
    )+};
}

/// A lock's options and keys. `Self` has `plain()`, its `Lock`, and `with` to change a copy of that.
macro_rules! options {
    () => {
        /// Limits the wait of `lock` and `run`, which then fail with [`Error::Busy`](crate::Error::Busy).
        /// Zero tries once. The attempt in flight may take up to 500 ms more.
        #[must_use]
        pub fn wait(&self, wait: std::time::Duration) -> Self {
            self.with(|lock| lock.wait = Some(wait))
        }

        /// Holds for a fixed time, from 1 ms to 366 days, in place of the watchdog's renewal.
        #[must_use]
        pub fn lease(&self, lease: std::time::Duration) -> Self {
            self.with(|lock| lock.terms.lease = Some(lease))
        }

        /// Lets a hold last no longer than this, so that stuck work can't keep the lock for ever. Unlike a
        /// lease, the lock still frees within one watchdog timeout if the process dies.
        #[must_use]
        pub fn max_hold(&self, limit: std::time::Duration) -> Self {
            self.with(|lock| lock.terms.max_hold = Some(limit))
        }

        /// Sets the `group` label of this lock's metrics.
        #[must_use]
        pub fn group(&self, group: &'static str) -> Self {
            self.with(|lock| lock.terms.meters = $crate::observe::Meters::of_group(group))
        }

        /// Narrows a segmented lock to the `wanted` segments, such as those that still have stock.
        #[must_use]
        pub fn segments(&self, wanted: impl IntoIterator<Item = usize>) -> Self {
            self.with(|lock| lock.shape = lock.shape.clone().and_then(|shape| shape.narrowed(wanted.into_iter())))
        }

        /// The key in Redis, after the name mapper. For a lock over several keys, the first.
        pub fn key(&self) -> &str {
            self.plain().shape.as_ref().map_or("", |shape| &shape.first().key)
        }
    };
}

/// The calls that need no hold. `$run` is a macro that turns a future into its result.
macro_rules! inspections {
    ($run:ident $($async:ident)?) => {
        /// Whether anyone holds the lock. A lock over several keys counts as held if too few of them are free.
        ///
        /// # Errors
        /// [`Error::NotALock`](crate::Error::NotALock), or [`Error::Unreachable`](crate::Error::Unreachable)
        /// after `timeout`. The other inspections fail likewise.
        pub $($async)? fn is_locked(&self) -> $crate::Result<bool> {
            $run!($crate::inspect::is_locked(&self.plain().shape))
        }

        /// Who holds the lock, or one of those who do.
        pub $($async)? fn holder(&self) -> $crate::Result<Option<$crate::Holder>> {
            $run!($crate::inspect::all_holders(&self.plain().shape)).map(|holders| holders.into_iter().next())
        }

        /// Every reader of a read lock, or the holders of a lock's several keys.
        pub $($async)? fn holders(&self) -> $crate::Result<Vec<$crate::Holder>> {
            $run!($crate::inspect::all_holders(&self.plain().shape))
        }

        /// How long the lock has left unless it is renewed: `None` if it is free, `Duration::MAX` with no TTL.
        pub $($async)? fn remaining_ttl(&self) -> $crate::Result<Option<std::time::Duration>> {
            $run!($crate::inspect::remaining_ttl(&self.plain().shape))
        }

        /// The last token that a fenced lock gave to anyone, or zero. A holder uses
        /// [`Held::token`](crate::Held::token).
        pub $($async)? fn last_token(&self) -> $crate::Result<u64> {
            $run!($crate::inspect::last_token(&self.plain().shape))
        }

        /// Deletes the lock whoever holds it, wakes the waiters, and says whether it was held. The holder
        /// learns of it only at its next renewal. Other data under the name is refused, not deleted.
        ///
        /// It is sent once. After an error or a dropped future it may or may not have taken effect.
        pub $($async)? fn force_unlock(&self) -> $crate::Result<bool> {
            $run!($crate::inspect::force_unlock(&self.plain().shape))
        }
    };
}

macro_rules! awaited {
    ($future:expr) => {
        $future.await
    };
}

pub(crate) use {awaited, getters, inspections, options};
