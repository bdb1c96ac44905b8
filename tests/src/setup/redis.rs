//! The server program.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::{conda, once, run, setting};

const PROGRAMS: [&str; 2] = ["redis-server", "valkey-server"];

/// The server to run: `REDIS_SERVER`, `REDIS_BUILD`, one on `PATH`, conda-forge's or Debian's, in that order.
pub fn redis_server() -> Result<PathBuf> {
    if let Some(program) = setting("REDIS_SERVER") {
        return which::which(&program).with_context(|| format!("REDIS_SERVER is {program:?}, which is not a program"));
    }
    if let Some(spec) = setting("REDIS_BUILD") {
        return redis_build(&spec);
    }
    if let Some(program) = PROGRAMS.iter().find_map(|name| which::which(name).ok()) {
        return Ok(program);
    }
    redis_build("redis-server")
        .or_else(|conda| unpack_debian().with_context(|| format!("{conda:#}")))
        .context("install Redis, so that redis-server is on PATH")
}

/// The server of a conda-forge build, such as `redis-server=8.8` or `valkey-server=9`. Needs micromamba.
pub fn redis_build(spec: &str) -> Result<PathBuf> {
    let bin = conda(spec).with_context(|| format!("can't install {spec} from conda-forge"))?.join("bin");
    let mut programs = PROGRAMS.iter().map(|name| bin.join(name));
    programs.find(|program| program.exists()).with_context(|| format!("{spec} has no Redis or Valkey server"))
}

/// Unpacks Debian's packages without installing them.
fn unpack_debian() -> Result<PathBuf> {
    let dir = once("redis-debian", |dir| {
        let (packages, lists) = (dir.join("packages"), dir.join("lists"));
        fs::create_dir_all(&packages)?;
        fs::create_dir_all(lists.join("partial"))?;
        // Package lists of our own, because the system's may be stale and only root can refresh them.
        let apt = |args: &[&str]| {
            let lists = format!("-oDir::State::Lists={}", lists.display());
            let cache = format!("-oDir::Cache={}", dir.display());
            run(Command::new("apt-get").args([lists, cache]).args(args).current_dir(&packages))
        };
        apt(&["update"])?;
        apt(&["download", "redis-tools", "libjemalloc2", "liblzf1", "libatomic1"])?;
        for package in fs::read_dir(&packages)? {
            run(Command::new("dpkg-deb").arg("-x").arg(package?.path()).arg(dir))?;
        }
        // Debian ships one program, which acts on the name that it is called by.
        symlink("redis-check-rdb", dir.join("usr/bin/redis-server"))?;
        let launcher = dir.join("redis-server");
        fs::write(&launcher, include_str!("redis-server.sh"))?;
        fs::set_permissions(&launcher, fs::Permissions::from_mode(0o755))?;
        run(Command::new("/bin/sh").arg(launcher).arg("--version")).map(drop)
    })?;
    Ok(dir.join("redis-server"))
}
