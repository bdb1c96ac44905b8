//! Exit codes, and the message that goes with each.

use std::io;

use redisson_lock::{ConfigError, Error};
use redisson_lock_transport::Failure;
use serde_json::json;

use crate::output::{self, Output};

pub(crate) const OK: u8 = 0;
pub(crate) const FAILED: u8 = 1;
pub(crate) const USAGE: u8 = 2;
pub(crate) const FOUND: u8 = 3;
pub(crate) const UNREACHABLE: u8 = 69;
const BUSY: u8 = 75;
const LOST: u8 = 76;

pub(crate) const HELP: &str = "Exit codes: 1 failed, 2 bad arguments or settings, 3 found a problem, \
    69 Redis unreachable, 75 lock busy, 76 lock lost.\nOtherwise `run` exits as its command did.";

/// An error that names its own exit code.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub(crate) struct Exit(u8, String);

impl Exit {
    pub(crate) fn error(code: u8, message: impl Into<String>) -> anyhow::Error {
        Exit(code, message.into()).into()
    }
}

pub(crate) fn code(error: &anyhow::Error) -> u8 {
    match (error.downcast_ref(), error.downcast_ref(), error.downcast_ref()) {
        (Some(Exit(code, _)), ..) => *code,
        (_, Some(Error::Busy { .. }), _) => BUSY,
        (_, Some(Error::Lost { .. }), _) => LOST,
        (_, Some(Error::Unreachable(_) | Error::NotReplicated { .. }), _) => UNREACHABLE,
        (_, Some(Error::Invalid(_) | Error::Config(_)), _) => USAGE,
        (.., Some(Failure::NotSent(_) | Failure::Unknown(_))) => UNREACHABLE,
        _ if error.is::<ConfigError>() => USAGE,
        _ => FAILED,
    }
}

/// Whether the reader of the output has gone, as `head` does.
pub(crate) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Prints an error and gives its code.
pub(crate) fn report(error: &anyhow::Error, output: Output) -> u8 {
    if is_closed_pipe(error) {
        return OK;
    }
    let (code, message) = (code(error), format!("{error:#}"));
    if output == Output::Json {
        output::remark(&output::json(&json!({ "error": message, "code": code })));
    } else {
        output::warn(&message);
    }
    code
}

/// Prints clap's help or complaint. A complaint quotes arguments, and a misplaced URL may hold a password.
pub(crate) fn usage(error: &clap::Error) -> u8 {
    let has_url = |text: String| text.contains("://");
    if error.context().any(|(_, quoted)| has_url(quoted.to_string())) {
        output::warn("a URL is in the wrong place: write `--url URL`, and see `rlock --help`");
    } else {
        let _ = error.print();
    }
    if error.use_stderr() { USAGE } else { OK }
}
