//! What a run writes down. Every time is read from one clock, and counts from the start of the run.

use std::ops::Range;
use std::time::Duration;

use crate::Language;

/// The `lockWatchdogTimeout` of every peer, and the longest lease.
pub const WATCHDOG: Duration = Duration::from_secs(2);
/// The `fairLockWaitTimeout` of every peer, and the wait of every fair waiter.
pub const FAIR_WAIT: Duration = Duration::from_secs(3);

/// Everything that the checker sees.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// What the owners did.
    pub rounds: Vec<Round>,
    /// What was done to them.
    pub faults: Vec<Fault>,
    /// When the machine was too busy to pass a message on promptly.
    pub stalls: Vec<Range<Duration>>,
    /// What stayed in Redis after the last round, once every lease had had time to end.
    pub leftovers: Vec<Leftover>,
}

/// A way to take a lock. `Read` and `Write` share a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// The reentrant lock.
    Plain,
    /// The fenced lock.
    Fenced,
    /// The fair lock.
    Fair,
    /// The read side of the read/write lock.
    Read,
    /// Its write side.
    Write,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 5] = [Self::Plain, Self::Fenced, Self::Fair, Self::Read, Self::Write];

    /// The name of the lock that is taken this way.
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "history:plain",
            Self::Fenced => "history:fenced",
            Self::Fair => "history:fair",
            Self::Read | Self::Write => "history:rw",
        }
    }

    /// What the peer protocol calls it.
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Plain => "lock",
            Self::Fenced => "fenced",
            Self::Fair => "fair",
            Self::Read => "read",
            Self::Write => "write",
        }
    }
}

/// One owner's visit to one lock, from its first request to its last unlock.
#[derive(Clone, Debug)]
pub struct Round {
    /// The peer's number, which a restart keeps.
    pub peer: usize,
    /// The peer's language.
    pub language: Language,
    /// The owner's number.
    pub owner: u64,
    /// How it takes the lock.
    pub kind: Kind,
    /// How long the outermost acquire may wait.
    pub wait: Duration,
    /// The lease of the outermost acquire, or none for the watchdog.
    pub lease: Option<Duration>,
    /// Its calls, one after another.
    pub calls: Vec<Call>,
    /// When the peer's `lost` event was read.
    pub lost: Option<Duration>,
}

/// A request, which took effect at some time between `sent` and `answered`.
#[derive(Clone, Debug)]
pub struct Call {
    /// Just before it was written.
    pub sent: Duration,
    /// Just after its answer was read.
    pub answered: Duration,
    /// What came of it.
    pub outcome: Outcome,
}

/// What came of a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// An acquire or a re-entry succeeded.
    Granted,
    /// An acquire's wait ran out.
    Busy,
    /// An acquire was abandoned.
    Cancelled,
    /// The hold count that the peer reports. Zero says that the hold is gone.
    Count(u32),
    /// The hold's fencing token.
    Token(u64),
    /// A look at Redis itself: this peer's fields in the lock's hash, with their counts.
    Fields(Vec<(String, u32)>),
    /// A look at Redis itself: the fair lock's queue.
    Queue(Vec<Place>),
    /// An unlock succeeded.
    Unlocked,
    /// An unlock found the hold gone.
    NotHeld,
    /// A Java owner turned out to have a hold that it did not know of.
    Orphan,
    /// Any other error.
    Failed(String),
    /// The peer ended without an answer.
    Gone,
    /// No answer came.
    Silent,
}

/// An entry of the fair queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The waiter's field.
    pub field: String,
    /// Its deadline, less what the waiters ahead take off it as they leave.
    pub deadline: Duration,
}

/// A fault, from just before it began until it was mended.
#[derive(Clone, Debug)]
pub struct Fault {
    /// What was done.
    pub kind: FaultKind,
    /// To whom.
    pub target: Target,
    /// When it began.
    pub from: Duration,
    /// When it was over.
    pub until: Duration,
}

/// Whom a fault touches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// One peer, or its connections.
    Peer(usize),
    /// The servers of these locks.
    Locks(Vec<&'static str>),
}

/// The faults. The first nine happen to a peer, and the others to servers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FaultKind {
    /// Its connections are closed.
    Cut,
    /// Its messages are slow.
    Delay,
    /// Its connections are closed, and new ones refused.
    Outage,
    /// Nothing is delivered for a while, and then everything is.
    Silence,
    /// The same for its open connections only.
    SilenceOpen,
    /// Redis runs a request, and the connection closes in place of the reply.
    LoseReply,
    /// One request arrives late, even if its connection has been given up.
    HoldRequest,
    /// Its process stands still.
    Pause,
    /// Its process is killed, and another started.
    Kill,
    /// The servers forget their scripts.
    ScriptFlush,
    /// A master stands still, too briefly for a failover.
    FreezeMaster,
    /// The only replica stands still.
    FreezeReplica,
    /// The only server starts again, empty.
    Restart,
    /// A master is killed, and its replica takes over.
    KillMaster,
    /// A cluster's master hands over to its replica in an orderly way.
    Handover,
    /// A replica is promoted while the old master still takes writes.
    Promote,
    /// A master stands still until it has been replaced, then wakes up.
    Depose,
    /// A lock's slot moves to another shard, slowly.
    Reshard,
}

impl FaultKind {
    /// Whether Redis can forget a write that it has confirmed.
    pub(super) fn forgets(self) -> bool {
        matches!(self, Self::Restart | Self::Promote | Self::Depose)
    }

    /// Whether it can keep a renewal from Redis for long. A hold must outlive the others.
    pub(super) fn starves(self) -> bool {
        !matches!(self, Self::Cut | Self::ScriptFlush | Self::FreezeReplica | Self::Handover | Self::Reshard)
    }
}

impl Fault {
    pub(super) fn touches(&self, round: &Round) -> bool {
        match &self.target {
            Target::Peer(peer) => *peer == round.peer,
            Target::Locks(names) => names.contains(&round.kind.name()),
        }
    }

    /// Whether the fault, or the watchdog timeout that follows it, falls between these times.
    pub(super) fn reaches(&self, from: Duration, until: Duration) -> bool {
        self.from <= until && from <= self.until + WATCHDOG
    }
}

/// A key, or one member of it, that outlived the run.
#[derive(Clone, Debug)]
pub struct Leftover {
    /// The key.
    pub key: String,
    /// The hash field or queue entry, if the key has those.
    pub member: String,
    /// The language of the client that it names, if it names one.
    pub language: Option<Language>,
    /// Whether that client was killed.
    pub killed: bool,
}

impl Leftover {
    /// Whether it is a place in the fair queue, which has no TTL.
    pub(super) fn is_queued(&self) -> bool {
        self.key.starts_with("redisson_lock_queue") || self.key.starts_with("redisson_lock_timeout")
    }
}
