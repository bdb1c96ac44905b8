//! Workers that acquire and release as fast as they can, through the guard API.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hdrhistogram::Histogram;
use redisson_lock::Client;
use tokio::task::JoinSet;

use super::kinds::lock_of;

const COUNTER_DIGITS: usize = 20;
const WORK: Duration = Duration::from_millis(2);

/// Returns the cycles, then the median, 99th percentile and longest acquire in microseconds.
pub(super) async fn churn(
    clients: &Arc<[Client]>,
    kind: &str,
    name: &str,
    workers: usize,
    period: Duration,
    mode: &str,
) -> Result<[u64; 4]> {
    ensure!(matches!(mode, "own" | "shared" | "count" | "work"), "unknown mode {mode}");
    let counter = if mode == "count" { Some(Arc::new(open_counter()?)) } else { None };
    let end = Instant::now() + period;
    let mut tasks = JoinSet::new();
    for index in 0..workers {
        let own = || {
            format!("{}:{index}", if kind == "multi" { name.replace(',', &format!(":{index},")) } else { name.into() })
        };
        let name = if mode == "own" { own() } else { name.to_owned() };
        tasks.spawn(work(clients.clone(), kind.to_owned(), name, end, counter.clone(), mode == "work"));
    }
    let mut all = histogram();
    while let Some(waits) = tasks.join_next().await {
        all += waits??;
    }
    Ok([all.len(), all.value_at_quantile(0.5), all.value_at_quantile(0.99), all.max()])
}

async fn work(
    clients: Arc<[Client]>,
    kind: String,
    name: String,
    end: Instant,
    counter: Option<Arc<File>>,
    spins: bool,
) -> Result<Histogram<u64>> {
    let mut waits = histogram();
    loop {
        let start = Instant::now();
        if start >= end {
            return Ok(waits);
        }
        let lock = lock_of!(clients[0], clients, kind.as_str(), &name)?;
        let guard = lock.lock().await?;
        waits.record(start.elapsed().as_micros() as u64)?;
        counter.as_deref().map(count).transpose()?;
        if spins {
            let until = Instant::now() + WORK;
            while Instant::now() < until {}
        }
        guard.unlock().await?;
    }
}

fn histogram() -> Histogram<u64> {
    Histogram::new(2).expect("two significant digits are allowed")
}

fn open_counter() -> Result<File> {
    let path = std::env::var_os("PEER_COUNTER").context("PEER_COUNTER is not set")?;
    File::options().read(true).write(true).open(&path).with_context(|| format!("can't open {path:?}"))
}

/// Adds one to the counter file, in a way that loses updates unless the lock works.
fn count(file: &File) -> Result<()> {
    let mut digits = [0; COUNTER_DIGITS];
    file.read_exact_at(&mut digits, 0)?;
    let next = str::from_utf8(&digits)?.parse::<u64>()? + 1;
    Ok(file.write_all_at(format!("{next:0COUNTER_DIGITS$}").as_bytes(), 0)?)
}
