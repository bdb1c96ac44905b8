//! Finds or installs Redis, a JDK, Maven and Redisson, and builds the Java peer.
//!
//! What is missing goes into `target/setup`, under a file lock, so that any number of processes can ask at once.
//! Nothing needs root. What can't be installed gives an error that names the one thing to install by hand.
//!
//! | variable | meaning |
//! | --- | --- |
//! | `REDISSON_VERSION` | the Redisson release that the Java peer runs on; [`DEFAULT_REDISSON`] if unset |
//! | `REDIS_SERVER` | the server program to run |
//! | `REDIS_BUILD` | a conda-forge build to install and run, such as `redis-server=6.2` or `valkey-server=9` |

mod java;
mod redis;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub use self::java::{DEFAULT_REDISSON, JavaPeer, java_peer, redisson_is_at_least, redisson_version};
pub use self::redis::{redis_build, redis_server};

/// Sets up everything that the environment asks for. A program calls this first to get an error instead of a panic.
pub fn prepare() -> Result<()> {
    redis_server()?;
    java_peer(&redisson_version())?;
    Ok(())
}

/// The root of the repository.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this package is inside the workspace")
}

fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Returns the directory `target/setup/NAME`, which `fill` fills unless an earlier call has finished doing so.
fn once(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let root = workspace().join("target/setup");
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    let (dir, done) = (root.join(&name), root.join(&name).join(".complete"));
    fs::create_dir_all(&root).with_context(|| format!("can't create {}", root.display()))?;
    let lock = File::create(root.join(format!("{name}.lock")))?;
    lock.lock()?;
    if !done.exists() {
        eprintln!("setting up {name}");
        if dir.exists() {
            fs::remove_dir_all(&dir)?;
        }
        fill(&dir)?;
        File::create(done)?;
    }
    Ok(dir)
}

/// Runs a command to its end and returns what it printed. A failure's error has all its output.
fn run(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("can't run {command:?}"))?;
    let (out, err) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "{command:?} ended with {}:\n{out}{err}", output.status);
    Ok(out.into_owned())
}

/// Installs one conda-forge package with what it needs, and returns the prefix.
fn conda(spec: &str) -> Result<PathBuf> {
    once(spec, |prefix| {
        let micromamba = which::which("micromamba").context("micromamba is not on PATH")?;
        let create = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"];
        run(Command::new(micromamba).args(create).arg(prefix).arg(spec)).map(drop)
    })
}
