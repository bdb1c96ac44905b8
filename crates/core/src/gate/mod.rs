//! The local queue for one lock. Only its head talks to Redis.
//!
//! A gate for a key is advisory: Redis alone decides who holds the lock. So whatever the gate believes, its
//! head gets to ask about once a second, and no mistake here can do more than waste a call or that second.
//! A [nest](Gate::nest), which queues the children of one level, is the exception: it is the lock.
//!
//! The gate never grants a turn. It wakes the head, which claims the turn in its own poll. A head that doesn't
//! is passed over (`line.rs`), and a busy process takes rests (`pace.rs`).

mod fair;
mod line;
mod pace;
mod place;
mod registry;

use std::collections::VecDeque;
use std::panic::Location;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use redisson_lock_pubsub::Subscription;
use redisson_lock_watchdog::{Alarm, Moment};

use self::line::Line;
use self::pace::Pace;
pub(crate) use self::place::{Place, Turn, Verdict};
pub(crate) use self::registry::Gates;
use crate::Error;
use crate::background::{Due, SCHEDULE};
use crate::engine::Engine;
use crate::hold::Hold;
use crate::kind::Kind;
use crate::observe;
use crate::target::Target;

/// The longest that a waiter goes without asking.
const TICK: Duration = Duration::from_secs(1);
/// A wait this long behind one local holder may be a self-deadlock.
const SUSPICIOUS: Duration = Duration::from_secs(5);

pub(crate) struct Gate {
    target: Arc<Target>,
    role: Role,
    state: Mutex<State>,
}

enum Role {
    /// The one gate for a key, found through [`Gates`] by this hash.
    Shared {
        hash: u64,
    },
    /// One fair waiter's. Its holds are counted by the key's gate.
    Fair {
        shared: Arc<Gate>,
        channel: Box<Bytes>,
    },
    Nest,
}

/// What a hold is doing, as far as its gate cares.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    Asking,
    Holding,
    Releasing,
}

#[derive(Default)]
struct State {
    /// Local holds by [`Stage`]: exclusive ones, then shared ones.
    counts: [[u32; 3]; 2],
    releases_ended: u32,
    /// Rises whenever there is reason to ask again. The gate is open while it differs from `spent`.
    hints: u32,
    spent: u32,
    tickets: u64,
    /// When the head may ask whatever else is going on.
    retry_at: Moment,
    /// Where the local holder asked for the lock, and when.
    holder: Option<(&'static Location<'static>, Moment)>,
    /// The `Owner` that got the last local grant, if one did.
    grantee: Option<usize>,
    /// When the release of a local hold last began.
    last_held: Moment,
    pace: Pace,
    /// Most gates never have a waiter.
    crowd: Option<Box<Crowd>>,
}

#[derive(Default)]
struct Crowd {
    line: Line,
    alarm: Alarm,
    subscription: Option<(Subscription, Bytes)>,
    /// When to subscribe, if the wait lasts.
    listen_at: Moment,
    /// The gates of this key's fair waiters, in the order in which Redis queued them.
    fair_waiters: VecDeque<Weak<Gate>>,
    /// A release that waits for the head to send it with its acquire.
    offer: Option<Arc<Hold>>,
    /// Tries that wait for local releases.
    tries: Vec<std::task::Waker>,
    /// Why the last attempt failed, if it did.
    trouble: Option<Error>,
    /// Refusals or failures in a row.
    setbacks: u32,
    /// Redis has said that the lock is taken.
    seen_busy: bool,
    warned: bool,
}

impl State {
    fn count(&self, shared: bool, stage: Stage) -> u32 {
        self.counts[usize::from(shared)][stage as usize]
    }

    fn total(&self, stage: Stage) -> u32 {
        self.count(false, stage) + self.count(true, stage)
    }

    fn hint(&mut self) {
        self.hints = self.hints.wrapping_add(1);
    }

    fn crowd(&mut self) -> &mut Crowd {
        self.crowd.get_or_insert_default()
    }

    fn has_waiters(&self) -> bool {
        self.crowd.as_ref().is_some_and(|crowd| crowd.line.head().is_some())
    }

    fn shift(&mut self, shared: bool, from: Option<Stage>, to: Option<Stage>) {
        let counts = &mut self.counts[usize::from(shared)];
        from.into_iter().for_each(|stage| counts[stage as usize] = counts[stage as usize].saturating_sub(1));
        to.into_iter().for_each(|stage| counts[stage as usize] += 1);
    }
}

impl Gate {
    fn new(target: &Arc<Target>, role: Role) -> Arc<Gate> {
        Arc::new(Gate { target: target.clone(), role, state: Mutex::default() })
    }

    /// A lock among the children of one level.
    pub(crate) fn nest(target: &Arc<Target>) -> Arc<Gate> {
        Gate::new(target, Role::Nest)
    }

    pub(crate) fn belongs_to(&self, engine: &Arc<Engine>) -> bool {
        Arc::ptr_eq(&self.target.engine, engine)
    }

    pub(crate) fn has_waiters(&self) -> bool {
        self.state.lock().has_waiters()
    }

    /// Whether nobody in this process holds the lock or wants it.
    pub(crate) fn is_idle(&self) -> bool {
        let state = self.state.lock();
        !state.has_waiters() && state.total(Stage::Asking) + state.total(Stage::Holding) == 0
    }

    /// Whether this process holds the lock, or is passing it on. Waiters at a server that is down don't count.
    pub(crate) fn is_circulating(&self) -> bool {
        let state = self.state.lock();
        let wanted = state.has_waiters() || state.total(Stage::Asking) > 0;
        state.total(Stage::Holding) > 0 || wanted && Moment::now() < state.last_held + TICK / 4
    }

    pub(crate) fn wake_all(&self) {
        self.state.lock().crowd.iter().for_each(|crowd| crowd.line.wake_all());
    }

    /// Whether a waiter at the head may take its turn.
    fn is_open(&self, state: &State, kind: Kind, now: Moment) -> bool {
        if matches!(self.role, Role::Nest) {
            return state.total(Stage::Holding) == 0;
        }
        let in_the_way = |stage| if kind.is_shared() { state.count(false, stage) } else { state.total(stage) };
        let offered = state.crowd.as_ref().is_some_and(|crowd| crowd.offer.is_some());
        let hinted = state.hints != state.spent && in_the_way(Stage::Asking) + in_the_way(Stage::Releasing) == 0;
        offered || now >= state.pace.rest_until() && (hinted || now >= state.retry_at)
    }

    /// Wakes the head if it may go, and otherwise makes sure that something will.
    fn advance(self: &Arc<Self>, state: &mut State, now: Moment) {
        let Some(kind) = state.crowd.as_ref().and_then(|crowd| crowd.line.head()).map(|head| head.kind) else {
            return;
        };
        let (open, holding) = (self.is_open(state, kind, now), state.total(Stage::Holding) > 0);
        let reopens = match state.pace.rest_until() {
            _ if matches!(self.role, Role::Nest) => now + TICK,
            rest_end if rest_end > now => rest_end,
            _ => state.retry_at,
        };
        let crowd = state.crowd();
        let mut due = if open { crowd.line.call(now) } else { crowd.line.dismiss(reopens) };
        if !open && (holding || crowd.seen_busy) && crowd.subscription.is_none() {
            if now >= crowd.listen_at {
                crowd.subscription = self.subscribe();
            } else {
                due = due.min(crowd.listen_at);
            }
        }
        crowd.alarm.by(&SCHEDULE, due, || Due::Gate(self.clone()));
    }

    fn on_message(self: &Arc<Self>, now: Moment) {
        let state = &mut *self.state.lock();
        state.hint();
        self.advance(state, now);
    }

    fn subscribe(self: &Arc<Self>) -> Option<(Subscription, Bytes)> {
        let (channel, linger) = match &self.role {
            Role::Shared { .. } if !self.target.kind.polls() => (self.target.channel(None), true),
            Role::Fair { channel, .. } => (Bytes::clone(channel), false),
            _ => return None,
        };
        let gate = Arc::downgrade(self);
        let wake = move || {
            if let Some(gate) = gate.upgrade() {
                gate.on_message(Moment::now());
            }
        };
        Some((self.target.engine.subscriber.subscribe(channel.clone(), linger, Arc::new(wake)), channel))
    }

    /// A hold of this key has moved from one stage to another.
    pub(crate) fn shift(self: &Arc<Self>, kind: Kind, from: Option<Stage>, to: Option<Stage>, now: Moment) {
        let state = &mut *self.state.lock();
        state.shift(kind.is_shared(), from, to);
        let mut stale_offer = None;
        if to == Some(Stage::Holding) {
            if kind.is_shared() {
                // No message need have come, as after a writer's expiry, and the next reader can enter too.
                state.hint();
            } else {
                (state.spent, state.retry_at) = (state.hints, now + TICK);
            }
            state.pace.acquired(kind, now);
            if let Some(crowd) = &mut state.crowd {
                (crowd.trouble, crowd.setbacks) = (None, 0);
            }
        } else if to.is_none() && from != Some(Stage::Asking) {
            if state.total(Stage::Holding) == 0 && state.total(Stage::Asking) == 0 {
                state.hint();
                if state.total(Stage::Releasing) == 0 {
                    state.pace.drained(&self.target, now);
                }
            }
            if from == Some(Stage::Releasing) {
                state.releases_ended = state.releases_ended.wrapping_add(1);
                let all_sent = state.total(Stage::Releasing) == 0;
                if let Some(crowd) = &mut state.crowd {
                    stale_offer = crowd.offer.take_if(|_| all_sent);
                    crowd.tries.drain(..).for_each(std::task::Waker::wake);
                }
            }
        }
        self.advance(state, now);
        drop(stale_offer);
    }

    /// Counts a hold as releasing. True if its step is left for the head to send, with its own acquire.
    pub(crate) fn begin_release(
        self: &Arc<Self>,
        hold: &Arc<Hold>,
        from: Option<Stage>,
        held_for: Option<Duration>,
        now: Moment,
    ) -> bool {
        let (state, kind) = (&mut *self.state.lock(), hold.target.kind);
        state.shift(kind.is_shared(), from, Some(Stage::Releasing));
        if held_for.is_some() {
            state.last_held = now;
        }
        let resting = state.pace.rest_if_due(kind, now);
        let alone = state.counts == [[0, 0, 1], [0; 3]] && from == Some(Stage::Holding);
        let mut offered = false;
        if let Some(crowd) = &mut state.crowd
            && crowd.line.head().is_some_and(|head| head.kind.class() == kind.class())
            && kind.hands_over()
            && held_for.is_some()
            && alone
            && !resting
        {
            (crowd.offer, offered) = (Some(hold.clone()), true);
        } else if held_for.is_some_and(pace::is_long) {
            self.linger(state, now);
        }
        self.advance(state, now);
        offered
    }

    /// A release has counted the subscribers to the lock's channel.
    pub(crate) fn note_listeners(self: &Arc<Self>, listeners: i64, now: Moment) {
        let state = &mut *self.state.lock();
        let subscriber = &self.target.engine.subscriber;
        let own = || match state.crowd.as_ref().and_then(|crowd| crowd.subscription.as_ref()) {
            Some((_, channel)) => subscriber.own_receivers(channel),
            None => subscriber.own_receivers(&self.target.channel(None)),
        };
        let others = listeners > 0 && listeners > own().into();
        state.pace.others_wait = others;
        if others {
            self.linger(state, now);
        }
    }

    /// Keeps the gate for a moment, so that a lone task's next hold counts towards the same streak.
    fn linger(self: &Arc<Self>, state: &mut State, now: Moment) {
        state.crowd().alarm.by(&SCHEDULE, now + pace::LINGER, || Due::Gate(self.clone()));
    }

    pub(crate) fn on_alarm(self: &Arc<Self>) {
        let (state, now) = (&mut *self.state.lock(), Moment::now());
        let holder = match &self.role {
            Role::Fair { shared, .. } => shared.state.lock().local_holder(),
            _ => state.local_holder(),
        };
        let asking = state.total(Stage::Asking) > 0;
        let crowd = state.crowd();
        crowd.alarm.reset(&SCHEDULE);
        crowd.line.pass_over(now);
        let Some(head) = crowd.line.head() else {
            if asking && crowd.subscription.is_some() {
                crowd.alarm.by(&SCHEDULE, now + TICK, || Due::Gate(self.clone()));
            } else if !matches!(self.role, Role::Fair { .. }) {
                // A fair gate is empty only while its waiter asks, and goes when the waiter does.
                crowd.subscription = None;
            }
            return;
        };
        if let Some((holder_at, since)) = holder
            && now.since(since.max(head.since)) >= SUSPICIOUS
            && !std::mem::replace(&mut crowd.warned, true)
        {
            observe::maybe_deadlock(&self.target.key, head.at, holder_at);
        }
        self.advance(state, now);
    }

    pub(crate) fn note_grantee(&self, owner: Option<usize>) {
        self.state.lock().grantee = owner;
    }

    /// A number that changes whenever a local release ends.
    pub(crate) fn releases(&self) -> u32 {
        self.state.lock().releases_ended
    }

    /// Whether `owner` has had the lock at any time since [`releases`](Self::releases) gave `since`.
    pub(crate) fn was_held_by(&self, owner: usize, since: u32) -> bool {
        let state = self.state.lock();
        let live = state.total(Stage::Holding) + state.total(Stage::Releasing) > 0;
        state.grantee == Some(owner) && (live || state.releases_ended != since)
    }

    /// Records who has just got the lock, for the warning about self-deadlock.
    pub(crate) fn note_holder(&self, at: &'static Location<'static>, now: Moment) {
        self.state.lock().holder = Some((at, now));
    }
}

impl State {
    fn local_holder(&self) -> Option<(&'static Location<'static>, Moment)> {
        self.holder.filter(|_| self.total(Stage::Holding) > 0)
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        if let Role::Shared { hash } = self.role {
            self.target.engine.gates.forget(hash, self);
        }
    }
}
