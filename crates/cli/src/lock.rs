//! What one key holds.

use std::time::Duration;

use anyhow::{Result, bail};
use bytes::Bytes;
use redisson_lock_lua::{Op, code, names};
use redisson_lock_transport::{Failure, Value};
use serde::Serialize;
use uuid::Uuid;

use crate::args::Form;
use crate::output::{self, escaped};
use crate::redis::{Redis, text};

/// The kinds that Redis can tell apart.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(into = "&str")]
pub(crate) enum Kind {
    /// Plain, fenced, fair, spin or non-reentrant.
    Lock,
    Read,
    Write,
    Token,
    /// A string that may be a token lock. Its value is not shown.
    String,
}

impl From<Kind> for &str {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Lock => "lock",
            Kind::Read => "read",
            Kind::Write => "write",
            Kind::Token => "token",
            Kind::String => "string",
        }
    }
}

impl Form {
    /// The Redis type.
    pub(crate) fn stored_as(self) -> &'static str {
        if self == Form::Token { "string" } else { "hash" }
    }
}

#[derive(Clone, Serialize)]
pub(crate) struct Lock {
    pub(crate) kind: Kind,
    /// `None` if it never expires.
    pub(crate) ttl_ms: Option<u64>,
    pub(crate) holders: Vec<Holder>,
}

#[derive(Clone, PartialEq, Serialize)]
pub(crate) struct Holder {
    /// The hash field, or a token lock's value.
    pub(crate) owner: String,
    pub(crate) count: u64,
    /// Unknown for a token lock that another library took.
    pub(crate) language: Option<&'static str>,
    #[serde(skip)]
    pub(crate) exact: Bytes,
}

pub(crate) enum Found {
    Free,
    Held(Lock),
    /// Data of this Redis type.
    Other(String),
}

/// The UUID that an owner starts with.
pub(crate) fn client_of(owner: &str) -> Option<&str> {
    Some(owner.split_once(':')?.0).filter(|client| client.len() == 36 && Uuid::try_parse(client).is_ok())
}

pub(crate) fn language_of(owner: &str) -> Option<&'static str> {
    client_of(owner).map(|client| if client.ends_with(names::ID_MARK) { "rust" } else { "java" })
}

impl Holder {
    fn new(field: &Value, count: u64) -> Holder {
        let owner = text(field);
        Holder { language: language_of(&owner), owner, count, exact: field.as_bytes().cloned().unwrap_or_default() }
    }
}

impl Lock {
    /// Reads the reply of [`Op::Inspect`]. A hash of counters such as `sku:12` passes the script's test, but
    /// not this one.
    fn parse(reply: &Value) -> Option<Lock> {
        let [Value::Int(ttl), contents] = reply.as_list()? else { return None };
        let mut lock = Lock { kind: Kind::Lock, ttl_ms: u64::try_from(*ttl).ok(), holders: Vec::new() };
        let Value::List(fields) = contents else {
            let mut holder = Holder::new(contents, 1);
            holder.language.take_if(|language| *language != "rust");
            return Some(Lock { kind: Kind::Token, holders: vec![holder], ..lock });
        };
        for [field, value] in fields.as_chunks().0 {
            match (field.as_str()?, value.as_str()?) {
                ("mode", "read") => lock.kind = Kind::Read,
                ("mode", "write") => lock.kind = Kind::Write,
                (owner, count) => {
                    lock.holders.push(client_of(owner).and(Some(Holder::new(field, count.parse().ok()?)))?)
                }
            }
        }
        lock.holders.sort_by(|a, b| a.owner.cmp(&b.owner));
        Some(lock)
    }

    pub(crate) fn ttl(&self) -> Option<Duration> {
        self.ttl_ms.map(Duration::from_millis)
    }

    pub(crate) fn ttl_text(&self) -> String {
        self.ttl().map_or("NO TTL".into(), output::time)
    }
}

pub(crate) async fn inspect(redis: &Redis, key: &Bytes, form: Form) -> Result<Found, Failure> {
    let reply = redis.ask(redis.step(Op::Inspect, key).arg(Bytes::from(form.stored_as()))).await?;
    Ok(match reply.code {
        code::DONE => Lock::parse(&reply.value).map_or_else(|| Found::Other("hash".into()), Found::Held),
        code::MISSING => Found::Free,
        _ => Found::Other(text(&reply.value)),
    })
}

/// The lock at a key that the user named, unless it is free. Other data is an error.
pub(crate) async fn read(redis: &Redis, key: &Bytes, form: Form) -> Result<Option<Lock>> {
    let name = escaped(key);
    match inspect(redis, key, form).await? {
        Found::Free => Ok(None),
        _ if form == Form::Token && names::is_derived(key) => {
            bail!("\"{name}\" serves another lock, and is not a lock")
        }
        Found::Held(lock) => Ok(Some(lock)),
        Found::Other(found) if found == "string" => {
            bail!("\"{name}\" is a string, not a lock. If it is a token lock, add --kind token")
        }
        Found::Other(found) if form == Form::Token => bail!("\"{name}\" is a {found}, not a token lock"),
        Found::Other(found) => bail!("\"{name}\" is a {found}, not a lock"),
    }
}
