//! Deliberate flaws in the Rust side's locks, which show that a run would notice real ones.
//!
//! They are made from outside: the peer is asked for a weaker lock than the history says, or Redis is changed.

use super::record::Kind;
use super::servers::Servers;

/// A writer that only reads, and a fair lock that ignores the queue.
pub(super) fn kind(claimed: Kind) -> Kind {
    match claimed {
        Kind::Write => Kind::Read,
        Kind::Fair => Kind::Plain,
        other => other,
    }
}

/// A plain lock that frees its key too soon, a token counter that starts again, and a key that never expires.
pub(super) fn after_grant(servers: &Servers, kind: Kind) {
    let name = kind.name();
    let _: Option<redis::Value> = match kind {
        Kind::Plain => servers.look(&["DEL", name]),
        Kind::Fenced => servers.look(&["DEL", &format!("redisson_lock_token:{{{name}}}")]),
        Kind::Read => servers.look(&["SET", &format!("{{{name}}}:forgotten"), "1"]),
        Kind::Fair | Kind::Write => None,
    };
}
