//! The command line.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum};
use redisson_lock::Config;

use crate::exit::{self, Exit};

/// See and operate Redisson locks, whether Java or Rust holds them
#[derive(Parser)]
#[command(name = "rlock", version, after_help = exit::HELP)]
pub(crate) struct Cli {
    #[command(flatten)]
    pub(crate) server: Server,
    /// Print one JSON object a line
    #[arg(long, global = true, display_order = 102)]
    pub(crate) json: bool,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Args)]
pub(crate) struct Server {
    /// A redisson.yaml [env: RLOCK_CONFIG]
    #[arg(long, short, global = true, value_name = "FILE", display_order = 100)]
    config: Option<PathBuf>,
    /// A server, or any node of a cluster [env: RLOCK_URL]
    #[arg(long, short, global = true, display_order = 101)]
    url: Option<String>,
}

impl Server {
    /// Either option beats both variables.
    pub(crate) fn config(&self) -> Result<Config> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let (names, given) = match (self.config.clone(), self.url.clone()) {
            (None, None) => {
                let url = variable("RLOCK_URL").map(|url| url.to_string_lossy().into_owned());
                ("RLOCK_CONFIG and RLOCK_URL", (variable("RLOCK_CONFIG").map(PathBuf::from), url))
            }
            options => ("--config and --url", options),
        };
        let problem = match given {
            (Some(file), None) if !file.to_string_lossy().contains("://") => return Ok(Config::from_file(file)?),
            (None, Some(url)) => return Ok(Config::from_url(&url)?),
            (Some(_), None) => "the configuration must be a file: give a URL with --url or RLOCK_URL".into(),
            (Some(_), Some(_)) => format!("{names} are both set: keep one"),
            (None, None) => {
                "no server is set: give --config FILE or --url URL, or set RLOCK_CONFIG or RLOCK_URL".into()
            }
        };
        Err(Exit::error(exit::USAGE, problem))
    }
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the locks that are held, on every shard
    List(List),
    /// Show one lock's holders, queue and waiting clients
    Show(Named),
    /// Follow a lock's TTL and holders
    Watch(Watch),
    /// Run a command while holding a lock
    #[cfg(unix)]
    Run(Run),
    /// Force a lock open and wake its waiters
    Unlock(Unlock),
    /// Check the settings and the servers
    Doctor(Doctor),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Redis tells the kinds apart by itself, except for a token lock, which is any string.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum LockKind {
    Lock,
    Fenced,
    Fair,
    Spin,
    Read,
    Write,
    Token,
}

/// How a lock is stored.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Form {
    /// Any of Redisson's kinds
    #[value(name = "redisson", aliases = ["lock", "fenced", "fair", "spin", "read", "write"])]
    Hash,
    /// A string taken with SET NX
    Token,
}

#[derive(Args)]
pub(crate) struct Named {
    /// The lock's name
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub(crate) name: String,
    /// What counts as a lock
    #[arg(long = "kind", value_name = "KIND", default_value = "redisson")]
    pub(crate) form: Form,
}

#[derive(Args)]
pub(crate) struct List {
    /// A Redis glob, such as 'lock:*'
    #[arg(required_if_eq("form", "token"), value_parser = NonEmptyStringValueParser::new())]
    pub(crate) pattern: Option<String>,
    /// What counts as a lock
    #[arg(long = "kind", value_name = "KIND", default_value = "redisson")]
    pub(crate) form: Form,
    /// List only the locks that never expire, and exit with 3 if there are any
    #[arg(long)]
    pub(crate) no_ttl: bool,
}

#[derive(Args)]
pub(crate) struct Watch {
    #[command(flatten)]
    pub(crate) lock: Named,
    /// The time between two looks
    #[arg(long, value_name = "TIME", default_value = "500ms", value_parser = positive)]
    pub(crate) interval: Duration,
    /// Stop after this long
    #[arg(long = "for", value_name = "TIME", value_parser = positive)]
    pub(crate) limit: Option<Duration>,
}

#[cfg(unix)]
#[derive(Args)]
pub(crate) struct Run {
    /// The lock's name
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub(crate) name: String,
    /// The kind of lock. A fenced lock's token is passed in RLOCK_TOKEN
    #[arg(long, default_value = "lock")]
    pub(crate) kind: LockKind,
    /// Give up after this long; 0 tries once [default: no limit]
    #[arg(long, short, value_name = "TIME", value_parser = time)]
    pub(crate) wait: Option<Duration>,
    /// Hold for this long at most, with no renewal
    #[arg(long, value_name = "TIME", value_parser = positive)]
    pub(crate) lease: Option<Duration>,
    /// Keep the lock this long even if the command ends sooner
    #[arg(long, value_name = "TIME", value_parser = positive)]
    pub(crate) min_hold: Option<Duration>,
    /// After a loss, the time from SIGTERM to SIGKILL
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = time)]
    pub(crate) kill_after: Duration,
    /// The program and its arguments. No shell reads them
    #[arg(last = true, required = true)]
    pub(crate) command: Vec<std::ffi::OsString>,
}

#[derive(Args)]
pub(crate) struct Unlock {
    #[command(flatten)]
    pub(crate) lock: Named,
    /// Don't ask first
    #[arg(long, short)]
    pub(crate) yes: bool,
}

#[derive(Args)]
pub(crate) struct Doctor {
    /// How the names of the trial locks start, for an ACL that allows only some keys
    #[arg(long, default_value = "")]
    pub(crate) prefix: String,
}

fn time(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(time) if time > Duration::from_secs(366 * 24 * 3600) => Err("the most is 366 days".into()),
        parsed => parsed.map_err(|why| why.to_string()),
    }
}

fn positive(text: &str) -> Result<Duration, String> {
    time(text).and_then(|time| if time.as_millis() == 0 { Err("the least is 1ms".into()) } else { Ok(time) })
}
