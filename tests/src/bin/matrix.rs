//! Runs the interop suite for each pair of a Redisson release and a server build, and prints a Markdown table.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::Parser;
use redisson_lock_tests::{Server, setup};

/// Runs the interop suite over Redisson releases and server builds. Needs micromamba.
#[derive(Parser)]
struct Matrix {
    /// Redisson releases
    #[arg(long, value_delimiter = ',', default_value = "3.17.7,3.27.2,3.52.0,4.8.0")]
    redisson: Vec<String>,
    /// conda-forge builds of the server
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "redis-server=6.2,redis-server=7,redis-server=8,valkey-server=9"
    )]
    server: Vec<String>,
    /// Arguments for the test binary, such as a filter
    #[arg(last = true)]
    test_args: Vec<String>,
}

fn main() -> Result<ExitCode> {
    let matrix = Matrix::parse();
    // Whatever can't be installed shows now, not an hour into the run.
    let programs = matrix.server.iter().map(|spec| setup::redis_build(spec)).collect::<Result<Vec<_>>>()?;
    matrix.redisson.iter().try_for_each(|version| setup::java_peer(version).map(drop))?;
    let logs = setup::workspace().join("target/matrix");
    fs::create_dir_all(&logs)?;

    let mut table = format!("| server | Redisson {} |\n", matrix.redisson.join(" | "));
    table += &format!("|{}\n", " --- |".repeat(1 + matrix.redisson.len()));
    let mut all_passed = true;
    for program in &programs {
        let server = name_of(program)?;
        table += &format!("| {server} |");
        for redisson in &matrix.redisson {
            let log = logs.join(format!("{server} {redisson}.log").replace(' ', "-"));
            eprintln!("{server} with Redisson {redisson}, logging to {}", log.display());
            let (passed, summary) = run_suite(program, redisson, &matrix.test_args, &log)?;
            eprintln!("  {summary}");
            table += &format!(" {summary} |");
            all_passed &= passed;
        }
        table += "\n";
    }
    print!("{table}");
    Ok(if all_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// What the server calls itself, such as `Redis 7.2.11`.
fn name_of(program: &Path) -> Result<String> {
    let server = Server::with_program(program, &[]);
    let name =
        |product: &str| Some(format!("{product} {}", server.info(&format!("{}_version", product.to_lowercase()))?));
    name("Valkey").or_else(|| name("Redis")).context("the server gives no version")
}

/// Returns whether the suite ran tests and all passed, and its counts.
fn run_suite(program: &Path, redisson: &str, test_args: &[String], log: &Path) -> Result<(bool, String)> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["test", "--test", "interop", "--"]).args(test_args).current_dir(setup::workspace());
    // `cargo run` describes this package in the environment, which would make build scripts run again.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    let file = File::create(log)?;
    cargo.env("REDIS_SERVER", program).env("REDISSON_VERSION", redisson).stderr(file.try_clone()?).stdout(file);
    let succeeded = cargo.status().context("can't run cargo")?.success();

    let output = fs::read_to_string(log)?;
    let result = output.lines().rfind(|line| line.starts_with("test result:")).unwrap_or_default();
    let count = |label| result.split(';').find_map(|part| part.strip_suffix(label)?.rsplit(' ').next()?.parse().ok());
    Ok(match (count(" passed"), count(" failed")) {
        (Some(passed @ 1_u32..), Some(0)) if succeeded => (true, format!("{passed} passed")),
        (Some(passed), Some(failed @ 1..)) => (false, format!("{passed} passed, **{failed} failed**")),
        _ => (false, "**no result**".to_owned()),
    })
}
