//! Steps that most of these tests share.

use std::time::Duration;

use redisson_lock::{Attempt, Client, Config, ConfigBuilder, Guard};
use redisson_lock_tests::{PATIENCE, Raw, Yaml, eventually};
use tokio::task::JoinHandle;

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// The channel on which the release of `name` is announced.
pub(crate) fn channel(name: &str) -> String {
    format!("redisson_lock__channel:{{{name}}}")
}

pub(crate) fn builder(yaml: &Yaml) -> ConfigBuilder {
    Config::from_yaml(&yaml.to_string()).unwrap().into_builder()
}

pub(crate) async fn connect(builder: ConfigBuilder) -> Client {
    crate::log::capture();
    Client::connect(builder.build().unwrap()).await.unwrap()
}

/// The text of the error with which connecting fails, causes included.
pub(crate) async fn connect_error(builder: ConfigBuilder) -> String {
    match Client::connect(builder.build().unwrap()).await {
        Ok(_) => panic!("the client connected"),
        Err(error) => format!("{:#}", anyhow::Error::from(error)),
    }
}

pub(crate) async fn acquire(client: &Client, name: &str) -> Guard {
    match client.get_lock(name).try_lock_for(PATIENCE).await.unwrap() {
        Attempt::Acquired(guard) => guard,
        _ => panic!("{name} stayed busy"),
    }
}

/// Starts to wait for `name`, and returns once the waiter listens on its master.
pub(crate) fn waiter(client: &Client, redis: &impl Raw, name: &str) -> JoinHandle<Guard> {
    let (client, owned) = (client.clone(), name.to_owned());
    let task = tokio::spawn(async move { acquire(&client, &owned).await });
    eventually("the waiter listens", || redis.master_of(name).subscribers(&channel(name)) > 0);
    task
}

/// Takes, re-enters and releases `name`, and checks each step in Redis.
pub(crate) async fn cycle(client: &Client, redis: &impl Raw, name: &str) {
    let counts = || redis.hash(name).into_values().collect::<Vec<_>>();
    let outer = acquire(client, name).await;
    assert_eq!(counts(), ["1"]);
    let inner = outer.reenter().await.unwrap();
    assert_eq!(counts(), ["2"]);
    inner.unlock().await.unwrap();
    outer.unlock().await.unwrap();
    assert!(!redis.exists(name));
}

/// Waits until the TTL of `name` has gone up.
pub(crate) fn await_renewal(redis: &impl Raw, name: &str) {
    let mut last = redis.pttl(name);
    eventually("the lock is renewed", || {
        let before = std::mem::replace(&mut last, redis.pttl(name));
        assert!(last > 0, "{name} is gone");
        last > before
    });
}
