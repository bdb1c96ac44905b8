//! Typed reading of the tree, which keeps track of the keys that were asked for.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use percent_encoding::percent_decode_str;

use super::{
    placeholders::Unresolved,
    tree::{Kind, Node},
};
use crate::{
    ConfigError,
    address::{Dialect, Endpoint},
};

/// A node, and the key to blame for it.
#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    pub(super) key: &'a str,
    pub(super) node: &'a Node,
    pub(super) unresolved: &'a Unresolved,
}

/// The entries of a map that nobody has taken yet.
pub(super) struct Fields<'a>(pub(super) BTreeMap<&'a str, Value<'a>>);

impl<'a> Fields<'a> {
    /// A blank or `null` value is the same as none.
    pub(super) fn take(&mut self, key: &str) -> Option<Value<'a>> {
        self.0.remove(key).filter(|value| !value.node.is_absent())
    }

    pub(super) fn get<T>(
        &mut self,
        key: &str,
        read: impl FnOnce(Value<'a>) -> Result<T, ConfigError>,
    ) -> Result<Option<T>, ConfigError> {
        self.take(key).map(read).transpose()
    }

    pub(super) fn need(&mut self, key: &str) -> Result<Value<'a>, ConfigError> {
        self.take(key).ok_or_else(|| ConfigError::at(key, "is missing"))
    }
}

impl<'a> Value<'a> {
    pub(super) fn error(self, message: impl Into<String>) -> ConfigError {
        ConfigError::at(self.key, message)
    }

    pub(super) fn fields(self) -> Result<Fields<'a>, ConfigError> {
        if matches!(self.node.kind, Kind::Text(_) | Kind::List(_)) {
            return Err(self.error("must hold `key: value` pairs, with a space after each colon"));
        }
        Ok(Fields(self.node.entries().map(|(key, node)| (key, Self { key, node, ..self })).collect()))
    }

    pub(super) fn text(self) -> Result<&'a str, ConfigError> {
        match &self.node.kind {
            Kind::Text(text) if self.node.tag.is_none() => self.usable(text),
            _ => Err(self.error("must be one value: put it in quotes if it starts with punctuation")),
        }
    }

    pub(super) fn usable(self, text: &'a str) -> Result<&'a str, ConfigError> {
        if text.contains(char::REPLACEMENT_CHARACTER) {
            return Err(self.error("has bytes that are not UTF-8: save the file as UTF-8"));
        }
        self.unresolved.objection(text).map_or(Ok(text), |why| Err(self.error(why)))
    }

    /// A lone value counts as a list of one.
    pub(super) fn texts(self) -> Result<Vec<&'a str>, ConfigError> {
        match &self.node.kind {
            Kind::List(items) => items.iter().map(|node| Self { node, ..self }.text()).collect(),
            _ => Ok(vec![self.text()?]),
        }
    }

    fn integer<T: TryFrom<i64>>(self, expected: &str) -> Result<T, ConfigError> {
        let text = self.text()?.trim();
        let text = text.strip_suffix(".0").unwrap_or(text);
        let digits = text.trim_start_matches(['+', '-']);
        if digits.len() > 1 && digits.starts_with('0') && digits.bytes().all(|b| b.is_ascii_digit()) {
            return Err(self.error("has a leading zero, so Java may read it as octal: remove the zero"));
        }
        let number = text.replace('_', "").parse::<i64>().ok().and_then(|number| number.try_into().ok());
        number.ok_or_else(|| self.error(format!("must be {expected}")))
    }

    pub(super) fn count<T: TryFrom<i64>>(self) -> Result<T, ConfigError> {
        self.integer("a whole number from 0 to 2147483647")
    }

    pub(super) fn millis(self) -> Result<Duration, ConfigError> {
        self.integer("a whole number of milliseconds, with no unit, up to 24 hours").map(Duration::from_millis)
    }

    /// Zero and below turn it off.
    pub(super) fn interval(self) -> Result<Option<Duration>, ConfigError> {
        let millis: i64 = self.integer("a whole number of milliseconds, with no unit")?;
        Ok((millis > 0).then(|| Duration::from_millis(millis.unsigned_abs())))
    }

    pub(super) fn iso_duration(self) -> Result<Duration, ConfigError> {
        let signed = jiff::fmt::temporal::SpanParser::new().parse_duration(self.text()?).ok();
        let duration = signed.and_then(|signed| signed.try_into().ok());
        duration.ok_or_else(|| self.error("must be an ISO 8601 duration, such as PT0.5S"))
    }

    pub(super) fn flag(self) -> Result<bool, ConfigError> {
        self.choice(&[("true", true), ("false", false), ("yes", true), ("no", false), ("on", true), ("off", false)])
    }

    pub(super) fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T, ConfigError> {
        let text = self.text()?;
        choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|(_, choice)| *choice).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            self.error(format!("must be one of {}", names.join(", ")))
        })
    }

    pub(super) fn path(self) -> Result<PathBuf, ConfigError> {
        let text = self.text()?;
        match text.strip_prefix("file:") {
            Some(path) => {
                let absolute = path.starts_with('/').then(|| url::Url::parse(text).ok()?.to_file_path().ok());
                absolute.unwrap_or_else(|| Some(percent_decode_str(path).decode_utf8().ok()?.as_ref().into()))
            }
            None if text.contains("://") || text.starts_with("classpath:") || text.starts_with("jar:") => None,
            None => Some(text.into()),
        }
        .ok_or_else(|| self.error("must be a local path or a file: URL"))
    }

    pub(super) fn endpoints(self) -> Result<Vec<Endpoint>, ConfigError> {
        let read = |text| {
            let mut endpoint = Endpoint::parse(self.key, text, Dialect::Redisson)?;
            if !std::mem::take(&mut endpoint.path).is_empty() {
                tracing::warn!(
                    key = self.key,
                    "the address's path selects no database, as in Redisson: set `database`"
                );
            }
            Ok(endpoint)
        };
        self.texts()?.into_iter().map(read).collect()
    }

    pub(super) fn endpoint(self) -> Result<Endpoint, ConfigError> {
        let [endpoint] = self.endpoints()?.try_into().map_err(|_| self.error("must be one address"))?;
        Ok(endpoint)
    }
}
