//! The `redisson.yaml` that both languages read.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::net::SocketAddr;

use tempfile::NamedTempFile;

use crate::{Link, setup};

/// A `redisson.yaml`. `to_string()` gives its text, and [`file`](Self::file) a file.
///
/// Values are written as they are given, so they can be any YAML.
#[derive(Clone, Debug)]
#[must_use]
pub struct Yaml {
    topology: &'static str,
    section: BTreeMap<String, String>,
    top: BTreeMap<String, String>,
    detours: Vec<String>,
}

impl Yaml {
    pub(crate) fn new(topology: &'static str, password: Option<&str>) -> Self {
        let section = password.map(|password| ("password".to_owned(), format!("{password:?}"))).into_iter().collect();
        Self { topology, section, top: BTreeMap::new(), detours: Vec::new() }
    }

    pub(crate) fn address(self, key: &str, address: SocketAddr) -> Self {
        self.section(key, quoted(address))
    }

    pub(crate) fn addresses(self, key: &str, addresses: impl IntoIterator<Item = SocketAddr>) -> Self {
        self.section(key, format!("[{}]", addresses.into_iter().map(quoted).collect::<Vec<_>>().join(", ")))
    }

    /// Sets a top-level key, such as `lockWatchdogTimeout`.
    pub fn top(mut self, key: &str, value: impl Display) -> Self {
        self.top.insert(key.to_owned(), value.to_string());
        self
    }

    /// Sets a key of the topology's section, such as `timeout`.
    pub fn section(mut self, key: &str, value: impl Display) -> Self {
        self.section.insert(key.to_owned(), value.to_string());
        self
    }

    /// Reaches the server behind `link` through it. Sentinel and cluster files get a `natMapper` for that.
    pub fn via(mut self, link: &Link) -> Self {
        for value in self.section.values_mut() {
            *value = value.replace(&quoted(link.target()), &quoted(link.address()));
        }
        if !matches!(self.topology, "sentinelServersConfig" | "clusterServersConfig") {
            return self;
        }
        self.detours.push(format!("\"{}\": \"{}\"", link.target(), link.address()));
        let map = self.detours.join(", ");
        let package = if setup::redisson_is_at_least(4, 0) { "config" } else { "api" };
        self.section("natMapper", format!("!<org.redisson.{package}.HostPortNatMapper> {{hostsPortMap: {{{map}}}}}"))
    }

    /// Writes the text to a file that is deleted when the result is dropped.
    pub fn file(&self) -> NamedTempFile {
        let file = NamedTempFile::with_suffix("-redisson.yaml").expect("create a redisson.yaml");
        std::fs::write(&file, self.to_string()).expect("write a redisson.yaml");
        file
    }
}

impl Display for Yaml {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}:", self.topology)?;
        self.section.iter().try_for_each(|(key, value)| writeln!(f, "  {key}: {value}"))?;
        self.top.iter().try_for_each(|(key, value)| writeln!(f, "{key}: {value}"))
    }
}

fn quoted(address: SocketAddr) -> String {
    format!("\"redis://{address}\"")
}
