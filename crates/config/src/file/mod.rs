//! The reader of `redisson.yaml`. No error or log line quotes a value, because a slip of
//! punctuation can move a password into any of them.

mod classes;
mod keys;
mod placeholders;
mod schema;
mod spring;
mod tree;
mod value;

use std::{fs::File, io::Read, path::Path};

use crate::{Config, ConfigError};
use placeholders::{Environment, Syntax};

const MAX_BYTES: usize = 1 << 20;

fn check_size(bytes: usize) -> Result<(), ConfigError> {
    if bytes > MAX_BYTES {
        return Err(ConfigError::new("the configuration is larger than the limit of 1 MiB"));
    }
    Ok(())
}

/// Bytes that don't decode become U+FFFD, which is harmless in a comment and refused in a value.
pub(crate) fn load(path: &Path) -> Result<String, ConfigError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|why| ConfigError::new(format!("can't be read: {why}")))?;
    check_size(bytes.len())?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

pub(crate) fn read(text: &str, environment: Environment<'_>) -> Result<Config, ConfigError> {
    check_size(text.len())?;
    let text = text.trim_start_matches('\u{feff}');
    // A `redisson.yaml` need not be YAML until its placeholders are filled, so an error here can wait.
    let outer = tree::parse(text).unwrap_or_default();
    let (text, syntax) = match spring::embedded(&outer)? {
        Some(block) => (block, Syntax::Spring),
        None => (text, Syntax::Redisson),
    };
    let (text, unresolved) = placeholders::fill(text, syntax, environment)?;
    let config = match &tree::parse(&text)?[..] {
        [root] => schema::read(root, &unresolved)?,
        [] => return Err(ConfigError::new("the configuration is empty")),
        _ => return Err(ConfigError::new("the configuration has several YAML documents (`---`): keep one")),
    };
    if !config.ignored.is_empty() {
        tracing::info!(keys = ?config.ignored, "ignoring settings that play no part in a Rust lock");
    }
    Ok(config)
}
