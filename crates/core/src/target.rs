//! One key of one client, and the terms on which it is asked for.

use std::sync::Arc;
use std::time::Duration;

use bytestring::ByteString;
use redisson_lock_transport::{Reply, slot};
use redisson_lock_watchdog::Moment;

use crate::engine::Engine;
use crate::kind::Kind;
use crate::observe::Meters;
use crate::{Error, Loss, Result};

/// The longest key, in bytes.
const MAX_KEY: usize = 64 * 1024;
const MIN_LEASE: Duration = Duration::from_millis(1);
const MAX_LEASE: Duration = Duration::from_secs(366 * 24 * 3600);

#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) engine: Arc<Engine>,
    /// Empty if the name was, even under a name mapper.
    pub(crate) key: ByteString,
    pub(crate) slot: u16,
    pub(crate) kind: Kind,
    pub(crate) reentrant: bool,
    pub(crate) segment: Option<u16>,
}

impl Target {
    pub(crate) fn named(engine: &Arc<Engine>, kind: Kind, name: &str) -> Target {
        let key = if name.is_empty() { "".into() } else { engine.settings.name_mapper.map(name) };
        Target::at(engine, kind, &key)
    }

    pub(crate) fn at(engine: &Arc<Engine>, kind: Kind, key: &str) -> Target {
        let slot = if engine.router.is_cluster() { slot(key.as_bytes()) } else { 0 };
        Target { engine: engine.clone(), key: key.into(), slot, kind, reentrant: true, segment: None }
    }

    /// Whether the other is the same key in the same client.
    pub(crate) fn shares_key(&self, other: &Target) -> bool {
        self.key == other.key && Arc::ptr_eq(&self.engine, &other.engine)
    }

    /// Whether a hold of one is a hold of the other.
    pub(crate) fn is_same(&self, other: &Target) -> bool {
        self.kind.class() == other.kind.class() && self.shares_key(other)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let problem = if self.key.is_empty() {
            "a lock's name can't be empty".to_owned()
        } else if self.key.len() > MAX_KEY {
            format!("a lock's key is at most {MAX_KEY} bytes long, and this one has {}", self.key.len())
        } else if self.engine.router.is_cluster()
            && self.kind != Kind::Token
            && self.key.contains(['{', '}'])
            && slot(&self.channel(None)) != self.slot
        {
            format!(
                "the braces in {:?} are not a hash tag, so in a cluster the lock's key and channel would be in \
                 different slots: use a whole {{tag}} or no braces",
                self.key
            )
        } else {
            return Ok(());
        };
        Err(Error::Invalid(problem))
    }

    pub(crate) fn lost(&self, loss: Loss) -> Error {
        Error::Lost { key: self.key.to_string(), loss }
    }

    pub(crate) fn not_a_lock(&self, reply: &Reply) -> Error {
        Error::NotALock { key: self.key.to_string(), found: reply.value.as_str().unwrap_or("value").to_owned() }
    }
}

/// The options of a lock that shape its holds.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub(crate) lease: Option<Duration>,
    pub(crate) max_hold: Option<Duration>,
    pub(crate) meters: &'static Meters,
}

impl Default for Terms {
    fn default() -> Terms {
        Terms { lease: None, max_hold: None, meters: Meters::default_group() }
    }
}

impl Terms {
    pub(crate) fn validate(&self) -> Result<()> {
        self.lease.map_or(Ok(()), |lease| check_lease("a lease", lease))?;
        self.max_hold.map_or(Ok(()), |limit| check_lease("max_hold", limit))
    }

    /// What a level that begins at `start` needs of its hold.
    pub(crate) fn need(&self, start: Moment) -> Need {
        let limit = self.max_hold.map_or(Moment::NEVER, |limit| start + limit);
        match self.lease {
            Some(lease) => Need { lease_end: (start + lease).min(limit), renew_until: Moment::PAST },
            None => Need { lease_end: Moment::PAST, renew_until: limit },
        }
    }
}

/// How long a level needs its hold to last.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    /// The end of an explicit lease, which outlasts the level.
    pub(crate) lease_end: Moment,
    /// How long to renew while the level lives.
    pub(crate) renew_until: Moment,
}

pub(crate) fn check_lease(what: &str, lease: Duration) -> Result<()> {
    if (MIN_LEASE..=MAX_LEASE).contains(&lease) {
        return Ok(());
    }
    Err(Error::Invalid(format!("{what} must be from 1 ms to 366 days, not {lease:?}")))
}
