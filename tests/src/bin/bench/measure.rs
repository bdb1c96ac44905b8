//! One round of one contender, and the median of several.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::unistd::Pid;
use redisson_lock_tests::{Language, Peer, Yaml};
use serde::{Deserialize, Serialize};

use crate::Bench;

const JVM_WARM_UP: Duration = Duration::from_secs(10);
/// Redisson's blocking and asynchronous APIs.
pub(crate) const JAVA_APIS: [&str; 2] = ["churn", "churn-async"];

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub(crate) struct Sample {
    /// Cycles a second.
    pub(crate) rate: f64,
    /// The 99th percentile of the time to acquire, in ms.
    pub(crate) p99: f64,
    /// The client's CPU time for a cycle, in µs.
    pub(crate) cpu: f64,
    /// The least busy process's part of the cycles.
    pub(crate) least_share: f64,
}

/// The arguments of the peers' `churn`.
#[derive(Clone, Copy)]
pub(crate) struct Load {
    pub(crate) kind: &'static str,
    pub(crate) workers: usize,
    pub(crate) mode: &'static str,
}

impl Load {
    pub(crate) const fn own(kind: &'static str, workers: usize) -> Load {
        Load { kind, workers, mode: "own" }
    }

    pub(crate) const fn shared(kind: &'static str, workers: usize) -> Load {
        Load { kind, workers, mode: "shared" }
    }

    /// Runs the load in all of `peers` at once, through the operation `api`.
    pub(crate) fn run(self, peers: &[Peer], api: &str, period: Duration) -> Result<Sample> {
        let cpu = || peers.iter().map(|peer| cpu_time(peer.pid())).sum::<Result<Duration>>();
        let name = if self.kind == "multi" { "bench:a,bench:b" } else { "bench" };
        let (workers, millis) = (self.workers.to_string(), period.as_millis().to_string());
        let (cpu_before, start) = (cpu()?, Instant::now());
        let pending: Vec<_> =
            peers.iter().map(|peer| peer.send(1, &[api, self.kind, name, &workers, &millis, self.mode])).collect();
        let (mut cycles, mut p99) = (Vec::new(), 0f64);
        for reply in pending {
            let values = reply.values().iter().map(|value| value.parse()).collect::<Result<Vec<f64>, _>>()?;
            cycles.push(values[0]);
            p99 = p99.max(values[2] / 1000.0);
        }
        let total: f64 = cycles.iter().sum();
        Ok(Sample {
            rate: total / start.elapsed().as_secs_f64(),
            p99,
            cpu: (cpu()? - cpu_before).as_secs_f64() * 1e6 / total,
            least_share: cycles.into_iter().fold(total, f64::min) / total,
        })
    }
}

/// Starts a JVM with default settings, and warms it on both APIs.
pub(crate) fn warm_java(yamls: &[Yaml]) -> Result<Peer> {
    let peers = [Peer::builder(Language::Java).full_speed().start_on_all(yamls)];
    for load in [Load::own("lock", 16), Load::shared("lock", 4)] {
        for api in JAVA_APIS {
            load.run(&peers, api, if load.mode == "own" { JVM_WARM_UP / 2 } else { JVM_WARM_UP / 10 })?;
        }
    }
    let [peer] = peers;
    Ok(peer)
}

pub(crate) type Contender<'a> = Box<dyn Fn() -> Result<Sample> + 'a>;

/// Gives each contender one round that doesn't count, then its rounds in turn. Returns each one's medians.
pub(crate) fn alternate(bench: &Bench, contenders: &[Contender<'_>]) -> Result<Vec<Sample>> {
    let mut samples = vec![Vec::new(); contenders.len()];
    for _ in 0..=bench.options.rounds {
        for (contender, samples) in contenders.iter().zip(&mut samples) {
            samples.push(contender()?);
        }
    }
    let medians = |samples: Vec<Sample>| {
        let of = |field: fn(&Sample) -> f64| median(samples[1..].iter().map(field));
        Sample { rate: of(|s| s.rate), p99: of(|s| s.p99), cpu: of(|s| s.cpu), least_share: of(|s| s.least_share) }
    };
    Ok(samples.into_iter().map(medians).collect())
}

/// Our medians and those of Redisson's faster API, then those of the `others`.
pub(crate) fn duel(
    bench: &Bench,
    load: Load,
    rust: &[Peer],
    java: &[Peer],
    others: Vec<Contender<'_>>,
) -> Result<Vec<Sample>> {
    let entrants = [(rust, "churn"), (java, JAVA_APIS[0]), (java, JAVA_APIS[1])];
    let entrants = entrants.map(|(peers, api)| Box::new(move || load.run(peers, api, bench.round())) as Contender<'_>);
    let mut samples = alternate(bench, &entrants.into_iter().chain(others).collect::<Vec<_>>())?;
    samples.remove(if samples[1].rate < samples[2].rate { 1 } else { 2 });
    Ok(samples)
}

pub(crate) fn median(values: impl Iterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

pub(crate) fn quantile(values: impl Iterator<Item = f64>, quantile: f64) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get((values.len() as f64 * quantile) as usize).copied().unwrap_or(f64::NAN)
}

/// The CPU time of all of a process's threads.
pub(crate) fn cpu_time(pid: u32) -> Result<Duration> {
    Ok(nix::time::clock_getcpuclockid(Pid::from_raw(pid.try_into()?))?.now()?.into())
}

pub(crate) fn resident_mib(pid: u32) -> Result<f64> {
    let kib = procfs::process::Process::new(pid.try_into()?)?.status()?.vmrss.context("the process has ended")?;
    Ok(kib as f64 / 1024.0)
}
