//! Throughput beside Redisson: the plain lock on each topology, and every other kind.

use anyhow::Result;
use redisson_lock_tests::{Cluster, Language, Peer, Sentinel, Server, Yaml};

use crate::measure::{Load, duel, warm_java};
use crate::report::{Report, Table, count, millis, times};
use crate::{Bench, variant};

struct Case {
    name: &'static str,
    load: Load,
    /// Times Redisson.
    target: f64,
    /// Variants to run as well.
    rivals: &'static [&'static str],
}

const fn case(name: &'static str, load: Load, target: f64) -> Case {
    Case { name, load, target, rivals: &[] }
}

const RLOCK: &[&str] = &["rlock"];
const SINGLE: &[Case] = &[
    Case { rivals: &["rlock", "socket"], ..case("1 worker", Load::own("lock", 1), 1.0) },
    Case { rivals: RLOCK, ..case("64 workers, own names", Load::own("lock", 64), 5.0) },
    Case { rivals: RLOCK, ..case("512 workers, own names", Load::own("lock", 512), 8.0) },
    Case { rivals: RLOCK, ..case("16 workers, one name", Load::shared("lock", 16), 3.0) },
    case("fenced, 64 own names", Load::own("fenced", 64), 4.0),
    case("write, 64 own names", Load::own("write", 64), 4.0),
    case("read, 16 on one name", Load::shared("read", 16), 3.0),
    case("fair, 16 on one name", Load::shared("fair", 16), 2.0),
    case("spin, 64 own names", Load::own("spin", 64), 2.0),
    case("non-reentrant, 64 own names", Load::own("non-reentrant", 64), 2.0),
    case("non-reentrant fair, 64 own names", Load::own("non-reentrant-fair", 64), 2.0),
    case("multi-lock of 2, 64 own pairs", Load::own("multi", 64), 2.0),
];
const PROCESSES: &[Case] = &[case("3 processes of 8, one name", Load::shared("lock", 8), 5.0)];
const SENTINEL: &[Case] = &[
    case("Sentinel with a replica, 1 worker", Load::own("lock", 1), 1.3),
    case("Sentinel with a replica, 64 workers", Load::own("lock", 64), 5.0),
];
const CLUSTER: &[Case] = &[case("3-shard cluster, 64 workers", Load::own("lock", 64), 2.0)];
const REDLOCK: &[Case] = &[case("Redlock on 5 servers, 64 own names", Load::own("redlock", 64), 2.0)];

pub(crate) fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let tables = [
        Table::new(
            "Beside Redisson",
            [
                "workload",
                "ours, cycles/s",
                "Redisson",
                "times",
                "target",
                "p99 ms, ours / Redisson",
                "client CPU µs a cycle, ours / Redisson",
            ],
        ),
        Table::new("Beside other clients", ["workload", "client", "cycles/s", "ours, times that", "its p99 ms"]),
        Table::new("Between processes", ["workload", "least share, ours", "least share, Redisson"]),
    ];
    let mut results = Results { bench, report, tables };
    let wanted = |cases: &[Case]| cases.iter().any(|case| bench.wants(case.name));
    for (cases, processes) in [(SINGLE, 1), (PROCESSES, 3)] {
        if wanted(cases) {
            let server = Server::start();
            results.measure(cases, &[server.yaml()], processes)?;
        }
    }
    if wanted(SENTINEL) {
        let sentinel = Sentinel::start(1);
        results.measure(SENTINEL, &[sentinel.yaml()], 1)?;
    }
    if wanted(CLUSTER) {
        let cluster = Cluster::start(0);
        results.measure(CLUSTER, &[cluster.yaml()], 1)?;
    }
    if wanted(REDLOCK) {
        let servers: [Server; 5] = std::array::from_fn(|_| Server::start());
        results.measure(REDLOCK, &servers.each_ref().map(Server::yaml), 1)?;
    }
    results.tables.into_iter().for_each(|table| report.add(table));
    Ok(())
}

struct Results<'a> {
    bench: &'a Bench,
    report: &'a mut Report,
    tables: [Table; 3],
}

impl Results<'_> {
    fn measure(&mut self, cases: &[Case], yamls: &[Yaml], processes: usize) -> Result<()> {
        let (bench, [main, others, shares]) = (self.bench, &mut self.tables);
        let java = (0..processes).map(|_| warm_java(yamls)).collect::<Result<Vec<_>>>()?;
        let rust: Vec<_> = (0..processes).map(|_| Peer::builder(Language::Rust).start_on_all(yamls)).collect();
        for case in cases.iter().filter(|case| bench.begins(case.name)) {
            let rivals =
                case.rivals.iter().map(|rival| variant::contender(bench, rival, &yamls[0], case.load)).collect();
            let samples = duel(bench, case.load, &rust, &java, rivals)?;
            let (ours, theirs, name) = (samples[0], samples[1], case.name.to_owned());
            let ratio = ours.rate / theirs.rate;
            main.row([
                name.clone(),
                count(ours.rate),
                count(theirs.rate),
                times(ratio),
                format!("{}x{}", case.target, if ratio < case.target { ", missed" } else { "" }),
                format!("{} / {}", millis(ours.p99), millis(theirs.p99)),
                format!("{:.1} / {:.0}", ours.cpu, theirs.cpu),
            ]);
            self.report.bar(case.name, ratio);
            for (rival, sample) in case.rivals.iter().zip(&samples[2..]) {
                let client = if *rival == "rlock" { "`rlock` crate" } else { "bare socket" };
                others.row([
                    name.clone(),
                    client.into(),
                    count(sample.rate),
                    times(ours.rate / sample.rate),
                    millis(sample.p99),
                ]);
            }
            if processes > 1 {
                let [ours, theirs] = [ours, theirs].map(|sample| format!("{:.0}%", sample.least_share * 100.0));
                shares.row([name, ours, theirs]);
            }
        }
        Ok(())
    }
}
