//! The connections of `redisson-lock`, and its knowledge of which server holds which lock.
//!
//! fred serves only as a single connection that never reconnects, because a replayed or misrouted
//! lock script does harm. Discovery, redirection and retries are done here.

mod cluster;
mod connection;
mod dial;
mod discovery;
mod health;
#[cfg(feature = "java-keystore")]
mod keystore;
mod lane;
mod listener;
mod monitor;
mod node;
mod router;
mod sentinel;
mod step;
mod tls;
mod value;

pub use connection::Connection;
pub use health::{Health, field as info_field};
pub use lane::{Lane, LaneOptions};
pub use listener::{Listener, Messages};
pub use node::Node;
pub use router::{Flavours, Redirect, Router, slot};
pub use step::{Queued, Reply, Step};
pub use value::{Command, Failure, Value};
