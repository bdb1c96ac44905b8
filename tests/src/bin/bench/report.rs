//! The results as Markdown tables and a chart.

use std::fmt::{self, Display};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use num_format::{Locale, ToFormattedString};
use plotters::prelude::*;

/// The results stand between these lines of `performance.md`.
const MARKS: [&str; 2] = ["<!-- results -->\n", "<!-- end of results -->\n"];

#[derive(Default)]
pub(crate) struct Report {
    tables: Vec<Table>,
    bars: Vec<(&'static str, f64)>,
}

pub(crate) struct Table {
    title: &'static str,
    header: Vec<&'static str>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub(crate) fn new(title: &'static str, header: impl Into<Vec<&'static str>>) -> Table {
        Table { title, header: header.into(), rows: Vec::new() }
    }

    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "### {}\n\n| {} |\n|{}", self.title, self.header.join(" | "), " --- |".repeat(self.header.len()))?;
        self.rows.iter().try_for_each(|row| writeln!(f, "| {} |", row.join(" | ")))
    }
}

impl Report {
    pub(crate) fn add(&mut self, table: Table) {
        self.tables.extend(Some(table).filter(|table| !table.rows.is_empty()));
    }

    pub(crate) fn bar(&mut self, workload: &'static str, times_redisson: f64) {
        self.bars.push((workload, times_redisson));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    pub(crate) fn tables(&self) -> String {
        self.tables.iter().map(|table| format!("{table}\n")).collect()
    }

    pub(crate) fn write(&self, docs: &Path) -> Result<()> {
        let page = docs.join("performance.md");
        let text = fs::read_to_string(&page)?;
        let parts = text.split_once(MARKS[0]).and_then(|(before, rest)| Some((before, rest.split_once(MARKS[1])?.1)));
        let (before, after) = parts.with_context(|| format!("{page:?} lacks the lines {MARKS:?}"))?;
        fs::write(&page, [before, MARKS[0], "\n", &self.tables(), MARKS[1], after].concat())?;
        self.chart(&docs.join("performance.svg"))
    }

    fn chart(&self, path: &Path) -> Result<()> {
        let bars: Vec<_> = self.bars.iter().rev().collect();
        let longest = bars.iter().map(|(_, ratio)| *ratio).fold(1.0, f64::max);
        let area = SVGBackend::new(path, (860, 90 + 26 * bars.len() as u32)).into_drawing_area();
        area.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&area)
            .caption("Lock cycles a second, times Redisson's", ("sans-serif", 22))
            .margin(12)
            .x_label_area_size(28)
            .y_label_area_size(250)
            .build_cartesian_2d(0.0..longest * 1.1, (0..bars.len() - 1).into_segmented())?;
        let name = |row: &SegmentValue<usize>| match row {
            SegmentValue::CenterOf(row) => bars.get(*row).map_or("", |(name, _)| name).to_owned(),
            _ => String::new(),
        };
        let mut mesh = chart.configure_mesh();
        mesh.disable_mesh().y_labels(bars.len()).y_label_formatter(&name).label_style(("sans-serif", 15)).draw()?;
        let lengths = || bars.iter().enumerate().map(|(row, (_, ratio))| (row, *ratio));
        chart.draw_series(
            Histogram::horizontal(&chart).style(RGBColor(183, 65, 14).filled()).margin(4).data(lengths()),
        )?;
        chart.draw_series(lengths().map(|(row, ratio)| {
            EmptyElement::at((ratio, SegmentValue::CenterOf(row)))
                + Text::new(times(ratio), (5, -5), ("sans-serif", 15))
        }))?;
        chart.draw_series([PathElement::new([(1.0, SegmentValue::Exact(0)), (1.0, SegmentValue::Last)], BLACK)])?;
        Ok(area.present()?)
    }
}

/// Three significant digits, as the rounds don't agree on more.
pub(crate) fn count(value: f64) -> String {
    let unit = 10f64.powf((value.log10().floor() - 2.0).max(0.0));
    (((value / unit).round() * unit) as u64).to_formatted_string(&Locale::en)
}

pub(crate) fn millis(value: f64) -> String {
    format!("{value:.*}", if value < 1.0 { 2 } else { usize::from(value < 100.0) })
}

pub(crate) fn times(ratio: f64) -> String {
    format!("{ratio:.*}x", if ratio < 2.0 { 2 } else { 1 })
}
