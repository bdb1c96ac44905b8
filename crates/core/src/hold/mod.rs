//! The life of one field in Redis, from the acquire that may create it to the release that removes it.
//!
//! ```text
//! Idle ⇄ Asking → Granted → Held → Releasing → Ended
//!          └─────────┴──────────────↗   (abandoned, uncollected or in doubt)
//! ```
//!
//! A hold has no task. It moves on its callers' threads, in its steps' callbacks and on its alarm, always
//! under its one mutex, so what it owes Redis is paid even when every future has been dropped. Its owner is
//! its own and only an acquire can create the field, so a late step can't touch another hold.
//!
//! Lock order: hold, then gate, then lane, subscriber or schedule.

mod ask;
mod keep;
mod release;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use redisson_lock_watchdog::{Alarm, Lease, Moment};
use smallvec::SmallVec;
use tokio::sync::Notify;

pub(crate) use self::ask::Answer;
pub(crate) use self::keep::Change;
use self::keep::Counting;
use self::release::Release;
use crate::background::{Due, SCHEDULE};
use crate::gate::{Gate, Stage};
use crate::observe::{self, Meters};
use crate::target::Target;
use crate::{Loss, Result};

/// The soonest that a hold looks at itself again. Most have ended by then.
const GLANCE: Duration = Duration::from_millis(50);

pub(crate) struct Hold {
    pub(crate) target: Arc<Target>,
    /// The field in the lock's hash, or a token lock's value.
    pub(crate) owner: Bytes,
    pub(crate) gate: Arc<Gate>,
    pub(crate) meters: &'static Meters,
    /// For a writer's read hold: the write hold.
    writer: Option<Arc<Hold>>,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    /// Nothing in flight and nothing held, though a fair waiter may be queued.
    #[default]
    Idle,
    Asking,
    /// Redis has granted it, and the waiter has yet to be polled.
    Granted,
    Held,
    Releasing,
    Ended,
}

#[derive(Default)]
struct State {
    phase: Phase,
    /// When the phase began.
    since: Moment,
    /// What the gate counts this hold as.
    stage: Option<Stage>,
    alarm: Alarm,
    lease: Lease,
    /// The latest end of any explicit lease.
    lease_end: Moment,
    /// For each live level, how long it wants renewal.
    levels: SmallVec<[Moment; 1]>,
    /// The most levels that there have been.
    deepest: u32,
    loss: Option<Loss>,
    token: Option<u64>,
    /// Why the last acquire was not granted.
    refusal: Option<Box<Answer>>,
    /// How often this waiter has had a grant taken back.
    give_backs: u8,
    /// An acquire is in flight.
    asking: bool,
    /// A fair waiter may be in Redis's queue.
    queued: bool,
    /// Redis has refused the keys other than the lock's own.
    bare: bool,
    detached: bool,
    /// A read hold has this write hold's number.
    number_lent: bool,
    counting: Counting,
    release: Release,
}

impl Hold {
    /// A hold with an owner of its own. A `writer`'s read hold has the writer's number, if that is free.
    pub(crate) fn new(
        target: &Arc<Target>,
        gate: Arc<Gate>,
        meters: &'static Meters,
        writer: Option<Arc<Hold>>,
    ) -> Arc<Hold> {
        let owner = writer.as_ref().and_then(|writer| writer.lend_number());
        let owner = owner.unwrap_or_else(|| target.engine.fresh_owner(target.kind.owner_suffix()));
        Hold::with_owner(target, owner, gate, meters, writer)
    }

    pub(crate) fn with_owner(
        target: &Arc<Target>,
        owner: Bytes,
        gate: Arc<Gate>,
        meters: &'static Meters,
        writer: Option<Arc<Hold>>,
    ) -> Arc<Hold> {
        let (state, changed) = Default::default();
        Arc::new(Hold { target: target.clone(), owner, gate, meters, writer, state, changed })
    }

    fn lend_number(&self) -> Option<Bytes> {
        let free = !std::mem::replace(&mut self.state.lock().number_lent, true);
        free.then(|| self.owner.slice(..self.owner.len() - self.target.kind.owner_suffix().len()))
    }

    pub(crate) fn owner_text(&self) -> &str {
        str::from_utf8(&self.owner).unwrap_or_default()
    }

    pub(crate) fn token(&self) -> Option<u64> {
        self.state.lock().token
    }

    /// Why the hold can't be trusted now, if it can't.
    pub(crate) fn loss(&self) -> Option<Loss> {
        self.loss_in(&mut self.state.lock(), Moment::now())
    }

    /// Records a loss that another hold's step has shown.
    pub(crate) fn note_loss(&self, loss: Loss) {
        let state = &mut *self.state.lock();
        if state.phase == Phase::Held {
            self.lose(state, loss, Moment::now());
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.loss().map_or(Ok(()), |loss| Err(self.target.lost(loss)))
    }

    /// Waits for the hold's loss, or `None` once its release has begun with no loss.
    pub(crate) async fn ended(self: Arc<Self>) -> Option<Loss> {
        self.until(|state| {
            let loss = self.loss_in(state, Moment::now());
            (loss.is_some() || state.phase != Phase::Held).then_some(loss)
        })
        .await
    }

    /// Makes whoever waits on the hold look again.
    pub(crate) fn wake(&self) {
        self.changed.notify_waiters();
    }

    async fn until<T>(&self, mut look: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = pin!(self.changed.notified());
            if let Some(found) = look(&mut self.state.lock()) {
                return found;
            }
            changed.await;
        }
    }

    fn loss_in(&self, state: &mut State, now: Moment) -> Option<Loss> {
        if state.phase == Phase::Held && state.loss.is_none() {
            if !state.lease.is_trusted(now) {
                let ran_its_course = state.lease.expires() + GLANCE >= state.wanted_until();
                self.lose(state, if ran_its_course { Loss::LeaseExpired } else { Loss::Unreachable }, now);
            } else if self.target.engine.is_closing() {
                return Some(Loss::Shutdown);
            }
        }
        state.loss
    }

    fn lose(&self, state: &mut State, loss: Loss, now: Moment) {
        if state.loss.is_none() {
            state.loss = Some(loss);
            observe::lost(self, loss, now.since(state.since));
            if state.phase == Phase::Held {
                state.alarm.reset(&SCHEDULE);
                self.count_as(state, None, now);
            }
            self.wake();
        }
    }

    fn count_as(&self, state: &mut State, stage: Option<Stage>, now: Moment) {
        let before = std::mem::replace(&mut state.stage, stage);
        if before != stage {
            self.gate.shift(self.target.kind, before, stage, now);
        }
    }

    fn alarm_by(self: &Arc<Self>, state: &mut State, due: Moment) {
        state.alarm.by(&SCHEDULE, due, || Due::Hold(self.clone()));
    }

    fn end(&self, state: &mut State, now: Moment) {
        state.phase = Phase::Ended;
        state.alarm.reset(&SCHEDULE);
        state.release.errand = None;
        self.count_as(state, None, now);
        self.wake();
    }

    pub(crate) fn on_alarm(self: &Arc<Self>) {
        let (state, now) = (&mut *self.state.lock(), Moment::now());
        state.alarm.reset(&SCHEDULE);
        match state.phase {
            Phase::Idle | Phase::Granted => self.watch_waiter(state, now),
            Phase::Held => self.renew(state, now),
            Phase::Releasing => self.pursue_release(state, now),
            Phase::Asking | Phase::Ended => {}
        }
    }
}

impl State {
    fn renew_until(&self) -> Moment {
        self.levels.iter().copied().max().unwrap_or(Moment::PAST)
    }

    fn wanted_until(&self) -> Moment {
        self.lease_end.max(self.renew_until())
    }

    /// The TTL that the live levels need at `now`.
    fn wanted_ttl(&self, now: Moment, watchdog: Duration) -> Duration {
        self.lease_end.since(now).max(self.renew_until().since(now).min(watchdog))
    }
}
