//! The kinds of lock: their names in Redis and their steps. Everything else is shared by all kinds.

use std::time::Duration;

use bytes::Bytes;
use redisson_lock_lua::{Op, names};
use redisson_lock_transport::Step;
use serde::{Deserialize, Serialize};

use crate::target::Target;

/// A read hold has a key for each level of re-entry. One is enough to keep it, so deep ones go without.
const MAX_HOLD_KEYS: usize = 64;
/// A queued fair waiter renews its place about once a second, so less than this would evict live ones.
const LEAST_ALLOWANCE: Duration = Duration::from_secs(3);

/// Tickets store these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Plain,
    Fenced,
    Spin,
    Fair,
    Read,
    Write,
    Token,
}

impl Kind {
    /// Kinds of one class have the same field in Redis, and so re-enter each other.
    pub(crate) fn class(self) -> Kind {
        match self {
            Kind::Fenced | Kind::Spin | Kind::Fair => Kind::Plain,
            other => other,
        }
    }

    /// Kinds of one family are woken by the same message, and so queue together.
    pub(crate) fn family(self) -> Kind {
        match self {
            Kind::Fenced => Kind::Plain,
            Kind::Read => Kind::Write,
            other => other,
        }
    }

    pub(crate) fn is_shared(self) -> bool {
        self == Kind::Read
    }

    /// Whether waiters get no message.
    pub(crate) fn polls(self) -> bool {
        matches!(self, Kind::Spin | Kind::Token)
    }

    /// Whether a release may go straight to the next local waiter.
    pub(crate) fn hands_over(self) -> bool {
        !matches!(self, Kind::Fair | Kind::Read)
    }

    pub(crate) fn owner_suffix(self) -> &'static str {
        if self == Kind::Write { ":write" } else { "" }
    }
}

/// How to release.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Manner {
    Announced,
    /// The next holder's acquire is in the same call, so waiters are counted but not woken.
    Quiet,
    /// Only the lock's own key, for when Redis refuses the others.
    Bare,
}

/// Rounds up: a TTL must not be shorter than what the hold trusts.
fn millis(duration: Duration) -> Bytes {
    number(duration.as_nanos().div_ceil(1_000_000) as u64)
}

fn number(number: impl itoa::Integer) -> Bytes {
    Bytes::copy_from_slice(itoa::Buffer::new().format(number).as_bytes())
}

fn text(text: &'static str) -> Bytes {
    Bytes::from_static(text.as_bytes())
}

impl Target {
    fn step(&self, op: Op) -> Step {
        Step::new(op, self.slot, self.key.clone().into_bytes())
    }

    /// One of the [`names`] that come from the key.
    fn derived(&self, name: fn(&[u8]) -> Vec<u8>) -> Bytes {
        name(self.key.as_bytes()).into()
    }

    /// Where releases are announced. A fair waiter has its own channel.
    pub(crate) fn channel(&self, fair_waiter: Option<&[u8]>) -> Bytes {
        match fair_waiter {
            Some(waiter) => names::fair_channel(self.key.as_bytes(), waiter).into(),
            None if self.kind.family() == Kind::Write => self.derived(names::read_write_channel),
            None => self.derived(names::channel),
        }
    }

    /// The keys of a read hold's first `levels` levels. Other kinds have none.
    pub(crate) fn hold_keys(&self, owner: &[u8], levels: usize) -> impl Iterator<Item = Bytes> {
        let levels = if self.kind == Kind::Read { levels.min(MAX_HOLD_KEYS) } else { 0 };
        (1..=levels).map(move |level| names::read_hold(self.key.as_bytes(), owner, level).into())
    }

    pub(crate) fn fair_allowance(&self) -> Duration {
        self.engine.settings.fair_wait_timeout.max(LEAST_ALLOWANCE)
    }

    fn fair_step(&self, op: Op, owner: &Bytes) -> Step {
        let keys = [self.derived(names::queue), self.derived(names::deadlines)];
        self.step(op).keys(keys).arg(owner.clone()).arg(millis(self.fair_allowance()))
    }

    /// `queue` lets a fair waiter join the queue. `writer` is the write hold of a reader that has one.
    pub(crate) fn acquire_step(&self, owner: &Bytes, ttl: Duration, queue: bool, writer: Option<&Bytes>) -> Step {
        let simple = |step: Step| {
            step.arg(owner.clone()).arg((ttl != self.engine.settings.watchdog_timeout).then(|| millis(ttl)))
        };
        let step = match self.kind {
            Kind::Plain | Kind::Spin => simple(self.step(Op::Acquire)),
            Kind::Fenced => simple(self.step(Op::AcquireFenced).keys([self.token_counter()])),
            Kind::Write => simple(self.step(Op::AcquireWrite)),
            Kind::Token => simple(self.step(Op::AcquireToken)),
            Kind::Fair => self.fair_step(Op::AcquireFair, owner).arg(millis(ttl)).arg(number(u8::from(queue))),
            Kind::Read => {
                let step = self.step(Op::AcquireRead).keys(self.hold_keys(owner, 1));
                step.arg(owner.clone()).arg(millis(ttl)).arg(writer.cloned())
            }
        };
        step.replicated()
    }

    /// Confirms a hold, raises its TTL, and perhaps sets its `count`. `levels` is the most that it has had.
    pub(crate) fn keep_step(&self, owner: &Bytes, ttl: Duration, count: Option<usize>, levels: usize) -> Step {
        if self.kind == Kind::Token {
            return self.step(Op::KeepToken).arg(owner.clone()).arg(millis(ttl));
        }
        self.step(Op::Keep)
            .keys(self.hold_keys(owner, levels))
            .arg(owner.clone())
            .arg(millis(ttl))
            .arg(count.map(number))
    }

    /// Releases a hold, undoes an acquire or leaves a fair queue.
    pub(crate) fn release_step(&self, owner: &Bytes, manner: Manner, levels: usize) -> Step {
        let quiet = (manner == Manner::Quiet).then(|| text("q"));
        let levels = if manner == Manner::Bare { 0 } else { levels };
        match self.kind {
            Kind::Fair if manner != Manner::Bare => self.fair_step(Op::ReleaseFair, owner),
            Kind::Plain | Kind::Fenced | Kind::Fair => self.step(Op::Release).arg(owner.clone()).arg(quiet),
            Kind::Spin => self.step(Op::Release).arg(owner.clone()).arg(text("s")),
            Kind::Write => self.step(Op::ReleaseWrite).arg(owner.clone()).arg(quiet),
            Kind::Read => self.step(Op::ReleaseRead).keys(self.hold_keys(owner, levels)).arg(owner.clone()),
            Kind::Token => self.step(Op::ReleaseToken).arg(owner.clone()),
        }
    }

    pub(crate) fn force_unlock_step(&self) -> Step {
        let form = match self.kind {
            Kind::Read => "read",
            Kind::Write => "write",
            Kind::Token => "string",
            _ => "hash",
        };
        let queue = (self.kind == Kind::Fair).then(|| self.derived(names::queue));
        self.step(Op::ForceUnlock).keys(queue).arg(text(form))
    }

    pub(crate) fn inspect_step(&self) -> Step {
        self.step(Op::Inspect).arg(text(if self.kind == Kind::Token { "string" } else { "hash" }))
    }

    fn token_counter(&self) -> Bytes {
        self.derived(names::token_counter)
    }

    pub(crate) fn last_token_step(&self) -> Step {
        Step::new(Op::Inspect, self.slot, self.token_counter()).arg(text("string"))
    }

    /// Clears out those of `readers` that are dead. `probe` allows the test that Java's readers need.
    pub(crate) fn sweep_step(&self, readers: &[&str], probe: bool) -> Step {
        let hold_keys = readers.iter().flat_map(|reader| self.hold_keys(reader.as_bytes(), 1));
        let step = self.step(Op::SweepReaders).keys([self.derived(names::reader_probe)]).keys(hold_keys);
        let step = step.arg(number(u8::from(probe))).arg(text(names::ID_MARK));
        readers.iter().fold(step, |step, reader| step.arg(Bytes::copy_from_slice(reader.as_bytes())))
    }
}
