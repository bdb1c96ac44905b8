use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::Moment;

/// Timers stand still while the system is suspended, so the clock is read at least this often.
const LONGEST_SLEEP: Duration = Duration::from_millis(500);
/// Items called back before other tasks on the thread, such as the one that sends renewals, get a turn.
const BURST: usize = 512;

/// Items, each to be handed to a callback at its own moment, all served by one task and one timer.
#[derive(Debug)]
pub struct Schedule<T> {
    state: Mutex<State<T>>,
    earlier: Notify,
}

#[derive(Debug)]
struct State<T> {
    items: BTreeMap<(Moment, u64), T>,
    serial: u64,
    wakes_at: Moment,
}

/// An item's place in a [`Schedule`]. The item keeps it, and [resets](Alarm::reset) it when called back.
#[derive(Debug, Default)]
pub struct Alarm(Option<(Moment, u64)>);

impl Alarm {
    /// Makes sure of a call no later than `due`. An alarm that is already set earlier stays as it is.
    pub fn by<T>(&mut self, schedule: &Schedule<T>, due: Moment, item: impl FnOnce() -> T) {
        if due == Moment::NEVER || self.0.is_some_and(|(set, _)| set <= due) {
            return;
        }
        let mut state = schedule.state.lock();
        let item = self.0.and_then(|place| state.items.remove(&place)).unwrap_or_else(item);
        state.serial += 1;
        let place = (due, state.serial);
        state.items.insert(place, item);
        self.0 = Some(place);
        if due < state.wakes_at {
            state.wakes_at = due;
            drop(state);
            schedule.earlier.notify_one();
        }
    }

    /// Cancels the call, if it is still to come.
    pub fn reset<T>(&mut self, schedule: &Schedule<T>) {
        // The item is dropped after the schedule is unlocked.
        let _item = self.0.take().and_then(|place| schedule.state.lock().items.remove(&place));
    }
}

impl<T> Default for Schedule<T> {
    fn default() -> Self {
        let state = State { items: BTreeMap::new(), serial: 0, wakes_at: Moment::NEVER };
        Schedule { state: Mutex::new(state), earlier: Notify::new() }
    }
}

impl<T> Schedule<T> {
    /// Every item that is waiting for its call.
    pub fn items(&self) -> Vec<T>
    where
        T: Clone,
    {
        self.state.lock().items.values().cloned().collect()
    }

    /// Hands each item to `due` once `clock` has reached its moment. It never returns.
    pub async fn run(&self, clock: impl Fn() -> Moment, mut due: impl FnMut(T)) {
        let mut burst = Vec::new();
        loop {
            let now = clock();
            let next = {
                let mut state = self.state.lock();
                while burst.len() < BURST
                    && let Some(first) = state.items.first_entry()
                    && first.key().0 <= now
                {
                    burst.push(first.remove());
                }
                state.wakes_at = state.items.first_key_value().map_or(Moment::NEVER, |(place, _)| place.0);
                state.wakes_at
            };
            if !burst.is_empty() {
                burst.drain(..).for_each(&mut due);
                tokio::task::yield_now().await;
            } else if next == Moment::NEVER {
                self.earlier.notified().await;
            } else {
                let _ = tokio::time::timeout(next.since(now).min(LONGEST_SLEEP), self.earlier.notified()).await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU64, Ordering};

    use tokio::time::{Instant, sleep};

    use super::*;

    fn secs(n: u64) -> Duration {
        Duration::from_secs(n)
    }

    type Calls = Arc<Mutex<Vec<(char, u64)>>>;

    /// Runs a schedule on the paused clock plus `suspended` seconds, and records the second of each call.
    fn start(suspended: Arc<AtomicU64>) -> (Arc<Schedule<char>>, Calls) {
        let (schedule, calls) = (Arc::new(Schedule::default()), Calls::default());
        let (running, record, start) = (schedule.clone(), calls.clone(), Instant::now());
        let clock = move || Moment::PAST + start.elapsed() + secs(suspended.load(Ordering::Relaxed));
        tokio::spawn(
            async move { running.run(clock, |item| record.lock().push((item, start.elapsed().as_secs()))).await },
        );
        (schedule, calls)
    }

    #[tokio::test(start_paused = true)]
    async fn an_alarm_moves_only_earlier_and_can_be_cancelled() {
        let (schedule, calls) = start(Arc::default());
        for (item, first, second) in [('a', 10, 20), ('b', 30, 5), ('c', 7, 7)] {
            let mut alarm = Alarm::default();
            alarm.by(&schedule, Moment::PAST + secs(first), || item);
            sleep(secs(1)).await;
            alarm.by(&schedule, Moment::PAST + secs(second), || item);
            if item == 'c' {
                alarm.reset(&schedule);
            }
        }
        sleep(secs(60)).await;
        assert_eq!(*calls.lock(), [('b', 5), ('a', 10)]);
    }

    #[tokio::test(start_paused = true)]
    async fn time_spent_suspended_counts() {
        let suspended = Arc::new(AtomicU64::new(0));
        let (schedule, calls) = start(suspended.clone());
        Alarm::default().by(&schedule, Moment::PAST + secs(600), || 'a');
        sleep(secs(2)).await;
        suspended.store(3600, Ordering::Relaxed);
        sleep(secs(2)).await;
        assert_eq!(*calls.lock(), [('a', 2)]);
    }
}
