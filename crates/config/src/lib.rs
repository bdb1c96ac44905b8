//! Settings for `redisson-lock`, from a builder, a URL or a team's `redisson.yaml`.
//!
//! The file and URL readers only call [`ConfigBuilder`], so [`ConfigBuilder::build`] checks every
//! [`Config`]. Nothing here touches the network.
//!
//! ```
//! use redisson_lock_config::Config;
//! use std::time::Duration;
//!
//! let config = Config::from_url("redis://cache.example:6379/2")?
//!     .into_builder()
//!     .watchdog_timeout(Duration::from_secs(10))
//!     .build()?;
//! assert_eq!(config.settings().database, 2);
//! # Ok::<(), redisson_lock_config::ConfigError>(())
//! ```

mod address;
mod builder;
mod config;
mod credentials;
mod delay;
mod error;
mod file;
mod from_url;
mod mapper;
mod settings;
mod validate;

pub use address::Address;
pub use builder::ConfigBuilder;
pub use config::Config;
pub use credentials::{Credentials, CredentialsProvider};
pub use delay::Delay;
pub use error::ConfigError;
pub use mapper::{NameMapper, NatMapper};
pub use secrecy::{ExposeSecret, SecretString};
pub use settings::{Settings, ShardedPubSub, Store, Tls, Topology, Verification};
