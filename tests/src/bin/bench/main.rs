//! Measures this library beside Redisson and the `rlock` crate. `docs/performance.md` has the method and results.

mod beside;
mod footprint;
mod interfaces;
mod measure;
mod realistic;
mod report;
mod variant;

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use redisson_lock_tests::{rust_peer, setup};

use crate::report::Report;

/// Starts its own servers, and runs the contenders in alternating rounds.
#[derive(Parser)]
struct Options {
    /// Runs only the workloads whose name contains one of these
    only: Vec<String>,
    /// Rounds for each workload, of which the median counts
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The length of a round
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(100..))]
    millis: u64,
    /// Replaces the results in docs/performance.md, and its chart
    #[arg(long, conflicts_with = "only")]
    write: bool,
}

/// What every part of the benchmark needs.
struct Bench {
    options: Options,
    progress: ProgressBar,
}

impl Bench {
    /// Whether to run a workload. If so, it is announced.
    fn begins(&self, workload: &str) -> bool {
        let wanted = self.wants(workload);
        if wanted && self.progress.is_hidden() {
            eprintln!("[{:>4} s] {workload}", self.progress.elapsed().as_secs());
        } else if wanted {
            self.progress.set_message(workload.to_owned());
        }
        wanted
    }

    fn wants(&self, workload: &str) -> bool {
        self.options.only.is_empty() || self.options.only.iter().any(|part| workload.contains(part))
    }

    fn round(&self) -> Duration {
        Duration::from_millis(self.options.millis)
    }
}

fn main() -> Result<()> {
    rust_peer::serve_if_started_as_peer();
    if std::env::args_os().next().is_some_and(|name| name == variant::PROGRAM) {
        return variant::main();
    }
    let options = Options::parse();
    ensure!(!cfg!(debug_assertions), "a debug build says nothing about speed: add --release");
    setup::prepare()?;
    let progress = ProgressBar::new_spinner().with_style(ProgressStyle::with_template("{spinner} {elapsed} {msg}")?);
    progress.enable_steady_tick(Duration::from_millis(500));
    let (bench, mut report) = (Bench { options, progress }, Report::default());
    beside::run(&bench, &mut report)?;
    realistic::run(&bench, &mut report)?;
    interfaces::run(&bench, &mut report)?;
    footprint::run(&bench, &mut report)?;
    bench.progress.finish_and_clear();
    ensure!(!report.is_empty(), "no workload's name contains any of {:?}", bench.options.only);
    println!("{}", report.tables());
    if bench.options.write {
        report.write(&setup::workspace().join("docs"))?;
    }
    Ok(())
}
