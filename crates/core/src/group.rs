//! Getting a lock of any shape. Each member is got as a single lock is, and dropping one releases it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use redisson_lock_watchdog::Moment;

use crate::acquire::{self, GRACE, Request, Timer, Wait};
use crate::level::Level;
use crate::shape::Shape;
use crate::target::Target;
use crate::{Error, Held, Result, observe};

/// Gets `shape`, or `None` if it stays busy.
pub(crate) async fn acquire(shape: &Shape, request: Request<'_>) -> Result<Option<Held>> {
    let start = Moment::now();
    let outcome = get(shape, request).await;
    let hold = outcome.as_ref().map(|held| held.as_ref().map(|held| &*held.first().hold));
    observe::acquired(
        hold.ok().flatten().map_or(shape.first(), |hold| &hold.target),
        request.terms.meters,
        start,
        hold,
    );
    outcome
}

async fn get(shape: &Shape, request: Request<'_>) -> Result<Option<Held>> {
    match shape {
        Shape::One(target) => Ok(acquire::one(target, request).await?.map(Held::one)),
        _ => composed(shape, request).await,
    }
}

fn composed<'a>(shape: &'a Shape, request: Request<'a>) -> BoxFuture<'a, Result<Option<Held>>> {
    Box::pin(async move {
        let engine = &shape.first().engine;
        let limit = match request.wait {
            Wait::No => Moment::now() + engine.settings.timeout,
            wait => wait.end() + GRACE + Duration::from_millis(20),
        };
        let work = async {
            match shape {
                Shape::One(_) => get(shape, request).await,
                Shape::All(members) => all(members, request).await,
                Shape::Majority { targets, needed } => majority(targets, *needed, request).await,
                Shape::Any(targets) => Ok(any(targets, request).await?.map(Held::one)),
            }
        };
        Timer::new(engine).until(limit, pin!(work)).await.unwrap_or_else(|| Err(Error::no_reply()))
    })
}

fn jitter(least_millis: u64) -> Duration {
    Duration::from_millis(fastrand::u64(least_millis..=2 * least_millis))
}

/// Waits without limit only while holding nothing. Later members get a short wait that grows with each round, which
/// gives way to a Java multi-lock that takes them in another order.
async fn all(members: &[Shape], request: Request<'_>) -> Result<Option<Held>> {
    let (mut first, mut rounds) = (0, 0u32);
    'round: loop {
        let Some(held) = get(&members[first], request).await? else { return Ok(None) };
        let (mut taken, began, waited_for) = (Vec::with_capacity(members.len()), Moment::now(), first);
        for (index, member) in members.iter().enumerate().filter(|(index, _)| *index != waited_for) {
            let patience = jitter(if index > waited_for { 100 << (rounds / 2).min(10) } else { 5 << rounds.min(5) });
            match get(member, Request { wait: request.wait.at_most(patience), ..request }).await {
                Ok(Some(held)) => taken.push(held),
                Ok(None) if Moment::now() >= request.wait.end() => return Ok(None),
                Err(error) if !error.is_transient() || Moment::now() >= request.wait.end() => return Err(error),
                _ => {
                    rounds = rounds.saturating_add(1);
                    // Only a round in order is patient, so members that always have queues need one.
                    first = if rounds % 2 == 0 { 0 } else { index };
                    continue 'round;
                }
            }
        }
        taken.insert(first, held);
        let held = Held::group(taken.len(), taken);
        // The lease runs from when the whole is held.
        let lease = request.terms.lease.filter(|lease| !lease.is_zero() && Moment::now().since(began) > *lease / 20);
        let confirmed = match lease {
            Some(lease) => held.extend(lease.min(request.terms.max_hold.unwrap_or(lease))).await,
            None => held.check(),
        };
        match confirmed {
            Err(Error::Lost { .. }) if rounds < 8 && Moment::now() < request.wait.end() => rounds += 1,
            confirmed => return confirmed.map(|()| Some(held)),
        }
    }
}

/// Asks every server at once. After a refusal it first waits for one busy member, so that rivals queue there
/// and don't keep splitting the vote.
async fn majority(targets: &[Arc<Target>], needed: usize, request: Request<'_>) -> Result<Option<Held>> {
    let (engine, start) = (&targets[0].engine, Moment::now());
    let is_queued =
        |target: &Arc<Target>| request.within.find(target).is_none() && target.engine.gates.of(target).is_circulating();
    let mut queue_at = targets.iter().position(is_queued).filter(|_| request.wait != Wait::No);
    let (mut answered, mut voted) = (false, false);
    loop {
        let mut levels = vec![None; targets.len()];
        if let Some(index) = queue_at {
            // Not for long: that server may be down, or keep a hold that the others have forgotten.
            // The grace at the end of the wait is left for the vote.
            let end = request.wait.at_most(jitter(500)).end();
            let queued = acquire::one(&targets[index], Request { wait: Wait::Forever, ..request });
            levels[index] = Timer::new(engine).until(end, pin!(queued)).await.and_then(Result::ok).flatten();
        }
        let Vote { busy, error } = vote(targets, &mut levels, needed, request).await;
        let members: Vec<Held> =
            levels.into_iter().flatten().map(Held::one).filter(|held| held.check().is_ok()).collect();
        if members.len() >= needed {
            return Ok(Some(Held::group(needed, members)));
        }
        drop(members);
        answered |= error.is_none();
        // One vote proves nothing: a stalled runtime times it out before reading the replies.
        let silent = std::mem::replace(&mut voted, true) && !answered;
        let hopeless = request.wait == Wait::Forever && silent && Moment::now() >= start + engine.retry_budget();
        let fatal = error.as_ref().is_some_and(|error| !error.is_transient());
        if fatal || hopeless || Moment::now() >= request.wait.end() {
            return error.map_or(Ok(None), Err);
        }
        if queue_at.is_some() || busy.is_none() {
            engine
                .sleep(jitter(if error.is_some() { 50 } else { 2 }).min(request.wait.end().since(Moment::now())))
                .await;
        }
        queue_at = busy;
    }
}

struct Vote {
    /// The first member that was busy.
    busy: Option<usize>,
    /// Set if the failures leave it open whether the lock is held.
    error: Option<Error>,
}

/// Tries for the missing `levels`, until the result is clear and the other servers have had a moment more.
async fn vote(targets: &[Arc<Target>], levels: &mut [Option<Arc<Level>>], needed: usize, request: Request<'_>) -> Vote {
    let (engine, start, spare) = (&targets[0].engine, Moment::now(), targets.len() - needed);
    let ask = |index: usize| async move {
        (index, acquire::one(&targets[index], Request { wait: Wait::No, ..request }).await)
    };
    let mut asks: FuturesUnordered<_> = (0..targets.len()).filter(|index| levels[*index].is_none()).map(ask).collect();
    let mut end = if request.wait == Wait::No { Moment::NEVER } else { request.wait.end() + GRACE };
    let (mut timer, mut busy, mut errors) = (Timer::new(engine), Vec::new(), Vec::new());
    loop {
        let granted = levels.iter().flatten().count();
        // Busy servers that split the vote are reason enough to try again.
        if granted >= needed || !busy.is_empty() && granted + busy.len() >= needed || errors.len() > spare {
            end = end.min(Moment::now() + Moment::now().since(start).clamp(Duration::from_millis(20), GRACE / 2));
        }
        match timer.until(end, pin!(asks.next())).await.flatten() {
            Some((index, Ok(None))) => busy.push(index),
            Some((index, Ok(level))) => levels[index] = level,
            Some((_, Err(error))) => errors.push(error),
            None => break,
        }
    }
    let clear = levels.iter().flatten().count() + busy.len() >= needed;
    let error = errors.into_iter().max_by_key(|error| !error.is_transient()).unwrap_or_else(Error::no_reply);
    Vote { busy: busy.into_iter().min(), error: (!clear).then_some(error) }
}

/// Tries segments that look free, from a random one on, and then waits for all at once.
async fn any(targets: &[Arc<Target>], request: Request<'_>) -> Result<Option<Arc<Level>>> {
    if let Some(target) = targets.iter().find(|target| request.within.find(target).is_some()) {
        return acquire::one(target, request).await;
    }
    let (before, after) = targets.split_at(fastrand::usize(..targets.len()));
    let rotated = || after.iter().chain(before);
    let (mut error, mut busy) = (None, false);
    let waits = request.wait != Wait::No;
    let likely = rotated().filter(|target| !waits || target.engine.gates.of(target).is_idle());
    for target in likely.take(if waits { 2 } else { targets.len() }) {
        let attempt = acquire::one(target, Request { wait: Wait::No, ..request });
        // One frozen shard must not hold up a wait that another can end.
        let limit = if waits { Moment::now() + GRACE / 4 } else { Moment::NEVER };
        match Timer::new(&target.engine).until(limit, pin!(attempt)).await {
            Some(Ok(Some(level))) => return Ok(Some(level)),
            Some(Err(failure)) if !failure.is_transient() => return Err(failure),
            Some(Err(failure)) if !waits => error = Some(failure),
            _ => busy = !waits,
        }
    }
    let mut waiters: FuturesUnordered<_> =
        rotated().filter(|_| waits).map(|target| acquire::one(target, request)).collect();
    while let Some(outcome) = waiters.next().await {
        match outcome {
            Ok(None) => busy = true,
            Err(failure) if failure.is_transient() => error = Some(failure),
            outcome => return outcome,
        }
    }
    error.filter(|_| !busy).map_or(Ok(None), Err)
}
