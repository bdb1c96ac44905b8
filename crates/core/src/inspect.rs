//! Looking at a lock, or forcing it open, without holding it. All of it reads the master.

use std::cmp::Reverse;
use std::time::Duration;

use futures_util::future::join_all;
use redisson_lock_lua::code;
use redisson_lock_transport::{Step, Value};

use crate::kind::Kind;
use crate::shape::{Blueprint, Shape};
use crate::target::Target;
use crate::{Error, Result};

/// Someone who holds a lock, in Rust or in Java.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    /// The field in the lock's hash, `clientUUID:threadId`. For a token lock, the key's value.
    pub owner: String,
    /// The depth of re-entry.
    pub count: u64,
    /// The time that the key has left. [`Duration::MAX`] if it has no TTL.
    pub ttl: Duration,
}

/// Runs a step, and gives its value unless it found nothing.
async fn ask(target: &Target, step: Step) -> Result<Option<Value>> {
    let reply = target.engine.ask(step).await?;
    match reply.code {
        code::DONE => Ok(Some(reply.value)),
        code::MISSING => Ok(None),
        _ => Err(target.not_a_lock(&reply)),
    }
}

fn text(value: &Value) -> String {
    value.as_bytes().map(|bytes| String::from_utf8_lossy(bytes).into_owned()).unwrap_or_default()
}

/// Everyone in the lock's key, whichever side they are on.
async fn occupants(target: &Target) -> Result<Vec<Holder>> {
    let reply = ask(target, target.inspect_step()).await?.and_then(Value::into_list).unwrap_or_default();
    let [Value::Int(ttl), contents] = &reply[..] else { return Ok(Vec::new()) };
    let ttl = u64::try_from(*ttl).map_or(Duration::MAX, Duration::from_millis);
    let Value::List(fields) = contents else { return Ok(vec![Holder { owner: text(contents), count: 1, ttl }]) };
    let holder =
        |[field, count]: &[Value; 2]| Some(Holder { owner: text(field), count: text(count).parse().ok()?, ttl });
    Ok(fields.as_chunks().0.iter().filter_map(holder).collect())
}

pub(crate) async fn holders(target: &Target) -> Result<Vec<Holder>> {
    let mut holders = occupants(target).await?;
    if target.kind.family() == Kind::Write {
        holders.retain(|holder| holder.owner.ends_with(":write") == (target.kind == Kind::Write));
    }
    Ok(holders)
}

/// Asks about every target at once. A Redlock can do without a minority of answers.
async fn each<'a, T, F>(shape: &'a Shape, ask: impl Fn(&'a Target) -> F) -> Result<Vec<Option<T>>>
where
    F: Future<Output = Result<T>>,
{
    let results = join_all(shape.targets().map(|target| ask(target))).await;
    let spare = if let Shape::Majority { targets, needed } = shape { targets.len() - needed } else { 0 };
    match results.iter().filter_map(|result| result.as_ref().err()).nth(spare) {
        Some(error) => Err(error.clone()),
        None => Ok(results.into_iter().map(Result::ok).collect()),
    }
}

pub(crate) async fn all_holders(lock: &Blueprint) -> Result<Vec<Holder>> {
    Ok(each(Shape::checked(lock)?, holders).await?.into_iter().flatten().flatten().collect())
}

/// The time until enough of the lock's keys have expired for it to be free.
pub(crate) async fn remaining_ttl(lock: &Blueprint) -> Result<Option<Duration>> {
    let shape = Shape::checked(lock)?;
    soonest_free(shape, each(shape, occupants).await?)
}

pub(crate) async fn is_locked(lock: &Blueprint) -> Result<bool> {
    let shape = Shape::checked(lock)?;
    Ok(soonest_free(shape, each(shape, holders).await?)?.is_some())
}

fn soonest_free(shape: &Shape, found: Vec<Option<Vec<Holder>>>) -> Result<Option<Duration>> {
    let mut ttls = found.into_iter().map(|holders| Some(holders?.first()?.ttl));
    Ok(shape.fold(&mut |_| Reverse(ttls.next().flatten())).0)
}

pub(crate) async fn force_unlock(lock: &Blueprint) -> Result<bool> {
    let deleted = each(Shape::checked(lock)?, |target| ask(target, target.force_unlock_step())).await?;
    Ok(deleted.into_iter().flatten().any(|deleted| deleted.is_some()))
}

pub(crate) async fn last_token(lock: &Blueprint) -> Result<u64> {
    let target = match Shape::checked(lock)? {
        Shape::One(target) if target.kind == Kind::Fenced => target,
        _ => return Err(Error::Invalid("only a fenced lock has tokens".into())),
    };
    let Some(reply) = ask(target, target.last_token_step()).await? else { return Ok(0) };
    let token = reply.into_list().and_then(|reply| reply.get(1)?.as_str()?.parse().ok());
    token.ok_or_else(|| Error::Refused(format!("the token counter of {:?} is not a number", target.key).into()))
}
