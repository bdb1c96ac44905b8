//! The lock on every kind of deployment, and through the faults that are particular to each.

mod acl;
mod cluster;
mod connecting;
mod failover;
mod log;
mod replicas;
mod subscriber;
mod support;
mod tls;
