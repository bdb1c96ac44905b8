//! The rules between the holds of one lock, which come sorted by the time of their grants.

use super::hold::Hold;
use super::{Excuse, Judge, Rule};
use crate::Language;
use crate::history::record::{Call, FaultKind, Kind, Outcome};

impl Judge<'_> {
    pub(super) fn exclusion(&mut self, holds: &[Hold]) {
        for (index, a) in holds.iter().enumerate() {
            self.compare(Rule::Exclusion, false);
            // Neither can have ended before the other began.
            for b in holds[index + 1..].iter().take_while(|b| b.from < a.until).filter(|b| a.from < b.until) {
                if a.round.kind == Kind::Read && b.round.kind == Kind::Read {
                    self.verdict.shared_reads += 1;
                    continue;
                }
                let forgotten = self.faults.iter().any(|fault| {
                    let struck_first = fault.kind.forgets() && fault.touches(a.round) && a.asked <= fault.until;
                    struck_first && fault.reaches(b.asked, b.from)
                });
                let what = format!("the second hold was granted by {:.3?}, while the first was trusted", b.from);
                self.breach(Rule::Exclusion, forgotten.then_some(Excuse::FailoverTookHold), &[a.round, b.round], what);
            }
        }
    }

    /// A check after the token was read proves that the hold outlasted the reading, so the order of grants is certain.
    pub(super) fn tokens(&mut self, holds: &[Hold]) {
        let fenced: Vec<_> = holds.iter().filter_map(|hold| Some((hold, *hold.tokens.first()?))).collect();
        for (&(a, earlier), &(b, later)) in fenced.iter().zip(fenced.iter().skip(1)) {
            if self.compare(Rule::Tokens, later <= earlier) {
                let forgotten = self.faults.iter().any(|fault| {
                    fault.kind.forgets() && fault.touches(a.round) && a.asked <= fault.until && fault.from <= b.until
                });
                let excuse = forgotten.then_some(Excuse::FailoverRepeatedToken);
                self.breach(Rule::Tokens, excuse, &[a.round, b.round], format!("token {later} followed {earlier}"));
            }
        }
    }

    pub(super) fn order(&mut self, holds: &[Hold]) {
        for (index, newcomer) in holds.iter().enumerate().filter(|(_, hold)| hold.first) {
            let Some(Call { sent: looked, outcome: Outcome::Queue(queue), .. }) = newcomer.round.calls.first() else {
                continue;
            };
            for place in queue {
                // Redisson reuses a field, so the acquire must have begun before the look.
                let waiter = holds[index + 1..].iter().find(|hold| hold.first && hold.field() == Some(&place.field));
                let waiter = waiter.filter(|waiter| waiter.asked < *looked && newcomer.from < waiter.until);
                self.compare(Rule::Order, false);
                let Some(waiter) = waiter else { continue };
                let java = waiter.round.language == Language::Java;
                let met = |such: fn(FaultKind) -> bool| self.met(waiter.round, waiter.asked, newcomer.from, such);
                let excuse = if java && place.deadline <= newcomer.from {
                    Some(Excuse::JavaWaiterOverdue)
                } else if java && met(|_| true) {
                    Some(Excuse::JavaResent)
                } else {
                    met(FaultKind::starves).then_some(Excuse::WaiterCutOff)
                };
                let what = format!("{} was queued before the second owner asked, and was served after it", place.field);
                self.breach(Rule::Order, excuse, &[waiter.round, newcomer.round], what);
            }
        }
    }
}
