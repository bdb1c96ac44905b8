//! The command's process group.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgrp, getpid, tcgetpgrp, tcsetpgrp};
use redisson_lock::Held;

use super::helper;
use super::signals::{self, Signals};

/// Dropping it kills whatever is left of the group.
pub(super) struct Job {
    /// The command's id, and its group's.
    group: Pid,
    guard: Option<(Child, UnixStream)>,
    code: Option<u8>,
    killed: bool,
    over: bool,
    wants_terminal: bool,
    terminal: Option<File>,
}

/// How a shell reports an end by this signal.
pub(super) fn code_of(signal: Signal) -> u8 {
    128 + signal as u8
}

impl Job {
    /// `rlock` is this program. The job is killed if [`poll`](Self::poll) isn't called for `silence`.
    pub(super) fn start(
        rlock: &Path,
        command: &[OsString],
        held: &Held,
        silence: Duration,
        signals: &mut Signals,
    ) -> Result<Job> {
        // Orphans of the group come here to be reaped. In a container nobody else may, and they would never end.
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_child_subreaper(true)?;
        let mut launcher = Command::new(rlock);
        launcher.arg0(helper::LAUNCHER).arg(getpid().to_string()).args(command).process_group(0);
        launcher.env("RLOCK_KEY", held.key()).env("RLOCK_OWNER", held.owner()).env_remove("RLOCK_TOKEN");
        launcher.envs(held.token().map(|token| ("RLOCK_TOKEN", token.to_string())));
        let group = Pid::from_raw(launcher.spawn().context("cannot start the command")?.id().cast_signed());
        let terminal = File::open("/dev/tty").ok();
        let mut job =
            Job { group, guard: None, code: None, killed: false, over: false, wants_terminal: false, terminal };

        let (beats, input) = UnixStream::pair()?;
        beats.set_nonblocking(true)?;
        let mut guard = Command::new(rlock);
        guard.arg0(helper::GUARD).args([group.to_string(), silence.as_millis().to_string()]).process_group(0);
        guard.stdin(OwnedFd::from(input)).stdout(Stdio::null());
        job.guard = Some((guard.spawn().context("cannot start the command's guard")?, beats));

        // Only now, so that the command inherits what `nohup` has set.
        signals.catch(&signals::PASSED_ON)?;
        signals.catch(&signals::STOPPING)?;
        signals.catch(&[Signal::SIGCHLD])?;
        // This lets the thread take the terminal back, and write to it, from the background.
        SigSet::from(Signal::SIGTTOU).thread_block()?;

        let launched = loop {
            match waitpid(group, Some(WaitPidFlag::WUNTRACED)) {
                Err(Errno::EINTR) => {}
                status => break status?,
            }
        };
        ensure!(matches!(launched, WaitStatus::Stopped(..)), "the command's process ended before it began");
        held.check()?;
        job.signal(Signal::SIGCONT);
        Ok(job)
    }

    pub(super) fn signal(&self, signal: Signal) {
        let _ = killpg(self.group, signal);
    }

    /// A stopped process would not act on the signal.
    pub(super) fn ask_to_end(&self, signal: Signal) {
        self.signal(signal);
        self.signal(Signal::SIGCONT);
    }

    pub(super) fn kill(&mut self) {
        self.signal(Signal::SIGKILL);
        self.killed = true;
    }

    /// The command's exit code, once it and the rest of its group have ended.
    pub(super) fn poll(&mut self) -> Option<u8> {
        if let Some((_, beats)) = &mut self.guard {
            let _ = beats.write(b".");
        }
        self.reap(Pid::from_raw(-self.group.as_raw()));
        if self.code.is_none() {
            self.reap(self.group);
        }
        if self.wants_terminal && self.pass_terminal(getpgrp(), self.group) {
            self.wants_terminal = false;
            self.signal(Signal::SIGCONT);
        }
        self.over = self.code.is_some() && (self.killed || killpg(self.group, None) == Err(Errno::ESRCH));
        self.code.filter(|_| self.over)
    }

    fn reap(&mut self, whom: Pid) {
        loop {
            match waitpid(whom, Some(WaitPidFlag::WNOHANG | WaitPidFlag::WUNTRACED)) {
                Ok(WaitStatus::Exited(pid, code)) if pid == self.group => self.code = Some(code as u8),
                Ok(WaitStatus::Signaled(pid, signal, _)) if pid == self.group => self.code = Some(code_of(signal)),
                // The terminal is handed over only on demand, because a pager further down the pipe may have it.
                Ok(WaitStatus::Stopped(_, Signal::SIGTTIN | Signal::SIGTTOU)) => self.wants_terminal = true,
                // Ctrl-Z would leave a stopped job with the lock and the terminal.
                Ok(WaitStatus::Stopped(_, Signal::SIGTSTP)) => self.signal(Signal::SIGCONT),
                // A real-time signal ended a process, and `nix` has no name for it.
                Err(Errno::EINVAL) => {}
                Err(Errno::ECHILD) if whom == self.group => return self.code = self.code.or(Some(u8::MAX)),
                Ok(WaitStatus::StillAlive) | Err(_) => return,
                Ok(_) => {}
            }
        }
    }

    fn pass_terminal(&self, from: Pid, to: Pid) -> bool {
        self.terminal
            .as_ref()
            .is_some_and(|terminal| tcgetpgrp(terminal) == Ok(from) && tcsetpgrp(terminal, to).is_ok())
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if !self.over {
            self.kill();
        }
        self.pass_terminal(self.group, getpgrp());
        if let Some((guard, _)) = &mut self.guard {
            let _ = guard.kill().and_then(|()| guard.wait());
        }
    }
}
