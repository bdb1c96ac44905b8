//! `rlock show`: all that Redis knows of one lock.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use futures_util::future::try_join_all;
use redisson_lock_lua::names;
use redisson_lock_transport::{Failure, Node, Value};
use serde::Serialize;

use crate::args::{Form, Named};
use crate::exit;
use crate::lock::{self, Found, Holder, Lock, client_of, language_of};
use crate::output::{self, Output, counted, escaped};
use crate::redis::{Redis, text};

/// The index of the last place of a fair queue that is listed.
const QUEUE_SHOWN: &[u8] = b"99";

pub(crate) async fn show(redis: &Redis, args: &Named, output: Output) -> Result<u8> {
    let report = Report::gather(redis, args).await?;
    output::print(&if output == Output::Json { output::json(&report) } else { report.text() })?;
    Ok(exit::OK)
}

#[derive(Default, Serialize)]
pub(crate) struct Report {
    key: String,
    #[serde(skip)]
    pub(crate) exact_key: Bytes,
    node: String,
    held: bool,
    #[serde(flatten)]
    pub(crate) lock: Option<Lock>,
    /// By UUID, the Rust holders and waiters that are connected. `None` if that is unknown.
    clients: Option<BTreeMap<String, Client>>,
    last_token: Option<u64>,
    queue_length: u64,
    queue: Vec<String>,
    subscribers: Option<i64>,
    /// What could not be read, and why.
    unknown: Vec<String>,
}

#[derive(Serialize)]
struct Client {
    name: String,
    address: String,
}

impl Report {
    /// Only the lock's own key must be readable: an ACL may deny the rest.
    pub(crate) async fn gather(redis: &Redis, args: &Named) -> Result<Report> {
        let key = redis.key(&args.name);
        let lock = lock::read(redis, &key, args.form).await?;
        let node = redis.master_of(&key)?;
        let mut report = Report {
            key: String::from_utf8_lossy(&key).into_owned(),
            exact_key: key.clone(),
            node: node.address().to_string(),
            held: lock.is_some(),
            lock,
            ..Report::default()
        };
        if args.form == Form::Hash {
            report.last_token = report.known("the fencing token", last_token(redis, &key).await).flatten();
            (report.queue_length, report.queue) =
                report.known("the fair queue", queue(redis, &key).await).unwrap_or_default();
            report.subscribers = report.known("the waiting clients", subscribers(redis, &key, &node).await);
        }
        let owners = report.holders().iter().map(|holder| &holder.owner).chain(&report.queue);
        let ours = owners.filter(|owner| language_of(owner) == Some("rust")).filter_map(|owner| client_of(owner));
        let clients = clients(redis, &node, ours.collect()).await;
        report.clients = report.known("the clients' names", clients);
        Ok(report)
    }

    fn known<T>(&mut self, what: &str, answer: Result<T, Failure>) -> Option<T> {
        answer.map_err(|why| self.unknown.push(format!("{what}: {why}"))).ok()
    }

    pub(crate) fn holders(&self) -> &[Holder] {
        self.lock.as_ref().map_or(&[], |lock| &lock.holders)
    }

    pub(crate) fn text(&self) -> String {
        let mut rows = vec![("Key", escaped(&self.key)), ("Node", escaped(&self.node))];
        match &self.lock {
            None => rows.push(("State", "free".into())),
            Some(lock) => {
                let never = if lock.ttl_ms.is_none() { ": it never expires by itself" } else { "" };
                rows.extend([("Kind", <&str>::from(lock.kind).into()), ("TTL", lock.ttl_text() + never)]);
            }
        }
        let holder =
            |holder: &Holder| format!("{}, count {}", self.describe(&holder.owner, holder.language), holder.count);
        rows.extend(self.holders().iter().map(|each| ("Holder", holder(each))));
        rows.extend(self.last_token.map(|token| ("Last token", token.to_string())));
        let place = |(place, owner): (u64, &String)| format!("{place}. {}", self.describe(owner, language_of(owner)));
        rows.extend((1..).zip(&self.queue).map(|each| ("Queue", place(each))));
        let unlisted = self.queue_length.saturating_sub(self.queue.len() as u64);
        rows.extend((unlisted > 0).then(|| ("Queue", format!("and {unlisted} more"))));
        rows.extend(self.subscribers.map(|count| ("Waiting", counted(count.unsigned_abs(), "subscribed client"))));
        rows.extend(self.unknown.iter().map(|why| ("Unknown", output::tame(why))));
        output::columns(rows.into_iter().map(|(label, value)| [label.to_owned(), value]))
    }

    fn describe(&self, owner: &str, language: Option<&str>) -> String {
        let client = self.clients.as_ref().map(|clients| clients.get(client_of(owner)?));
        let origin = match (language, client) {
            (Some("rust"), Some(Some(Client { name, address }))) => {
                format!(" (rust, {} at {})", escaped(name), escaped(address))
            }
            (Some("rust"), Some(None)) => " (rust, not connected)".into(),
            (Some(language), _) => format!(" ({language})"),
            (None, _) => String::new(),
        };
        escaped(owner) + &origin
    }
}

async fn last_token(redis: &Redis, key: &[u8]) -> Result<Option<u64>, Failure> {
    Ok(match lock::inspect(redis, &names::token_counter(key).into(), Form::Token).await? {
        Found::Held(counter) => counter.holders.first().and_then(|value| value.owner.parse().ok()),
        _ => None,
    })
}

async fn queue(redis: &Redis, key: &[u8]) -> Result<(u64, Vec<String>), Failure> {
    let queue = names::queue(key);
    let node = redis.master_of(&queue)?;
    let head = redis.call(&node, "LRANGE", &[&queue, b"0", QUEUE_SHOWN]).await?;
    let length = redis.call(&node, "LLEN", &[&queue]).await?.as_int().unwrap_or(0);
    Ok((length.unsigned_abs(), head.as_list().unwrap_or_default().iter().map(text).collect()))
}

/// A cluster's Rust clients listen in both flavours, so the larger count stands for both.
async fn subscribers(redis: &Redis, key: &[u8], master: &Arc<Node>) -> Result<i64, Failure> {
    let channels = [names::channel(key), names::read_write_channel(key)];
    let count = async |node: &Arc<Node>, flavour: &[u8]| {
        let reply = redis.call(node, "PUBSUB", &[flavour, &channels[0], &channels[1]]).await?;
        Ok::<i64, Failure>(reply.as_list().unwrap_or_default().iter().filter_map(Value::as_int).sum())
    };
    let plain: i64 = try_join_all(redis.masters().iter().map(|node| count(node, b"NUMSUB"))).await?.iter().sum();
    Ok(if redis.router.flavours().sharded { plain.max(count(master, b"SHARDNUMSUB").await?) } else { plain })
}

/// Connections are named `CLIENTNAME:UUID:ROLE`.
async fn clients(redis: &Redis, node: &Arc<Node>, wanted: Vec<&str>) -> Result<BTreeMap<String, Client>, Failure> {
    if wanted.is_empty() {
        return Ok(BTreeMap::new());
    }
    let client = |line: &str| {
        let property = |name| line.split(' ').find_map(|part| part.strip_prefix(name)?.strip_prefix('='));
        let (name, id) = property("name")?.rsplit_once(':')?.0.rsplit_once(':')?;
        let address = property("addr")?;
        wanted.contains(&id).then(|| (id.to_owned(), Client { name: name.into(), address: address.into() }))
    };
    Ok(text(&redis.call(node, "CLIENT", &[b"LIST"]).await?).lines().filter_map(client).collect())
}
