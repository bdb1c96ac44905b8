//! Runs the history checker for as long as asked. Exits 0 only if every topology kept every rule.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use clap::{Parser, ValueEnum};
use redisson_lock_tests::history::{Plan, Topology, run};
use redisson_lock_tests::{rust_peer, setup};

/// Has Rust and Java contend for locks under faults, and checks what they saw. The peers log to standard error.
#[derive(Parser)]
struct Args {
    /// single, sentinel, cluster, replicated or master-slave; several joined by commas; or all.
    #[arg(long, default_value = "all", value_parser = topologies)]
    topology: ::std::vec::Vec<Topology>,
    /// How long the faults go on in all. The topologies share it equally.
    #[arg(long, default_value = "5", value_parser = minutes)]
    minutes: Duration,
    /// Decides the faults and the owners' choices. Random unless given.
    #[arg(long)]
    seed: Option<u64>,
    /// Breaks the Rust side's locks on purpose, to show what a failure looks like.
    #[arg(long)]
    broken: bool,
}

fn main() -> Result<()> {
    rust_peer::serve_if_started_as_peer();
    let Args { topology: topologies, minutes, seed, broken } = Args::parse();
    setup::prepare()?;
    let (seed, duration) = (seed.unwrap_or_else(|| fastrand::u64(..1_000_000)), minutes / topologies.len() as u32);
    println!("Seed {seed}, {duration:.0?} on each of {topologies:?}\n");
    let mut failed = Vec::new();
    for topology in topologies {
        let least_holds = 3 + duration.as_secs() as usize / 30;
        let report = run(Plan { topology, seed, duration, least_holds, broken });
        println!("{report}");
        failed.extend((!report.passed()).then_some(topology));
    }
    ensure!(failed.is_empty(), "seed {seed} failed on {failed:?}");
    Ok(())
}

fn topologies(text: &str) -> Result<Vec<Topology>> {
    if text == "all" {
        return Ok(Topology::value_variants().to_vec());
    }
    text.split(',').map(|name| Topology::from_str(name, true).map_err(|_| anyhow!("no topology is {name:?}"))).collect()
}

fn minutes(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse::<f64>()? * 60.0)?)
}
