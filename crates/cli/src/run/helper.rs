//! Two small roles of this program, chosen by the name that it is started under.
//!
//! The launcher leads the job's process group. It stops itself until the guard is in place, and then becomes the
//! command. The guard kills that group if `rlock` dies or freezes. It has a group and a name of its own, so that
//! what ends `rlock` doesn't end it too.

use std::env;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal, killpg, raise};
use nix::unistd::{Pid, getppid};

use crate::{exit, output};

/// Its arguments are its parent's id, then the command.
pub(super) const LAUNCHER: &str = "lock-launcher";
/// Its arguments are the process group, and the milliseconds of silence on its input that it allows.
pub(super) const GUARD: &str = "lock-guard";

/// Plays the role that this process was started for, if it has one, and gives the exit code.
pub(crate) fn take_role() -> Option<u8> {
    let mut args = env::args_os();
    let number = |arg: Option<OsString>| arg?.to_str()?.parse::<i32>().ok().filter(|number| *number > 0);
    match args.next()?.to_str()? {
        LAUNCHER => Some(launch(Pid::from_raw(number(args.next())?), args.next()?, args)),
        GUARD => Some(guard(Pid::from_raw(number(args.next())?), number(args.next())?.unsigned_abs())),
        _ => None,
    }
}

fn launch(parent: Pid, program: OsString, args: env::ArgsOs) -> u8 {
    // The system also wakes a stopped process whose parent has died.
    if getppid() != parent || raise(Signal::SIGSTOP).is_err() || getppid() != parent {
        return exit::FAILED;
    }
    let error = Command::new(&program).args(args).exec();
    output::warn(&format!("cannot run {program:?}: {error}"));
    if error.kind() == ErrorKind::NotFound { 127 } else { 126 }
}

fn guard(group: Pid, silence_ms: u32) -> u8 {
    let _ = SigSet::all().thread_block();
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_name(c"lock-guard");
    let listened = io::stdin().as_fd().try_clone_to_owned().and_then(|input| {
        let mut beats = UnixStream::from(input);
        beats.set_read_timeout(Some(Duration::from_millis(silence_ms.into())))?;
        io::copy(&mut beats, &mut io::sink())
    });
    if killpg(group, Signal::SIGKILL).is_ok() {
        let fate = if listened.is_ok() { "died" } else { "froze" };
        output::warn(&format!("killed the command, because rlock {fate} and no longer keeps the lock"));
    }
    exit::FAILED
}
