//! Waiters in arrival order, and passing over those that are not being polled.
//!
//! A head that has been woken and doesn't come may sit in a stream that nobody is polling, or the whole
//! runtime may be slow. A roll call tells the two apart: everyone is woken, and once somebody has answered,
//! those who still don't are dropped from the line. They come back, to their old places, when next polled.

use std::collections::BTreeMap;
use std::panic::Location;
use std::task::Waker;
use std::time::Duration;

use redisson_lock_watchdog::Moment;

use crate::kind::Kind;

const PATIENCE: Duration = Duration::from_millis(50);

pub(super) struct Waiter {
    pub(super) waker: Waker,
    pub(super) kind: Kind,
    pub(super) at: &'static Location<'static>,
    pub(super) since: Moment,
    pub(super) present: bool,
}

#[derive(Default)]
pub(super) struct Line {
    waiters: BTreeMap<u64, Waiter>,
    call: Call,
}

#[derive(Clone, Copy, Default)]
enum Call {
    #[default]
    None,
    /// The head with this ticket was woken then.
    Head(u64, Moment),
    /// Everyone has been woken.
    Roll,
    /// The first answer to the roll call came then.
    Answered(Moment),
}

impl Line {
    pub(super) fn head(&self) -> Option<&Waiter> {
        self.waiters.values().next()
    }

    /// Whether nobody is ahead of `ticket`.
    pub(super) fn is_first(&self, ticket: u64) -> bool {
        self.waiters.keys().next().is_none_or(|first| *first >= ticket)
    }

    pub(super) fn join(&mut self, ticket: u64, waiter: Waiter, now: Moment) {
        self.waiters.insert(ticket, waiter);
        if matches!(self.call, Call::Roll) {
            self.call = Call::Answered(now);
        }
    }

    /// Removes a waiter, and says whether it was the head.
    pub(super) fn leave(&mut self, ticket: u64) -> bool {
        let head = self.is_first(ticket);
        let left = self.waiters.remove(&ticket).is_some();
        if head && left {
            self.call = Call::None;
        }
        head && left
    }

    pub(super) fn wake_all(&self) {
        self.waiters.values().for_each(|waiter| waiter.waker.wake_by_ref());
    }

    /// The head may go: wakes it, and returns when to see whether it has.
    pub(super) fn call(&mut self, now: Moment) -> Moment {
        let Some((&ticket, head)) = self.waiters.first_key_value() else { return Moment::NEVER };
        match self.call {
            Call::Head(called, since) if called == ticket => since + PATIENCE,
            Call::Answered(since) => since + PATIENCE,
            Call::Roll => now + super::TICK,
            Call::None | Call::Head(..) => {
                head.waker.wake_by_ref();
                self.call = Call::Head(ticket, now);
                now + PATIENCE
            }
        }
    }

    /// The head may not go before `reopens`, which is returned.
    pub(super) fn dismiss(&mut self, reopens: Moment) -> Moment {
        self.call = Call::None;
        reopens
    }

    /// Takes the next step against a head that has not come.
    pub(super) fn pass_over(&mut self, now: Moment) {
        match self.call {
            Call::Head(_, since) if now >= since + PATIENCE => {
                self.waiters.values_mut().for_each(|waiter| waiter.present = false);
                self.wake_all();
                self.call = Call::Roll;
            }
            Call::Answered(since) if now >= since + PATIENCE => {
                self.waiters.retain(|_, waiter| waiter.present);
                self.call = Call::None;
            }
            _ => {}
        }
    }
}
