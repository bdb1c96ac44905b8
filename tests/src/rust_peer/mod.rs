//! `rlock-peer`: takes lock commands on standard input and runs them on `redisson-lock`.
//!
//! `docs/testing.md` has the protocol.

mod churn;
mod kinds;
mod owner;

use std::collections::HashMap;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};
use redisson_lock::{Client, Config};

use owner::Mailbox;

/// The name that the peer runs under.
pub(crate) const PROGRAM: &str = "rlock-peer";

/// Runs the peer on the files named on the command line, until its input ends.
pub fn main() -> ExitCode {
    tracing_subscriber::fmt().with_writer(io::stderr).with_max_level(tracing::Level::WARN).init();
    match serve() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{PROGRAM}: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Any program but a test calls this first if it starts Rust peers, because it then runs itself as the peer.
pub fn serve_if_started_as_peer() {
    if std::env::args_os().next().is_some_and(|name| name == PROGRAM) {
        std::process::exit((main() != ExitCode::SUCCESS).into());
    }
}

fn serve() -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let connect = |file| Ok(runtime.block_on(Client::connect(Config::from_file(file)?))?);
    let clients: Arc<[Client]> = std::env::args_os().skip(1).map(connect).collect::<Result<_>>()?;
    ensure!(!clients.is_empty(), "usage: {PROGRAM} redisson.yaml...");
    say(&["ready", clients[0].id()]);

    let _inside = runtime.enter();
    let mut owners = HashMap::new();
    for line in io::stdin().lines() {
        let fields: Vec<String> = line?.split('\t').map(str::to_owned).collect();
        match &fields[..] {
            [id, owner, request @ ..] if !request.is_empty() => {
                owners.entry(owner.clone()).or_insert_with(|| Mailbox::open(owner, clients.clone())).post(id, request);
            }
            _ => say(&[&fields[0], "err", "other", "a request needs an id, an owner and an operation"]),
        }
    }
    Ok(())
}

fn say(fields: &[&str]) {
    // With nobody to read it, the input ends too.
    let _ = writeln!(io::stdout(), "{}", fields.join("\t"));
}
