//! Judges a history. It reads nothing else, so a test can write one by hand.

mod between;
mod hold;
mod within;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::record::{Fault, FaultKind, History, Kind, Leftover, Outcome, Round};
use crate::Language;

/// What must be true of a history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// No two trusted holds overlap, unless both read.
    Exclusion,
    /// The count is the depth of re-entry, in the client and in Redis.
    Count,
    /// A Rust hold is lost only for a reason. Its holder is told, and it stays lost.
    Loss,
    /// A Rust hold is not trusted past its explicit lease.
    Lease,
    /// Tokens rise from hold to hold, and a Rust re-entry keeps its token.
    Tokens,
    /// Nobody passes a waiter who was in the fair queue before they asked.
    Order,
    /// An unlock removes its field, and nothing is left at the end.
    Leftover,
    /// Both languages take every kind, and Rust's calls end on time and fail only under a fault.
    Progress,
}

/// Why a breach of a rule is not held against this library. Those named `Java` are Redisson's own doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excuse {
    /// Two holds overlapped where Redis had lost its data, or had two masters.
    FailoverTookHold,
    /// A token did not rise across such a fault.
    FailoverRepeatedToken,
    /// Redis had another count, or still had a released field, while a fault could hold the change up.
    ChangeDelayed,
    /// A fair waiter was passed after a fault that kept it from renewing its place.
    WaiterCutOff,
    /// A killed fair waiter was still queued at the end.
    KilledWaiterQueued,
    /// A call timed out or a hold was lost while the machine was measured to be too slow.
    MachineStalled,
    /// Redisson resent an acquire or a release under a fault, and its count went wrong.
    JavaResent,
    /// Redisson re-entered a hold whose lease had run out, and so began a new one.
    JavaReenteredExpired,
    /// A Redisson waiter was passed after its deadline, which Redisson never extends.
    JavaWaiterOverdue,
    /// Redisson kept a hold after a call that was interrupted or failed, and the checker released it.
    JavaOrphan,
    /// Redisson left a field or a place in the queue behind.
    JavaLeftBehind,
    /// Redisson did not answer a call that met a fault.
    JavaHung,
}

/// A breach of a rule, with no excuse.
#[derive(Clone, Debug)]
pub struct Violation {
    /// The rule.
    pub rule: Rule,
    /// What happened.
    pub what: String,
    /// The rounds that show it.
    pub rounds: Vec<Round>,
}

/// The judgement of a history.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    /// Empty if the history is right.
    pub violations: Vec<Violation>,
    /// How often each excuse was needed.
    pub excuses: BTreeMap<Excuse, usize>,
    /// How many times a rule had something to compare, such as two tokens.
    pub comparisons: BTreeMap<Rule, usize>,
    /// How many pairs of readers overlapped.
    pub shared_reads: usize,
}

/// Checks every rule. Each language must have taken each kind `least_holds` times.
pub fn check(history: &History, least_holds: usize) -> Verdict {
    let mut judge = Judge { faults: &history.faults, stalls: &history.stalls, verdict: Verdict::default() };
    let mut holds: Vec<_> = history.rounds.iter().flat_map(hold::holds).collect();
    holds.sort_by_key(|hold| (hold.round.kind.name(), hold.from));
    for holds in holds.chunk_by(|a, b| a.round.kind.name() == b.round.kind.name()) {
        judge.exclusion(holds);
        judge.tokens(holds);
        judge.order(holds);
    }
    holds.iter().for_each(|hold| judge.hold(hold));
    history.rounds.iter().for_each(|round| judge.round(round));
    history.leftovers.iter().for_each(|leftover| judge.leftover(leftover));
    for Tally { language, kind, holds } in tally(&history.rounds) {
        if holds < least_holds {
            let what = format!("{language:?} took the {kind:?} lock {holds} times, and {least_holds} are needed");
            judge.breach(Rule::Progress, None, &[], what);
        }
    }
    judge.verdict
}

pub(super) struct Tally {
    pub(super) language: Language,
    pub(super) kind: Kind,
    pub(super) holds: usize,
}

/// Counts the outermost grants.
pub(super) fn tally(rounds: &[Round]) -> Vec<Tally> {
    let count = |language, kind| {
        let rounds = rounds.iter().filter(|round| round.language == language && round.kind == kind);
        let holds = rounds.filter(|round| round.calls.iter().any(|call| call.outcome == Outcome::Granted)).count();
        Tally { language, kind, holds }
    };
    [Language::Rust, Language::Java].into_iter().flat_map(|it| Kind::ALL.map(|kind| count(it, kind))).collect()
}

struct Judge<'a> {
    faults: &'a [Fault],
    stalls: &'a [Range<Duration>],
    verdict: Verdict,
}

impl Judge<'_> {
    /// Notes that `rule` was put to the test, and returns whether it was `broken`.
    fn compare(&mut self, rule: Rule, broken: bool) -> bool {
        *self.verdict.comparisons.entry(rule).or_default() += 1;
        broken
    }

    fn breach(&mut self, rule: Rule, excuse: Option<Excuse>, rounds: &[&Round], what: impl Into<String>) {
        match excuse {
            Some(excuse) => *self.verdict.excuses.entry(excuse).or_default() += 1,
            None => {
                let rounds = rounds.iter().copied().cloned().collect();
                self.verdict.violations.push(Violation { rule, what: what.into(), rounds });
            }
        }
    }

    /// Whether a fault of such a kind touched the round's peer or lock between these times.
    fn met(&self, round: &Round, from: Duration, until: Duration, such: impl Fn(FaultKind) -> bool) -> bool {
        self.faults.iter().any(|fault| such(fault.kind) && fault.touches(round) && fault.reaches(from, until))
    }

    /// Applies if the machine stalled for more than `least` in all between these times.
    fn stalled(&self, from: Duration, until: Duration, least: Duration) -> Option<Excuse> {
        let stalls = self.stalls.iter().map(|stall| stall.end.min(until).saturating_sub(stall.start.max(from)));
        (stalls.sum::<Duration>() > least).then_some(Excuse::MachineStalled)
    }

    fn leftover(&mut self, leftover: &Leftover) {
        let excuse = match leftover {
            Leftover { killed: true, .. } => leftover.is_queued().then_some(Excuse::KilledWaiterQueued),
            Leftover { language: Some(Language::Java), .. } => Some(Excuse::JavaLeftBehind),
            _ => None,
        };
        self.breach(Rule::Leftover, excuse, &[], format!("{leftover:?} was still in Redis at the end"));
    }
}
