//! Running a call of the blocking API on the caller's thread.

use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::coop;

use crate::{Error, Result, background};

/// Cloned by each blocking call in progress.
static CALLS: LazyLock<Arc<()>> = LazyLock::new(Arc::default);
/// A lone caller does its own I/O here, which saves two switches of thread. Several callers share the library's
/// thread, and its script calls.
static FOREGROUND: LazyLock<Option<Arc<Mutex<Runtime>>>> = LazyLock::new(|| {
    let runtime = Arc::new(Mutex::new(Builder::new_current_thread().enable_all().build().ok()?));
    let tended = runtime.clone();
    std::thread::Builder::new().name("redisson-idle".into()).spawn(move || tend(&tended)).ok()?;
    Some(runtime)
});

/// Between calls nobody drives the runtime, yet its connections must be pinged, and closed with their clients.
fn tend(runtime: &Mutex<Runtime>) {
    loop {
        std::thread::sleep(Duration::from_secs(1));
        if let Some(runtime) = runtime.try_lock() {
            runtime.block_on(async { tokio::time::sleep(Duration::from_millis(1)).await });
        }
    }
}

/// Whether this thread is polling a task. Tokio gives only those a budget, so see whether it can run out.
fn is_async_context() -> bool {
    const MORE_THAN_A_BUDGET: usize = 256;
    if Handle::try_current().is_err() {
        return false;
    }
    let mut cx = Context::from_waker(Waker::noop());
    // Dropping this gives the whole budget back.
    let Poll::Ready(_restore) = coop::poll_proceed(&mut cx) else { return true };
    (0..MORE_THAN_A_BUDGET).any(|_| coop::poll_proceed(&mut cx).map(|unit| unit.made_progress()).is_pending())
}

pub(crate) fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    if is_async_context() {
        return Err(Error::BlockingInAsync);
    }
    let library = background::runtime()?;
    let call = CALLS.clone();
    if Arc::strong_count(&call) == 2
        && Handle::try_current().is_err()
        && let Some(runtime) = FOREGROUND.as_ref().and_then(|runtime| runtime.try_lock())
    {
        return runtime.block_on(future);
    }
    let _library = library.enter();
    pollster::block_on(future)
}
