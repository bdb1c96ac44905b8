//! `rlock` shows and operates Redisson locks, whether Java or Rust holds them. `docs/cli.md` is its manual.

mod args;
mod doctor;
mod exit;
mod list;
mod lock;
mod output;
mod redis;
#[cfg(unix)]
mod run;
mod show;
mod unlock;
mod watch;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use tracing_subscriber::{Layer, filter::filter_fn, layer::SubscriberExt, util::SubscriberInitExt};

use crate::args::{Cli, Command};
use crate::output::Output;
use crate::redis::Redis;

fn main() -> ExitCode {
    #[cfg(unix)]
    if let Some(code) = run::helper::take_role() {
        return code.into();
    }
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return exit::usage(&error).into(),
    };
    log_warnings();
    let output = Output::new(cli.json);
    execute(cli, output).unwrap_or_else(|error| exit::report(&error, output)).into()
}

fn execute(cli: Cli, output: Output) -> Result<u8> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let connect = async || Redis::connect(cli.server.config()?).await;
    let result = runtime.block_on(async {
        match &cli.command {
            Command::List(args) => list::list(&connect().await?, args, output).await,
            Command::Show(args) => show::show(&connect().await?, args, output).await,
            Command::Watch(args) => watch::watch(&connect().await?, args, output).await,
            Command::Unlock(args) => unlock::unlock(&connect().await?, args, output).await,
            Command::Doctor(args) => doctor::doctor(cli.server.config()?, args, output).await,
            #[cfg(unix)]
            Command::Run(args) => {
                let config = connect().await?.config.clone();
                run::run(config, args).await
            }
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(*shell, &mut Cli::command(), "rlock", &mut script);
                output::print(String::from_utf8(script)?.trim_end())?;
                Ok(exit::OK)
            }
        }
    });
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_timeout(std::time::Duration::from_millis(100));
    result
}

/// Shows the warnings about settings and servers. Those about locks have the command's own words.
fn log_warnings() {
    let wanted = filter_fn(|line| *line.level() <= tracing::Level::WARN && line.target().starts_with("redisson_lock_"));
    let lines = tracing_subscriber::fmt::layer().without_time().with_target(false).with_writer(std::io::stderr);
    tracing_subscriber::registry().with(lines.log_internal_errors(false).with_filter(wanted)).init();
}
