//! When to renew a hold, and when to stop trusting it.
//!
//! A [`Lease`] does the arithmetic for one hold. A [`Schedule`] calls back at the moments that leases ask
//! for. Neither does I/O. This crate is a part of `redisson-lock` and has no stable interface of its own.

mod clock;
mod lease;
mod schedule;

pub use clock::Moment;
pub use lease::Lease;
pub use schedule::{Alarm, Schedule};
