//! What the tests share: a server behind a fault link, and a few assertions.

use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redisson_lock::{Attempt, Client, Config, ConfigBuilder, Error, Loss, Result};
use redisson_lock_tests::{Link, PATIENCE, Raw, Server, eventually_async};

/// The watchdog timeout of the tests that wait for renewal or expiry.
pub(crate) const WATCHDOG: Duration = Duration::from_secs(2);
/// A lease that no test outlasts, so that a lock which goes was released and did not expire.
pub(crate) const LONG: Duration = Duration::from_secs(600);
/// How late a busy machine may make something that has a deadline.
pub(crate) const SLACK: Duration = Duration::from_secs(2);
/// The holder that stands for another process.
pub(crate) const STRANGER: &str = "0b1c2d3e-1111-4222-8333-444455556666:7";
/// The channel of the lock `job`.
pub(crate) const CHANNEL: &str = "redisson_lock__channel:{job}";

pub(crate) const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(crate) struct Scene {
    pub(crate) link: Link,
    pub(crate) server: Server,
}

impl Scene {
    pub(crate) fn new() -> Scene {
        Scene::on(Server::start())
    }

    pub(crate) fn on(server: Server) -> Scene {
        static CAPTURE: Once = Once::new();
        CAPTURE
            .call_once(|| tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(|| Log).init());
        Scene { link: Link::to(&server), server }
    }

    /// Settings that go through the link, and under which nothing expires or times out by itself.
    pub(crate) fn config(&self) -> ConfigBuilder {
        Config::builder().single(self.link.url()).watchdog_timeout(LONG).timeout(PATIENCE)
    }

    pub(crate) async fn client(&self) -> Client {
        connect(self.config()).await
    }

    /// A client whose watchdog timeout is [`WATCHDOG`].
    pub(crate) async fn brisk_client(&self) -> Client {
        connect(self.config().watchdog_timeout(WATCHDOG)).await
    }

    /// A client that the link's faults don't reach.
    pub(crate) async fn rival(&self) -> Client {
        connect(self.config().single(self.server.url())).await
    }

    /// Gives the lock to [`STRANGER`].
    pub(crate) fn occupy(&self, key: &str, lease: Duration) {
        let script = "redis.call('del', KEYS[1]) redis.call('hset', KEYS[1], ARGV[1], 1) redis.call('pexpire', KEYS[1], ARGV[2])";
        self.run(&["EVAL", script, "1", key, STRANGER, &lease.as_millis().to_string()]);
    }

    /// The re-entry count in Redis, or zero.
    pub(crate) fn depth(&self, key: &str) -> u32 {
        let fields = self.hash(key);
        assert!(fields.len() <= 1, "two holders: {fields:?}");
        fields.values().next().map_or(0, |count| count.parse().unwrap())
    }

    pub(crate) fn owner_of(&self, key: &str) -> Option<String> {
        self.hash(key).into_keys().next()
    }

    /// How often the server has run `command`, in scripts or not.
    pub(crate) fn calls(&self, command: &str) -> u64 {
        let stats = self.server.info(&format!("cmdstat_{command}"));
        stats.map_or(0, |stats| stats.split(['=', ',']).nth(1).unwrap().parse().unwrap())
    }

    pub(crate) async fn freed(&self, key: &str) {
        eventually_async(&format!("{key} is free"), || !self.exists(key)).await;
    }

    pub(crate) async fn listeners(&self, channel: &str, count: u64) {
        eventually_async(&format!("{channel} has {count} listeners"), || self.server.subscribers(channel) == count)
            .await;
    }
}

impl Raw for Scene {
    fn master_of(&self, _: &str) -> &Server {
        &self.server
    }
}

/// Connects and takes one lock, so that the connection is open and the server has the script.
pub(crate) async fn connect(config: ConfigBuilder) -> Client {
    let client = Client::connect(config.build().unwrap()).await.unwrap();
    client.get_lock("app:warm-up").lease(LONG).lock().await.unwrap().unlock().await.unwrap();
    client
}

/// Fails the test, where a hang would stop the suite.
pub(crate) async fn soon<F: IntoFuture>(work: F) -> F::Output {
    tokio::time::timeout(PATIENCE, work).await.expect("it never finished")
}

pub(crate) async fn timed<F: Future>(work: F) -> (F::Output, Duration) {
    let start = Instant::now();
    (soon(work).await, start.elapsed())
}

#[track_caller]
pub(crate) fn acquired<G>(attempt: Result<Attempt<G>>) -> G {
    match attempt.unwrap() {
        Attempt::Acquired(guard) => guard,
        Attempt::Busy => panic!("the lock is busy"),
    }
}

#[track_caller]
pub(crate) fn is_busy<G>(attempt: Result<Attempt<G>>) -> bool {
    matches!(attempt.unwrap(), Attempt::Busy)
}

#[track_caller]
pub(crate) fn loss<T: std::fmt::Debug>(result: Result<T>) -> Loss {
    match result {
        Err(Error::Lost { loss, .. }) => loss,
        other => panic!("expected a loss, got {other:?}"),
    }
}

/// Asserts that a result is an error of this pattern, and gives its message.
macro_rules! fails {
    ($result:expr, $pattern:pat) => {
        match $result {
            Err(error @ $pattern) => error.to_string(),
            other => panic!("expected {}, got {other:?}", stringify!($pattern)),
        }
    };
}
pub(crate) use fails;

/// A critical section that panics if two are in it.
#[derive(Clone, Default)]
pub(crate) struct Section(Arc<(AtomicBool, AtomicUsize)>);

impl Section {
    pub(crate) async fn pass(&self) {
        let _inside = self.enter();
        tokio::time::sleep(ms(2)).await;
    }

    pub(crate) fn enter(&self) -> impl Drop + use<> {
        struct Inside(Section);
        impl Drop for Inside {
            fn drop(&mut self) {
                self.0.0.0.store(false, SeqCst);
            }
        }
        assert!(!self.0.0.swap(true, SeqCst), "two holders overlap");
        self.0.1.fetch_add(1, SeqCst);
        Inside(self.clone())
    }

    pub(crate) fn entries(&self) -> usize {
        self.0.1.load(SeqCst)
    }
}

static LOGGED: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Log;

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        LOGGED.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The lines that contain `text`, of all that this process has logged.
pub(crate) fn logged(text: &str) -> Vec<String> {
    let log = LOGGED.lock().clone();
    String::from_utf8_lossy(&log).lines().filter(|line| line.contains(text)).map(String::from).collect()
}
