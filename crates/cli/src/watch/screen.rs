//! The live view on a terminal.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use console::{Term, style, truncate_str};

use crate::output::time;

const CHART_ROWS: usize = 8;
const LABEL_WIDTH: usize = 12;
/// More looks than a terminal has columns.
const MEMORY: usize = 1000;

pub(super) struct Screen {
    term: Term,
    ttls: VecDeque<Duration>,
    changes: VecDeque<String>,
}

impl Screen {
    /// The cursor and the screen's mode stay as they are, so any way of ending leaves the terminal usable.
    pub(super) fn open() -> io::Result<Screen> {
        let term = Term::buffered_stdout();
        term.clear_screen()?;
        Ok(Screen { term, ttls: VecDeque::new(), changes: VecDeque::new() })
    }

    pub(super) fn note(&mut self, change: String) {
        self.changes.push_front(change);
        self.changes.truncate(MEMORY);
    }

    pub(super) fn draw(&mut self, mut lines: Vec<String>, ttl: Duration) -> io::Result<()> {
        let (rows, columns) = self.term.size();
        let (rows, columns) = (usize::from(rows).saturating_sub(1), usize::from(columns).saturating_sub(1));
        self.ttls.push_front(ttl);
        self.ttls.truncate(MEMORY);
        let shown: Vec<_> = self.ttls.iter().take(columns.saturating_sub(LABEL_WIDTH + 2)).rev().copied().collect();
        lines.push(String::new());
        lines.extend(chart(&shown));
        lines.extend([String::new(), style("Changes, newest first (UTC)").bold().to_string()]);

        self.term.move_cursor_to(0, 0)?;
        for line in lines.iter().chain(&self.changes).take(rows) {
            self.term.clear_line()?;
            self.term.write_line(&truncate_str(line, columns, "…"))?;
        }
        self.term.clear_to_end_of_screen()?;
        self.term.flush()
    }
}

/// One bar for each TTL, in eighths of a row.
fn chart(ttls: &[Duration]) -> impl Iterator<Item = String> {
    const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let top = ttls.iter().max().copied().unwrap_or_default();
    let eighths = move |ttl: &Duration| (ttl.as_millis() * 8 * CHART_ROWS as u128).div_ceil(top.as_millis().max(1));
    (0..CHART_ROWS).rev().map(move |row| {
        let bars: String =
            ttls.iter().map(|ttl| BARS[(eighths(ttl) as usize).saturating_sub(8 * row).min(8)]).collect();
        let label = match row {
            0 => "0".into(),
            _ if row == CHART_ROWS - 1 => time(top),
            _ => String::new(),
        };
        format!("{label:>LABEL_WIDTH$.LABEL_WIDTH$} │{}", style(bars).cyan())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_are_scaled_to_the_longest_ttl() {
        let ttls = [64, 36, 1, 0].map(Duration::from_millis);
        let bars = |line: String| console::strip_ansi_codes(line.split_once('│').unwrap().1).into_owned();
        let rows: Vec<_> = chart(&ttls).map(bars).collect();
        assert_eq!(rows, ["█   ", "█   ", "█   ", "█▄  ", "██  ", "██  ", "██  ", "██▁ "]);
    }
}
