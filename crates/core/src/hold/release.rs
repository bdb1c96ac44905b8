//! Removing a hold's field, however long that takes.
//!
//! Releasing twice is harmless, so the step is sent until one is answered: first on the caller's lane, then
//! from the library's thread, which also works when the caller's runtime is idle or gone. An acquire that was
//! never answered can still arrive after that, so its undo is repeated for one lease.

use std::sync::Arc;
use std::time::Duration;

use redisson_lock_transport::{Failure, Lane, Reply, Step};
use redisson_lock_watchdog::Moment;

use super::keep::interpret;
use super::{GLANCE, Hold, Phase, State};
use crate::background::Errand;
use crate::gate::Stage;
use crate::kind::{Kind, Manner};
use crate::{Error, Loss, Result, observe, sweep};

const LONGEST_RETRY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Release {
    /// The acquire's outcome is unknown, and stays so.
    pub(super) in_doubt: bool,
    /// An answer has come since the acquire's.
    settled: bool,
    /// Someone held the hold, so a missing field is a loss.
    was_held: bool,
    /// An earlier send may have taken effect.
    unsure: bool,
    in_flight: u8,
    sends: u8,
    retry_at: Moment,
    /// The lane of the last send, and its progress when last seen.
    lane: Option<(Lane, u32)>,
    pub(super) errand: Option<Errand>,
}

impl Hold {
    /// Releases a hold that another client took.
    pub(crate) fn release_adopted(self: &Arc<Self>) {
        let state = &mut *self.state.lock();
        (state.phase, state.deepest) = (Phase::Held, 1);
        self.begin_release(state, Moment::now());
    }

    pub(super) fn begin_release(self: &Arc<Self>, state: &mut State, now: Moment) {
        let held_for = (state.phase == Phase::Held).then(|| now.since(state.since));
        (state.phase, state.since, state.release.was_held) = (Phase::Releasing, now, held_for.is_some());
        state.release.errand = Some(Errand::of_this_thread());
        state.release.retry_at = now + GLANCE;
        let before = state.stage.replace(Stage::Releasing);
        let offered = self.gate.begin_release(self, before, held_for, now);
        if !offered && !state.asking {
            self.send_release(state, &self.target.engine.lane(false), now);
        }
        if self.target.kind == Kind::Fair && held_for.is_some() {
            self.gate.call_fair_waiter(now);
        }
        self.alarm_by(state, state.release.retry_at);
    }

    /// The acquire of an abandoned hold has been answered. Undos sent before that prove nothing.
    pub(super) fn resume_release(self: &Arc<Self>, state: &mut State, owes_undo: bool, now: Moment) {
        if !owes_undo {
            return self.end_cleanly(state, now);
        }
        (state.release.settled, state.release.sends, state.since) = (false, 0, now);
        state.release.errand = Some(Errand::of_this_thread());
        self.send_release(state, &self.target.engine.lane(false), now);
        self.alarm_by(state, state.release.retry_at);
    }

    /// The release that was offered to a successor, to go in one call with its acquire.
    pub(super) fn hand_over(self: &Arc<Self>, lane: &Lane) -> Option<Step> {
        let state = &mut *self.state.lock();
        let unsent = state.phase == Phase::Releasing && state.release.sends == 0;
        unsent.then(|| self.release_step(state, lane, Manner::Quiet, Moment::now()))
    }

    /// Sends an offered release that has no successor after all.
    pub(crate) fn withdraw_offer(self: &Arc<Self>) {
        let state = &mut *self.state.lock();
        if state.phase == Phase::Releasing && state.release.sends == 0 {
            self.send_release(state, &self.target.engine.lane(false), Moment::now());
        }
    }

    fn send_release(self: &Arc<Self>, state: &mut State, lane: &Lane, now: Moment) {
        let manner = if state.bare { Manner::Bare } else { Manner::Announced };
        self.target.engine.submit(lane, [self.release_step(state, lane, manner, now)]);
    }

    fn release_step(self: &Arc<Self>, state: &mut State, lane: &Lane, manner: Manner, now: Moment) -> Step {
        let release = &mut state.release;
        let pause = GLANCE * (1 << release.sends.min(20));
        release.retry_at = now + 2 * lane.round_trip() + if release.settled { pause } else { pause.min(LONGEST_RETRY) };
        release.sends = release.sends.saturating_add(1);
        release.in_flight = release.in_flight.saturating_add(1);
        release.lane = Some((lane.clone(), lane.progress()));
        let (hold, early) = (self.clone(), state.asking);
        let step = self.target.release_step(&self.owner, manner, state.deepest as usize);
        step.then(move |outcome| hold.on_released(outcome, early))
    }

    /// `early` says that the step was sent before the acquire had been answered.
    fn on_released(self: &Arc<Self>, outcome: Result<Reply, Failure>, early: bool) {
        let (state, now) = (&mut *self.state.lock(), Moment::now());
        state.release.in_flight = state.release.in_flight.saturating_sub(1);
        if state.phase != Phase::Releasing || early && !state.asking {
            return;
        }
        let certain = !state.release.unsure && state.release.in_flight == 0;
        match interpret(outcome, state) {
            Ok(Ok(reply)) => self.note_listeners(&reply, now),
            Ok(Err(loss)) if certain && state.release.was_held => self.lose(state, loss, now),
            Ok(Err(_)) => {}
            Err(failure) => {
                state.release.unsure |= matches!(failure, Failure::Unknown(_));
                // Redis would refuse the undo of a refused acquire for ever.
                let pointless = !state.release.was_held && !state.release.in_doubt && state.release.sends > 1;
                if !pointless || Error::from_failure(failure).is_transient() || state.asking {
                    // If this is a runtime shutting down, its thread is the one to wait.
                    if state.release.lane.as_ref().is_some_and(|(lane, _)| lane.is_closed()) && !state.release.settled {
                        state.release.errand = Some(Errand::of_this_thread());
                        state.release.retry_at = now;
                    }
                    return self.alarm_by(state, state.release.retry_at);
                }
            }
        }
        if !std::mem::replace(&mut state.release.settled, true) && state.release.was_held {
            observe::released(self, now.since(state.since), state.loss);
        }
        if state.asking || state.release.in_doubt {
            state.release.errand = None;
            self.count_as(state, None, now);
        } else if certain {
            self.end_cleanly(state, now);
        } else {
            self.end(state, now);
        }
    }

    fn note_listeners(&self, reply: &Reply, now: Moment) {
        let mut listeners = reply.number();
        if self.target.kind == Kind::Read {
            if listeners % 2 == 1 {
                sweep::request(&self.target);
            }
            listeners /= 2;
        }
        self.gate.note_listeners(listeners, now);
    }

    /// Ends a hold that has no step still on its way, so that a writer's number can serve again.
    pub(super) fn end_cleanly(&self, state: &mut State, now: Moment) {
        let borrowed = |writer: &&Arc<Hold>| writer.owner.strip_suffix(b":write") == Some(&self.owner);
        if let Some(writer) = self.writer.as_ref().filter(borrowed)
            && state.release.in_flight == 0
            && state.counting.is_quiet()
        {
            writer.state.lock().number_lent = false;
        }
        self.end(state, now);
    }

    pub(super) fn pursue_release(self: &Arc<Self>, state: &mut State, now: Moment) {
        let engine = &self.target.engine;
        let lease = if state.queued { self.target.fair_allowance() } else { Duration::ZERO };
        let lease = lease.max(engine.settings.watchdog_timeout).max(engine.settings.timeout);
        let give_up = state.lease_end.max(state.since + lease);
        if now >= give_up && !state.asking {
            if !state.release.settled {
                observe::undelivered(self, now.since(state.since));
            }
            return self.end(state, now);
        }
        if now >= state.release.retry_at {
            // A lane that is working through a long queue will get to it.
            let young = now < state.since + engine.settings.timeout && state.release.in_flight > 0;
            let moving = state
                .release
                .lane
                .as_mut()
                .is_some_and(|(lane, seen)| std::mem::replace(seen, lane.progress()) != *seen);
            if young && moving {
                state.release.retry_at = now + GLANCE + now.since(state.since);
            } else {
                self.send_release(state, &engine.library, now);
            }
        }
        let patience = state.since + engine.settings.timeout;
        if now >= patience {
            self.wake();
        }
        let deadline = [patience, give_up].into_iter().filter(|moment| *moment > now).min();
        self.alarm_by(state, deadline.unwrap_or(Moment::NEVER).min(state.release.retry_at));
    }

    pub(crate) fn is_delivered(&self) -> bool {
        self.state.lock().release.settled
    }

    /// Waits until the release is confirmed or has been tried for `timeout`. Only a loss is an error.
    pub(crate) async fn released(&self) -> Result<()> {
        let timeout = self.target.engine.settings.timeout;
        let loss: Option<Loss> = self
            .until(|state| {
                let over =
                    state.phase == Phase::Ended || state.release.sends > 0 && Moment::now() >= state.since + timeout;
                // There is no point in waiting for a server that has just failed every renewal.
                (over || state.loss == Some(Loss::Unreachable)).then_some(state.loss)
            })
            .await;
        loss.map_or(Ok(()), |loss| Err(self.target.lost(loss)))
    }
}
