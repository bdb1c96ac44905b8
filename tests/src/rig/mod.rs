//! Real servers on loopback, in every topology.

mod cluster;
mod port;
mod raw;
mod replicated;
mod sentinel;
mod server;
mod yaml;

pub use cluster::{Cluster, Migration};
pub use port::Port;
pub use raw::Raw;
pub use replicated::Replicated;
pub use sentinel::Sentinel;
pub use server::Server;
pub use yaml::Yaml;
