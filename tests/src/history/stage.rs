//! The processes of a run: the servers, and peers that each reach them through links of their own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::thread::{self, sleep};
use std::time::{Duration, Instant, SystemTime};

use fastrand::Rng;
use parking_lot::Mutex;

use super::record::{FAIR_WAIT, FaultKind, Kind, Leftover, Place, WATCHDOG};
use super::servers::{Servers, Topology};
use crate::{Language, Link, Next, Peer, Raw, Yaml, eventually_some};

/// Each peer's language and number of owners.
pub(super) const CAST: [(Language, u64); 3] = [(Language::Rust, 4), (Language::Rust, 4), (Language::Java, 6)];
/// The `timeout` of every peer.
pub(super) const TIMEOUT: Duration = Duration::from_millis(1500);

pub(super) struct Stage {
    pub(super) seats: Vec<Seat>,
    pub(super) servers: Servers,
    /// How many faults have begun.
    pub(super) faults: AtomicUsize,
    start: Instant,
}

/// A peer and its successors.
pub(super) struct Seat {
    language: Language,
    /// The live one is last.
    peers: Mutex<Vec<Arc<Peer>>>,
    links: Vec<Link>,
    yaml: Yaml,
}

impl Stage {
    pub(super) fn start(topology: Topology) -> Self {
        let servers = Servers::start(topology);
        let seats = thread::scope(|scope| {
            let servers = &servers;
            CAST.map(|(language, _)| scope.spawn(move || Seat::start(language, servers))).map(super::join)
        });
        Self { seats: seats.into(), servers, faults: 0.into(), start: Instant::now() }
    }

    pub(super) fn now(&self) -> Duration {
        self.start.elapsed()
    }

    pub(super) fn time_of(&self, instant: Instant) -> Duration {
        instant.saturating_duration_since(self.start)
    }

    /// The fields of `peer` in the hash `name`.
    pub(super) fn fields(&self, name: &str, peer: &Peer) -> Option<Vec<(String, u32)>> {
        let hash: BTreeMap<String, String> = self.servers.look(&["HGETALL", name])?;
        let own = hash.into_iter().filter(|(field, _)| field.starts_with(peer.id()));
        own.map(|(field, count)| Some((field, count.parse().ok()?))).collect()
    }

    pub(super) fn queue(&self) -> Option<Vec<Place>> {
        let key = |prefix| format!("redisson_lock_{prefix}:{{{}}}", Kind::Fair.name());
        let fields: Vec<String> = self.servers.look(&["LRANGE", &key("queue"), "0", "-1"])?;
        let scores: BTreeMap<String, u64> = self.servers.look(&["ZRANGE", &key("timeout"), "0", "-1", "WITHSCORES"])?;
        let start = SystemTime::UNIX_EPOCH.elapsed().ok()? - self.now();
        let places = fields.into_iter().zip(0..).filter_map(|(field, ahead)| {
            let deadline = Duration::from_millis(*scores.get(&field)?).saturating_sub(start + FAIR_WAIT * ahead);
            Some(Place { field, deadline })
        });
        Some(places.collect())
    }

    /// What is still there after the longest TTL that a lock sets. The peers run on, so what they renew stays.
    pub(super) fn leftovers(&self) -> Vec<Leftover> {
        let limit = Instant::now() + 4 * WATCHDOG;
        loop {
            let left = self.contents();
            if left.iter().all(|it| it.is_queued() && it.killed) || Instant::now() > limit {
                return left;
            }
            sleep(WATCHDOG / 10);
        }
    }

    fn contents(&self) -> Vec<Leftover> {
        let mut left = Vec::new();
        for master in self.servers.masters() {
            // The counter is meant to stay, and only Redisson writes latches.
            let is_lock = |key: &String| !key.starts_with("redisson_lock_token") && !key.contains("unlock_latch");
            for key in master.keys().into_iter().filter(is_lock) {
                let readers = [&["HKEYS", &key][..], &["LRANGE", &key, "0", "-1"], &["ZRANGE", &key, "0", "-1"]];
                let members = readers.iter().find_map(|command| master.try_query::<Vec<String>>(command).ok());
                let mut members = members.unwrap_or_else(|| vec![String::new()]);
                if members.len() > 1 {
                    members.retain(|member| member != "mode");
                }
                left.extend(members.into_iter().map(|member| self.trace(&key, member)));
            }
        }
        left
    }

    fn trace(&self, key: &str, member: String) -> Leftover {
        let author = self.seats.iter().find_map(|seat| {
            let peers = seat.peers.lock();
            let index = peers.iter().position(|peer| member.contains(peer.id()) || key.contains(peer.id()))?;
            Some((seat.language, index + 1 < peers.len()))
        });
        Leftover { key: key.into(), member, language: author.map(|it| it.0), killed: author.is_some_and(|it| it.1) }
    }
}

impl Seat {
    fn start(language: Language, servers: &Servers) -> Self {
        let links: Vec<_> = servers.nodes().iter().map(Link::to).collect();
        let yaml = (links.iter().fold(servers.yaml(), Yaml::via))
            .section("timeout", TIMEOUT.as_millis())
            .top("lockWatchdogTimeout", WATCHDOG.as_millis())
            .top("fairLockWaitTimeout", FAIR_WAIT.as_millis());
        let seat = Self { language, peers: Mutex::default(), links, yaml };
        seat.fill();
        seat
    }

    pub(super) fn peer(&self) -> Arc<Peer> {
        self.peers.lock().last().expect("a seat starts with a peer").clone()
    }

    /// Starts a peer. That fails while the servers suffer a fault of their own.
    fn fill(&self) {
        let peer = eventually_some("a peer starts", || {
            Peer::builder(self.language).try_start(&[self.yaml.file()]).inspect_err(|_| sleep(WATCHDOG / 2)).ok()
        });
        self.peers.lock().push(peer.into());
    }

    /// Does `kind` to the peer, and mends it after `period`.
    pub(super) fn suffer(&self, kind: FaultKind, name: &str, period: Duration, rng: &mut Rng) {
        let one_way = Duration::from_millis(rng.u64(10..400));
        let each = |act: &dyn Fn(&Link)| {
            self.links.iter().for_each(act);
            sleep(period);
            self.links.iter().for_each(Link::heal);
        };
        match kind {
            FaultKind::Cut => self.links.iter().for_each(|link| _ = link.cut()),
            FaultKind::Delay => each(&|link| link.delay(one_way)),
            FaultKind::Outage => each(&Link::outage),
            FaultKind::Silence => each(&|link| link.silence()),
            FaultKind::SilenceOpen => each(&|link| _ = link.silence_open()),
            FaultKind::LoseReply => each(&|link| _ = link.cut_at(Next::reply_to(name))),
            FaultKind::HoldRequest => each(&|link| _ = link.hold(Next::request(name))),
            FaultKind::Pause => {
                self.peer().pause();
                sleep(period);
                self.peer().resume();
            }
            FaultKind::Kill => {
                self.peer().kill();
                self.fill();
            }
            _ => unreachable!("{kind:?} happens to servers"),
        }
    }
}
