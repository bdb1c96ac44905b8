//! Starting a peer.

use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;

use super::{Peer, listen};
use crate::process::Process;
use crate::rust_peer::PROGRAM;
use crate::{PATIENCE, Yaml, setup};

/// The two peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// The peer on Redisson.
    Java,
    /// `rlock-peer`. A test runs the one that Cargo built with it. Any other program runs itself as the peer: see
    /// [`serve_if_started_as_peer`](crate::rust_peer::serve_if_started_as_peer).
    Rust,
}

/// The settings of a [`Peer`] that has not started.
#[must_use]
pub struct PeerBuilder {
    language: Language,
    redisson: String,
    full_speed: bool,
    env: Vec<(String, OsString)>,
}

impl PeerBuilder {
    pub(super) fn new(language: Language) -> Self {
        Self { language, redisson: setup::redisson_version(), full_speed: false, env: Vec::new() }
    }

    /// Runs a Java peer on this Redisson release.
    pub fn redisson(mut self, version: &str) -> Self {
        self.redisson = version.to_owned();
        self
    }

    /// Runs the JVM with its default settings, for measuring. Otherwise it is tuned to start quickly.
    pub fn full_speed(mut self) -> Self {
        self.full_speed = true;
        self
    }

    /// Sets an environment variable, such as `PEER_COUNTER`.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.to_owned(), value.as_ref().to_owned()));
        self
    }

    /// Starts the peer and waits until it has connected.
    pub fn start(&self, yaml: &Yaml) -> Peer {
        self.start_on_all(std::slice::from_ref(yaml))
    }

    /// Starts a peer with a client for each file. The kind `redlock` spans them all, and other kinds use the first.
    pub fn start_on_all(&self, yamls: &[Yaml]) -> Peer {
        let files: Vec<_> = yamls.iter().map(Yaml::file).collect();
        self.try_start(&files).unwrap_or_else(|error| panic!("{error:#}"))
    }

    /// Starts the peer on files of the caller's own. If it doesn't connect, the error has what it printed.
    pub fn try_start(&self, files: &[impl AsRef<Path>]) -> Result<Peer> {
        let language = self.language;
        let mut command = self.command()?;
        command.args(files.iter().map(AsRef::as_ref)).envs(self.env.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = Process::spawn(&mut command).with_context(|| format!("can't start {command:?}"))?;
        let input = process.child.stdin.take();
        let mut output = BufReader::new(process.child.stdout.take().expect("a pipe"));
        let errors = BufReader::new(process.child.stderr.take().expect("a pipe"));

        // Through `eprintln!`, the peer's log becomes part of the output of the test that started it.
        let log = thread::spawn(move || {
            let lines = errors.lines().map_while(Result::ok).inspect(|line| eprintln!("[{language:?}] {line}"));
            lines.enumerate().filter_map(|(index, line)| (index < 100).then_some(line + "\n")).collect::<String>()
        });
        let inbox = Arc::new(Mutex::default());
        let (greet, greeting) = mpsc::channel();
        let listening = Arc::clone(&inbox);
        thread::spawn(move || {
            let mut line = String::new();
            if output.read_line(&mut line).is_ok() && greet.send(line).is_ok() {
                listen(output, &listening);
            }
        });

        let line = greeting.recv_timeout(PATIENCE).unwrap_or_default();
        let Some(id) = line.trim_end().strip_prefix("ready\t") else {
            drop(process);
            bail!("the {language:?} peer did not get ready: {line}{}", log.join().unwrap_or_default());
        };
        Ok(Peer { language, id: id.into(), process: process.into(), input: input.into(), inbox, requests: 1.into() })
    }

    fn command(&self) -> Result<Command> {
        if self.language == Language::Rust {
            let this = std::env::current_exe()?;
            let built_with_tests = this.parent().filter(|dir| dir.ends_with("deps"));
            let mut command = Command::new(built_with_tests.map_or(this.clone(), |it| it.with_file_name(PROGRAM)));
            command.arg0(PROGRAM);
            return Ok(command);
        }
        let peer = setup::java_peer(&self.redisson)?;
        let mut command = Command::new(peer.java);
        if !self.full_speed {
            command.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]);
        }
        command.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=error").arg("-cp").arg(peer.class_path).arg("Peer");
        Ok(command)
    }
}
