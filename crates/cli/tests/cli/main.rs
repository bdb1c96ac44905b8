//! The built `rlock` against real servers, with Java and Rust holders.
#![cfg(unix)]

mod doctor;
mod invoke;
mod looking;
mod running;
mod settings;
mod unlocking;
