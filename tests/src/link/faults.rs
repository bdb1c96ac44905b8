//! What a test can do to a link's connections.

use std::sync::Arc;
use std::time::Duration;

use super::state::{Action, Connection, Shared, Snare, State};
use crate::{eventually, eventually_async};

/// Which connections a fault applies to.
#[derive(Clone, Copy, Debug)]
pub enum Role {
    /// All of them.
    Any,
    /// Those whose client name ends in `:` and this. The library names its connections `...:UUID:ROLE`.
    Named(&'static str),
    /// Those that have sent `SUBSCRIBE` or `SSUBSCRIBE`.
    Subscriber,
    /// Those that have not.
    NotSubscriber,
}

/// The message that springs a [`Trap`].
#[derive(Clone, Debug)]
pub enum Next {
    /// The next request that contains these bytes. The server doesn't get it.
    Request(Vec<u8>),
    /// The next reply or pushed message that contains these bytes.
    Reply(Vec<u8>),
    /// The first reply after the next request that contains these bytes. The server acts on that request.
    ///
    /// Take one lock beforehand, or the reply caught may be `NOSCRIPT`.
    ReplyTo(Vec<u8>),
}

impl Next {
    /// Makes a [`Next::Request`].
    pub fn request(bytes: impl AsRef<[u8]>) -> Self {
        Self::Request(bytes.as_ref().to_vec())
    }

    /// Makes a [`Next::Reply`].
    pub fn reply(bytes: impl AsRef<[u8]>) -> Self {
        Self::Reply(bytes.as_ref().to_vec())
    }

    /// Makes a [`Next::ReplyTo`].
    pub fn reply_to(bytes: impl AsRef<[u8]>) -> Self {
        Self::ReplyTo(bytes.as_ref().to_vec())
    }
}

/// The faults of all of a link's connections, or of those in one [`Role`].
#[derive(Clone)]
pub struct Faults {
    pub(super) shared: Arc<Shared>,
    pub(super) role: Role,
}

impl Faults {
    /// Delays every message by `one_way`, in each direction. Messages in flight overlap, as on a long wire.
    pub fn delay(&self, one_way: Duration) {
        self.shared.change(|state| state.delays.push((self.role, one_way)));
    }

    /// Holds a message back until [`Trap::release`]. It is then delivered even if its sender has hung up.
    #[must_use = "the message stays held until the trap is released"]
    pub fn hold(&self, next: Next) -> Trap {
        self.arm(next, Action::Hold)
    }

    /// Drops a message, and all that follows it in the same direction. The connection stays open.
    pub fn lose(&self, next: Next) -> Trap {
        self.arm(next, Action::Lose)
    }

    /// Drops a message and closes its connection.
    pub fn cut_at(&self, next: Next) -> Trap {
        self.arm(next, Action::Cut)
    }

    /// Only notes that a message came.
    #[must_use = "the trap tells when the message came"]
    pub fn watch(&self, next: Next) -> Trap {
        self.arm(next, Action::Watch)
    }

    /// Closes the open connections, dropping whatever they had yet to deliver. Returns how many there were.
    pub fn cut(&self) -> usize {
        self.shared.change(|state| self.ids(state).into_iter().map(|id| state.close(id)).count())
    }

    /// Makes the open connections deliver nothing until the link heals. New ones work. Returns how many there were.
    pub fn silence_open(&self) -> usize {
        let mut state = self.shared.state.lock();
        state.connections.values_mut().filter(|it| it.has(self.role)).map(|it| it.silent = true).count()
    }

    /// Makes open and new connections deliver nothing until the link heals.
    pub fn silence(&self) {
        self.shared.change(|state| state.silenced.push(self.role));
    }

    /// The client name of each open connection, empty where it has none.
    pub fn connections(&self) -> Vec<String> {
        let state = self.shared.state.lock();
        state.connections.values().filter(|it| it.has(self.role)).map(Connection::name).collect()
    }

    fn ids(&self, state: &State) -> Vec<u64> {
        state.connections.iter().filter(|(_, it)| it.has(self.role)).map(|(&id, _)| id).collect()
    }

    fn arm(&self, next: Next, action: Action) -> Trap {
        let snare = Arc::new(Snare::new(self.role, next, action));
        self.shared.change(|state| state.armed.push(snare.clone()));
        Trap { shared: self.shared.clone(), snare }
    }
}

/// A fault that waits for one message. It stays in force when this handle is dropped.
pub struct Trap {
    shared: Arc<Shared>,
    snare: Arc<Snare>,
}

impl Trap {
    /// Whether the message has come.
    pub fn is_sprung(&self) -> bool {
        self.sprung_at().is_some()
    }

    /// When the message reached the link.
    pub fn sprung_at(&self) -> Option<std::time::Instant> {
        self.snare.sprung.get().copied()
    }

    /// Waits for the message.
    #[track_caller]
    pub fn wait(&self) {
        eventually("the trap springs", || self.is_sprung());
    }

    /// [`wait`](Self::wait) that lets the caller's runtime go on.
    pub async fn wait_async(&self) {
        eventually_async("the trap springs", || self.is_sprung()).await;
    }

    /// Delivers the held message, or disarms a trap that has not sprung.
    pub fn release(&self) {
        self.shared.change(|state| state.forget(&self.snare));
    }
}
