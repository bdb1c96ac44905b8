//! Turns a round's calls into the holds that they prove.

use std::time::Duration;

use crate::Language;
use crate::history::record::{Call, Outcome, Round};

/// A hold that was granted no later than `from`, and still trusted no earlier than `until`.
///
/// Both ends err towards a shorter hold, so a slow machine can hide an overlap but never invent one.
pub(super) struct Hold<'a> {
    pub(super) round: &'a Round,
    /// Whether it began with the round's first grant.
    pub(super) first: bool,
    pub(super) asked: Duration,
    pub(super) from: Duration,
    pub(super) until: Duration,
    /// The tokens that a later check vouches for.
    pub(super) tokens: Vec<u64>,
    /// The looks at the hash that a later check vouches for, each with the depth at the time.
    pub(super) looks: Vec<(&'a Call, u32)>,
}

impl Hold<'_> {
    /// The hold's field in the hash, if it was seen.
    pub(super) fn field(&self) -> Option<&str> {
        self.looks.iter().find_map(|(look, _)| match &look.outcome {
            Outcome::Fields(fields) if fields.len() == 1 => Some(&*fields[0].0),
            _ => None,
        })
    }
}

/// Each call, with the depth that its owner expects after it.
pub(super) fn depths(round: &Round) -> impl Iterator<Item = (&Call, u32)> {
    round.calls.iter().scan(0_u32, |depth, call| {
        match call.outcome {
            Outcome::Granted => *depth += 1,
            Outcome::Unlocked | Outcome::NotHeld => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some((call, *depth))
    })
}

/// A re-entry begins a new hold if the old one was lost. Rust's next count shows that; Redisson's need not.
pub(super) fn holds(round: &Round) -> Vec<Hold<'_>> {
    let rust = round.language == Language::Rust;
    let (mut holds, mut unvouched) = (Vec::<Hold>::new(), Vec::new());
    for (index, (call, depth)) in depths(round).enumerate() {
        let continues = || rust && round.calls.get(index + 1).is_some_and(|it| it.outcome == Outcome::Count(depth));
        if call.outcome == Outcome::Granted && (depth == 1 || !continues()) {
            let (first, asked, from) = (holds.is_empty(), call.sent, call.answered);
            holds.push(Hold { round, first, asked, from, until: asked, tokens: Vec::new(), looks: Vec::new() });
            unvouched.clear();
        }
        let Some(hold) = holds.last_mut() else { continue };
        match call.outcome {
            Outcome::Token(_) | Outcome::Fields(_) => unvouched.push((call, depth)),
            Outcome::Count(1..) => {
                hold.until = call.sent;
                for (call, depth) in unvouched.drain(..) {
                    match call.outcome {
                        Outcome::Token(token) => hold.tokens.push(token),
                        _ => hold.looks.push((call, depth)),
                    }
                }
            }
            // Redisson's fair lock reports success for a hold that has expired.
            Outcome::Unlocked if rust => hold.until = call.sent,
            _ => {}
        }
    }
    holds
}
