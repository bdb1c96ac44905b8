//! The library's own thread, which no application code can block, and the wait for releases at exit.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use redisson_lock_watchdog::{Moment, Schedule};
use tokio::runtime::{Builder, Handle};

use crate::gate::Gate;
use crate::hold::Hold;
use crate::{Error, Result};

/// How long the end of a thread or a runtime waits for releases.
const FLUSH_LIMIT: Duration = Duration::from_secs(1);

/// Something that has asked to be called at a certain time.
#[derive(Clone)]
pub(crate) enum Due {
    Hold(Arc<Hold>),
    Gate(Arc<Gate>),
}

impl Due {
    pub(crate) fn call(self) {
        match self {
            Due::Hold(hold) => hold.on_alarm(),
            Due::Gate(gate) => gate.on_alarm(),
        }
    }
}

pub(crate) static SCHEDULE: LazyLock<Schedule<Due>> = LazyLock::new(Schedule::default);

/// The runtime of the library's thread, which all clients share and which lasts as long as the process.
pub(crate) fn runtime() -> Result<&'static Handle> {
    static RUNTIME: LazyLock<std::io::Result<Handle>> = LazyLock::new(|| {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        runtime.spawn(SCHEDULE.run(Moment::now, Due::call));
        let thread = std::thread::Builder::new().name("redisson-lock".into());
        thread.spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(handle)
    });
    RUNTIME.as_ref().map_err(|why| Error::Unreachable(format!("can't start the library's thread: {why}").into()))
}

/// Kept by a release until it is delivered. The thread that made it waits for that before it ends.
pub(crate) struct Errand {
    _count: Option<Arc<()>>,
}

struct Errands(Arc<()>);

thread_local!(static ERRANDS: Errands = Errands(Arc::new(())));

impl Errand {
    pub(crate) fn of_this_thread() -> Errand {
        Errand { _count: ERRANDS.try_with(|errands| errands.0.clone()).ok() }
    }
}

/// Waits briefly for the releases that this thread has begun. A lane calls it when its runtime shuts down.
pub(crate) fn flush() {
    let _ = ERRANDS.try_with(Errands::flush);
}

impl Errands {
    fn flush(&self) {
        let start = Instant::now();
        while Arc::strong_count(&self.0) > 1 && start.elapsed() < FLUSH_LIMIT {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Drop for Errands {
    fn drop(&mut self) {
        self.flush();
    }
}
