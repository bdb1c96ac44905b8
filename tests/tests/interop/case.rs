//! The scene that the tests share: a server, a peer of each language, and a case for each kind and direction.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use redisson_lock_tests::setup::redisson_is_at_least;
use redisson_lock_tests::{Language, Peer, Pending, Raw, Server, Yaml, eventually};

/// A wait without limit.
pub(crate) const FOREVER: i64 = -1;
/// No lease: the watchdog renews the lock.
pub(crate) const WATCHDOG: i64 = -1;
/// A lease or a wait that outlasts any test.
pub(crate) const TEN_MINUTES: i64 = 600_000;
/// A `lockWatchdogTimeout` that a test can outlast.
pub(crate) const SHORT_WATCHDOG: u64 = 3000;

pub(crate) const KINDS: [&str; 9] =
    ["lock", "fenced", "fair", "read", "write", "spin", "non-reentrant", "non-reentrant-fair", "multi"];

pub(crate) struct Scene {
    pub(crate) java: Peer,
    pub(crate) rust: Peer,
    pub(crate) redis: Server,
}

impl Scene {
    /// Default settings on both sides.
    pub(crate) fn new() -> Self {
        Self::with(|yaml| yaml)
    }

    pub(crate) fn with_short_watchdog() -> Self {
        Self::with(|yaml| yaml.top("lockWatchdogTimeout", SHORT_WATCHDOG))
    }

    fn with(change: impl FnOnce(Yaml) -> Yaml) -> Self {
        let redis = Server::start();
        let yaml = change(redis.yaml());
        Self { java: Peer::java(&yaml), rust: Peer::rust(&yaml), redis }
    }

    pub(crate) fn both_ways(&self) -> [(&Peer, &Peer); 2] {
        [(&self.java, &self.rust), (&self.rust, &self.java)]
    }

    /// Runs `test` for each kind in both directions, all at once. A failure's thread is named after its case.
    pub(crate) fn each_case(&self, kinds: &[&'static str], test: impl Fn(&Case<'_>) + Sync) {
        thread::scope(|scope| {
            for (kind, (holder, rival)) in kinds.iter().flat_map(|&kind| self.both_ways().map(|way| (kind, way))) {
                let (case, test) = (self.case(kind, holder, rival), &test);
                let name = format!("{kind} held by {:?}", holder.language());
                thread::Builder::new().name(name).spawn_scoped(scope, move || test(&case)).unwrap();
            }
        });
    }

    pub(crate) fn case<'a>(&'a self, kind: &'static str, holder: &'a Peer, rival: &'a Peer) -> Case<'a> {
        let stem = format!("job-{}-", fresh_number());
        let keys = if kind == "multi" { vec![format!("{stem}a"), format!("{stem}b")] } else { vec![stem.clone()] };
        let name = keys.join(",");
        let rival = Actor::new(rival, if kind == "read" { "write" } else { kind }, &name);
        Case { kind, holder: Actor::new(holder, kind, &name), rival, stem, keys, redis: &self.redis }
    }
}

/// One lock, its holder in one language, and a rival in the other whom the holder must keep out.
pub(crate) struct Case<'a> {
    pub(crate) kind: &'static str,
    pub(crate) holder: Actor<'a>,
    pub(crate) rival: Actor<'a>,
    /// What every key and channel of this case has in its name, and no other's.
    pub(crate) stem: String,
    pub(crate) keys: Vec<String>,
    pub(crate) redis: &'a Server,
}

impl Case<'_> {
    pub(crate) fn is_reentrant(&self) -> bool {
        !self.kind.starts_with("non-reentrant")
    }

    pub(crate) fn hashes(&self) -> Vec<BTreeMap<String, String>> {
        self.keys.iter().map(|key| self.redis.hash(key)).collect()
    }

    pub(crate) fn is_held_by(&self, actor: &Actor<'_>) -> bool {
        self.hashes().iter().all(|hash| hash.keys().any(|field| field.starts_with(actor.peer.id())))
    }

    pub(crate) fn is_free(&self) -> bool {
        !self.keys.iter().any(|key| self.redis.exists(key))
    }
}

/// One owner in one peer, with the lock that it uses.
pub(crate) struct Actor<'a> {
    pub(crate) peer: &'a Peer,
    pub(crate) owner: u64,
    pub(crate) kind: &'static str,
    pub(crate) name: String,
}

impl<'a> Actor<'a> {
    pub(crate) fn new(peer: &'a Peer, kind: &'static str, name: &str) -> Self {
        // A Redisson from before a kind takes part through the kind that has the same layout.
        let kind = match kind {
            _ if peer.language() == Language::Rust => kind,
            "fenced" if !redisson_is_at_least(3, 19) => "lock",
            "non-reentrant" if !redisson_is_at_least(4, 4) => "lock",
            "non-reentrant-fair" if !redisson_is_at_least(4, 4) => "fair",
            _ => kind,
        };
        Self { peer, owner: fresh_number(), kind, name: name.to_owned() }
    }

    /// The same owner on another kind of lock with the same name.
    pub(crate) fn on(&self, kind: &'static str) -> Self {
        Self { kind, name: self.name.clone(), ..*self }
    }

    pub(crate) fn is_rust(&self) -> bool {
        self.peer.language() == Language::Rust
    }

    pub(crate) fn begin(&self, wait: i64, lease: i64) -> Pending {
        self.peer.begin_lock(self.owner, self.kind, &self.name, wait, lease)
    }

    #[track_caller]
    pub(crate) fn lock(&self, lease: i64) {
        assert!(self.begin(FOREVER, lease).value::<bool>());
    }

    #[track_caller]
    pub(crate) fn try_lock(&self) -> bool {
        self.begin(0, WATCHDOG).value()
    }

    #[track_caller]
    pub(crate) fn unlock(&self) {
        self.send("unlock").values();
    }

    /// Waits until a Java waiter sleeps. It misses a write lock's message that comes between its attempt and its sleep.
    #[track_caller]
    pub(crate) fn await_sleep(&self) {
        eventually("the Java waiter sleeps", || self.peer.ask(self.owner, &["is-asleep"]));
    }

    pub(crate) fn send(&self, operation: &str) -> Pending {
        self.peer.send(self.owner, &[operation, self.kind, &self.name])
    }
}

fn fresh_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
