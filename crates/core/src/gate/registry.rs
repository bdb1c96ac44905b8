//! Finding a key's gate. A gate lasts only while someone holds or wants its lock.

use std::hash::BuildHasher;
use std::sync::{Arc, Weak};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use parking_lot::Mutex;

use super::{Gate, Role, Stage};
use crate::kind::Kind;
use crate::target::Target;

const SHARDS: usize = 32;

#[derive(Default)]
pub(crate) struct Gates {
    hasher: RandomState,
    shards: [Mutex<HashTable<Entry>>; SHARDS],
}

struct Entry {
    hash: u64,
    /// Any target of the gate. It can be compared while the gate is being dropped.
    target: Arc<Target>,
    gate: Weak<Gate>,
}

impl Gates {
    fn shard(&self, hash: u64) -> &Mutex<HashTable<Entry>> {
        &self.shards[(hash >> 32) as usize % SHARDS]
    }

    pub(crate) fn of(&self, target: &Arc<Target>) -> Arc<Gate> {
        let family: Kind = target.kind.family();
        let hash = self.hasher.hash_one((family, target.key.as_bytes()));
        let mut shard = self.shard(hash).lock();
        let alike = |entry: &&Entry| entry.target.kind.family() == family && entry.target.key == target.key;
        if let Some(gate) = shard.iter_hash(hash).filter(alike).find_map(|entry| entry.gate.upgrade()) {
            return gate;
        }
        let gate = Gate::new(target, Role::Shared { hash });
        shard.insert_unique(hash, Entry { hash, target: target.clone(), gate: Arc::downgrade(&gate) }, |entry| {
            entry.hash
        });
        gate
    }

    pub(super) fn forget(&self, hash: u64, gate: &Gate) {
        let mut shard = self.shard(hash).lock();
        if let Ok(entry) = shard.find_entry(hash, |entry| std::ptr::eq(entry.gate.as_ptr(), gate)) {
            entry.remove();
        }
        let keep = 2 * shard.len().max(64);
        if shard.capacity() > 4 * keep {
            shard.shrink_to(keep, |entry| entry.hash);
        }
    }

    /// Whether any acquire or release is on its way.
    pub(crate) fn any_unsettled(&self) -> bool {
        let stages = [Stage::Asking, Stage::Releasing];
        self.shards.iter().any(|shard| {
            // The gates are dropped after the shard is unlocked.
            let gates: Vec<_> = shard.lock().iter().filter_map(|entry| entry.gate.upgrade()).collect();
            gates.iter().any(|gate| stages.iter().any(|stage| gate.state.lock().total(*stage) > 0))
        })
    }

    /// Whether any hold may yet need Redis.
    pub(crate) fn any_in_use(&self) -> bool {
        self.shards.iter().any(|shard| !shard.lock().is_empty())
    }
}
