//! A hold while it is held: renewal, re-entry and extension.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use redisson_lock_lua::code;
use redisson_lock_transport::{Failure, Queued, Reply};
use redisson_lock_watchdog::Moment;

use super::{GLANCE, Hold, Phase, State};
use crate::acquire::Timer;
use crate::kind::Kind;
use crate::observe;
use crate::target::Need;
use crate::{Error, Loss, Result};

/// Changes of count or lease, numbered. One step is in flight at a time, and carries all changes so far.
#[derive(Default)]
pub(super) struct Counting {
    made: u32,
    confirmed: u32,
    in_flight: bool,
    /// A step went unanswered, and may yet arrive.
    strayed: bool,
    last_renewal: Queued,
}

impl Counting {
    pub(super) fn is_quiet(&self) -> bool {
        !self.in_flight && !self.strayed
    }
}

/// A change that a caller can wait for.
#[derive(Clone, Copy)]
pub(crate) struct Change(u32);

impl Hold {
    /// Records that a step sent at `sent` ensured `ttl`.
    pub(super) fn confirm(&self, state: &mut State, sent: Moment, ttl: Duration) {
        let watchdog = self.target.engine.settings.watchdog_timeout;
        // A Java reader's renewal cuts the key's TTL to the watchdog timeout.
        let ttl = if self.target.kind == Kind::Read { ttl.min(watchdog) } else { ttl };
        state.lease.confirm(sent, ttl, watchdog);
    }

    fn is_kept(&self, state: &mut State, now: Moment) -> bool {
        self.loss_in(state, now);
        state.phase == Phase::Held && state.loss.is_none()
    }

    /// Sends a renewal if one is due. For an explicit lease that only checks it, and restores a cut TTL.
    pub(super) fn renew(self: &Arc<Self>, state: &mut State, now: Moment) {
        if !self.is_kept(state, now) {
            return;
        }
        let due = state.lease.take_renewal(now, self.target.engine.settings.watchdog_timeout);
        // A second one in the same queue would only hold up those of other locks.
        if due && !state.counting.last_renewal.is_waiting() {
            self.send_keep(state, None, now);
        }
        self.send_changes(state, now);
        self.alarm_by(state, state.lease.next_due());
    }

    fn send_changes(self: &Arc<Self>, state: &mut State, now: Moment) {
        if !state.counting.in_flight && state.counting.made != state.counting.confirmed {
            state.counting.in_flight = true;
            self.send_keep(state, Some(Change(state.counting.made)), now);
        }
    }

    fn send_keep(self: &Arc<Self>, state: &mut State, change: Option<Change>, now: Moment) {
        let engine = &self.target.engine;
        let ttl = state.wanted_ttl(now, engine.settings.watchdog_timeout);
        let levels = if state.bare { 0 } else { state.deepest as usize };
        // A stray step may bring an old count at any time, so from then on renewals write the count too.
        let count = (change.is_some() || state.counting.strayed).then_some(state.levels.len());
        let step = self.target.keep_step(&self.owner, ttl, count, levels);
        let hold = self.clone();
        let mut step = step.then(move |outcome| hold.on_kept(outcome, change, now, ttl));
        if change.is_none() {
            state.counting.last_renewal = step.watch();
        }
        let lane = if change.is_some() { &engine.lane(false) } else { &engine.renewals };
        engine.submit(lane, [step]);
    }

    fn on_kept(self: &Arc<Self>, outcome: Result<Reply, Failure>, change: Option<Change>, sent: Moment, ttl: Duration) {
        let (state, now) = (&mut *self.state.lock(), Moment::now());
        state.counting.in_flight &= change.is_none();
        if !state.counting.last_renewal.is_waiting() {
            state.counting.last_renewal = Queued::default();
        }
        state.counting.strayed |= matches!(outcome, Err(Failure::Unknown(_)));
        if !self.is_kept(state, now) {
            return;
        }
        match interpret(outcome, state) {
            Ok(Ok(_)) => {
                self.confirm(state, sent, ttl);
                if let Some(Change(number)) = change {
                    state.counting.confirmed = number;
                    self.send_changes(state, now);
                    self.wake();
                }
            }
            Ok(Err(loss)) => self.lose(state, loss, now),
            Err(_) if change.is_some() => self.alarm_by(state, now + 2 * GLANCE),
            Err(failure) => observe::renewal_failed(self, &failure),
        }
    }

    /// Adds a level, which must later [`leave`](Self::leave).
    pub(crate) fn enter(self: &Arc<Self>, need: Need) -> Result<Change> {
        self.change(|state| {
            state.levels.push(need.renew_until);
            state.deepest = state.deepest.max(state.levels.len() as u32);
            state.lease_end = state.lease_end.max(need.lease_end);
        })
    }

    /// Makes the hold last at least `lease` from now.
    pub(crate) fn extend(self: &Arc<Self>, lease: Duration) -> Result<Change> {
        // Read before the step's own time, or the TTL would round up to a millisecond more than `lease`.
        let end = Moment::now() + lease;
        self.change(|state| state.lease_end = state.lease_end.max(end))
    }

    fn change(self: &Arc<Self>, apply: impl FnOnce(&mut State)) -> Result<Change> {
        let (state, now) = (&mut *self.state.lock(), Moment::now());
        if let Some(loss) = self.loss_in(state, now) {
            return Err(self.target.lost(loss));
        }
        apply(state);
        Ok(self.publish(state, now))
    }

    fn publish(self: &Arc<Self>, state: &mut State, now: Moment) -> Change {
        state.counting.made = state.counting.made.wrapping_add(1);
        if self.is_kept(state, now) {
            self.send_changes(state, now);
        }
        Change(state.counting.made)
    }

    /// Removes a level. The last one releases the hold; any other gives the change of count.
    pub(crate) fn leave(self: &Arc<Self>, renew_until: Moment) -> Option<Change> {
        let (state, now) = (&mut *self.state.lock(), Moment::now());
        let loss = self.loss_in(state, now);
        if let Some(level) = state.levels.iter().rposition(|until| *until == renew_until) {
            state.levels.remove(level);
        }
        if !state.levels.is_empty() {
            return Some(self.publish(state, now));
        }
        observe::finished(self, now.since(state.since), state.lease_end.max(renew_until).since(now));
        state.loss = loss;
        if state.detached {
            self.end(state, now);
        } else {
            self.begin_release(state, now);
            self.wake();
        }
        None
    }

    /// Waits, for `timeout` at most, until Redis has confirmed `change`.
    pub(crate) async fn confirmed(&self, change: Change) -> Result<()> {
        self.confirmed_by(change, Moment::now() + self.target.engine.settings.timeout).await
    }

    /// Waits until Redis has confirmed `change`, but not past `end`.
    pub(crate) async fn confirmed_by(&self, Change(number): Change, end: Moment) -> Result<()> {
        let confirmed = self.until(|state| match self.loss_in(state, Moment::now()) {
            Some(loss) => Some(Err(self.target.lost(loss))),
            None => (state.phase != Phase::Held || state.counting.confirmed.wrapping_sub(number) as i32 >= 0)
                .then_some(Ok(())),
        });
        Timer::new(&self.target.engine).until(end, pin!(confirmed)).await.unwrap_or_else(|| Err(Error::no_reply()))
    }

    /// Waits for what [`leave`](Self::leave) began, or for nothing. Only a loss is an error.
    pub(crate) async fn left(&self, change: Option<Change>) -> Result<()> {
        if let Some(change) = change {
            // The change is sent until it is confirmed, and a loss shows below.
            let _ = Box::pin(self.confirmed(change)).await;
        }
        let held = self.state.lock().phase == Phase::Held;
        if held { self.check() } else { self.released().await }
    }

    /// Leaves the hold to expire when its last level goes.
    pub(crate) fn detach(&self) {
        self.state.lock().detached = true;
    }

    /// The least time that the key has left.
    pub(crate) fn time_left(&self) -> Duration {
        let state = self.state.lock();
        state.lease.expires().max(state.lease_end).since(Moment::now())
    }
}

/// Reads the outcome of a renewal or a release: done, the field is missing, or no answer to the question.
pub(super) fn interpret(outcome: Result<Reply, Failure>, state: &mut State) -> Result<Result<Reply, Loss>, Failure> {
    match outcome {
        Ok(reply) if reply.code == code::DONE => {
            state.bare = false;
            Ok(Ok(reply))
        }
        Ok(reply) => Ok(Err(if reply.number() == 0 { Loss::Deleted } else { Loss::TakenOver })),
        Err(Failure::Refused(text)) if text.contains("WRONGTYPE") => Ok(Err(Loss::TakenOver)),
        Err(failure) => {
            state.bare |= matches!(&failure, Failure::Refused(text) if text.starts_with("TRYAGAIN") || text.starts_with("NOPERM"));
            Err(failure)
        }
    }
}
