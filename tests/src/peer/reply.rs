//! What a peer says.

use std::cell::OnceCell;
use std::fmt::Debug;
use std::str::FromStr;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use crate::PATIENCE;

/// The values of an `ok` reply, or the error.
pub type Reply = Result<Vec<String>, Failure>;

/// An `err` reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// `not-held`, `cancelled` or `other`; or `gone` if the peer ended without a reply.
    pub class: String,
    /// The error's text.
    pub message: String,
}

/// A line that a peer sent unasked.
#[derive(Clone, Debug)]
pub struct Event {
    /// `lost`: a hold can no longer be trusted.
    pub kind: String,
    /// The hold's owner.
    pub owner: u64,
    /// The lock's name.
    pub name: String,
    /// When the line was read.
    pub at: Instant,
}

/// A request whose reply may not have come yet.
#[must_use = "the reply says whether the request worked"]
pub struct Pending {
    what: String,
    receiver: Receiver<(Reply, Instant)>,
    answer: OnceCell<(Reply, Instant)>,
}

impl Pending {
    pub(super) fn new(what: String, receiver: Receiver<(Reply, Instant)>) -> Self {
        Self { what, receiver, answer: OnceCell::new() }
    }

    /// The reply, if it comes within `limit`.
    pub fn wait_for(&self, limit: Duration) -> Option<Reply> {
        if self.answer.get().is_none() {
            let answer = match self.receiver.recv_timeout(limit) {
                Ok(answer) => answer,
                Err(RecvTimeoutError::Timeout) => return None,
                Err(RecvTimeoutError::Disconnected) => {
                    (Err(Failure { class: "gone".into(), message: "the peer has ended".into() }), Instant::now())
                }
            };
            self.answer.get_or_init(|| answer);
        }
        self.answer.get().map(|(reply, _)| reply.clone())
    }

    /// Whether the reply has come.
    pub fn is_done(&self) -> bool {
        self.wait_for(Duration::ZERO).is_some()
    }

    /// When the reply was read, if it has come.
    pub fn answered_at(&self) -> Option<Instant> {
        self.wait_for(Duration::ZERO).and(self.answer.get()).map(|(_, at)| *at)
    }

    /// Waits for the reply. Panics after [`PATIENCE`].
    #[track_caller]
    pub fn wait(&self) -> Reply {
        let Some(reply) = self.wait_for(PATIENCE) else { panic!("waited {PATIENCE:?} in vain until {}", self.what) };
        reply
    }

    /// Lets the caller's runtime go on until the reply has come, after which no method blocks.
    pub async fn done_async(mut self) -> Self {
        let (what, this) = (self.what.clone(), &mut self);
        crate::eventually_async(&what, move || Pending::is_done(this)).await;
        self
    }

    /// Waits for a reply that must be `ok`.
    #[track_caller]
    pub fn values(&self) -> Vec<String> {
        match self.wait() {
            Ok(values) => values,
            Err(failure) => panic!("{} with {failure:?}", self.what),
        }
    }

    /// Waits for a reply that must be `ok`, and parses its first value.
    #[track_caller]
    pub fn value<T: FromStr<Err: Debug>>(&self) -> T {
        self.values().first().expect("the reply has a value").parse().expect("the reply has a value of this type")
    }

    /// Waits for a reply that must be `err`, and returns its class.
    #[track_caller]
    pub fn error_class(&self) -> String {
        match self.wait() {
            Ok(values) => panic!("{} with {values:?} instead of an error", self.what),
            Err(failure) => failure.class,
        }
    }
}
