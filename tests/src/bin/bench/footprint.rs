//! What holding many locks costs, and what starting costs.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use redisson_lock_tests::{Language, Peer, Raw, Server};

use crate::Bench;
use crate::measure::{cpu_time, median, resident_mib};
use crate::report::{Report, Table, count, millis};

/// Three rounds of renewal, after which an unrenewed lock would be gone.
const HOLD: Duration = Duration::from_secs(31);
const HOLDINGS: [(Language, usize); 4] =
    [(Language::Java, 100_000), (Language::Rust, 100_000), (Language::Rust, 10_000), (Language::Rust, 1_000_000)];

fn label(language: Language) -> String {
    if language == Language::Rust { "ours" } else { "Redisson" }.into()
}

pub(crate) fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    if bench.begins("holding many locks") {
        let header = [
            "client",
            "locks held",
            "memory, MiB",
            "bytes a lock",
            "CPU µs to take one",
            "CPU µs to hold one for 31 s",
        ];
        let mut table = Table::new("Holding many locks", header);
        for (language, locks) in HOLDINGS {
            table.row([label(language), count(locks as f64)].into_iter().chain(hold(language, locks)?));
        }
        report.add(table);
    }
    if bench.begins("start to first lock") {
        let mut table = Table::new("Start to first lock", ["client", "ms", "memory, MiB", "connections"]);
        let mut starts = [(Language::Rust, Vec::new()), (Language::Java, Vec::new())];
        for _ in 0..bench.options.rounds {
            for (language, samples) in &mut starts {
                samples.push(start(*language)?);
            }
        }
        for (language, samples) in starts {
            let [time, memory, connections] = [0, 1, 2].map(|field| median(samples.iter().map(|sample| sample[field])));
            table.row([label(language), millis(time), format!("{memory:.0}"), count(connections)]);
        }
        report.add(table);
    }
    Ok(())
}

fn hold(language: Language, locks: usize) -> Result<[String; 4]> {
    let server = Server::start();
    let peer = Peer::builder(language).full_speed().start(&server.yaml());
    ensure!(peer.lock(2, "lock", "first", 0, -1), "the first lock is busy");
    let (empty, idle) = (resident_mib(peer.pid())?, cpu_time(peer.pid())?);
    peer.send(1, &["hold-many", "held", &locks.to_string()]).values();
    let taken = cpu_time(peer.pid())?;
    std::thread::sleep(HOLD);
    let (memory, held) = (resident_mib(peer.pid())?, cpu_time(peer.pid())?);
    ensure!(server.query::<usize>(&["DBSIZE"]) == locks + 1 && peer.events().is_empty(), "{language:?} lost locks");
    let each = |cpu: Duration| format!("{:.1}", cpu.as_secs_f64() * 1e6 / locks as f64);
    Ok([
        format!("{memory:.0}"),
        count((memory - empty) * 1024.0 * 1024.0 / locks as f64),
        each(taken - idle),
        each(held - taken),
    ])
}

/// The ms from starting a peer to its first lock, its MiB then, and its connections.
fn start(language: Language) -> Result<[f64; 3]> {
    let server = Server::start();
    let connections = || server.query::<String>(&["CLIENT", "LIST"]).lines().count();
    let (file, before, start) = (server.yaml().file(), connections(), Instant::now());
    let peer = Peer::builder(language).full_speed().try_start(&[file.path()])?;
    ensure!(peer.lock(1, "lock", "first", 0, -1), "the first lock is busy");
    Ok([start.elapsed().as_secs_f64() * 1000.0, resident_mib(peer.pid())?, (connections() - before) as f64])
}
