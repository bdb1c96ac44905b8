//! Contenders that are not peers. Each round runs in a process of its own, which is this program under another name.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use hdrhistogram::Histogram;
use redisson_lock::config::{Address, Topology};
use redisson_lock::{Attempt, Client, Config, blocking};
use redisson_lock_tests::{Yaml, redis};
use tokio::runtime::Builder;
use tracing::Level;

use crate::Bench;
use crate::measure::{Contender, Load, Sample, cpu_time};

pub(crate) const PROGRAM: &str = "bench-variant";
const LONG: Duration = Duration::from_secs(20);

pub(crate) fn contender<'a>(bench: &'a Bench, variant: &'a str, yaml: &Yaml, load: Load) -> Contender<'a> {
    let file = yaml.file();
    Box::new(move || {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg0(PROGRAM).arg(file.path()).stderr(Stdio::inherit());
        let output = command
            .args([variant, load.mode, &load.workers.to_string(), &bench.options.millis.to_string()])
            .output()?;
        ensure!(output.status.success(), "the variant {variant} failed");
        Ok(serde_json::from_slice(&output.stdout)?)
    })
}

/// One worker's clock and tally.
struct Worker {
    name: String,
    end: Instant,
    started: Instant,
    waits: Histogram<u64>,
}

impl Worker {
    fn next(&mut self) -> bool {
        self.started = Instant::now();
        self.started < self.end
    }

    fn acquired(&mut self) {
        self.waits.saturating_record(self.started.elapsed().as_micros() as u64);
    }
}

pub(crate) fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().collect();
    let [_, file, variant, mode, count, millis] = &args[..] else { bail!("wrong arguments") };
    let (config, variant): (_, &'static str) = (Config::from_file(file)?, variant.clone().leak());
    if matches!(variant, "observed" | "debug-logs") {
        metrics_exporter_prometheus::PrometheusBuilder::new().install_recorder()?;
        let level = if variant == "observed" { Level::INFO } else { Level::DEBUG };
        tracing_subscriber::fmt().with_max_level(level).with_writer(std::io::sink).init();
    }
    let (pid, start) = (std::process::id(), Instant::now());
    let end = start + Duration::from_millis(millis.parse()?);
    let prefix = if variant == "long-name" { "n".repeat(253) } else { "bench".to_owned() };
    let waits = Histogram::new_with_max(60_000_000, 2)?;
    let worker = |index| {
        let name = if mode == "own" { format!("{prefix}:{index}") } else { prefix.clone() };
        Worker { name, end, started: start, waits: waits.clone() }
    };
    let workers: Vec<Worker> = (0..count.parse::<usize>()?).map(worker).collect();
    let workers = match variant {
        "blocking" => {
            let client = blocking::Client::connect(config)?;
            on_threads(workers, |worker| block(&client, worker))?
        }
        "socket" => on_threads(workers, |worker| bare_socket(&address(&config)?, worker))?,
        _ => {
            let mut runtime =
                if variant == "current-thread" { Builder::new_current_thread() } else { Builder::new_multi_thread() };
            runtime.enable_all().build()?.block_on(on_tasks(variant, config, workers))?
        }
    };
    let all = workers.into_iter().fold(waits, |all, worker| all + worker.waits);
    let sample = Sample {
        rate: all.len() as f64 / start.elapsed().as_secs_f64(),
        p99: all.value_at_quantile(0.99) as f64 / 1000.0,
        cpu: cpu_time(pid)?.as_secs_f64() * 1e6 / all.len() as f64,
        least_share: 1.0,
    };
    Ok(serde_json::to_writer(std::io::stdout(), &sample)?)
}

fn address(config: &Config) -> Result<String> {
    match &config.settings().topology {
        Topology::Single { address: Address::Tcp { host, port, .. } } => Ok(format!("{host}:{port}")),
        _ => bail!("this variant needs a single server"),
    }
}

fn on_threads(workers: Vec<Worker>, work: impl Fn(Worker) -> Result<Worker> + Sync) -> Result<Vec<Worker>> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = workers.into_iter().map(|worker| scope.spawn(|| work(worker))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a worker panicked")).collect()
    })
}

async fn on_tasks(variant: &'static str, config: Config, workers: Vec<Worker>) -> Result<Vec<Worker>> {
    let tasks: tokio::task::JoinSet<_> = if variant == "rlock" {
        let client = rlock::async_lock::RLock::new(format!("redis://{}", address(&config)?)).await?;
        workers.into_iter().map(|worker| rlock_crate(client.clone(), worker)).collect()
    } else {
        let client = Client::connect(config).await?;
        workers.into_iter().map(|worker| ours(variant, client.clone(), worker)).collect()
    };
    tasks.join_all().await.into_iter().collect()
}

async fn ours(variant: &str, client: Client, mut worker: Worker) -> Result<Worker> {
    let owner = client.new_owner();
    let outer = if variant == "reentry" { Some(client.get_lock(&worker.name).lock().await?) } else { None };
    while worker.next() {
        let name = &worker.name;
        let guard = match (variant, &outer) {
            (_, Some(outer)) => outer.reenter().await?,
            ("run", _) => {
                ensure!(client.get_lock(name).run(|_| async { worker.acquired() }).await?.lost.is_none(), "lost");
                continue;
            }
            ("owner", _) => {
                let lock = owner.get_lock(name);
                lock.lock().await?;
                worker.acquired();
                lock.unlock().await?;
                continue;
            }
            ("try", _) => match client.get_lock(name).try_lock().await? {
                Attempt::Acquired(guard) => guard,
                Attempt::Busy => bail!("a worker's own lock is busy"),
            },
            ("lease", _) => client.get_lock(name).lease(LONG).lock().await?,
            ("wait", _) => client.get_lock(name).wait(LONG).lock().await?,
            ("token", _) => client.get_token_lock(name).lock().await?,
            ("segmented", _) => client.get_segmented_lock(name, 8).lock().await?,
            _ => client.get_lock(name).lock().await?,
        };
        worker.acquired();
        if variant != "drop" {
            guard.unlock().await?;
        }
    }
    Ok(worker)
}

fn block(client: &blocking::Client, mut worker: Worker) -> Result<Worker> {
    while worker.next() {
        let guard = client.get_lock(&worker.name).lock()?;
        worker.acquired();
        guard.unlock()?;
    }
    Ok(worker)
}

async fn rlock_crate(client: rlock::async_lock::RLock, mut worker: Worker) -> Result<Worker> {
    while worker.next() {
        let mut guard = client.acquire_mutex(&worker.name).await?;
        worker.acquired();
        guard.release().await?;
    }
    Ok(worker)
}

/// The least that one worker can do for Redisson's layout: two small scripts, encoded once, on a blocking socket.
fn bare_socket(address: &str, mut worker: Worker) -> Result<Worker> {
    let mut loader = redis::Client::open(format!("redis://{address}"))?.get_connection()?;
    let mut request = |script: &str| -> Result<Vec<u8>> {
        let sha: String = redis::cmd("SCRIPT").arg("LOAD").arg(script).query(&mut loader)?;
        Ok(redis::cmd("EVALSHA").arg(sha).arg(1).arg(&worker.name).get_packed_command())
    };
    let acquire = request(
        "if redis.call('exists', KEYS[1]) == 1 then return 0 end \
         redis.call('hset', KEYS[1], 'me:1', '1') return redis.call('pexpire', KEYS[1], '30000')",
    )?;
    let release =
        request("local held = redis.call('hdel', KEYS[1], 'me:1') redis.call('publish', 'channel', '0') return held")?;
    let mut socket = TcpStream::connect(address)?;
    socket.set_nodelay(true)?;
    let mut call = |request: &[u8]| {
        let mut reply = [0; 4];
        socket.write_all(request)?;
        socket.read_exact(&mut reply)?;
        ensure!(&reply == b":1\r\n", "the script failed");
        Ok(())
    };
    while worker.next() {
        call(&acquire)?;
        worker.acquired();
        call(&release)?;
    }
    Ok(worker)
}
