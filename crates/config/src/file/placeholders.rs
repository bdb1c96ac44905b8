//! `${NAME}` and `${NAME:-default}`. As in Redisson, they are filled in the raw text, before parsing.

use std::collections::HashSet;

use super::check_size;
use crate::ConfigError;

pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Who fills the placeholders on the Java side.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Syntax {
    Redisson,
    /// Spring also looks in properties that Rust can't see, and reads `${A:-b}` as the default `-b`,
    /// so only a variable that is set gives a sure answer.
    Spring,
}

struct Placeholder<'a> {
    whole: &'a str,
    name: &'a str,
    /// What follows the name's colon.
    default: Option<&'a str>,
}

/// The placeholder that ends `piece`, which has no `}` before its end.
fn trailing(piece: &str) -> Option<Placeholder<'_>> {
    let open = piece.strip_suffix('}')?;
    open.match_indices("${").find_map(|(start, _)| {
        let body = &open[start + 2..];
        let rest = body.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_.-".contains(c));
        let (name, default) = (&body[..body.len() - rest.len()], rest.strip_prefix(':'));
        let valid = !name.is_empty() && (rest.is_empty() || default.is_some());
        valid.then_some(Placeholder { whole: &piece[start..], name, default })
    })
}

/// The placeholders that stayed in the text. They matter only in a value that is used.
pub(super) struct Unresolved {
    names: HashSet<String>,
    syntax: Syntax,
}

impl Unresolved {
    /// Why `text` can't be used, if it holds one. The default is never shown.
    pub(super) fn objection(&self, text: &str) -> Option<String> {
        let Placeholder { name, default, .. } =
            text.split_inclusive('}').filter_map(trailing).find(|found| self.names.contains(found.name))?;
        Some(match (self.syntax, default) {
            // Not quoted: in `${NAME-secret}` the default runs into the name.
            _ if name.contains('-') => "has a placeholder with a - in its name: write `${NAME:-default}`, with only \
                letters, digits, _ and . in the name"
                .to_owned(),
            (Syntax::Spring, Some(_)) => format!(
                "needs the variable `{name}`, which is not set (its default is not used, because Spring may find \
                 another value)"
            ),
            (Syntax::Redisson, Some(_)) => format!(
                "has Spring's form `${{{name}:default}}` or an empty default, which Redisson doesn't fill: write \
                 `${{{name}:-default}}`"
            ),
            (_, None) => format!("needs the variable `{name}`, which is not set"),
        })
    }
}

pub(super) fn fill(
    text: &str,
    syntax: Syntax,
    environment: Environment<'_>,
) -> Result<(String, Unresolved), ConfigError> {
    let mut filled = String::new();
    let mut names = HashSet::new();
    for piece in text.split_inclusive('}') {
        filled.push_str(piece);
        let Some(Placeholder { whole, name, default }) = trailing(piece) else { continue };
        let value = match (syntax, default) {
            (Syntax::Redisson, _) if name.contains('-') => None,
            (Syntax::Spring, _) | (_, None) => environment(name),
            (Syntax::Redisson, Some(default)) => default
                .strip_prefix('-')
                .filter(|default| !default.is_empty())
                .map(|default| environment(name).unwrap_or_else(|| default.to_owned())),
        };
        match value {
            Some(value) => filled.replace_range(filled.len() - whole.len().., &value),
            None => drop(names.insert(name.to_owned())),
        }
        check_size(filled.len())?;
    }
    Ok((filled, Unresolved { names, syntax }))
}
