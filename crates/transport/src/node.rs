//! One master, and what is known of it.

use std::{
    sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use redisson_lock_config::{Address, Topology};
use tokio::sync::{Notify, watch};

use crate::{
    Connection, Failure,
    health::{self, Health},
};

/// How long a replica that missed an acknowledgement is not waited for.
const SHORTFALL_MEMORY: Duration = Duration::from_secs(10);
/// A last replica that leaves may have been promoted. For this long, acquires still need an
/// acknowledgement, so that none succeeds on a master that is about to be replaced.
const PROMOTION_GRACE: Duration = Duration::from_secs(3);

/// A master. When it stops being one it is retired for good, and a later master at the same
/// address is a new `Node`.
#[derive(Debug)]
pub struct Node {
    id: u64,
    address: Address,
    retired: watch::Sender<bool>,
    /// Asks the monitor to look at once.
    pub(crate) look: Notify,
    pub(crate) down: AtomicBool,
    probed: AtomicBool,
    standalone: AtomicBool,
    cross_slot: AtomicBool,
    wait_refused: AtomicBool,
    info_refused: AtomicBool,
    client_refused: AtomicBool,
    to_wait: AtomicU32,
    replicas: Mutex<Replicas>,
}

#[derive(Debug, Default)]
struct Replicas {
    /// Whether one acknowledgement is needed even from replicas that are not keeping up.
    required: bool,
    grace: Duration,
    keeping_up: u32,
    connected: bool,
    left_at: Option<Instant>,
    /// The count that a `WAIT` fell short with, and when.
    shortfall: Option<(u32, Instant)>,
}

impl Replicas {
    fn observe(&mut self, health: &Health, now: Instant) {
        if self.connected && health.connected == 0 {
            self.left_at = Some(now);
        }
        self.connected = health.connected > 0;
        self.keeping_up = health.keeping_up;
    }

    fn to_wait(&self, now: Instant) -> u32 {
        let shortfall = self.shortfall.filter(|(_, at)| now < *at + SHORTFALL_MEMORY);
        let expected = self.keeping_up.min(shortfall.map_or(u32::MAX, |(got, _)| got.max(1)));
        let any = self.connected || self.left_at.is_some_and(|at| now < at + self.grace);
        expected.max(u32::from(self.required && any))
    }
}

impl Node {
    pub(crate) fn new(address: Address, topology: &Topology) -> Self {
        static IDS: AtomicU64 = AtomicU64::new(1);
        let promotes = matches!(topology, Topology::Sentinel { .. } | Topology::Replicated { .. });
        Self {
            id: IDS.fetch_add(1, Relaxed),
            address,
            retired: watch::Sender::new(false),
            look: Notify::new(),
            down: false.into(),
            probed: false.into(),
            standalone: false.into(),
            cross_slot: false.into(),
            wait_refused: false.into(),
            info_refused: false.into(),
            client_refused: false.into(),
            to_wait: 0.into(),
            replicas: Mutex::new(Replicas {
                required: !matches!(topology, Topology::Single { .. }),
                grace: if promotes { PROMOTION_GRACE } else { Duration::ZERO },
                ..Replicas::default()
            }),
        }
    }

    /// Unique in this process.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Where it is reached, after the NAT mapper.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Whether it is no longer a master, or its host name has moved. Connections to it are to be dropped.
    pub fn is_retired(&self) -> bool {
        *self.retired.borrow()
    }

    /// Resolves once it is retired.
    pub async fn retired(&self) {
        let _ = self.retired.subscribe().wait_for(|retired| *retired).await;
    }

    pub(crate) fn retire(&self) {
        self.retired.send_replace(true);
    }

    /// Whether it is proven to be one whole server, so that a script may span any keys.
    pub fn groups_keys(&self) -> bool {
        self.standalone.load(Relaxed) && !self.cross_slot.load(Relaxed)
    }

    /// Records that it refused a script for spanning slots.
    pub fn note_cross_slot(&self) {
        self.cross_slot.store(true, Relaxed);
    }

    /// The count to give `WAIT`: the replicas that are keeping up, or 0 if `WAIT` is refused.
    /// Except on a single server, it is at least 1 while any replica is connected.
    ///
    /// It is known by the time that [`Router::open`](crate::Router::open) returns a connection.
    pub fn replicas_to_wait(&self) -> u32 {
        if self.wait_refused.load(Relaxed) { 0 } else { self.to_wait.load(Relaxed) }
    }

    /// Records the result of a `WAIT`, so that a frozen replica is waited for only once.
    pub fn note_acks(&self, asked: u32, got: u32) {
        if got < asked {
            self.update(|replicas, now| replicas.shortfall = Some((got, now)));
            self.look.notify_one();
        }
    }

    /// Records that the server does not allow `WAIT`.
    pub fn note_wait_refused(&self) {
        if !self.wait_refused.swap(true, Relaxed) {
            tracing::warn!(node = %self.address, "WAIT is refused, so a failover can lose a lock that was just acquired");
        }
    }

    pub(crate) fn is_probed(&self) -> bool {
        self.probed.load(std::sync::atomic::Ordering::Acquire)
    }

    /// Asks the server about itself and records the answers.
    pub(crate) async fn probe(&self, connection: &Connection) -> Result<Health, Failure> {
        let identify = async {
            if !self.is_probed() {
                let standalone = health::is_standalone(connection).await?;
                if standalone.is_none() && !self.client_refused.swap(true, Relaxed) {
                    tracing::warn!(node = %self.address, "CLIENT is refused, so steps are not batched");
                }
                self.standalone.store(standalone == Some(true), Relaxed);
            }
            Ok(())
        };
        let ((), health) = tokio::try_join!(identify, Health::read(connection))?;
        if !health.informed && !self.info_refused.swap(true, Relaxed) {
            tracing::warn!(
                node = %self.address,
                "INFO is refused, so acquires wait only for replicas that answer promptly, and steps are not batched"
            );
        }
        self.update(|replicas, now| replicas.observe(&health, now));
        self.probed.store(true, std::sync::atomic::Ordering::Release);
        Ok(health)
    }

    fn update(&self, change: impl FnOnce(&mut Replicas, Instant)) {
        let (mut replicas, now) = (self.replicas.lock(), Instant::now());
        change(&mut replicas, now);
        self.to_wait.store(replicas.to_wait(now), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn health(connected: u32, keeping_up: u32) -> Health {
        Health { is_master: true, connected, keeping_up, informed: true }
    }

    #[test]
    fn a_replica_that_fell_short_is_left_out_for_a_while() {
        let (mut replicas, now) = (Replicas { required: true, ..Replicas::default() }, Instant::now());
        replicas.observe(&health(3, 3), now);
        replicas.shortfall = Some((2, now));
        assert_eq!(replicas.to_wait(now), 2);
        assert_eq!(replicas.to_wait(now + SHORTFALL_MEMORY), 3);
    }

    #[test]
    fn a_silent_replica_is_waited_for_only_where_one_is_required() {
        for required in [true, false] {
            let (mut replicas, now) = (Replicas { required, ..Replicas::default() }, Instant::now());
            replicas.observe(&health(1, 0), now);
            assert_eq!(replicas.to_wait(now), u32::from(required));
        }
    }

    #[test]
    fn the_last_replica_is_still_required_just_after_it_leaves() {
        let mut replicas = Replicas { required: true, grace: PROMOTION_GRACE, ..Replicas::default() };
        let now = Instant::now();
        replicas.observe(&health(1, 1), now);
        replicas.observe(&health(0, 0), now);
        assert_eq!(replicas.to_wait(now), 1);
        assert_eq!(replicas.to_wait(now + PROMOTION_GRACE), 0);
    }
}
