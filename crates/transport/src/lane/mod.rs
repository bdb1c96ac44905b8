//! A queue of steps, a task that sends them, and one connection to each node.
//!
//! A step is never kept waiting for company. Those that queue up while earlier ones are in flight share the
//! next write. A step is sent again only when Redis has said that it did not run.

mod call;
mod driver;
mod link;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::{Failure, Reply, Router, Step};

/// A handle to a lane. The lane runs until it is [closed](Lane::close) or its runtime shuts down.
#[derive(Clone)]
pub struct Lane(Arc<Shared>);

/// How a lane behaves.
#[derive(Clone, Copy, Debug)]
pub struct LaneOptions {
    /// Ends the names of its connections.
    pub role: &'static str,
    /// The most steps in one script call.
    pub batch: usize,
    /// How long a connection may be silent before later steps go to a new one.
    pub patience: Duration,
    /// Runs when the lane's task ends, after the callbacks of the steps that were left.
    pub at_end: fn(),
}

#[derive(Default)]
struct Shared {
    inbox: Mutex<Inbox>,
    landings: AtomicU32,
    round_trip_micros: AtomicU32,
}

#[derive(Default)]
struct Inbox {
    steps: Vec<Step>,
    /// Set while the task has nothing to do.
    waker: Option<Waker>,
    closed: bool,
}

impl Lane {
    /// Starts a lane on `runtime`. It connects when it has a step to send.
    pub fn start(router: Arc<Router>, runtime: &Handle, options: LaneOptions) -> Lane {
        let shared = Arc::new(Shared::default());
        runtime.spawn(driver::Driver::new(router, shared.clone(), options).run());
        Lane(shared)
    }

    /// Queues steps together and in order. It runs no callback, so the caller may hold a mutex.
    ///
    /// # Errors
    /// Gives the steps back if the lane has ended.
    pub fn submit<I: IntoIterator<Item = Step>>(&self, steps: I) -> Result<(), I> {
        let mut inbox = self.0.inbox.lock();
        if inbox.closed {
            return Err(steps);
        }
        inbox.steps.extend(steps);
        let waker = inbox.waker.take();
        drop(inbox);
        waker.into_iter().for_each(Waker::wake);
        Ok(())
    }

    /// Sends one step and waits for its reply. The step runs even if the future is dropped.
    ///
    /// # Errors
    /// If the step was not sent, was refused or has an unknown outcome.
    pub async fn ask(&self, step: Step) -> Result<Reply, Failure> {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        self.submit([step.then(|outcome| drop(sender.send(outcome)))]).map_err(|_| ended())?;
        receiver.await.unwrap_or_else(|_| Err(ended()))
    }

    /// A number that changes whenever replies arrive.
    pub fn progress(&self) -> u32 {
        self.0.landings.load(Ordering::Relaxed)
    }

    /// A recent time from a write to its replies, leaning to the shortest.
    pub fn round_trip(&self) -> Duration {
        Duration::from_micros(self.0.round_trip_micros.load(Ordering::Relaxed).into())
    }

    /// Whether the lane takes no more steps.
    pub fn is_closed(&self) -> bool {
        self.0.inbox.lock().closed
    }

    /// Fails the steps that are left and closes the connections.
    pub fn close(&self) {
        let waker = {
            let mut inbox = self.0.inbox.lock();
            inbox.closed = true;
            inbox.waker.take()
        };
        waker.into_iter().for_each(Waker::wake);
    }
}

impl Shared {
    fn note_landing(&self, took: Duration) {
        self.landings.fetch_add(1, Ordering::Relaxed);
        let old = self.round_trip_micros.load(Ordering::Relaxed);
        let new = took.min(Duration::from_secs(1)).as_micros() as u32;
        // One slow reply says little about the network.
        let blend = if old == 0 { new } else { new.min(old + old / 16 + 1) };
        self.round_trip_micros.store(blend, Ordering::Relaxed);
    }
}

fn ended() -> Failure {
    Failure::NotSent("the client or its runtime has shut down".into())
}
