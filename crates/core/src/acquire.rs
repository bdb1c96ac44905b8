//! Getting one lock: by re-entry, by waiting at its gate, or by a single try.

use std::panic::Location;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use redisson_lock_watchdog::Moment;
use tokio::time::Sleep;

use crate::engine::Engine;
use crate::gate::{Gate, Place, Turn};
use crate::hold::{Answer, Hold};
use crate::kind::Kind;
use crate::level::{Claim, Level};
use crate::scope::{Enclosing, Within};
use crate::target::{Target, Terms};
use crate::{Error, Loss, Result};

/// How long past the end of a wait the attempt in flight may take.
pub(crate) const GRACE: Duration = Duration::from_millis(400);

/// How long to wait for a busy lock.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wait {
    No,
    Until(Moment),
    Forever,
}

impl Wait {
    pub(crate) fn from_now(wait: Option<Duration>) -> Wait {
        match wait {
            None => Wait::Forever,
            Some(Duration::ZERO) => Wait::No,
            Some(wait) => Wait::Until(Moment::now() + wait),
        }
    }

    pub(crate) fn end(self) -> Moment {
        match self {
            Wait::No => Moment::PAST,
            Wait::Until(end) => end,
            Wait::Forever => Moment::NEVER,
        }
    }

    /// This wait, but no longer than `limit` from now.
    pub(crate) fn at_most(self, limit: Duration) -> Wait {
        if self == Wait::No { self } else { Wait::Until(self.end().min(Moment::now() + limit)) }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) terms: &'a Terms,
    pub(crate) wait: Wait,
    pub(crate) within: &'a Within<'a>,
    pub(crate) at: &'static Location<'static>,
}

/// A deadline whose timer is made when first needed.
pub(crate) struct Timer<'a> {
    engine: &'a Engine,
    sleep: Option<(Moment, Pin<Box<Sleep>>)>,
}

impl<'a> Timer<'a> {
    pub(crate) fn new(engine: &'a Engine) -> Timer<'a> {
        Timer { engine, sleep: None }
    }

    /// Runs `work` until `end`. It is polled at least once, and stays where it is: futures here are large.
    pub(crate) fn until<F: Future>(
        &mut self,
        end: Moment,
        mut work: Pin<&mut F>,
    ) -> impl Future<Output = Option<F::Output>> {
        std::future::poll_fn(move |cx| match work.as_mut().poll(cx) {
            Poll::Ready(value) => Poll::Ready(Some(value)),
            Poll::Pending if end == Moment::NEVER => Poll::Pending,
            Poll::Pending => {
                self.sleep.take_if(|(set, _)| *set != end);
                let start = || (end, Box::pin(self.engine.sleep(end.since(Moment::now()))));
                self.sleep.get_or_insert_with(start).1.as_mut().poll(cx).map(|()| None)
            }
        })
    }
}

/// Gets a level of `target`'s lock, or `None` if it stays busy.
pub(crate) async fn one(target: &Arc<Target>, request: Request<'_>) -> Result<Option<Arc<Level>>> {
    let start = Moment::now();
    match request.within.find(target) {
        None => fresh(target, request, None, start).await.map(|level| level.map(Arc::new)),
        Some(enclosing) => Box::pin(nested(target, request, enclosing, start)).await,
    }
}

/// Gets a level inside another of the same key.
async fn nested(
    target: &Arc<Target>,
    request: Request<'_>,
    outer: Enclosing,
    start: Moment,
) -> Result<Option<Arc<Level>>> {
    let key = || target.key.to_string();
    match &outer.same {
        None if target.kind == Kind::Write => return Err(Error::Upgrade { key: key() }),
        Some(same) if !target.reentrant || target.kind == Kind::Fenced && same.hold.token().is_none() => {
            return Err(Error::Reentry { key: key() });
        }
        _ => {}
    }
    let (mut timer, end) = (Timer::new(&target.engine), request.wait.end());
    let outer_claim = outer.nest.as_ref().and_then(|level| level.claim.clone());
    let nest = outer.nest.map(|level| level.nest());
    let mut place = nest.clone().map(|nest| Place::new(nest, Kind::Plain, request.at, start, request.terms.meters));
    // The nest is taken last. A child that took it and then was not polled would shut its siblings out.
    if let Some(place) = &mut place
        && timer.until(end, pin!(place.approach())).await.transpose()?.is_none()
    {
        return Ok(None);
    }
    let one_try = Moment::now() + target.engine.settings.timeout;
    let limit = match request.wait {
        Wait::No => one_try,
        Wait::Until(end) => end + GRACE,
        Wait::Forever => one_try + target.engine.retry_budget(),
    };
    let mut level = if let Some(parent) = outer.same {
        let need = request.terms.need(Moment::now());
        let change = parent.hold.enter(need)?;
        let level = Level::new(parent.hold.clone(), need.renew_until, Some(parent));
        level.hold.confirmed_by(change, limit).await?;
        level
    } else {
        let writer = outer.writer.map(|level| level.hold.clone());
        writer.as_ref().map_or(Ok(()), |writer| writer.check())?;
        // The gate's line is waiting for the writer, so this doesn't join it.
        let attempt = fresh(target, Request { wait: Wait::No, ..request }, writer.clone(), Moment::now());
        let Some(level) = timer.until(limit, pin!(attempt)).await.ok_or_else(Error::no_reply)?? else {
            // Redis refuses a writer's read only if the writer's field has gone.
            writer.iter().for_each(|writer| writer.note_loss(Loss::TakenOver));
            return Err(target.lost(Loss::TakenOver));
        };
        level
    };
    if let (Some(mut place), Some(nest)) = (place, nest) {
        if timer.until(end, pin!(place.turn(|| Moment::NEVER))).await.transpose()?.is_none() {
            return Ok(None);
        }
        place.granted();
        level.claim = Some(Arc::new(Claim { nest, outer: outer_claim }));
    }
    level.hold.check()?;
    Ok(Some(Arc::new(level)))
}

/// One caller's attempts. Dropping it gives back whatever the last of them took or will take.
struct Asker<'a> {
    target: &'a Arc<Target>,
    request: Request<'a>,
    gate: Arc<Gate>,
    writer: Option<Arc<Hold>>,
    hold: Option<Arc<Hold>>,
    give_backs: u8,
}

impl Asker<'_> {
    /// The hold for the next attempt: a new one, unless a fair waiter still has its place.
    fn hold(&mut self) -> Arc<Hold> {
        self.hold.take_if(|hold| !hold.reuse());
        let new = || Hold::new(self.target, self.gate.clone(), self.request.terms.meters, self.writer.clone());
        self.hold.get_or_insert_with(new).clone()
    }

    /// Makes one attempt, and gives the level or the reason why not.
    async fn attempt(&mut self, mut turn: Turn) -> Result<Level, Answer> {
        turn.owner = self.request.within.owner();
        let hold = self.hold();
        hold.ask(self.request.terms, turn, self.give_backs);
        match hold.answer(self.request.at).await {
            Answer::Granted(renew_until) => {
                self.hold = None;
                Ok(Level::new(hold, renew_until, None))
            }
            refusal => {
                self.give_backs = self.give_backs.saturating_add(matches!(refusal, Answer::Missed).into());
                Err(refusal)
            }
        }
    }

    /// Asks without queueing, and again after a passing failure, until `end`.
    async fn try_until(&mut self, end: Moment, timer: &mut Timer<'_>) -> Result<Option<Level>> {
        let (engine, mut last) = (&self.target.engine, None);
        let tries = async {
            let (mut failures, mut clashes, owner) = (0, 0, self.request.within.owner());
            loop {
                engine.check_open()?;
                let turn = Turn::direct(&self.gate).await;
                let own = owner.map(|owner| (owner, self.gate.releases()));
                match self.attempt(turn).await {
                    Ok(level) => return Ok(Some(level)),
                    Err(Answer::Failed(error @ Error::Unreachable(_))) if failures < engine.settings.retry_attempts => {
                        last = Some(error);
                        engine.sleep(Duration::from_millis(10 << failures.min(5))).await;
                        failures += 1;
                    }
                    Err(Answer::Failed(error)) => return Err(error),
                    Err(Answer::Missed) => {}
                    // Another task of this owner is between Redis and the owner's records, in either direction.
                    Err(_) if clashes < 9 && own.is_some_and(|(owner, since)| self.gate.was_held_by(owner, since)) => {
                        let pause = Duration::from_millis(1 << clashes);
                        if Moment::now() + 2 * pause >= end {
                            return Ok(None);
                        }
                        engine.sleep(pause).await;
                        // Only one hold that stays, as under a clone of its `Held`, makes the lock busy.
                        clashes =
                            if own.is_some_and(|(_, since)| since == self.gate.releases()) { clashes + 1 } else { 0 };
                    }
                    Err(_) => return Ok(None),
                }
            }
        };
        let outcome = timer.until(end, pin!(tries)).await;
        outcome.unwrap_or_else(|| Err(last.unwrap_or_else(Error::no_reply)))
    }
}

impl Drop for Asker<'_> {
    fn drop(&mut self) {
        self.hold.iter().for_each(Hold::abandon);
    }
}

/// Gets a new hold from Redis.
async fn fresh(
    target: &Arc<Target>,
    request: Request<'_>,
    writer: Option<Arc<Hold>>,
    start: Moment,
) -> Result<Option<Level>> {
    let engine = &*target.engine;
    let (gate, end, mut timer) = (engine.gates.of(target), request.wait.end(), Timer::new(engine));
    // Declared first, so that it is dropped after the attempt has been abandoned and can't rejoin the line.
    let mut place: Option<Place> = None;
    let mut asker = Asker { target, request, gate, writer, hold: None, give_backs: 0 };
    if request.wait == Wait::No {
        return Box::pin(asker.try_until(start + engine.settings.timeout, &mut timer)).await;
    }
    let give_up = || if request.wait == Wait::Forever { start + engine.retry_budget() } else { Moment::NEVER };
    let (mut answered, mut trouble, mut queued_as) = (false, None, None);
    loop {
        // A fair waiter's gate listens on its owner's channel, and a hold in doubt changes the owner.
        let owner = (target.kind == Kind::Fair).then(|| asker.hold().owner.clone());
        if owner != queued_as {
            place = None;
        }
        let waiting = place.get_or_insert_with(|| {
            let gate = owner.as_ref().map_or_else(|| asker.gate.clone(), |owner| Gate::fair(&asker.gate, owner));
            Place::new(gate, target.kind, request.at, start, request.terms.meters)
        });
        queued_as = owner;
        let Some(turn) = timer.until(end, pin!(waiting.turn(give_up))).await.transpose()? else {
            return match waiting.trouble().or(trouble) {
                Some(error) => Err(error),
                None if answered => Ok(None),
                None => {
                    drop(place);
                    Box::pin(asker.try_until(end + GRACE, &mut timer)).await
                }
            };
        };
        match timer.until(end + GRACE, pin!(asker.attempt(turn))).await {
            Some(Ok(level)) => {
                place.into_iter().for_each(Place::granted);
                return Ok(Some(level));
            }
            Some(Err(Answer::Failed(error))) if !error.is_transient() => return Err(error),
            Some(Err(Answer::Failed(error))) if !answered && queued_as.is_some() && Moment::now() >= give_up() => {
                return Err(error);
            }
            Some(Err(Answer::Failed(error))) => trouble = Some(error),
            Some(Err(Answer::Missed)) => {}
            Some(Err(_)) => (answered, trouble) = (true, None),
            None => return Err(trouble.unwrap_or_else(Error::no_reply)),
        }
        if Moment::now() >= end && (answered || trouble.is_some()) {
            return trouble.map_or(Ok(None), Err);
        }
    }
}
