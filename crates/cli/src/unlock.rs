//! `rlock unlock`: shows a lock, asks, and deletes it if it still has the holders that were shown.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use redisson_lock_lua::{Op, code, names};
use redisson_lock_transport::{Failure, Reply};
use serde_json::json;

use crate::args::{Form, Unlock};
use crate::exit;
use crate::output::{self, Output, escaped};
use crate::redis::Redis;
use crate::show::Report;

/// [`Op::Inspect`] reads no more of a string than this.
const LONGEST_TOKEN: usize = 1024;

pub(crate) async fn unlock(redis: &Redis, args: &Unlock, output: Output) -> Result<u8> {
    let report = Report::gather(redis, &args.lock).await?;
    let name = escaped(&report.exact_key);
    let mut unlocked = false;
    if report.lock.is_some() {
        let whole = report.holders().iter().all(|holder| holder.exact.len() < LONGEST_TOKEN);
        ensure!(whole, "\"{name}\" is a string of {LONGEST_TOKEN} bytes or more, not a token lock");
        // On standard error, like the question, so that both show when the output is captured.
        if output != Output::Json || !args.yes {
            output::remark(&report.text());
        }
        ensure!(args.yes || consents().await?, "\"{name}\" was left locked");
        let reply = force(redis, &report, args.lock.form).await;
        let reply = match reply {
            Err(Failure::Unknown(_)) => reply.context("the lock may or may not be open: look with `rlock show`")?,
            reply => reply?,
        };
        unlocked = match reply.code {
            code::DONE => true,
            code::MISSING if reply.number() == 0 => false,
            code::MISSING => bail!("\"{name}\" has another holder now, and was left locked"),
            _ => bail!("\"{name}\" is not a lock, and was left alone"),
        };
    }
    output::print(&match output {
        Output::Json => output::json(&json!({ "unlocked": unlocked, "before": report })),
        _ if unlocked => format!("Unlocked \"{name}\"."),
        _ => format!("\"{name}\" is not locked."),
    })?;
    Ok(exit::OK)
}

async fn consents() -> Result<bool> {
    ensure!(io::stdin().is_terminal(), "there is no terminal to ask on: add --yes to unlock without asking");
    let question = "\nA holder that is alive will go on working without the lock. Force it open? [y/N] ";
    ensure!(write!(io::stderr(), "{question}").is_ok(), "the question could not be shown");
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next().transpose()).await??;
    Ok(matches!(answer.unwrap_or_default().trim().to_lowercase().as_str(), "y" | "yes"))
}

async fn force(redis: &Redis, report: &Report, form: Form) -> Result<Reply, Failure> {
    let key = &report.exact_key;
    let shown: Vec<&[u8]> = report.holders().iter().map(|holder| &holder.exact[..]).collect();
    let send = |queue: Option<Bytes>| {
        let step = redis.step(Op::ForceUnlock, key).keys(queue);
        redis.ask(step.arg(Bytes::from(form.stored_as())).arg(Bytes::from(shown.join(&b'\n'))))
    };
    // The queue names the fair waiter to wake. An ACL or a slot on the move can refuse a second key.
    let queue = Bytes::from(names::queue(key));
    if form == Form::Hash && redis.slot(&queue) == redis.slot(key) {
        match send(Some(queue)).await {
            Err(Failure::Refused(_)) => {}
            outcome => return outcome,
        }
    }
    send(None).await
}
