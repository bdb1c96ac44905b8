//! A run's summary, and the timeline of each violation.

use std::collections::BTreeMap;
use std::fmt::{self, Debug, Display};
use std::time::Duration;

use super::Plan;
use super::check::{Tally, Verdict, Violation, tally};
use super::record::{History, Kind, Leftover, Outcome, Round};

/// How many violations of each rule get a timeline.
const SHOWN: usize = 3;

/// What [`run`](super::run) found. It prints as a summary, followed by the first violations of each rule.
pub struct Report {
    /// What was run.
    pub plan: Plan,
    /// What happened.
    pub history: History,
    /// What the checker makes of it.
    pub verdict: Verdict,
}

impl Report {
    /// Whether every rule was kept.
    pub fn passed(&self) -> bool {
        self.verdict.violations.is_empty()
    }

    fn timeline(&self, f: &mut fmt::Formatter<'_>, Violation { rule, what, rounds }: &Violation) -> fmt::Result {
        writeln!(f, "\n{rule:?} is broken (seed {}): {what}", self.plan.seed)?;
        let mut lines: Vec<_> = rounds.iter().flat_map(lines_of).collect();
        let from = lines.iter().map(|line| line.0).min().unwrap_or(Duration::MAX);
        let until = lines.iter().map(|line| line.1).max().unwrap_or_default();
        let near = self.history.faults.iter().filter(|fault| fault.reaches(from, until));
        lines.extend(near.map(|fault| (fault.from, fault.until, format!("FAULT {:?} {:?}", fault.kind, fault.target))));
        lines.sort();
        lines.iter().try_for_each(|(from, until, text)| {
            writeln!(f, "  {:9.3} ..{:9.3}  {text}", from.as_secs_f64(), until.as_secs_f64())
        })
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Plan { topology, seed, .. }, History { rounds, faults, .. }) = (self.plan, &self.history);
        let calls = || rounds.iter().flat_map(|round| &round.calls);
        let seconds = calls().map(|call| call.answered.as_secs()).max().unwrap_or(0);
        let result = if self.passed() { "passed" } else { "FAILED" };
        writeln!(f, "{topology:?}, seed {seed}, {seconds} s: {result}")?;
        let lost = rounds.iter().filter(|round| round.lost.is_some()).count();
        writeln!(f, "  operations   {} in {} rounds, {lost} lost events", calls().count(), rounds.len())?;
        for row in tally(rounds).chunks(Kind::ALL.len()) {
            let holds = list(row.iter().map(|Tally { kind, holds, .. }| (kind, holds)));
            let own = rounds.iter().filter(|round| round.language == row[0].language);
            let busy = own.flat_map(|round| &round.calls).filter(|call| call.outcome == Outcome::Busy).count();
            writeln!(f, "  {:?} holds   {holds}; busy {busy} times", row[0].language)?;
        }
        writeln!(f, "  shared reads {}", self.verdict.shared_reads)?;
        writeln!(f, "  faults       {}", list(&count(faults.iter().map(|fault| fault.kind))))?;
        let stalled: Duration = self.history.stalls.iter().map(|stall| stall.end - stall.start).sum();
        writeln!(f, "  stalls       {}, {stalled:.1?} in all", self.history.stalls.len())?;
        writeln!(f, "  comparisons  {}", list(&self.verdict.comparisons))?;
        writeln!(f, "  excuses      {}", list(&self.verdict.excuses))?;
        for Leftover { key, member, .. } in &self.history.leftovers {
            writeln!(f, "  left         {key} {member}")?;
        }
        let broken = count(self.verdict.violations.iter().map(|violation| violation.rule));
        writeln!(f, "  violations   {}", list(&broken))?;
        broken.keys().try_for_each(|rule| {
            let violations = self.verdict.violations.iter().filter(|violation| violation.rule == *rule);
            violations.take(SHOWN).try_for_each(|violation| self.timeline(f, violation))
        })
    }
}

/// A line for each call. Of a run of like checks, only the first and the last are kept.
fn lines_of(round: &Round) -> Vec<(Duration, Duration, String)> {
    let who = format!("{:?} peer {} owner {} {:?}", round.language, round.peer, round.owner, round.kind);
    let runs = round.calls.chunk_by(|a, b| a.outcome == b.outcome);
    let calls = runs.flat_map(|run| run.first().into_iter().chain(run[1..].last()));
    let lines = calls.map(|call| {
        let terms = matches!(call.outcome, Outcome::Granted | Outcome::Busy | Outcome::Failed(_));
        let terms = if terms { format!(" (wait {:?}, lease {:?})", round.wait, round.lease) } else { String::new() };
        (call.sent, call.answered, format!("{who}: {:?}{terms}", call.outcome))
    });
    lines.chain(round.lost.map(|at| (at, at, format!("{who}: lost event")))).collect()
}

fn count<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

fn list(counts: impl IntoIterator<Item = (impl Debug, impl Display)>) -> String {
    let items: Vec<_> = counts.into_iter().map(|(item, count)| format!("{item:?} {count}")).collect();
    if items.is_empty() { "none".into() } else { items.join(", ") }
}
