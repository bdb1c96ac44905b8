//! The promises of `docs/guarantees.md`, for the plain lock on one server, through the public API.

mod bad_input;
mod blocking;
mod cancellation;
mod connecting;
mod exactly_once;
mod exclusion;
mod fairness;
mod inspection;
mod loss;
mod owner;
mod reentry;
mod renewal;
mod runtimes;
mod scene;
mod server_faults;
mod shutdown;
mod tickets;
mod waiting;
