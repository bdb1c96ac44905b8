//! Settings whose value is a Java object: `!<class> {…}` in YAML, `{"class": …}` in JSON.

use std::collections::BTreeMap;

use super::value::{Fields, Value};
use crate::{
    ConfigError, Delay,
    mapper::{HostPort, Nat},
};

/// The name of one of Redisson's own classes, which moved between these packages, or `None` for any other.
fn open(value: Value<'_>) -> Result<(Option<&str>, Fields<'_>), ConfigError> {
    let classless = || value.error("needs a class, as in `!<org.redisson.config.ClassName> {}`");
    let mut fields = value.fields().map_err(|_| classless())?;
    let class = fields.get("class", Value::text)?.or(value.node.tag.as_deref()).ok_or_else(classless)?;
    let packages = ["org.redisson.config.", "org.redisson.api.", "org.redisson.client."];
    Ok((packages.iter().find_map(|package| class.strip_prefix(package)), fields))
}

/// A stray key in an object is most often a setting that was indented too far.
fn close<T>(value: Value<'_>, rest: &Fields<'_>, object: T) -> Result<T, ConfigError> {
    match rest.0.values().next() {
        Some(stray) => Err(value.error(format!("has a key on line {} that its class doesn't take", stray.node.line))),
        None => Ok(object),
    }
}

/// The prefix, or `None` for the default mapper.
pub(super) fn name_prefix(value: Value<'_>) -> Result<Option<&str>, ConfigError> {
    let (class, mut fields) = open(value)?;
    let prefix = match class {
        Some("DefaultNameMapper") => None,
        Some("PrefixNameMapper") => Some(fields.need("prefix")?.text()?),
        _ => {
            return Err(value.error(
                "is a custom class that changes the key, so Java and Rust would not exclude each other: use \
                 PrefixNameMapper, or leave it out of Rust's copy and give `ConfigBuilder::name_mapper` the same mapping",
            ));
        }
    };
    close(value, &fields, prefix)
}

pub(super) fn command_mapper(value: Value<'_>) -> Result<(), ConfigError> {
    match open(value)? {
        (Some("DefaultCommandMapper"), fields) => close(value, &fields, ()),
        _ => Err(value.error("is a custom class, and renamed commands are not supported")),
    }
}

pub(super) fn nat_mapper(value: Value<'_>) -> Result<Nat, ConfigError> {
    let (class, mut fields) = open(value)?;
    let nat = match class {
        Some("DefaultNatMapper") => Nat::Identity,
        Some("HostNatMapper") => Nat::Hosts(table(fields.need("hostsMap")?, "a host", host)?),
        Some("HostPortNatMapper") => Nat::HostPorts(table(fields.need("hostsPortMap")?, "host:port", host_port)?),
        _ => {
            return Err(value.error(
                "is a custom class that changes the server: use HostNatMapper or HostPortNatMapper, or leave it out \
                 of Rust's copy and give `ConfigBuilder::nat_mapper` the same mapping",
            ));
        }
    };
    close(value, &fields, nat)
}

fn table<T: Ord>(value: Value<'_>, form: &str, parse: fn(&str) -> Option<T>) -> Result<BTreeMap<T, T>, ConfigError> {
    let side = |text| parse(value.usable(text)?).ok_or_else(|| value.error(format!("must map {form} to {form}")));
    let entries = value.fields()?.0.into_iter();
    entries.map(|(from, to)| Ok((side(from)?, side(Value { node: to.node, ..value }.text()?)?))).collect()
}

fn host(text: &str) -> Option<String> {
    let host = text.trim_matches(['[', ']']);
    (crate::address::is_host_name(host) || host.parse::<std::net::Ipv6Addr>().is_ok()).then(|| host.to_owned())
}

fn host_port(text: &str) -> Option<HostPort> {
    let (name, port) = text.rsplit_once(':')?;
    Some((host(name)?, port.parse().ok().filter(|port| *port > 0)?))
}

/// `None` for a custom strategy, which only paces Java.
pub(super) fn delay(value: Value<'_>) -> Result<Option<Delay>, ConfigError> {
    let (class, mut fields) = open(value)?;
    let mut get = |key| fields.need(key)?.iso_duration();
    let delay = match class {
        Some("ConstantDelay") => Delay::Constant(get("delay")?),
        Some("EqualJitterDelay") => Delay::EqualJitter { base: get("baseDelay")?, max: get("maxDelay")? },
        Some("FullJitterDelay") => Delay::FullJitter { base: get("baseDelay")?, max: get("maxDelay")? },
        Some("DecorrelatedJitterDelay") => {
            let base = get("minDelay").or_else(|_| get("baseDelay"))?;
            Delay::DecorrelatedJitter { base, max: get("maxDelay")? }
        }
        _ => return Ok(None),
    };
    close(value, &fields, Some(delay))
}
