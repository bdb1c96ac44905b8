//! Passing a fair lock on within the process.
//!
//! Redis's queue alone decides the order, and announces each turn on the waiter's own channel. But a waiter behind
//! another local one is usually due right after that one's release, so it is told directly, and subscribes only
//! if that has not worked soon.

use std::sync::Arc;
use std::time::Duration;

use redisson_lock_watchdog::Moment;

use super::{Gate, Role, Stage};

/// How long a waiter relies on a local release alone.
const LISTEN_AFTER: Duration = Duration::from_millis(20);

impl Gate {
    /// The gate at which the fair waiter `owner` sleeps between attempts.
    pub(crate) fn fair(shared: &Arc<Gate>, owner: &[u8]) -> Arc<Gate> {
        Gate::new(
            &shared.target,
            Role::Fair { shared: shared.clone(), channel: Box::new(shared.target.channel(Some(owner))) },
        )
    }

    /// Notes that Redis has queued this gate's waiter, and returns when it should subscribe.
    pub(super) fn enlist(self: &Arc<Self>, now: Moment) -> Moment {
        let Role::Fair { shared, .. } = &self.role else { return now };
        let state = &mut *shared.state.lock();
        let held = state.total(Stage::Holding) > 0;
        let waiters = &mut state.crowd().fair_waiters;
        waiters.push_back(Arc::downgrade(self));
        if held || waiters.len() > 1 { now + LISTEN_AFTER } else { now }
    }

    /// This gate's waiter has got the lock or given up.
    pub(super) fn delist(self: &Arc<Self>) {
        let Role::Fair { shared, .. } = &self.role else { return };
        if let Some(crowd) = &mut shared.state.lock().crowd
            && let Some(index) = crowd.fair_waiters.iter().position(|gate| gate.as_ptr() == Arc::as_ptr(self))
        {
            crowd.fair_waiters.remove(index);
        }
    }

    /// A local fair hold's release has been sent. An acquire sent now shares its call, or follows it.
    pub(crate) fn call_fair_waiter(&self, now: Moment) {
        let next = self.state.lock().crowd.as_ref().and_then(|crowd| crowd.fair_waiters.front()?.upgrade());
        next.inspect(|gate| gate.on_message(now));
    }
}
