//! Processes whose output is printed as one timeline.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use redisson_lock_tests::{Process, eventually_some};

/// Prints who did what, and when.
#[derive(Clone, Copy)]
pub struct Timeline {
    start: Instant,
}

/// A process on a timeline. Dropping it kills it.
pub struct Actor {
    /// Its name on the timeline.
    pub name: &'static str,
    /// For signals.
    pub process: Process,
    lines: Arc<Mutex<Vec<String>>>,
    listener: JoinHandle<()>,
}

impl Timeline {
    /// Prints a heading and starts the clock.
    pub fn begin(heading: &str) -> Timeline {
        println!("\n{heading}");
        Timeline { start: Instant::now() }
    }

    /// Prints one event.
    pub fn note(self, who: &str, what: &str) {
        println!("{:6.2} s  {who:<8} {what}", self.start.elapsed().as_secs_f64());
    }

    /// Starts this program again, with `arguments`.
    pub fn actor(self, name: &'static str, arguments: &[&str]) -> Result<Actor> {
        self.start(name, Command::new(std::env::current_exe()?).args(arguments))
    }

    /// Starts any program.
    pub fn start(self, name: &'static str, command: &mut Command) -> Result<Actor> {
        let mut process = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let output = BufReader::new(process.child.stdout.take().context("no pipe")?);
        let lines = Arc::new(Mutex::new(Vec::new()));
        let heard = Arc::clone(&lines);
        let listener = thread::spawn(move || {
            for line in output.lines().map_while(Result::ok) {
                self.note(name, &line);
                heard.lock().push(line);
            }
        });
        Ok(Actor { name, process, lines, listener })
    }
}

impl Actor {
    /// The rest of the first line that has begun with `prefix`.
    pub fn said(&self, prefix: &str) -> Option<String> {
        self.lines.lock().iter().find_map(|line| Some(line.strip_prefix(prefix)?.trim().to_owned()))
    }

    /// Waits for a line that begins with `prefix`, and gives its rest.
    pub fn says(&self, prefix: &str) -> Result<String> {
        let what = format!("{} says {prefix:?}", self.name);
        eventually_some(&what, || {
            let ended = self.listener.is_finished();
            self.said(prefix).map(Some).or(ended.then_some(None))
        })
        .with_context(|| format!("{} ended before it said {prefix:?}", self.name))
    }

    /// Lets the actor go on from [`cue`](crate::cue).
    pub fn cue(&mut self) -> Result<()> {
        Ok(writeln!(self.process.child.stdin.as_mut().context("no pipe")?)?)
    }

    /// Waits for the process to end well, and gives all that it said.
    pub fn finish(mut self) -> Result<Vec<String>> {
        let status = eventually_some("an actor ends", || self.process.status());
        ensure!(self.listener.join().is_ok() && status.success(), "{} ended with {status}", self.name);
        Ok(self.lines.lock().clone())
    }
}
