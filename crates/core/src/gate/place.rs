//! A waiter's side of a gate.

use std::future::poll_fn;
use std::panic::Location;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use redisson_lock_watchdog::Moment;

use super::line::Waiter;
use super::{Gate, Role, Stage, State, TICK};
use crate::background::SCHEDULE;
use crate::hold::Hold;
use crate::kind::Kind;
use crate::observe::{self, Meters};
use crate::{Error, Result};

/// A place in a gate's line, kept through refused attempts. Dropping it leaves the line.
pub(crate) struct Place {
    seat: Seat,
    /// Set once the waiter is counted as waiting.
    waiting: Option<&'static Meters>,
    meters: &'static Meters,
    /// Whether the line may hold an entry for it.
    seated: bool,
}

#[derive(Clone)]
struct Seat {
    gate: Arc<Gate>,
    /// Zero until the first poll.
    ticket: u64,
    kind: Kind,
    at: &'static Location<'static>,
    since: Moment,
}

/// The right to make one attempt.
pub(crate) struct Turn {
    /// A try has no seat.
    seat: Option<Seat>,
    hints: u32,
    /// A release to send first, in the same call.
    pub(crate) offer: Option<Arc<Hold>>,
    /// The `Owner` that asks, if one does.
    pub(crate) owner: Option<usize>,
}

/// Why an attempt was not granted.
pub(crate) enum Verdict {
    Busy { ttl: i64 },
    Failed(Error),
}

impl Seat {
    fn sit(&self, state: &mut State, waker: &Waker, now: Moment) {
        let waiter = Waiter { waker: waker.clone(), kind: self.kind, at: self.at, since: self.since, present: true };
        state.crowd().line.join(self.ticket, waiter, now);
    }
}

impl Place {
    pub(crate) fn new(
        gate: Arc<Gate>,
        kind: Kind,
        at: &'static Location<'static>,
        since: Moment,
        meters: &'static Meters,
    ) -> Place {
        Place { seat: Seat { gate, ticket: 0, kind, at, since }, waiting: None, meters, seated: false }
    }

    /// Waits for the turn and takes it. An attempt must follow at once; at a nest, the turn is the lock.
    ///
    /// # Errors
    /// On shutdown, and if Redis has never answered by `give_up`.
    pub(crate) async fn turn(&mut self, give_up: impl Fn() -> Moment) -> Result<Turn> {
        poll_fn(|cx| self.poll_turn(cx, &give_up)).await
    }

    fn poll_turn(&mut self, cx: &mut Context<'_>, give_up: &impl Fn() -> Moment) -> Poll<Result<Turn>> {
        let gate = self.seat.gate.clone();
        gate.target.engine.check_open()?;
        let (state, now) = (&mut *gate.state.lock(), Moment::now());
        if let Some(crowd) = &state.crowd
            && let Some(trouble) = &crowd.trouble
            && self.seat.ticket != 0
            && !crowd.seen_busy
            && state.total(Stage::Holding) == 0
            && now >= give_up()
        {
            return Poll::Ready(Err(trouble.clone()));
        }
        if !self.is_next(state, cx, now) {
            return Poll::Pending;
        }
        let kind = self.seat.kind;
        let offer = state.crowd.as_mut().and_then(|crowd| {
            crowd.line.leave(self.seat.ticket);
            crowd.offer.take()
        });
        match gate.role {
            Role::Nest => {
                state.shift(false, None, Some(Stage::Holding));
                state.holder = Some((self.seat.at, now));
            }
            Role::Shared { .. } => state.shift(kind.is_shared(), None, Some(Stage::Asking)),
            Role::Fair { .. } => {}
        }
        if !kind.is_shared() {
            state.spent = state.hints;
        }
        state.retry_at = now + TICK;
        state.pace.asking(now);
        gate.advance(state, now);
        // A refusal puts the waiter back in the line.
        self.seated = true;
        Poll::Ready(Ok(Turn { seat: Some(self.seat.clone()), hints: state.hints, offer, owner: None }))
    }

    /// Waits until the turn could be taken, and stays in the line.
    pub(crate) async fn approach(&mut self) -> Result<()> {
        let gate = self.seat.gate.clone();
        poll_fn(|cx| {
            gate.target.engine.check_open()?;
            let (state, now) = (&mut *gate.state.lock(), Moment::now());
            if !self.is_next(state, cx, now) {
                return Poll::Pending;
            }
            self.seat.sit(state, cx.waker(), now);
            self.seated = true;
            Poll::Ready(Ok(()))
        })
        .await
    }

    /// Whether the turn is this waiter's. If not, it joins the line, or tells it that it is still there.
    fn is_next(&mut self, state: &mut State, cx: &Context<'_>, now: Moment) -> bool {
        let seat = &mut self.seat;
        if seat.ticket == 0 {
            state.tickets += 1;
            seat.ticket = state.tickets;
            let taken = state.count(false, Stage::Asking) + state.count(false, Stage::Holding) > 0;
            if !taken && !state.has_waiters() {
                state.hint();
            }
        }
        let first = state.crowd.as_ref().is_none_or(|crowd| crowd.line.is_first(seat.ticket));
        if first && seat.gate.is_open(state, seat.kind, now) {
            return true;
        }
        seat.sit(state, cx.waker(), now);
        seat.gate.advance(state, now);
        self.seated = true;
        self.waiting.get_or_insert_with(|| observe::waiting(self.meters, 1.0));
        false
    }

    /// Why the last attempt at this gate failed, if it did.
    pub(crate) fn trouble(&self) -> Option<Error> {
        self.seat.gate.state.lock().crowd.as_ref()?.trouble.clone()
    }

    /// Leaves after a grant, which has already taken the waiter out of the line.
    pub(crate) fn granted(mut self) {
        self.seated &= matches!(self.seat.gate.role, Role::Fair { .. });
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.waiting.map(|meters| observe::waiting(meters, -1.0));
        if !self.seated {
            return;
        }
        let gate = &self.seat.gate;
        let mut state = gate.state.lock();
        let Some(crowd) = &mut state.crowd else { return };
        let was_head = crowd.line.leave(self.seat.ticket);
        let offer = crowd.offer.take_if(|_| was_head);
        // The next waiter may succeed where this one didn't, or should hear of the failure for itself.
        let differs = crowd.trouble.is_some() || crowd.line.head().is_some_and(|next| next.kind != self.seat.kind);
        if matches!(gate.role, Role::Fair { .. }) {
            crowd.alarm.reset(&SCHEDULE);
            gate.delist();
        }
        if was_head && differs {
            state.hint();
        }
        gate.advance(&mut state, Moment::now());
        drop(state);
        offer.iter().for_each(Hold::withdraw_offer);
    }
}

impl Turn {
    /// The turn of a try, which doesn't queue. It comes after the local releases that have begun.
    pub(crate) async fn direct(gate: &Gate) -> Turn {
        let mut needed = None;
        poll_fn(|cx| {
            let state = &mut *gate.state.lock();
            let needed = *needed.get_or_insert(state.releases_ended.wrapping_add(state.total(Stage::Releasing)));
            if state.releases_ended.wrapping_sub(needed) as i32 >= 0 {
                state.pace.asking(Moment::now());
                return Poll::Ready(Turn { seat: None, hints: 0, offer: None, owner: None });
            }
            let tries = &mut state.crowd().tries;
            if !tries.last().is_some_and(|last| last.will_wake(cx.waker())) {
                tries.push(cx.waker().clone());
            }
            Poll::Pending
        })
        .await
    }

    /// Whether the attempt is a waiter's, not a try's.
    pub(crate) fn is_queued(&self) -> bool {
        self.seat.is_some()
    }

    pub(crate) fn is_counted_by(&self, gate: &Arc<Gate>) -> bool {
        self.seat.as_ref().is_some_and(|seat| Arc::ptr_eq(&seat.gate, gate))
    }

    /// Puts the waiter back in its place, and sets the time of the next attempt.
    pub(crate) fn report(&self, verdict: Verdict, now: Moment) {
        let Some(seat) = &self.seat else { return };
        let state = &mut *seat.gate.state.lock();
        // Its hold wakes the waiter, which then brings its own waker.
        seat.sit(state, Waker::noop(), now);
        let crowd = state.crowd();
        let failed = matches!(verdict, Verdict::Failed(_));
        crowd.setbacks = if failed == crowd.trouble.is_some() { crowd.setbacks.saturating_add(1) } else { 1 };
        let backoff = |first: u64| Duration::from_millis(first << (crowd.setbacks - 1).min(7)).min(TICK);
        let pause = match verdict {
            Verdict::Busy { ttl } => {
                let pause = if seat.kind.polls() { backoff(1) } else { TICK };
                crowd.listen_at = if crowd.seen_busy { now } else { seat.gate.enlist(now) };
                (crowd.trouble, crowd.seen_busy) = (None, true);
                state.pace.refused();
                let pause = pause.mul_f32(1.0 - fastrand::f32() / 8.0);
                u64::try_from(ttl).map_or(pause, |ttl| pause.min(Duration::from_millis(ttl.saturating_add(1))))
            }
            Verdict::Failed(error) => {
                let pause = backoff(20);
                crowd.trouble = Some(error);
                pause
            }
        };
        (state.spent, state.retry_at) = (self.hints, now + pause);
        if matches!(seat.gate.role, Role::Fair { .. }) {
            seat.gate.advance(state, now);
        }
    }
}

impl Gate {
    /// Frees a nest that a child took through [`Place::turn`].
    pub(crate) fn vacate(self: &Arc<Self>) {
        let state = &mut *self.state.lock();
        state.shift(false, Some(Stage::Holding), None);
        self.advance(state, Moment::now());
    }
}
