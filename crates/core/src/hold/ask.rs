//! From the acquire to the waiter's collecting it.

use std::sync::Arc;
use std::time::Duration;

use redisson_lock_lua::code;
use redisson_lock_transport::{Failure, Reply};
use redisson_lock_watchdog::Moment;

use super::{GLANCE, Hold, Phase, State};
use crate::Error;
use crate::gate::{Stage, Turn, Verdict};
use crate::kind::Kind;
use crate::lock::Caller;
use crate::observe;
use crate::target::Terms;

/// How long a grant waits to be collected while other local waiters are behind it.
const COLLECT_WITHIN: Duration = Duration::from_millis(200);
/// A fair waiter asks about once a second. After this long it is not being polled, and leaves the queue.
const ASK_AGAIN_WITHIN: Duration = Duration::from_secs(5);

/// What came of an acquire.
pub(crate) enum Answer {
    /// The hold is the caller's, with one level, which wants renewal this long.
    Granted(Moment),
    Busy,
    Failed(Error),
    /// It was granted, and given back because the waiter did not collect it in time.
    Missed,
}

impl Hold {
    /// Whether [`ask`](Self::ask) may be called again, for a fair waiter that keeps its place. If so, the
    /// hold is the caller's to ask with or abandon.
    pub(crate) fn reuse(&self) -> bool {
        let mut state = self.state.lock();
        state.since = Moment::now();
        state.phase == Phase::Idle
    }

    /// Sends the acquire. Unless the grant is collected, [`abandon`](Self::abandon) must follow.
    pub(crate) fn ask(self: &Arc<Self>, terms: &Terms, mut turn: Turn, give_backs: u8) {
        let engine = &self.target.engine;
        let lane = engine.lane(true);
        let release = turn.offer.take().and_then(|predecessor| predecessor.hand_over(&lane));
        let (state, now) = (&mut *self.state.lock(), Moment::now());
        if state.phase != Phase::Idle {
            state.refusal = Some(Box::new(Answer::Missed));
            return;
        }
        let need = terms.need(now);
        (state.phase, state.since, state.asking, state.give_backs) = (Phase::Asking, now, true, give_backs);
        (state.lease_end, state.levels, state.deepest) = (need.lease_end, [need.renew_until].into(), 1);
        let queue = self.target.kind == Kind::Fair && turn.is_queued();
        state.queued |= queue;
        // A turn from the shared gate was counted when it was claimed.
        if turn.is_counted_by(&self.gate) {
            state.stage = Some(Stage::Asking);
        }
        self.count_as(state, Some(Stage::Asking), now);
        let ttl = state.wanted_ttl(now, engine.settings.watchdog_timeout);
        let (hold, handed) = (self.clone(), release.is_some());
        let step = self.target.acquire_step(&self.owner, ttl, queue, self.writer.as_ref().map(|writer| &writer.owner));
        let step = step.then(move |outcome| hold.on_answer(outcome, &turn, ttl, handed));
        engine.submit(&lane, release.into_iter().chain([step]));
    }

    /// `handed` says that the acquire followed a release that woke nobody.
    fn on_answer(self: &Arc<Self>, outcome: Result<Reply, Failure>, turn: &Turn, ttl: Duration, handed: bool) {
        let (state, now) = (&mut *self.state.lock(), Moment::now());
        state.asking = false;
        state.release.in_doubt = matches!(outcome, Err(Failure::Unknown(_)));
        let granted = matches!(&outcome, Ok(Reply { code: code::DONE, .. }));
        if granted {
            self.gate.note_grantee(turn.owner);
        }
        // A script that fails midway may have written.
        let wrote = state.release.in_doubt
            || granted
            || matches!(&outcome, Err(Failure::Refused(text)) if text.contains("script") && !text.starts_with("BUSY"));
        if state.phase == Phase::Releasing {
            return self.resume_release(state, wrote || handed || state.queued, now);
        }
        let key = || self.target.key.to_string();
        let (answer, verdict) = match outcome {
            Ok(reply) if reply.code == code::BUSY => (Answer::Busy, Verdict::Busy { ttl: reply.number() }),
            Ok(reply) if reply.code != code::DONE => failed(self.target.not_a_lock(&reply)),
            Ok(reply) if reply.unacknowledged => failed(Error::NotReplicated { key: key() }),
            Ok(reply) => {
                self.confirm(state, state.since, ttl);
                if state.lease.is_trusted(now) {
                    state.token = (self.target.kind == Kind::Fenced).then(|| reply.number() as u64);
                    (state.phase, state.since) = (Phase::Granted, now);
                    self.count_as(state, Some(Stage::Holding), now);
                    self.alarm_by(state, now + GLANCE);
                    return self.wake();
                }
                let why = format!("the grant took {:?}, too long for a lease of {ttl:?}", now.since(state.since));
                failed(Error::Unreachable(why.into()))
            }
            Err(failure) => failed(Error::from_failure(failure)),
        };
        (state.phase, state.since, state.refusal) = (Phase::Idle, now, Some(Box::new(answer)));
        turn.report(verdict, now);
        if wrote || handed {
            self.begin_release(state, now);
        } else {
            self.count_as(state, None, now);
            if state.queued {
                self.alarm_by(state, now + ASK_AGAIN_WITHIN);
            }
        }
        self.wake();
    }

    /// Waits for the acquire's outcome, and collects a grant.
    pub(crate) async fn answer(self: &Arc<Self>, at: Caller) -> Answer {
        self.until(|state| {
            if state.phase != Phase::Granted {
                return state.refusal.take().map(|refusal| *refusal);
            }
            let now = Moment::now();
            if !state.lease.is_trusted(now) || self.target.engine.is_closing() {
                self.begin_release(state, now);
                return Some(Answer::Missed);
            }
            (state.phase, state.since) = (Phase::Held, now);
            self.alarm_by(state, state.lease.next_due());
            self.gate.note_holder(at, now);
            observe::began(self);
            Some(Answer::Granted(state.renew_until()))
        })
        .await
    }

    /// Gives back whatever the acquire took or will take. A collected hold is not affected.
    pub(crate) fn abandon(self: &Arc<Self>) {
        let state = &mut *self.state.lock();
        match state.phase {
            Phase::Idle if !state.queued => self.end_cleanly(state, Moment::now()),
            Phase::Idle | Phase::Asking | Phase::Granted => self.begin_release(state, Moment::now()),
            Phase::Held | Phase::Releasing | Phase::Ended => {}
        }
    }

    /// Takes a grant, or a place in a fair queue, away from a waiter that is not being polled.
    pub(super) fn watch_waiter(self: &Arc<Self>, state: &mut State, now: Moment) {
        let patience = if state.phase == Phase::Idle {
            ASK_AGAIN_WITHIN
        } else {
            // Each time twice as long, so that a slow runtime gets there in the end.
            COLLECT_WITHIN * (if self.gate.has_waiters() { 1 } else { 5 } << state.give_backs.min(8))
        };
        if now < state.since + patience {
            return self.alarm_by(state, (state.since + patience).min(now + patience / 5));
        }
        state.refusal.get_or_insert_with(|| Box::new(Answer::Missed));
        self.begin_release(state, now);
        self.wake();
    }
}

fn failed(error: Error) -> (Answer, Verdict) {
    (Answer::Failed(error.clone()), Verdict::Failed(error))
}
