//! Runs a command with `REDIS_URL` set to a Redis of its own.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use redisson_lock_tests::{Server, setup};

fn main() -> Result<()> {
    let mut arguments = std::env::args_os().skip(1);
    let mut command = Command::new(arguments.next().context("usage: with_redis COMMAND [ARGUMENT]...")?);
    setup::redis_server()?;
    let redis = Server::start();
    let status = command.args(arguments).env("REDIS_URL", redis.url()).status()?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}
