//! What the test suites, the demo and the benchmark stand on.
//!
//! | need | use |
//! | --- | --- |
//! | Redis, a JDK and Redisson's jars | [`setup`], which everything below calls by itself |
//! | servers | [`Server`], [`Replicated`], [`Sentinel`], [`Cluster`] |
//! | a `redisson.yaml` for them | [`Yaml`], from each one's `yaml()` |
//! | a look at what is in Redis | [`Raw`], which they all implement |
//! | a slow or broken network | [`Link`] |
//! | another process that takes locks, in Java or Rust | [`Peer`] |
//! | a wait for a condition | [`eventually`], [`eventually_async`] |
//! | random faults, and a check of what the peers saw | [`history`] |
//!
//! ```
//! use redisson_lock_tests::{Peer, Raw, Server, eventually};
//!
//! let server = Server::start();
//! let java = Peer::java(&server.yaml().top("lockWatchdogTimeout", 1500));
//! assert!(java.lock(1, "lock", "job", 0, -1));
//! assert!(server.exists("job"));
//! java.kill();
//! eventually("the lock expires", || !server.exists("job"));
//! ```
//!
//! Everything listens on loopback only, and ends when it is dropped or when this process dies. Calls block, and panic
//! with the cause when they fail. An async test whose own runtime must make progress uses the `_async` waits.

pub mod history;
mod link;
mod peer;
mod process;
mod rig;
pub mod rust_peer;
pub mod setup;
mod wait;

pub use link::{Faults, Link, Next, Role, Trap};
pub use peer::{Event, Failure, Language, Peer, PeerBuilder, Pending, Reply};
pub use process::Process;
pub use redis;
pub use rig::{Cluster, Migration, Port, Raw, Replicated, Sentinel, Server, Yaml};
pub use wait::{PATIENCE, eventually, eventually_async, eventually_some, eventually_within, throughout};

#[cfg(doctest)]
#[doc = include_str!("../../docs/deployment.md")]
struct Deployment;
