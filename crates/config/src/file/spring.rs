//! Finds the `redisson.yaml` that a Spring `application.yml` embeds.

use std::rc::Rc;

use super::tree::{Kind, Node};
use crate::ConfigError;

const BLOCK: &str = "spring.redis.redisson.config";
const FILE: &str = "spring.redis.redisson.file";

/// `None` if these documents are not Spring's.
pub(super) fn embedded(documents: &[Rc<Node>]) -> Result<Option<&str>, ConfigError> {
    let mut top = documents.iter().flat_map(|document| document.entries());
    if !top.any(|(key, _)| key.split('.').next() == Some("spring")) {
        return Ok(None);
    }
    let blocks: Vec<_> = documents
        .iter()
        .flat_map(|document| find(document, BLOCK).into_iter().map(move |block| (document, block)))
        .collect();
    let by_profile = |document| {
        let named = |path| find(document, path).iter().any(|node| !matches!(node.kind, Kind::Map(_)));
        named("spring.config.activate.on-profile") || named("spring.profiles")
    };
    let why = match blocks[..] {
        [] if documents.iter().any(|document| !find(document, FILE).is_empty()) => {
            return Err(ConfigError::at(FILE, "names another file: pass that one to `Config::from_file`"));
        }
        [] => "is missing, and Spring's own Redis properties are not read",
        [(document, block)] if !by_profile(document) => match &block.kind {
            Kind::Text(text) => return Ok(Some(text)),
            _ => "must be a block of text, or Spring doesn't use it: write `config: |`",
        },
        _ => "depends on the active Spring profile: put the block that applies in a file of its own",
    };
    Err(ConfigError::at(BLOCK, why))
}

/// The values at a dotted path, any part of which may be written as one dotted key.
fn find<'a>(node: &'a Node, path: &str) -> Vec<&'a Node> {
    let mut found = Vec::new();
    for (key, child) in node.entries() {
        match path.strip_prefix(key) {
            Some("") if !child.is_absent() => found.push(child),
            Some(rest) => found.extend(rest.strip_prefix('.').into_iter().flat_map(|rest| find(child, rest))),
            None => {}
        }
    }
    found
}
