use std::time::Duration;

use crate::Moment;

/// What a client knows about one hold's TTL.
///
/// A step ran at some time after it was sent, so the key lives at least until the time of sending plus the
/// TTL that the step ensured. The hold is trusted until a margin before that.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lease {
    trusted_until: Moment,
    expires: Moment,
    renew_at: Moment,
}

impl Lease {
    /// Records that Redis confirmed a step, sent at `sent`, that ensured `ttl`. The next renewal is due a
    /// third of the watchdog `timeout` after it. Replies may come in any order.
    pub fn confirm(&mut self, sent: Moment, ttl: Duration, timeout: Duration) {
        // 1% covers clock drift. The rest is time for the holder to be woken and told.
        let margin = ttl / 100 + (ttl / 10).min(Duration::from_millis(100));
        self.trusted_until = self.trusted_until.max(sent + (ttl - margin));
        self.expires = self.expires.max(sent + ttl);
        // Holds taken at about the same time fall due together, and so share a call.
        self.renew_at = self.renew_at.max((sent + timeout / 3).floor(timeout / 100));
    }

    /// Whether the hold can be relied on at `now`.
    pub fn is_trusted(&self, now: Moment) -> bool {
        now < self.trusted_until
    }

    /// The moment at which trust ends unless a step is confirmed first.
    pub fn trusted_until(&self) -> Moment {
        self.trusted_until
    }

    /// The earliest moment at which the key can expire.
    pub fn expires(&self) -> Moment {
        self.expires
    }

    /// Whether to send a renewal now. If so, another falls due after a tenth of `timeout`, or a second,
    /// unless one is confirmed: a renewal stuck on a dead connection must not be the last.
    pub fn take_renewal(&mut self, now: Moment, timeout: Duration) -> bool {
        let due = now >= self.renew_at;
        if due {
            self.renew_at = now + (timeout / 10).min(Duration::from_secs(1));
        }
        due
    }

    /// The next moment at which there is something to do: renew, or declare the hold lost.
    pub fn next_due(&self) -> Moment {
        self.renew_at.min(self.trusted_until)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(30);

    fn at(millis: u64) -> Moment {
        Moment::PAST + Duration::from_millis(millis)
    }

    #[test]
    fn renewal_is_due_after_a_third_and_again_until_confirmed() {
        let mut lease = Lease::default();
        lease.confirm(at(200), TIMEOUT, TIMEOUT);
        assert!(!lease.take_renewal(at(10_199), TIMEOUT));
        assert!(lease.take_renewal(at(10_200), TIMEOUT));
        assert_eq!(lease.next_due(), at(11_200));
        assert!(lease.take_renewal(at(11_200), TIMEOUT));
        assert!(lease.is_trusted(at(29_000)), "failed renewals are not a loss");
        lease.confirm(at(11_200), TIMEOUT, TIMEOUT);
        assert_eq!(lease.next_due(), at(21_000));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn trust_never_shrinks_and_ends_before_the_key_can_expire(
            steps in prop::collection::vec((0..100_000u64, 1..100_000u64), 1..20)
        ) {
            let (mut lease, mut expiry) = (Lease::default(), 0);
            for (sent, ttl) in steps {
                let before = lease.trusted_until();
                lease.confirm(at(sent), Duration::from_millis(ttl), TIMEOUT);
                expiry = expiry.max(sent + ttl);
                prop_assert!(lease.trusted_until() >= before);
                prop_assert!(lease.trusted_until() < at(expiry));
                prop_assert!(lease.next_due() <= lease.trusted_until());
            }
        }
    }
}
