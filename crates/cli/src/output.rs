//! Text for people and for programs. Whatever came from Redis passes through [`escaped`] or [`json`].

use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use comfy_table::{Table, presets};
use console::style;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Output {
    Terminal,
    /// A pipe or a file.
    Plain,
    Json,
}

impl Output {
    pub(crate) fn new(json: bool) -> Output {
        match (json, io::stdout().is_terminal()) {
            (true, _) => Output::Json,
            (_, true) => Output::Terminal,
            _ => Output::Plain,
        }
    }
}

/// Writes lines to standard output.
pub(crate) fn print(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}

/// Writes lines to standard error, whose loss is no failure.
pub(crate) fn remark(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}

pub(crate) fn warn(text: &str) {
    remark(&format!("{} {}", style("rlock:").for_stderr().red().bold(), tame(text)));
}

/// A name as text that a terminal can't take for commands, and that no other name has.
pub(crate) fn escaped(name: impl AsRef<[u8]>) -> String {
    let mut text = String::new();
    for chunk in name.as_ref().utf8_chunks() {
        let _ = write!(text, "{}{}", chunk.valid().escape_debug(), chunk.invalid().escape_ascii());
    }
    text
}

/// A sentence with its control characters escaped in the way of JSON.
pub(crate) fn tame(text: &str) -> String {
    let mut tamed = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { tamed += &format!("\\u{:04x}", u32::from(c)) } else { tamed.push(c) }
    }
    tamed
}

/// One line of JSON. `serde_json` alone would let the C1 controls through.
pub(crate) fn json(value: &impl Serialize) -> String {
    tame(&serde_json::to_string(value).unwrap_or_default())
}

/// A time in tenths of a second up to a minute, and then in seconds.
pub(crate) fn time(time: Duration) -> String {
    match time.as_secs() {
        ..60 => format!("{:.1}s", time.as_secs_f64()),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}

/// "1 lock" or "2 locks".
pub(crate) fn counted(count: u64, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// Aligns cells, which hold no control characters. Each row is one line.
pub(crate) fn columns<R: IntoIterator<Item: Into<String>>>(rows: impl IntoIterator<Item = R>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(Into::into).collect::<Vec<String>>()));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}
