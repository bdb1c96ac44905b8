//! Rust and the real Redisson on the same locks, each in a process of its own.
//!
//! Most tests run every shared kind in both directions at once, on one server and one JVM.

mod basics;
mod case;
mod fair;
mod fenced;
mod lifetime;
mod multi;
mod read_write;
mod wake_up;
