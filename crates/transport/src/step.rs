use std::sync::{Arc, Weak};

use bytes::Bytes;
use redisson_lock_lua::Op;
use smallvec::SmallVec;

use crate::{Failure, Value};

/// One operation of the script on one lock.
///
/// Its callback runs exactly once, on the lane's task, or with [`Failure::Unknown`] if the step is dropped.
pub struct Step {
    pub(crate) op: Op,
    pub(crate) slot: u16,
    pub(crate) keys: SmallVec<[Bytes; 1]>,
    pub(crate) args: SmallVec<[Bytes; 2]>,
    pub(crate) replicate: bool,
    /// How often Redis has turned the step away without running it.
    pub(crate) hops: u8,
    /// Shares its script call with no other step.
    pub(crate) alone: bool,
    /// Follows an `ASK` redirection.
    pub(crate) asking: bool,
    /// Dropped when the step is written.
    pub(crate) unsent: Option<Arc<()>>,
    done: Option<Callback>,
}

type Callback = Box<dyn FnOnce(Result<Reply, Failure>) + Send>;

/// Tells whether a step has yet to be written. The default one has no step.
#[derive(Default)]
pub struct Queued(Weak<()>);

impl Queued {
    /// Whether the step has been neither written nor failed.
    pub fn is_waiting(&self) -> bool {
        self.0.strong_count() > 0
    }
}

/// What a step that ran had to say.
#[derive(Clone, Debug)]
pub struct Reply {
    /// One of [`redisson_lock_lua::code`].
    pub code: i64,
    /// As the operation's header describes it, or nil.
    pub value: Value,
    /// The step needed a replica's acknowledgement, and got none.
    pub unacknowledged: bool,
}

impl Reply {
    /// The value as a number, or zero.
    pub fn number(&self) -> i64 {
        self.value.as_int().or_else(|| self.value.as_str()?.parse().ok()).unwrap_or(0)
    }
}

impl Step {
    /// A step whose first key is `key`. `slot` is that key's cluster slot, or zero outside a cluster.
    pub fn new(op: Op, slot: u16, key: Bytes) -> Step {
        let (keys, args) = (SmallVec::from_buf([key]), SmallVec::new());
        Step { op, slot, keys, args, replicate: false, hops: 0, alone: false, asking: false, unsent: None, done: None }
    }

    /// Adds keys in the same slot. A step has at most 255.
    #[must_use]
    pub fn keys(mut self, keys: impl IntoIterator<Item = Bytes>) -> Step {
        self.keys.extend(keys);
        self
    }

    /// Adds an argument, if there is one. A step has at most 255.
    #[must_use]
    pub fn arg(mut self, arg: impl Into<Option<Bytes>>) -> Step {
        self.args.extend(arg.into());
        self
    }

    /// Makes the reply wait for replicas.
    #[must_use]
    pub fn replicated(mut self) -> Step {
        self.replicate = true;
        self
    }

    /// A handle that tells whether the step is still in a queue.
    pub fn watch(&mut self) -> Queued {
        Queued(Arc::downgrade(self.unsent.get_or_insert_default()))
    }

    /// Sets the callback, which must not block.
    #[must_use]
    pub fn then(mut self, done: impl FnOnce(Result<Reply, Failure>) + Send + 'static) -> Step {
        self.done = Some(Box::new(done));
        self
    }

    /// Runs the callback.
    pub fn finish(mut self, outcome: Result<Reply, Failure>) {
        if let Some(done) = self.done.take() {
            done(outcome);
        }
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        if let Some(done) = self.done.take() {
            done(Err(Failure::Unknown("the runtime that sent the call has shut down".into())));
        }
    }
}
