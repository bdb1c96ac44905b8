//! The faults in force on a link, and what they mean for each message.

use std::collections::BTreeMap;
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use memchr::memmem;
use parking_lot::{Condvar, Mutex};

use super::{Next, Role};

#[derive(Default)]
pub(super) struct Shared {
    pub(super) state: Mutex<State>,
    pub(super) changed: Condvar,
}

impl Shared {
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.changed.notify_all();
        result
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Request,
    Reply,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Hold,
    Lose,
    Cut,
    Watch,
}

/// The link's side of a trap.
pub(super) struct Snare {
    role: Role,
    next: Next,
    pub(super) action: Action,
    pub(super) sprung: OnceLock<Instant>,
}

impl Snare {
    pub(super) fn new(role: Role, next: Next, action: Action) -> Self {
        Self { role, next, action, sprung: OnceLock::new() }
    }
}

/// A message, after the last bytes that came before it: a pattern may span two reads.
#[derive(Clone, Copy)]
pub(super) struct Window<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) old: usize,
}

impl<'a> Window<'a> {
    /// What follows `pattern`, if it ends within the message.
    fn after(self, pattern: &[u8]) -> Option<&'a [u8]> {
        let bytes = &self.bytes[(self.old + 1).saturating_sub(pattern.len())..];
        memmem::find(bytes, pattern).map(|at| &bytes[at + pattern.len()..])
    }
}

pub(super) struct Connection {
    sockets: [Arc<TcpStream>; 2],
    name: String,
    subscriber: bool,
    pub(super) silent: bool,
    /// Traps whose request has passed, and which spring on the next reply.
    primed: Vec<Arc<Snare>>,
}

impl Connection {
    pub(super) fn name(&self) -> String {
        self.name.clone()
    }

    pub(super) fn has(&self, role: Role) -> bool {
        match role {
            Role::Any => true,
            Role::Named(role) => self.name.strip_suffix(role).is_some_and(|rest| rest.ends_with(':')),
            Role::Subscriber => self.subscriber,
            Role::NotSubscriber => !self.subscriber,
        }
    }

    fn learn_role(&mut self, request: Window<'_>) {
        self.subscriber |= request.after(b"SUBSCRIBE\r\n").is_some();
        if let Some(name) = request.after(b"SETNAME\r\n").and_then(|rest| rest.split(|&byte| byte == b'\n').nth(1)) {
            self.name = String::from_utf8_lossy(name.trim_ascii_end()).into_owned();
        }
    }
}

#[derive(Default)]
pub(super) struct State {
    pub(super) connections: BTreeMap<u64, Connection>,
    pub(super) delays: Vec<(Role, Duration)>,
    pub(super) silenced: Vec<Role>,
    pub(super) armed: Vec<Arc<Snare>>,
    holding: Vec<Arc<Snare>>,
    opened: u64,
}

impl State {
    pub(super) fn open(&mut self, sockets: [Arc<TcpStream>; 2]) -> u64 {
        self.opened += 1;
        let connection = Connection { sockets, name: String::new(), subscriber: false, silent: false, primed: vec![] };
        self.connections.insert(self.opened, connection);
        self.opened
    }

    pub(super) fn close(&mut self, id: u64) {
        for socket in self.connections.remove(&id).into_iter().flat_map(|connection| connection.sockets) {
            // Fails only where the other end has closed first.
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    pub(super) fn heal(&mut self) {
        self.delays.clear();
        self.silenced.clear();
        self.armed.clear();
        self.holding.clear();
        for connection in self.connections.values_mut() {
            connection.silent = false;
            connection.primed.clear();
        }
    }

    pub(super) fn forget(&mut self, snare: &Arc<Snare>) {
        let primed = self.connections.values_mut().map(|connection| &mut connection.primed);
        for list in primed.chain([&mut self.armed, &mut self.holding]) {
            list.retain(|other| !Arc::ptr_eq(other, snare));
        }
    }

    /// Takes note of a message that has reached the link, and returns the traps that it springs.
    pub(super) fn arrive(&mut self, id: u64, direction: Direction, message: Window<'_>) -> Vec<Arc<Snare>> {
        let Some(connection) = self.connections.get_mut(&id) else { return Vec::new() };
        let mut sprung = Vec::new();
        match direction {
            Direction::Request => connection.learn_role(message),
            Direction::Reply => sprung.append(&mut connection.primed),
        }
        self.armed.retain(|snare| {
            let (pattern, wanted) = match &snare.next {
                Next::Request(pattern) | Next::ReplyTo(pattern) => (pattern, Direction::Request),
                Next::Reply(pattern) => (pattern, Direction::Reply),
            };
            let hit = wanted == direction && connection.has(snare.role) && message.after(pattern).is_some();
            if hit {
                let list = if matches!(snare.next, Next::ReplyTo(_)) { &mut connection.primed } else { &mut sprung };
                list.push(snare.clone());
            }
            !hit
        });
        for snare in &sprung {
            snare.sprung.get_or_init(Instant::now);
        }
        self.holding.extend(sprung.iter().filter(|snare| snare.action == Action::Hold).cloned());
        sprung
    }

    pub(super) fn delay(&self, id: u64) -> Duration {
        let applies = |role| self.connections.get(&id).is_some_and(|connection| connection.has(role));
        self.delays.iter().rfind(|(role, _)| applies(*role)).map_or(Duration::ZERO, |(_, delay)| *delay)
    }

    /// Whether a message that sprang these traps has to wait. On a closed connection nothing does.
    pub(super) fn is_blocked(&self, id: u64, sprung: &[Arc<Snare>]) -> bool {
        self.connections.get(&id).is_some_and(|connection| {
            connection.silent
                || self.silenced.iter().any(|&role| connection.has(role))
                || sprung.iter().any(|snare| self.holding.iter().any(|held| Arc::ptr_eq(held, snare)))
        })
    }
}
