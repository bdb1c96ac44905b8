//! Drives a peer: a process that takes lock commands on its standard input. `docs/testing.md` has the protocol.

mod builder;
mod reply;

use std::collections::HashMap;
use std::fmt::Debug;
use std::io::{BufRead, Write};
use std::process::{ChildStdin, ExitStatus};
use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Instant;

use parking_lot::Mutex;

pub use builder::{Language, PeerBuilder};
pub use reply::{Event, Failure, Pending, Reply};

use crate::process::Process;
use crate::{Yaml, eventually_some};

/// A running peer, which several threads can share. Dropping it kills it.
///
/// An `owner` is any number, and stands for one Java thread or one Rust `Owner`.
pub struct Peer {
    language: Language,
    id: String,
    process: Mutex<Process>,
    input: Mutex<Option<ChildStdin>>,
    inbox: Arc<Mutex<Inbox>>,
    requests: AtomicU64,
}

#[derive(Default)]
struct Inbox {
    waiting: HashMap<String, mpsc::Sender<(Reply, Instant)>>,
    events: Vec<Event>,
    closed: bool,
}

impl Peer {
    /// Starts a peer and waits until it has connected.
    pub fn start(language: Language, yaml: &Yaml) -> Self {
        Self::builder(language).start(yaml)
    }

    /// Starts a Java peer on the Redisson release under test.
    pub fn java(yaml: &Yaml) -> Self {
        Self::start(Language::Java, yaml)
    }

    /// Starts a Rust peer.
    pub fn rust(yaml: &Yaml) -> Self {
        Self::start(Language::Rust, yaml)
    }

    /// A peer with more settings.
    pub fn builder(language: Language) -> PeerBuilder {
        PeerBuilder::new(language)
    }

    /// The peer's language.
    pub fn language(&self) -> Language {
        self.language
    }

    /// The client UUID, which starts each of the peer's hash fields.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The id of the peer's process.
    pub fn pid(&self) -> u32 {
        self.process.lock().child.id()
    }

    /// Sends an operation and its arguments without waiting for the reply.
    pub fn send(&self, owner: u64, request: &[&str]) -> Pending {
        assert!(!request.iter().any(|field| field.contains(['\t', '\r', '\n'])), "{request:?} has a separator in it");
        let id = self.requests.fetch_add(1, Ordering::Relaxed).to_string();
        let line = format!("{id}\t{owner}\t{}\n", request.join("\t"));
        let (sender, receiver) = mpsc::channel();
        let mut inbox = self.inbox.lock();
        if !inbox.closed {
            inbox.waiting.insert(id, sender);
        }
        drop(inbox);
        if let Some(input) = &mut *self.input.lock() {
            // A peer that has ended shows in the reply.
            let _ = input.write_all(line.as_bytes());
        }
        Pending::new(format!("{:?} owner {owner} answers {request:?}", self.language), receiver)
    }

    /// Sends a request and waits for its reply.
    #[track_caller]
    pub fn request(&self, owner: u64, request: &[&str]) -> Reply {
        self.send(owner, request).wait()
    }

    /// Sends a request that must succeed with one value, and returns it.
    #[track_caller]
    pub fn ask<T: FromStr<Err: Debug>>(&self, owner: u64, request: &[&str]) -> T {
        self.send(owner, request).value()
    }

    /// Sends `lock` without waiting for the reply. A wait of -1 is for ever, and a lease of -1 is the watchdog.
    pub fn begin_lock(&self, owner: u64, kind: &str, name: &str, wait_ms: i64, lease_ms: i64) -> Pending {
        self.send(owner, &["lock", kind, name, &wait_ms.to_string(), &lease_ms.to_string()])
    }

    /// [`begin_lock`](Self::begin_lock), then whether the lock was acquired.
    #[track_caller]
    #[must_use]
    pub fn lock(&self, owner: u64, kind: &str, name: &str, wait_ms: i64, lease_ms: i64) -> bool {
        self.begin_lock(owner, kind, name, wait_ms, lease_ms).value()
    }

    /// Sends `unlock`, which must succeed.
    #[track_caller]
    pub fn unlock(&self, owner: u64, kind: &str, name: &str) {
        self.send(owner, &["unlock", kind, name]).values();
    }

    /// Every event so far, oldest first.
    pub fn events(&self) -> Vec<Event> {
        self.inbox.lock().events.clone()
    }

    /// Waits until the peer has reported that `owner` lost `name`.
    #[track_caller]
    pub fn wait_lost(&self, owner: u64, name: &str) -> Event {
        let is_it = |event: &Event| event.kind == "lost" && event.owner == owner && event.name == name;
        eventually_some("the peer reports a loss", || self.events().into_iter().find(is_it))
    }

    /// Ends the peer with `SIGKILL`. Pending requests fail with the class `gone`.
    pub fn kill(&self) {
        self.process.lock().kill();
    }

    /// Stops the peer's process, like a long garbage collection.
    pub fn pause(&self) {
        self.process.lock().freeze();
    }

    /// Lets a paused peer go on.
    pub fn resume(&self) {
        self.process.lock().thaw();
    }

    /// Closes the peer's input and waits for it to exit.
    #[track_caller]
    pub fn finish(&self) -> ExitStatus {
        *self.input.lock() = None;
        eventually_some("the peer exits", || self.process.lock().status())
    }
}

/// Hands out the peer's lines until it ends.
fn listen(output: impl BufRead, inbox: &Mutex<Inbox>) {
    for line in output.lines().map_while(Result::ok) {
        let at = Instant::now();
        let (id, reply) = match line.split('\t').collect::<Vec<_>>()[..] {
            ["*", kind, owner, name] => {
                let owner = owner.parse().expect("an event names an owner that was sent to the peer");
                inbox.lock().events.push(Event { kind: kind.into(), owner, name: name.into(), at });
                continue;
            }
            [id, "ok", ref values @ ..] => (id, Ok(values.iter().map(|&value| value.to_owned()).collect())),
            [id, "err", class, message] => (id, Err(Failure { class: class.into(), message: message.into() })),
            _ => {
                eprintln!("a peer wrote a line outside the protocol: {line:?}");
                continue;
            }
        };
        if let Some(sender) = inbox.lock().waiting.remove(id) {
            // The test may have dropped its `Pending`.
            let _ = sender.send((reply, at));
        }
    }
    let mut inbox = inbox.lock();
    inbox.closed = true;
    inbox.waiting.clear();
}
