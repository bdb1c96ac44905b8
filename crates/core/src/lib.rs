//! Redisson's `RLock` for Rust: a reentrant Redis lock that shares its keys with Java.
//!
//! A hold is renewed by a watchdog while it lives, is released when its guard goes, and tells its holder when
//! it can no longer be trusted. This project is not affiliated with Redisson.
//!
//! ```no_run
//! use std::time::Duration;
//! use redisson_lock::{Client, Config};
//!
//! # async fn example() -> redisson_lock::Result<()> {
//! let client = Client::connect(Config::from_file("redisson.yaml")?).await?;
//! let lock = client.get_lock("lock:deduct:42").wait(Duration::from_secs(3));
//! let done = lock.run(|held| async move {
//!     // Nobody else, in Rust or in Java, has the lock while this passes.
//!     held.check()
//! }).await?;
//! # done.value }
//! ```
//!
//! | To | Use |
//! | --- | --- |
//! | run work under a lock, with re-entry for whatever it calls | [`Lock::run`] |
//! | keep a lock in a variable | [`Lock::lock`], [`Lock::try_lock_for`], [`Guard`] |
//! | notice a loss | [`Held::check`], [`Held::lost`], [`Lock::run_until_lost`] |
//! | port Java line by line | [`Owner`] |
//! | lock without async | [`blocking`] |
//! | choose a kind of lock | the `get_` calls of [`Client`] |
//!
//! A failover, an eviction or a force unlock can take a hold away, and a paused process can act late. Where
//! that must not do harm, have the database check a [fencing token](Held::token).
//!
//! The feature `java-keystore` reads JKS and PKCS#12 stores for TLS.

mod acquire;
mod background;
mod block_on;
pub mod blocking;
mod client;
mod engine;
mod error;
mod family;
mod gate;
mod group;
mod guard;
mod held;
mod hold;
mod holdings;
mod inspect;
mod kind;
mod level;
mod lock;
mod observe;
mod owner;
mod scope;
mod shape;
mod sweep;
mod target;
mod ticket;

pub use client::Client;
pub use error::{Error, Loss, Result};
pub use family::ReadWriteLock;
pub use guard::{Attempt, Finished, Guard};
pub use held::Held;
pub use inspect::Holder;
pub use lock::Lock;
pub use owner::{Owner, OwnerLock};
pub use redisson_lock_config as config;
pub use redisson_lock_config::{Config, ConfigBuilder, ConfigError};
pub use ticket::Ticket;
