//! Every kind of lock: the behaviour that all share, then each one's own rules.

mod behaviour;
mod case;
mod fair;
mod fenced;
mod multi;
mod read_write;
mod redlock;
mod segmented;
mod support;
mod token;
