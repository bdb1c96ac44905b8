use std::time::Duration;

/// How long to pause before another attempt: Redisson's four delay strategies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delay {
    /// Always the same.
    Constant(Duration),
    /// Random, between half and all of `min(base × 2^attempt, max)`.
    EqualJitter {
        /// The ceiling of the first pause.
        base: Duration,
        /// The ceiling of every pause.
        max: Duration,
    },
    /// Random, between zero and `min(base × 2^attempt, max)`.
    FullJitter {
        /// The ceiling of the first pause.
        base: Duration,
        /// The ceiling of every pause.
        max: Duration,
    },
    /// Random, between `base` and `min(base × 3^(attempt + 1), max)`.
    DecorrelatedJitter {
        /// The floor of every pause.
        base: Duration,
        /// The ceiling of every pause.
        max: Duration,
    },
}

impl Delay {
    /// The pause after failed attempt number `attempt`, counted from 0.
    pub fn for_attempt(&self, attempt: u32) -> Duration {
        let grown = |base: Duration, factor: u32, times: u32| {
            base.saturating_mul(factor.saturating_pow(times)).min(self.longest())
        };
        let (low, high) = match *self {
            Self::Constant(delay) => (delay, delay),
            Self::EqualJitter { base, .. } => {
                let high = grown(base, 2, attempt);
                (high / 2, high)
            }
            Self::FullJitter { base, .. } => (Duration::ZERO, grown(base, 2, attempt)),
            Self::DecorrelatedJitter { base, max } => (base.min(max), grown(base, 3, attempt.saturating_add(1))),
        };
        let spread = u64::try_from((high - low).as_nanos()).unwrap_or(u64::MAX);
        low + Duration::from_nanos(fastrand::u64(..=spread))
    }

    /// No pause is longer than this.
    pub fn longest(&self) -> Duration {
        match *self {
            Self::Constant(max)
            | Self::EqualJitter { max, .. }
            | Self::FullJitter { max, .. }
            | Self::DecorrelatedJitter { max, .. } => max,
        }
    }
}
