//! The levels that an owner or a thread has, by key.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytestring::ByteString;
use foldhash::fast::RandomState;
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::Held;
use crate::level::Level;
use crate::shape::Shape;
use crate::target::Target;

/// With more keys than this, lost holds are forgotten. Jobs that never unlock would fill the memory.
const REMEMBERED: usize = 1024;

#[derive(Default)]
pub(crate) struct Holdings {
    state: Mutex<State>,
    acquisitions: AtomicU64,
}

#[derive(Default)]
struct State {
    /// Outermost first.
    stacks: HashMap<ByteString, SmallVec<[Entry; 1]>, RandomState>,
    prune_at: usize,
}

struct Entry {
    level: Arc<Level>,
    /// Shared by the members of one acquisition of a group.
    acquisition: u64,
}

impl Holdings {
    /// Rises with each [`add`](Self::add).
    pub(crate) fn version(&self) -> u64 {
        self.acquisitions.load(Ordering::Acquire)
    }

    /// Records an acquisition. It replaces any lost holds of the same lock.
    pub(crate) fn add(&self, held: &Held) {
        let state = &mut *self.state.lock();
        let acquisition = self.acquisitions.fetch_add(1, Ordering::AcqRel) + 1;
        let is_lost = |entry: &Entry| entry.level.hold.loss().is_some();
        if state.stacks.len() >= state.prune_at.max(REMEMBERED) {
            state.stacks.retain(|_, stack| !stack.iter().all(is_lost));
            state.prune_at = 2 * state.stacks.len();
        }
        held.for_each(|level| {
            let stack = state.stacks.entry(level.hold.target.key.clone()).or_default();
            if !level.is_nested() {
                stack.retain(|entry| !(entry.level.hold.target.is_same(&level.hold.target) && is_lost(entry)));
            }
            stack.push(Entry { level: level.clone(), acquisition });
        });
    }

    /// Forgets the levels of `held`, which keeps them alive.
    pub(crate) fn remove(&self, held: &Held) {
        self.state.lock().remove(held);
    }

    /// Shows the levels under `target`'s key, innermost first.
    pub(crate) fn visit(
        &self,
        target: &Target,
        look: &mut impl FnMut(&Arc<Level>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let state = self.state.lock();
        state.stacks.get(&target.key).into_iter().flatten().rev().try_for_each(|entry| look(&entry.level))
    }

    /// Whether a part of `shape` has been acquired since `version`.
    pub(crate) fn gained(&self, shape: &Shape, version: u64) -> bool {
        let state = self.state.lock();
        shape.targets().any(|target| state.top(target).is_some_and(|entry| entry.acquisition > version))
    }

    /// The innermost acquisition of `shape`.
    pub(crate) fn top(&self, shape: &Shape) -> Option<Held> {
        self.state.lock().top_of(shape)
    }

    /// Removes that acquisition.
    pub(crate) fn pop(&self, shape: &Shape) -> Option<Held> {
        let mut state = self.state.lock();
        state.top_of(shape).inspect(|held| state.remove(held))
    }

    /// How many times `shape` is held. A lost hold counts for nothing.
    pub(crate) fn count(&self, shape: &Shape) -> usize {
        let state = self.state.lock();
        shape.fold(&mut |target| {
            let levels = state.stacks.get(&target.key).into_iter().flatten().map(|entry| &entry.level.hold);
            levels.filter(|hold| hold.target.is_same(target) && hold.loss().is_none()).count()
        })
    }
}

impl State {
    fn top(&self, target: &Target) -> Option<&Entry> {
        self.stacks.get(&target.key)?.iter().rfind(|entry| entry.level.hold.target.is_same(target))
    }

    fn top_of(&self, shape: &Shape) -> Option<Held> {
        let (targets, needed) = match shape {
            Shape::One(target) => return Some(Held::one(self.top(target)?.level.clone())),
            Shape::All(members) => {
                let members = members.iter().map(|member| self.top_of(member)).collect::<Option<Vec<_>>>()?;
                return Some(Held::group(members.len(), members));
            }
            Shape::Majority { targets, needed } => (targets, *needed),
            Shape::Any(targets) => (targets, 1),
        };
        let tops = || targets.iter().filter_map(|target| self.top(target));
        let latest = tops().map(|entry| entry.acquisition).max()?;
        let members = tops().filter(|entry| entry.acquisition == latest).map(|entry| Held::one(entry.level.clone()));
        Some(members.collect::<Vec<_>>())
            .filter(|members| members.len() >= needed)
            .map(|members| Held::group(needed, members))
    }

    fn remove(&mut self, held: &Held) {
        held.for_each(|level| {
            let key = &level.hold.target.key;
            let Some(stack) = self.stacks.get_mut(key) else { return };
            stack.iter().rposition(|entry| Arc::ptr_eq(&entry.level, level)).map(|index| stack.remove(index));
            if stack.is_empty() {
                self.stacks.remove(key);
            }
        });
    }
}
