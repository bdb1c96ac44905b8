use std::ops::Add;
use std::time::Duration;

/// A point on a monotonic clock that counts system suspend, where there is one.
///
/// Redis goes on expiring keys while this machine sleeps, and `std::time::Instant` may not notice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    micros: u64,
}

impl Moment {
    /// Earlier than any reading of the clock.
    pub const PAST: Moment = Moment { micros: 0 };
    /// Later than any reading of the clock.
    pub const NEVER: Moment = Moment { micros: u64::MAX };

    /// Reads the clock.
    #[cfg(unix)]
    pub fn now() -> Moment {
        use rustix::time::{ClockId, clock_gettime};
        #[cfg(any(target_os = "linux", target_os = "android"))]
        let time = clock_gettime(ClockId::Boottime);
        #[cfg(not(any(target_os = "linux", target_os = "android")))]
        let time = clock_gettime(ClockId::Monotonic);
        Moment { micros: time.tv_sec as u64 * 1_000_000 + time.tv_nsec as u64 / 1000 }
    }

    /// Reads the clock.
    #[cfg(not(unix))]
    pub fn now() -> Moment {
        static START: std::sync::LazyLock<std::time::Instant> = std::sync::LazyLock::new(std::time::Instant::now);
        Moment { micros: 1 } + START.elapsed()
    }

    /// The time from `earlier` to this moment, or zero if it is not earlier.
    pub fn since(self, earlier: Moment) -> Duration {
        Duration::from_micros(self.micros.saturating_sub(earlier.micros))
    }

    /// The last multiple of `grid` that is not later than this moment.
    pub(crate) fn floor(self, grid: Duration) -> Moment {
        Moment { micros: self.micros - self.micros % (grid.as_micros() as u64).max(1) }
    }
}

impl Add<Duration> for Moment {
    type Output = Moment;

    /// Saturates at [`Moment::NEVER`].
    fn add(self, duration: Duration) -> Moment {
        let micros = u64::try_from(duration.as_micros()).unwrap_or(u64::MAX);
        Moment { micros: self.micros.saturating_add(micros) }
    }
}
