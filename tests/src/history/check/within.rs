//! The rules that one round must keep by itself.

use std::time::Duration;

use super::hold::{Hold, depths};
use super::{Excuse, Judge, Rule};
use crate::Language;
use crate::history::record::{Call, FaultKind, Outcome, Round, WATCHDOG};
use crate::history::stage::TIMEOUT;

/// What a busy machine may add to a call.
const SLACK: Duration = Duration::from_secs(3);

impl Judge<'_> {
    pub(super) fn round(&mut self, round: &Round) {
        self.counts(round);
        round.calls.iter().for_each(|call| self.progress(round, call));
        if round.language == Language::Rust {
            self.loss(round);
        }
    }

    pub(super) fn hold(&mut self, hold: &Hold) {
        let round = hold.round;
        if round.language == Language::Java || !hold.first {
            return;
        }
        if hold.tokens.iter().any(|token| *token != hold.tokens[0]) {
            self.breach(Rule::Tokens, None, &[round], format!("one hold had the tokens {:?}", hold.tokens));
        }
        if round.lost.is_some_and(|lost| self.compare(Rule::Loss, lost < hold.until)) {
            self.breach(Rule::Loss, None, &[round], "a hold was trusted after its lost event");
        }
        let reentered = depths(round).any(|(_, depth)| depth > 1);
        if !reentered && round.lease.is_some_and(|lease| self.compare(Rule::Lease, hold.until > hold.from + lease)) {
            self.breach(Rule::Lease, None, &[round], "a hold was trusted after its lease");
        }
        for &(look, depth) in &hold.looks {
            let right = matches!(&look.outcome, Outcome::Fields(fields) if fields.len() == 1 && fields[0].1 == depth);
            if self.compare(Rule::Count, !right) {
                self.stale(Rule::Count, hold, look, format!("at depth {depth}, Redis had {:?}", look.outcome));
            }
        }
        if let [.., Call { outcome: Outcome::Unlocked, .. }, look] = &round.calls[..]
            && let Outcome::Fields(fields) = &look.outcome
            && let Some(field) = hold.field()
            && self.compare(Rule::Leftover, fields.iter().any(|(other, _)| other == field))
        {
            self.stale(Rule::Leftover, hold, look, format!("{field} was still in Redis after its unlock"));
        }
    }

    /// Redis differs from the client. That takes a call that gave up waiting, or a fault that moves or reorders writes.
    fn stale(&mut self, rule: Rule, hold: &Hold, look: &Call, what: String) {
        let round = hold.round;
        let gave_up = round.calls.iter().any(|call| call.sent > hold.from && call.answered - call.sent >= TIMEOUT / 2);
        let moves = |kind: FaultKind| kind.forgets() || matches!(kind, FaultKind::Handover | FaultKind::Reshard);
        let delayed = self.met(round, hold.asked, look.answered, |kind| gave_up || moves(kind));
        self.breach(rule, delayed.then_some(Excuse::ChangeDelayed), &[round], what);
    }

    fn counts(&mut self, round: &Round) {
        for (call, depth) in depths(round) {
            let Outcome::Count(count @ 1..) = call.outcome else { continue };
            if !self.compare(Rule::Count, count != depth) {
                continue;
            }
            let excuse = match round.language {
                // A re-entry after a loss is a new hold.
                Language::Rust if count == 1 && round.lost.is_some() => continue,
                Language::Rust => None,
                Language::Java if count < depth && outlived_lease(round, call) => Some(Excuse::JavaReenteredExpired),
                Language::Java => self.met(round, began(round), call.answered, |_| true).then_some(Excuse::JavaResent),
            };
            self.breach(Rule::Count, excuse, &[round], format!("the count was {count} at depth {depth}"));
        }
    }

    fn loss(&mut self, round: &Round) {
        let shows_loss = |(call, depth): &(&Call, u32)| match call.outcome {
            Outcome::Count(count) => count < *depth,
            ref other => *other == Outcome::NotHeld,
        };
        let Some((call, _)) = depths(round).find(shows_loss) else { return };
        let met = |such: fn(FaultKind) -> bool| self.met(round, began(round), call.answered, such);
        let needless = !outlived_lease(round, call) && !met(FaultKind::starves);
        // A loss that only the unlock finds is told by the unlock's error.
        let killed = self.met(round, call.sent, call.answered + WATCHDOG, |kind| kind == FaultKind::Kill);
        let untold = round.lost.is_none() && call.outcome != Outcome::NotHeld && !killed;
        if self.compare(Rule::Loss, needless) {
            let excuse = self.stalled(call.answered.saturating_sub(WATCHDOG), call.answered, WATCHDOG / 4);
            self.breach(Rule::Loss, excuse, &[round], "a hold was lost, and neither its lease nor a fault explains it");
        }
        if untold {
            self.breach(Rule::Loss, None, &[round], "a hold was lost with no lost event");
        }
    }

    fn progress(&mut self, round: &Round, call: &Call) {
        let met = |such: fn(FaultKind) -> bool| self.met(round, call.sent, call.answered, such);
        let took = call.answered.saturating_sub(call.sent);
        let (excuse, what) = match (round.language, &call.outcome) {
            (_, Outcome::Fields(_) | Outcome::Queue(_)) => return,
            (_, Outcome::Gone) if !met(|kind| kind == FaultKind::Kill) => (None, "a peer ended by itself".into()),
            (Language::Java, Outcome::Silent) => (met(|_| true).then_some(Excuse::JavaHung), "no answer came".into()),
            (Language::Java, Outcome::Orphan) => (Some(Excuse::JavaOrphan), "a hold had no holder".into()),
            (Language::Java, _) => return,
            (_, Outcome::Silent) => (None, "no answer came".into()),
            (_, Outcome::Failed(error)) if round.lost.is_none() && !met(|_| true) => (
                self.stalled(call.sent, call.answered, Duration::ZERO),
                format!("a call failed with no fault near: {error}"),
            ),
            _ if took > round.wait + TIMEOUT + SLACK && !met(|kind| kind == FaultKind::Pause) => {
                (self.stalled(call.sent, call.answered, SLACK / 2), format!("a call took {took:.1?}"))
            }
            _ => return,
        };
        self.breach(Rule::Progress, excuse, &[round], what);
    }
}

fn began(round: &Round) -> Duration {
    round.calls.first().map_or(Duration::ZERO, |call| call.sent)
}

/// Whether the explicit lease, less the client's margin of up to 11%, can have run out by the end of `call`.
fn outlived_lease(round: &Round, call: &Call) -> bool {
    round.lease.is_some_and(|lease| call.answered >= began(round) + lease * 88 / 100)
}
