//! Each way of calling the library, beside the plain guard.

use anyhow::Result;
use redisson_lock_tests::{Port, Server, Yaml};
use tempfile::TempDir;

use crate::measure::{Contender, JAVA_APIS, Load, alternate, warm_java};
use crate::report::{Report, Table, count, times};
use crate::{Bench, variant};

/// A variant's name, and what the table calls it.
const VARIANTS: &[(&str, &str)] = &[
    ("guard", "guard"),
    ("run", "`run`"),
    ("owner", "`Owner`"),
    ("reentry", "re-entry of a held lock"),
    ("lease", "explicit lease"),
    ("wait", "limited wait"),
    ("try", "`try_lock`"),
    ("drop", "dropped guard"),
    ("current-thread", "current-thread runtime"),
    ("long-name", "256-byte names"),
    ("tls", "TLS"),
    ("token", "token lock"),
    ("segmented", "segmented lock, 8 segments"),
    ("observed", "Prometheus recorder and info logs"),
    ("debug-logs", "Prometheus recorder and debug logs"),
    ("blocking", "blocking API"),
];
const WORKERS: [usize; 2] = [1, 64];

pub(crate) fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let (server, (_tls_server, tls_yaml, _keep)) = (Server::start(), tls_server()?);
    let yaml = server.yaml();
    if bench.begins("interfaces") {
        let mut table = Table::new(
            "Each interface",
            ["interface", "1 worker, cycles/s", "of guard", "64 workers, cycles/s", "of guard"],
        );
        let mut columns = Vec::new();
        for workers in WORKERS {
            let contender = |&(name, _): &(&'static str, _)| {
                variant::contender(
                    bench,
                    name,
                    if name == "tls" { &tls_yaml } else { &yaml },
                    Load::own("lock", workers),
                )
            };
            columns.push(alternate(bench, &VARIANTS.iter().map(contender).collect::<Vec<_>>())?);
        }
        for (index, (_, label)) in VARIANTS.iter().enumerate() {
            let cells = columns.iter().flat_map(|column| {
                [count(column[index].rate), format!("{:.0}%", 100.0 * column[index].rate / column[0].rate)]
            });
            table.row([label.to_string()].into_iter().chain(cells));
        }
        report.add(table);
    }
    if bench.begins("blocking API beside Redisson's") {
        let mut table = Table::new("Blocking API", ["threads", "ours, cycles/s", "Redisson's blocking API", "times"]);
        let java = [warm_java(std::slice::from_ref(&yaml))?];
        for workers in WORKERS {
            let load = Load::own("lock", workers);
            let theirs: Contender<'_> = Box::new(|| load.run(&java, JAVA_APIS[0], bench.round()));
            let samples = alternate(bench, &[variant::contender(bench, "blocking", &yaml, load), theirs])?;
            table.row([
                workers.to_string(),
                count(samples[0].rate),
                count(samples[1].rate),
                times(samples[0].rate / samples[1].rate),
            ]);
        }
        report.add(table);
    }
    Ok(())
}

/// A server with a certificate of its own, the settings that trust it, and what must outlive both.
fn tls_server() -> Result<(Server, Yaml, impl Sized)> {
    let (dir, port) = (TempDir::new()?, Port::reserve());
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let [certificate, key] = ["certificate.pem", "key.pem"].map(|file| dir.path().join(file).display().to_string());
    std::fs::write(&certificate, identity.cert.pem())?;
    std::fs::write(&key, identity.signing_key.serialize_pem())?;
    let number = port.number().to_string();
    let args =
        ["--tls-port", &number, "--tls-cert-file", &certificate, "--tls-key-file", &key, "--tls-auth-clients", "no"];
    let server = Server::with_args(&args);
    let yaml = server
        .yaml()
        .section("address", format!("rediss://{}", port.address()))
        .top("sslTruststore", format!("file:{certificate}"));
    Ok((server, yaml, (dir, port)))
}
