//! `rlock list`: scans every master, a page at a time.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use console::style;
use futures_util::future::join_all;
use indicatif::{ProgressBar, ProgressStyle};
use redisson_lock_lua::names;
use redisson_lock_transport::{Failure, Node, Value};
use serde::Serialize;

use crate::args::{Form, List};
use crate::exit::{self, Exit};
use crate::lock::{self, Found, Kind, Lock};
use crate::output::{self, Output, counted, escaped};
use crate::redis::Redis;

/// The keys that one `SCAN` looks at.
const PAGE: u64 = 1000;
/// Locks are sorted and printed in runs of this many, which bounds the memory.
const RUN: usize = 5000;

pub(crate) async fn list(redis: &Redis, args: &List, output: Output) -> Result<u8> {
    let progress =
        ProgressBar::new(0).with_style(ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} keys")?);
    let scan = Scan { redis, args, output, pattern: pattern(redis, args), progress, seen: RefCell::default() };
    let masters = redis.masters();
    let results = join_all(masters.iter().map(|node| scan.master(node))).await;
    scan.progress.finish_and_clear();
    let mut errors: Vec<_> = results.into_iter().chain([scan.flush()]).filter_map(Result::err).collect();

    let seen = scan.seen.into_inner();
    let code = if args.no_ttl && seen.eternal > 0 { exit::FOUND } else { exit::OK };
    if errors.iter().any(exit::is_closed_pipe) {
        return Ok(code);
    }
    errors.extend(seen.refused);
    match redis.orphan_slots() {
        0 => {}
        slots => errors.push(Exit::error(exit::UNREACHABLE, format!("{slots} slots have no master"))),
    }
    if let Some(last) = errors.pop() {
        errors.iter().for_each(|error| _ = exit::report(error, output));
        return Err(last.context("the list is incomplete"));
    }
    if output == Output::Terminal {
        output::remark(&match args.no_ttl {
            true => format!("{} with no TTL", counted(seen.eternal, "lock")),
            false => format!("{}, {} with no TTL", counted(seen.locks, "lock"), seen.eternal),
        });
    }
    Ok(code)
}

/// The pattern under the name mapper, whose prefix is not a glob.
fn pattern(redis: &Redis, args: &List) -> String {
    let (prefix, pattern) = (redis.config.settings().name_mapper.map(""), args.pattern.as_deref().unwrap_or("*"));
    let literal = prefix.chars().flat_map(|c| "*?[]\\".contains(c).then_some('\\').into_iter().chain([c]));
    literal.chain(pattern.strip_prefix(&*prefix).unwrap_or(pattern).chars()).collect()
}

struct Scan<'a> {
    redis: &'a Redis,
    args: &'a List,
    output: Output,
    pattern: String,
    progress: ProgressBar,
    seen: RefCell<Seen>,
}

#[derive(Default)]
struct Seen {
    unprinted: BTreeMap<Bytes, Lock>,
    locks: u64,
    eternal: u64,
    /// The first key that Redis would not show.
    refused: Option<anyhow::Error>,
}

impl Scan<'_> {
    async fn master(&self, node: &Arc<Node>) -> Result<()> {
        let failed = || format!("cannot scan {}", node.address());
        let size = match self.redis.call(node, "DBSIZE", &[]).await {
            Err(Failure::Refused(_)) => 0,
            size => size.with_context(failed)?.as_int().unwrap_or(0).unsigned_abs(),
        };
        self.progress.inc_length(size);
        let mut cursor = Bytes::from("0");
        loop {
            let (next, keys) = self.page(node, &cursor).await.with_context(failed)?;
            let found = join_all(keys.iter().map(|key| self.look(key))).await;
            for (key, found) in keys.into_iter().zip(found) {
                self.note(key, found).with_context(failed)?;
            }
            if self.seen.borrow().unprinted.len() >= RUN {
                self.flush()?;
            }
            self.progress.inc(PAGE);
            if node.is_retired() {
                return Err(Exit::error(exit::UNREACHABLE, "it is no longer a master").context(failed()));
            }
            if next == "0" {
                return Ok(());
            }
            cursor = next;
        }
    }

    async fn page(&self, node: &Arc<Node>, cursor: &[u8]) -> Result<(Bytes, Vec<Bytes>)> {
        let count = PAGE.to_string();
        let mut args = vec![cursor, b"MATCH", self.pattern.as_bytes(), b"COUNT", count.as_bytes()];
        if self.args.pattern.is_none() || self.args.form == Form::Token {
            args.extend([b"TYPE", self.args.form.stored_as().as_bytes()]);
        }
        let reply = self.redis.call(node, "SCAN", &args).await?;
        let Some([Value::Bytes(next), Value::List(keys)]) = reply.as_list() else { bail!("the reply is not SCAN's") };
        // Copies, so that a key that is kept doesn't keep its whole page.
        let keys = keys.iter().filter_map(Value::as_bytes).map(|key| Bytes::copy_from_slice(key));
        Ok((next.clone(), keys.collect()))
    }

    async fn look(&self, key: &Bytes) -> Result<Option<Lock>, Failure> {
        let mut found = lock::inspect(self.redis, key, self.args.form).await?;
        if matches!(&found, Found::Other(found) if found == "string") {
            found = match lock::inspect(self.redis, key, Form::Token).await? {
                Found::Held(Lock { ttl_ms: None, .. }) => {
                    Found::Held(Lock { kind: Kind::String, ttl_ms: None, holders: Vec::new() })
                }
                _ => Found::Free,
            };
        }
        Ok(match found {
            Found::Held(lock) if matches!(lock.kind, Kind::Token | Kind::String) && names::is_derived(key) => None,
            Found::Held(lock) if !self.args.no_ttl || lock.ttl_ms.is_none() => Some(lock),
            _ => None,
        })
    }

    fn note(&self, key: Bytes, found: Result<Option<Lock>, Failure>) -> Result<(), Failure> {
        let mut seen = self.seen.borrow_mut();
        match found {
            Ok(lock) => seen.unprinted.extend(lock.map(|lock| (key, lock))),
            Err(Failure::Refused(why)) => {
                seen.refused.get_or_insert_with(|| anyhow::anyhow!("cannot read \"{}\": {why}", escaped(key)));
            }
            Err(failure) => return Err(failure),
        }
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        let mut seen = self.seen.borrow_mut();
        let locks = std::mem::take(&mut seen.unprinted);
        seen.locks += locks.len() as u64;
        seen.eternal += locks.values().filter(|lock| lock.ttl_ms.is_none()).count() as u64;
        if locks.is_empty() {
            return Ok(());
        }
        let lines: Vec<String> = match self.output {
            Output::Terminal => table(&locks),
            Output::Json => locks.iter().map(|(key, lock)| json_line(key, lock)).collect(),
            Output::Plain => {
                let millis = |lock: &Lock| lock.ttl_ms.map_or("none".into(), |ttl| ttl.to_string());
                locks.iter().flat_map(|(key, lock)| rows(key, lock, millis(lock))).map(|row| row.join("\t")).collect()
            }
        };
        Ok(self.progress.suspend(|| output::print(&lines.join("\n")))?)
    }
}

fn json_line(key: &[u8], lock: &Lock) -> String {
    #[derive(Serialize)]
    struct Line<'a> {
        key: &'a str,
        #[serde(flatten)]
        lock: &'a Lock,
    }
    output::json(&Line { key: &String::from_utf8_lossy(key), lock })
}

/// One row for each holder.
fn rows(key: &[u8], lock: &Lock, ttl: String) -> Vec<[String; 6]> {
    let row = |owner, language: Option<&str>, count| {
        [escaped(key), <&str>::from(lock.kind).into(), owner, language.unwrap_or("-").into(), count, ttl.clone()]
    };
    if lock.holders.is_empty() {
        return vec![row("-".into(), None, "-".into())];
    }
    lock.holders.iter().map(|holder| row(escaped(&holder.owner), holder.language, holder.count.to_string())).collect()
}

fn table(locks: &BTreeMap<Bytes, Lock>) -> Vec<String> {
    let head = ["KEY", "KIND", "HOLDER", "FROM", "COUNT", "TTL"].map(String::from);
    let body = locks.iter().flat_map(|(key, lock)| rows(key, lock, lock.ttl_text()));
    let paint = |(index, line): (usize, &str)| match index {
        0 => style(line).bold().to_string(),
        _ if line.ends_with("NO TTL") => style(line).red().to_string(),
        _ => line.to_owned(),
    };
    output::columns([head].into_iter().chain(body)).lines().enumerate().map(paint).collect()
}
