//! Starts `rlock`, and keeps what it prints in files.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use redisson_lock_tests::{Yaml, eventually, eventually_some};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

/// A Java owner, for locks that a test writes itself.
pub(crate) const OWNER: &str = "0b1c2d3e-0000-4000-8000-00000000abcd:7";

pub(crate) struct Rlock(pub(crate) NamedTempFile);

impl Rlock {
    pub(crate) fn on(yaml: &Yaml) -> Rlock {
        Rlock(yaml.file())
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = bare(args);
        command.env("RLOCK_CONFIG", self.0.path());
        command
    }

    pub(crate) fn start(&self, args: &[&str]) -> Running {
        Running::start(&mut self.command(args))
    }

    #[track_caller]
    pub(crate) fn expect(&self, code: i32, args: &[&str]) -> Running {
        self.start(args).expect(code)
    }
}

/// `rlock` with no server set.
pub(crate) fn bare(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rlock"));
    command.args(args).env_remove("RLOCK_CONFIG").env_remove("RLOCK_URL").stdin(Stdio::null());
    command
}

/// A process in a directory of its own.
pub(crate) struct Running {
    child: Child,
    pub(crate) dir: TempDir,
}

impl Running {
    pub(crate) fn start(command: &mut Command) -> Running {
        let dir = TempDir::new().unwrap();
        let file = |name| File::create(dir.path().join(name)).unwrap();
        Running { child: command.current_dir(&dir).stdout(file("out")).stderr(file("err")).spawn().unwrap(), dir }
    }

    pub(crate) fn out(&self) -> String {
        fs::read_to_string(self.dir.path().join("out")).unwrap()
    }

    pub(crate) fn err(&self) -> String {
        fs::read_to_string(self.dir.path().join("err")).unwrap()
    }

    pub(crate) fn json(&self) -> Vec<Value> {
        self.out().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Waits until it has printed `text`, on either stream.
    #[track_caller]
    pub(crate) fn awaits(&self, text: &str) {
        eventually(&format!("rlock prints {text:?}"), || (self.out() + &self.err()).contains(text));
    }

    #[track_caller]
    pub(crate) fn says(&self, text: &str) -> &Running {
        let said = self.out() + &self.err();
        assert!(said.contains(text), "{text:?} is not in:\n{said}");
        self
    }

    #[track_caller]
    pub(crate) fn omits(&self, text: &str) -> &Running {
        let said = self.out() + &self.err();
        assert!(!said.contains(text), "{text:?} is in:\n{said}");
        self
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
    }

    #[track_caller]
    pub(crate) fn expect(mut self, code: i32) -> Running {
        let status = eventually_some("rlock ends", || self.child.try_wait().unwrap());
        assert_eq!(status.code(), Some(code), "{status}:\n{}{}", self.out(), self.err());
        self
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
