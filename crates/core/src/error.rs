use std::sync::Arc;

use redisson_lock_transport::Failure;

use crate::ConfigError;

/// The result of a lock operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a lock operation failed. No message holds a password, and keys are shown escaped.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The wait ran out while someone else had the lock. The tries return [`Attempt::Busy`](crate::Attempt) instead.
    #[error("lock {key:?} is held by someone else")]
    Busy {
        /// The lock's key.
        key: String,
    },
    /// Redis did not answer in time, or can't serve just now. Whatever the call took is given back.
    #[error("Redis is unreachable: {0}")]
    Unreachable(Arc<str>),
    /// The hold could no longer be trusted, so someone else may have had the lock during the work.
    #[error("lock {key:?} was lost: {loss}")]
    Lost {
        /// The lock's key.
        key: String,
        /// What happened.
        loss: Loss,
    },
    /// An [`Owner`](crate::Owner) unlocked what it does not hold. Nothing was changed.
    #[error("lock {key:?} was never taken by this owner, or is already unlocked")]
    NotHeld {
        /// The lock's key.
        key: String,
    },
    /// The key holds other data, which was left alone.
    #[error("key {key:?} holds a {found} that is not a lock of this kind")]
    NotALock {
        /// The key.
        key: String,
        /// Its Redis type.
        found: String,
    },
    /// No replica acknowledged the acquire, so it was undone.
    #[error("no replica acknowledged lock {key:?} within slavesSyncTimeout, so the acquire was undone")]
    NotReplicated {
        /// The lock's key.
        key: String,
    },
    /// Redis said no, and would again: a wrong password, an ACL rule, a full `maxmemory`.
    #[error("Redis refused: {0}")]
    Refused(Arc<str>),
    /// An argument is outside its limits. Nothing was written.
    #[error("{0}")]
    Invalid(String),
    /// The configuration is wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A reader asked for the write lock, and would have waited for itself.
    #[error("can't take write lock {key:?} while holding its read lock: release that first")]
    Upgrade {
        /// The lock's key.
        key: String,
    },
    /// The holder asked again for a non-reentrant lock, or for a fenced lock inside a hold with no token.
    #[error("lock {key:?} is already held here, and can't be re-entered as this kind")]
    Reentry {
        /// The lock's key.
        key: String,
    },
    /// [`Client::shutdown`](crate::Client::shutdown) has been called.
    #[error("the client has been shut down")]
    Shutdown,
    /// The blocking API was called from async code, whose thread it would have stalled.
    #[error("a blocking lock call was made from async code: use the async API, or spawn_blocking")]
    BlockingInAsync,
}

/// Why a hold can no longer be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum Loss {
    /// The explicit lease, or `max_hold`, ran out.
    #[error("its lease ran out")]
    LeaseExpired,
    /// No renewal was confirmed in time.
    #[error("no renewal was confirmed before its lease ran out")]
    Unreachable,
    /// The key is gone: a force unlock, an eviction, a restart or a failover.
    #[error("its key was deleted")]
    Deleted,
    /// The key is someone else's now.
    #[error("it was taken over by someone else")]
    TakenOver,
    /// The client is shutting down. Renewal goes on until the guard goes, but the work should end.
    #[error("the client is shutting down")]
    Shutdown,
}

impl Error {
    /// Whether trying again later can help.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Error::Unreachable(_) | Error::NotReplicated { .. })
    }

    pub(crate) fn no_reply() -> Error {
        Error::Unreachable("no reply in time".into())
    }

    pub(crate) fn from_failure(failure: Failure) -> Error {
        const PASSING: [&str; 10] = [
            "LOADING",
            "BUSY",
            "TRYAGAIN",
            "CLUSTERDOWN",
            "MASTERDOWN",
            "READONLY",
            "NOREPLICAS",
            "MOVED",
            "ASK",
            "NOSCRIPT",
        ];
        match failure {
            Failure::NotSent(why) | Failure::Unknown(why) => Error::Unreachable(why),
            // Redis 6 wraps the word in other text.
            Failure::Refused(why) if why.split([' ', '-']).any(|word| PASSING.contains(&word)) => {
                Error::Unreachable(why)
            }
            Failure::Refused(why) | Failure::Rejected(why) => Error::Refused(why),
        }
    }
}
