//! YAML and JSON as a tree of bounded size. Scalars stay text, so a password such as `031415` is kept whole.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
    rc::Rc,
};

use saphyr_parser::{Event, Parser, ScalarStyle, Tag};

use super::MAX_BYTES;
use crate::ConfigError;

const MAX_DEPTH: usize = 32;

pub(super) type Map = BTreeMap<String, Rc<Node>>;

pub(super) struct Node {
    pub(super) line: usize,
    /// The Java class of a `!<tag>`.
    pub(super) tag: Option<String>,
    pub(super) kind: Kind,
    /// The bytes and levels that this would have with its aliases written out.
    size: usize,
    height: usize,
}

pub(super) enum Kind {
    Null,
    Text(String),
    List(Vec<Rc<Node>>),
    Map(Map),
}

impl Node {
    pub(super) fn is_absent(&self) -> bool {
        matches!(self.kind, Kind::Null) && self.tag.is_none()
    }

    /// Nothing, unless this is a map.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&str, &Node)> {
        let map = if let Kind::Map(map) = &self.kind { Some(map) } else { None };
        map.into_iter().flatten().map(|(key, node)| (key.as_str(), &**node))
    }
}

/// The documents of `text` that are not empty.
pub(super) fn parse(text: &str) -> Result<Vec<Rc<Node>>, ConfigError> {
    // The parser would take a NUL for the end of the text.
    if text.contains('\0') {
        return Err(ConfigError::new("the configuration has NUL bytes: save it as UTF-8 text"));
    }
    let mut reader = Reader { text, parser: Parser::new_from_str(text), anchors: HashMap::new(), size: 0 };
    let mut documents = reader.children(0)?;
    documents.retain(|document| !document.is_absent());
    Ok(documents)
}

pub(super) fn at_line(line: usize, message: &str) -> ConfigError {
    ConfigError::new(format!("line {line}: {message}"))
}

struct Reader<'a> {
    text: &'a str,
    parser: Parser<'a, saphyr_parser::StrInput<'a>>,
    anchors: HashMap<usize, Rc<Node>>,
    size: usize,
}

impl Reader<'_> {
    /// Reads up to the end of the collection or stream that is open.
    fn children(&mut self, depth: usize) -> Result<Vec<Rc<Node>>, ConfigError> {
        let mut nodes = Vec::new();
        while let Some(next) = self.parser.next() {
            let (event, span) = next.map_err(|why| syntax_error(self.text, why.marker().line(), why.info()))?;
            let line = span.start.line();
            let before = self.size;
            within_depth(depth, line)?;
            let (kind, anchor, tag, height) = match event {
                Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => break,
                Event::Alias(anchor) => {
                    let node = self.anchors.get(&anchor).cloned();
                    let node = node.ok_or_else(|| at_line(line, "an alias refers to itself"))?;
                    within_depth(depth + node.height, line)?;
                    self.grow(node.size, line)?;
                    nodes.push(node);
                    continue;
                }
                Event::Scalar(text, style, anchor, tag) => {
                    self.grow(text.len(), line)?;
                    if anchor != 0 && text.is_empty() {
                        return Err(at_line(line, "a value that starts with & needs quotes"));
                    }
                    let forced = tag.as_ref().is_some_and(|tag| tag.suffix == "str");
                    let null = style == ScalarStyle::Plain && matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
                    (if null && !forced { Kind::Null } else { Kind::Text(text.into_owned()) }, anchor, tag, 0)
                }
                Event::SequenceStart(anchor, tag) => {
                    let items = self.children(depth + 1)?;
                    let height = height_over(&items);
                    (Kind::List(items), anchor, tag, height)
                }
                Event::MappingStart(anchor, tag) => {
                    let items = self.children(depth + 1)?;
                    (Kind::Map(pair_up(&items)?), anchor, tag, height_over(&items))
                }
                _ => continue,
            };
            self.grow(1, line)?;
            let node = Rc::new(Node { line, tag: tag.and_then(class), kind, size: self.size - before, height });
            if anchor != 0 {
                self.anchors.insert(anchor, Rc::clone(&node));
            }
            nodes.push(node);
        }
        Ok(nodes)
    }

    fn grow(&mut self, size: usize, line: usize) -> Result<(), ConfigError> {
        self.size += size;
        if self.size > 2 * MAX_BYTES {
            return Err(at_line(line, "aliases expand the configuration past the limit of 2 MiB"));
        }
        Ok(())
    }
}

fn within_depth(depth: usize, line: usize) -> Result<(), ConfigError> {
    if depth > MAX_DEPTH { Err(too_deep(line)) } else { Ok(()) }
}

fn too_deep(line: usize) -> ConfigError {
    at_line(line, &format!("nesting is deeper than the limit of {MAX_DEPTH} levels"))
}

fn height_over(items: &[Rc<Node>]) -> usize {
    items.iter().map(|item| item.height + 1).max().unwrap_or(0)
}

fn class(tag: Cow<'_, Tag>) -> Option<String> {
    let builtin = matches!(tag.suffix.as_str(), "str" | "int" | "bool" | "null" | "map" | "seq");
    (!(builtin && tag.is_yaml_core_schema())).then(|| tag.into_owned().suffix)
}

/// Of duplicate keys the last wins, and a key that is written out beats one merged in with `<<`.
fn pair_up(items: &[Rc<Node>]) -> Result<Map, ConfigError> {
    let mut map = Map::new();
    for [key, value] in items.as_chunks().0 {
        match (&key.kind, &value.kind) {
            (Kind::Text(key), Kind::List(sources)) if key == "<<" => {
                sources.iter().try_for_each(|source| merge(&mut map, source))?;
            }
            (Kind::Text(key), _) if key == "<<" => merge(&mut map, value)?,
            (Kind::Text(key), _) => drop(map.insert(key.clone(), Rc::clone(value))),
            _ => return Err(at_line(key.line, "a key must be text")),
        }
    }
    Ok(map)
}

fn merge(map: &mut Map, source: &Node) -> Result<(), ConfigError> {
    let Kind::Map(source) = &source.kind else { return Err(at_line(source.line, "`<<` can only merge maps")) };
    for (key, value) in source {
        map.entry(key.clone()).or_insert_with(|| Rc::clone(value));
    }
    Ok(())
}

fn syntax_error(text: &str, line: usize, cause: &str) -> ConfigError {
    if cause.contains("recursion limit") {
        return too_deep(line);
    }
    // The one message in which the parser quotes its input, which may be a password's first character.
    let cause = if cause.starts_with("unexpected character") { "unexpected character" } else { cause };
    let starts_a_line = |mark| text.lines().any(|line| line.trim_start().starts_with(mark));
    let advice = if starts_a_line("```") {
        "remove the Markdown fence"
    } else if starts_a_line("//") {
        "a comment starts with #, not //"
    } else if text.contains('\u{a0}') {
        "replace the no-break spaces, U+00A0, with plain ones"
    } else {
        "indent with spaces, put a space after each key's colon, and quote values that have punctuation"
    };
    at_line(line, &format!("not valid YAML or JSON: {cause} ({advice})"))
}
