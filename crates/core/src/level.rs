//! One acquisition of a hold: the outermost, or a re-entry.

use std::sync::{Arc, OnceLock};

use redisson_lock_watchdog::Moment;

use crate::gate::Gate;
use crate::hold::{Change, Hold};

/// A level keeps its parent, so a hold is never released under a nested level.
pub(crate) struct Level {
    pub(crate) hold: Arc<Hold>,
    /// How long it wants renewal. `None` once it has left the hold.
    renew_until: Option<Moment>,
    parent: Option<Arc<Level>>,
    /// Its own children queue here.
    nest: OnceLock<Arc<Gate>>,
    pub(crate) claim: Option<Arc<Claim>>,
}

/// The nest that a level has to itself.
pub(crate) struct Claim {
    pub(crate) nest: Arc<Gate>,
    /// The enclosing level's claim. A reader and a writer don't keep each other alive, so that level may go first.
    pub(crate) outer: Option<Arc<Claim>>,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.nest.vacate();
        let mut outer = self.outer.take();
        while let Some(mut claim) = outer.and_then(Arc::into_inner) {
            outer = claim.outer.take();
        }
    }
}

impl Level {
    /// Takes charge of a level that `hold` already counts.
    pub(crate) fn new(hold: Arc<Hold>, renew_until: Moment, parent: Option<Arc<Level>>) -> Level {
        Level { hold, renew_until: Some(renew_until), parent, nest: OnceLock::new(), claim: None }
    }

    pub(crate) fn nest(&self) -> Arc<Gate> {
        self.nest.get_or_init(|| Gate::nest(&self.hold.target)).clone()
    }

    pub(crate) fn is_nested(&self) -> bool {
        self.parent.is_some()
    }

    /// How long it, or a level around it, wants renewal.
    pub(crate) fn renew_until(&self) -> Moment {
        let levels = std::iter::successors(Some(self), |level| level.parent.as_deref());
        levels.filter_map(|level| level.renew_until).max().unwrap_or(Moment::PAST)
    }

    /// Gives up one handle to a level. The result is for [`Hold::left`].
    pub(crate) fn close(level: Arc<Level>) -> (Arc<Hold>, Option<Change>) {
        let hold = level.hold.clone();
        (hold, Arc::into_inner(level).and_then(|mut level| level.leave()))
    }

    fn leave(&mut self) -> Option<Change> {
        self.hold.leave(self.renew_until.take()?)
    }
}

impl Drop for Level {
    fn drop(&mut self) {
        self.leave();
        // A loop, because recursion would overflow the stack on a deep chain.
        let mut parent = self.parent.take();
        while let Some(mut level) = parent.and_then(Arc::into_inner) {
            parent = level.parent.take();
        }
    }
}
