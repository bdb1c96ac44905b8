//! The JDK, Maven, Redisson's jars and the compiled Java peer.

use std::ffi::OsString;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};

use super::{conda, once, run, setting, workspace};

/// The Redisson release that the Java peer runs on unless `REDISSON_VERSION` names another.
pub const DEFAULT_REDISSON: &str = "4.8.0";

const OLDEST_JDK: u32 = 17;

/// The Redisson release under test.
pub fn redisson_version() -> String {
    setting("REDISSON_VERSION").unwrap_or_else(|| DEFAULT_REDISSON.to_owned())
}

/// Whether the release under test is `major.minor` or later.
pub fn redisson_is_at_least(major: u32, minor: u32) -> bool {
    redisson_version().split('.').map_while(|part| part.parse::<u32>().ok()).ge([major, minor])
}

/// A compiled Java peer.
#[derive(Clone, Debug)]
pub struct JavaPeer {
    /// The `java` program.
    pub java: PathBuf,
    /// The peer's classes and every jar that they need.
    pub class_path: OsString,
}

/// Builds the Java peer against one Redisson release, with every compiler warning an error.
pub fn java_peer(version: &str) -> Result<JavaPeer> {
    let numbers = version.split('.').all(|part| part.parse::<u32>().is_ok());
    ensure!(numbers, "{version:?} is not a Redisson version such as {DEFAULT_REDISSON}");
    let (jdk, project) = (jdk()?, workspace().join("tests/java"));
    let pom = project.join("pom.xml");
    let jars = once(&format!("redisson-{version}-{}", digest([&pom])?), |dir| {
        let mut output = OsString::from("-DoutputDirectory=");
        output.push(dir);
        let mut maven = Command::new(maven()?);
        maven.env("JAVA_HOME", &jdk).args(["--batch-mode", "--quiet", "--file"]).arg(&pom).arg(output);
        run(maven.arg(format!("-Dredisson.version={version}")).arg("dependency:copy-dependencies"))
            .with_context(|| format!("can't fetch Redisson {version}"))
            .map(drop)
    })?
    .join("*");

    let mut sources = fs::read_dir(project.join("src"))?.map(|file| Ok(file?.path())).collect::<Result<Vec<_>>>()?;
    sources.retain(|file| file.extension().is_some_and(|extension| extension == "java"));
    sources.sort();
    let classes = once(&format!("java-peer-{version}-{}", digest(&sources)?), |dir| {
        let mut javac = Command::new(jdk.join("bin/javac"));
        // The two lints left out are about Redisson's jars, not about these sources.
        javac.args(["-Xlint:all,-classfile,-path", "-Werror", "-proc:none", "-encoding", "UTF-8", "--release"]);
        run(javac.arg(OLDEST_JDK.to_string()).arg("-cp").arg(&jars).arg("-d").arg(dir).args(&sources)).map(drop)
    })?;
    Ok(JavaPeer { java: jdk.join("bin/java"), class_path: std::env::join_paths([classes, jars])? })
}

/// The home of a JDK that is new enough: `JAVA_HOME`, the one on `PATH` or conda-forge's.
fn jdk() -> Result<PathBuf> {
    static INSTALLED: OnceLock<Option<PathBuf>> = OnceLock::new();
    let installed = INSTALLED.get_or_init(|| {
        let in_home = setting("JAVA_HOME").map(|home| Path::new(&home).join("bin/java"));
        in_home.into_iter().chain(which::which("java").ok()).find_map(|java| home_of(&java))
    });
    match installed {
        Some(home) => Ok(home.clone()),
        None => Ok(conda(&format!("openjdk={OLDEST_JDK}"))
            .with_context(|| {
                format!("install micromamba, which fetches the rest, or Maven and JDK {OLDEST_JDK} or later")
            })?
            .join("lib/jvm")),
    }
}

fn home_of(java: &Path) -> Option<PathBuf> {
    let output = Command::new(java).args(["-XshowSettings:properties", "-version"]).output().ok()?;
    let text = String::from_utf8_lossy(&output.stderr);
    let property = |name: &str| text.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(" = "));
    let home = PathBuf::from(property("java.home")?);
    let version: u32 = property("java.specification.version")?.parse().ok()?;
    (version >= OLDEST_JDK && home.join("bin/javac").exists()).then_some(home)
}

fn maven() -> Result<PathBuf> {
    which::which("mvn").or_else(|_| Ok(conda("maven=3").context("install Maven")?.join("bin/mvn")))
}

/// Names a build after its inputs, so that an edit leads to a new one.
fn digest<'a>(files: impl IntoIterator<Item = &'a PathBuf>) -> Result<String> {
    let mut hasher = DefaultHasher::new();
    for file in files {
        fs::read(file).with_context(|| format!("can't read {}", file.display()))?.hash(&mut hasher);
    }
    Ok(format!("{:016x}", hasher.finish()))
}
