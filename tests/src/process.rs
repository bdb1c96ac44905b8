//! A child process that never outlives this one.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

/// A child, and a shell that kills it if this process dies first.
///
/// The shell reads a pipe that only this process can write, so it hears of any death, `SIGKILL` included.
pub struct Process {
    /// The child, for its pipes and its id.
    pub child: Child,
    minder: Child,
    frozen: bool,
}

impl Process {
    /// Starts `command`.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let mut child = command.spawn()?;
        let minder = Command::new("/bin/sh")
            .args(["-c", r#"read -r _; kill -9 "$0""#, &child.id().to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Out of reach of Ctrl-C, which a frozen child would not act on.
            .process_group(0)
            .spawn()
            .inspect_err(|_| end(&mut child))?;
        Ok(Self { child, minder, frozen: false })
    }

    /// How the child ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().expect("ask after a child process")?;
        // The child's id may now be given to another process.
        end(&mut self.minder);
        Some(status)
    }

    pub(crate) fn is_running(&mut self) -> bool {
        !self.frozen && self.status().is_none()
    }

    /// Stops the child, and returns once it stands still.
    pub fn freeze(&mut self) {
        self.frozen = true;
        if let Some(pid) = self.signal(Signal::STOP) {
            let until = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            rustix::io::retry_on_intr(|| waitid(WaitId::Pid(pid), until)).expect("wait for a child process to stop");
        }
    }

    /// Lets a frozen child go on.
    pub fn thaw(&mut self) {
        self.frozen = false;
        self.signal(Signal::CONT);
    }

    pub(crate) fn kill(&mut self) {
        end(&mut self.minder);
        end(&mut self.child);
    }

    /// Signals the child and gives its id, unless it has ended.
    pub fn signal(&mut self, signal: Signal) -> Option<Pid> {
        let pid = self.status().is_none().then(|| Pid::from_child(&self.child))?;
        kill_process(pid, signal).expect("signal a child process");
        Some(pid)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn end(child: &mut Child) {
    // Neither call can fail on a child of ours, ended or not.
    let _ = child.kill();
    let _ = child.wait();
}
