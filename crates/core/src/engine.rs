//! What the clones of a client share: its identity, lanes, subscriber and gates.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::RwLock;
use redisson_lock_config::Settings;
use redisson_lock_lua::names::ID_MARK;
use redisson_lock_pubsub::Subscriber;
use redisson_lock_transport::{Failure, Lane, LaneOptions, Reply, Router, Step};
use tokio::runtime::{self, Handle};
use tokio::time::Sleep;

use crate::background::{self, Due, SCHEDULE};
use crate::gate::Gates;
use crate::sweep::Sweeps;
use crate::{Config, Error, Result};

/// Steps in a script call. This many hold the server for well under a millisecond.
const BATCH: usize = 128;

pub(crate) struct Engine {
    pub(crate) id: String,
    pub(crate) settings: Arc<Settings>,
    pub(crate) router: Arc<Router>,
    pub(crate) subscriber: Subscriber,
    pub(crate) gates: Gates,
    pub(crate) sweeps: Sweeps,
    pub(crate) background: &'static Handle,
    /// Carries only renewals, so that nothing can queue in front of them.
    pub(crate) renewals: Lane,
    /// On the library's thread: late releases, the blocking API and `dedicated_io`.
    pub(crate) library: Lane,
    callers: RwLock<Vec<(runtime::Id, Lane)>>,
    holds: AtomicU64,
    closing: AtomicBool,
}

impl Engine {
    pub(crate) async fn connect(config: Config) -> Result<Arc<Engine>> {
        let background = background::runtime()?;
        crate::observe::describe();
        let settings = Arc::new(config.settings().clone());
        let mut id = uuid::Uuid::new_v4().to_string();
        id.replace_range(id.len() - ID_MARK.len().., ID_MARK);
        let start = async move {
            let router =
                Router::connect(settings.clone(), &id, background.clone()).await.map_err(Error::from_failure)?;
            let lane = |options| Lane::start(router.clone(), background, options);
            let batch = settings.watchdog_batch_size.clamp(1, 2 * BATCH);
            let patience = settings.watchdog_timeout / 4;
            Ok(Arc::new(Engine {
                renewals: lane(LaneOptions { role: "renew", batch, patience, at_end: || () }),
                library: lane(ordinary("library", || ())),
                subscriber: Subscriber::new(router.clone(), background.clone()),
                callers: RwLock::default(),
                gates: Gates::default(),
                sweeps: Sweeps::default(),
                holds: AtomicU64::new(1),
                closing: AtomicBool::new(false),
                id,
                settings,
                router,
                background,
            }))
        };
        background.spawn(start).await.map_err(|why| Error::Unreachable(why.to_string().into()))?
    }

    /// An owner that no hold has had.
    pub(crate) fn fresh_owner(&self, suffix: &str) -> Bytes {
        let mut number = itoa::Buffer::new();
        [&self.id, ":", number.format(self.holds.fetch_add(1, Ordering::Relaxed)), suffix].concat().into()
    }

    /// The lane of the caller's runtime. If it has none, `start` says whether to start one or use the library's.
    pub(crate) fn lane(&self, start: bool) -> Lane {
        let here = Handle::try_current().ok();
        let Some(here) = here.filter(|here| !self.settings.dedicated_io && here.id() != self.background.id()) else {
            return self.library.clone();
        };
        let find = |lanes: &[(runtime::Id, Lane)]| Some(lanes.iter().find(|(id, _)| *id == here.id())?.1.clone());
        if let Some(lane) = find(&self.callers.read()) {
            return lane;
        }
        if !start || self.is_closing() {
            return self.library.clone();
        }
        let mut callers = self.callers.write();
        find(&callers).unwrap_or_else(|| {
            callers.retain(|(_, lane)| !lane.is_closed());
            let lane = Lane::start(self.router.clone(), &here, ordinary("lock", background::flush));
            callers.push((here.id(), lane.clone()));
            lane
        })
    }

    /// Queues steps on `lane`, or on the library's if that has ended. No callback runs before it returns.
    pub(crate) fn submit(&self, lane: &Lane, steps: impl IntoIterator<Item = Step>) {
        if let Err(steps) = lane.submit(steps).or_else(|steps| self.library.submit(steps)) {
            let steps: Vec<Step> = steps.into_iter().collect();
            let failure = Failure::NotSent("the client has been shut down".into());
            self.background.spawn(async move { steps.into_iter().for_each(|step| step.finish(Err(failure.clone()))) });
        }
    }

    /// Runs a step that is no part of a hold, within `timeout`.
    pub(crate) async fn ask(&self, step: Step) -> Result<Reply> {
        self.check_open()?;
        let lane = self.lane(true);
        tokio::select! {
            biased;
            reply = lane.ask(step) => reply.map_err(Error::from_failure),
            () = self.sleep(self.settings.timeout) => Err(Error::no_reply()),
        }
    }

    /// A timer that works whatever the caller's runtime is like.
    pub(crate) fn sleep(&self, duration: Duration) -> Sleep {
        let _entered = (self.settings.dedicated_io || Handle::try_current().is_err()).then(|| self.background.enter());
        tokio::time::sleep(duration)
    }

    /// How long a wait with no limit goes on when Redis has never answered it.
    pub(crate) fn retry_budget(&self) -> Duration {
        let delays =
            (0..self.settings.retry_attempts.min(1000)).map(|attempt| self.settings.retry_delay.for_attempt(attempt));
        delays.fold(Duration::ZERO, Duration::saturating_add)
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.closing.load(Ordering::Acquire)
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        if self.is_closing() { Err(Error::Shutdown) } else { Ok(()) }
    }

    /// Fails waiters, tells holders, and waits up to `timeout` for releases. Connections close after the last hold.
    pub(crate) async fn shutdown(self: Arc<Self>) {
        const POLL: Duration = Duration::from_millis(20);
        self.closing.store(true, Ordering::Release);
        let (flushed, wait) = tokio::sync::oneshot::channel::<()>();
        self.background.spawn(async move {
            // This is the schedule's own thread, so no item is out of it for a call.
            for item in SCHEDULE.items() {
                match item {
                    Due::Gate(gate) if gate.belongs_to(&self) => gate.wake_all(),
                    Due::Hold(hold) if Arc::ptr_eq(&hold.target.engine, &self) => hold.wake(),
                    _ => {}
                }
            }
            let releases = async {
                while self.gates.any_unsettled() {
                    tokio::time::sleep(POLL).await;
                }
            };
            let _ = tokio::time::timeout(self.settings.timeout, releases).await;
            drop(flushed);
            while self.gates.any_in_use() {
                tokio::time::sleep(25 * POLL).await;
            }
            self.close();
        });
        let _ = wait.await;
    }

    fn close(&self) {
        let callers = std::mem::take(&mut *self.callers.write());
        callers.iter().map(|(_, lane)| lane).chain([&self.renewals, &self.library]).for_each(Lane::close);
        self.subscriber.close();
        self.router.close();
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.close();
    }
}

fn ordinary(role: &'static str, at_end: fn()) -> LaneOptions {
    LaneOptions { role, batch: BATCH, patience: Duration::MAX, at_end }
}
