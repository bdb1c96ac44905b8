//! Small things that the files of this suite share.

use std::fmt::Debug;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use redisson_lock::{Attempt, Client, Config, Error, Guard, Lock, Loss};
use redisson_lock_tests::{PATIENCE, Server, Yaml, eventually_async};
use tokio::task::JoinHandle;

/// A watchdog timeout that tests can outwait, and that a busy machine can still renew within.
pub(crate) const SHORT: Duration = Duration::from_secs(3);
pub(crate) const LONG: Duration = Duration::from_secs(600);

pub(crate) const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(crate) fn short(yaml: Yaml) -> Yaml {
    yaml.top("lockWatchdogTimeout", SHORT.as_millis())
}

pub(crate) async fn connect(yaml: &Yaml) -> Client {
    Client::connect(Config::from_yaml(&yaml.to_string()).unwrap()).await.unwrap()
}

/// A server and two clients of it, which stand for two processes.
pub(crate) async fn pair() -> (Server, Client, Client) {
    let server = Server::start();
    let (a, b) = (connect(&server.yaml()).await, connect(&server.yaml()).await);
    (server, a, b)
}

pub(crate) async fn soon<T>(what: &str, work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.unwrap_or_else(|_| panic!("waited in vain until {what}"))
}

pub(crate) async fn take(lock: &Lock) -> Guard {
    soon("the lock is granted", lock.lock()).await.unwrap()
}

/// Waits for the lock in a task of its own.
pub(crate) fn waiter(lock: &Lock) -> JoinHandle<Guard> {
    let lock = lock.clone();
    tokio::spawn(async move { take(&lock).await })
}

/// Whether a try is refused. If it is granted, the lock is released again.
pub(crate) async fn is_busy(lock: &Lock) -> bool {
    match lock.try_lock().await.unwrap() {
        Attempt::Acquired(guard) => guard.unlock().await.map(|()| false).unwrap(),
        Attempt::Busy => true,
    }
}

#[track_caller]
pub(crate) fn loss<T: Debug>(result: Result<T, Error>) -> Loss {
    match result {
        Err(Error::Lost { loss, .. }) => loss,
        other => panic!("expected a loss, not {other:?}"),
    }
}

#[track_caller]
pub(crate) fn assert_invalid<T: Debug>(result: Result<T, Error>, cause: &str) {
    assert!(matches!(&result, Err(Error::Invalid(text)) if text.contains(cause)), "{result:?} doesn't say {cause:?}");
}

pub(crate) async fn emptied(server: &Server) {
    eventually_async("nothing is left in Redis", || server.keys().is_empty()).await;
}

/// How often the server has run `command`, scripts' calls included.
pub(crate) fn calls(server: &Server, command: &str) -> u64 {
    let stats = server.info(&format!("cmdstat_{command}"));
    stats.map_or(0, |stats| stats.split(['=', ',']).nth(1).unwrap().parse().unwrap())
}

/// A count that is exact only if nobody else touches it during a call.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Ordering::SeqCst)
    }

    pub(crate) async fn add_one(&self) {
        let before = self.get();
        self.stays().await;
        self.0.store(before + 1, Ordering::SeqCst);
    }

    pub(crate) async fn stays(&self) {
        let before = self.get();
        tokio::time::sleep(millis(1)).await;
        assert_eq!(self.get(), before, "two holds overlapped");
    }
}
