//! A lane's queue and connection for one node.
//!
//! Time is counted in the lane's ticks. A runtime that was blocked for a minute has missed one tick, and so
//! reads the replies that are waiting before it calls anything overdue.

use std::collections::VecDeque;
use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use redisson_lock_config::Topology;

use super::call::{self, decimal};
use super::driver::{Env, TICK};
use crate::{Command, Connection, Failure, Node, Redirect, Step, Value};

/// Two, so that the client prepares one write while the server runs the other.
const FLIGHTS: usize = 2;
/// Steps that may queue for a node that is not connected.
const BACKLOG: usize = 100_000;
const MAX_HOPS: u8 = 8;
/// The longest time between tries to connect while steps are waiting.
const REDIAL: Duration = Duration::from_millis(500);

type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;
type Results = Vec<Result<Value, Failure>>;

pub(super) struct Link {
    pub(super) node: Arc<Node>,
    queue: VecDeque<Step>,
    wire: Option<Wire>,
    /// Connections that get no new steps, but may still answer.
    doubted: Vec<Wire>,
    dials: Vec<Boxed<Result<Connection, Failure>>>,
    next_dial: Duration,
    failed_dials: u32,
    /// How long steps have waited for a connection.
    stalled: Duration,
}

struct Wire {
    connection: Connection,
    flights: VecDeque<Flight>,
    has_script: bool,
    /// The time since the last reply, or since the first write after it.
    silent: Duration,
}

/// One write: script calls, then perhaps a `WAIT`. A ping has no calls.
struct Flight {
    results: Boxed<Results>,
    steps: Vec<Step>,
    /// The number of steps in each call.
    calls: Vec<usize>,
    replicas: u32,
    sent: Instant,
}

impl Link {
    pub(super) fn new(node: Arc<Node>) -> Link {
        let (queue, doubted, dials) = Default::default();
        let (next_dial, stalled) = Default::default();
        Link { node, queue, wire: None, doubted, dials, next_dial, failed_dials: 0, stalled }
    }

    pub(super) fn push(&mut self, step: Step) {
        if self.wire.is_none() && self.queue.len() >= BACKLOG {
            return step.finish(Err(self.not_connected()));
        }
        self.queue.push_back(step);
    }

    /// Gives up the steps that have not been sent.
    pub(super) fn take_queue(&mut self) -> VecDeque<Step> {
        std::mem::take(&mut self.queue)
    }

    pub(super) fn is_busy(&self) -> bool {
        !self.queue.is_empty() || !self.dials.is_empty() || self.wires().any(|wire| !wire.flights.is_empty())
    }

    fn wires(&self) -> impl Iterator<Item = &Wire> {
        self.wire.iter().chain(&self.doubted)
    }

    fn not_connected(&self) -> Failure {
        Failure::NotSent(format!("no connection to {}", self.node.address()).into())
    }

    fn fail_queue(&mut self, failure: &Failure) {
        self.take_queue().into_iter().for_each(|step| step.finish(Err(failure.clone())));
    }

    /// Delivers the replies that have arrived, and returns how many steps they ended.
    pub(super) fn land(&mut self, cx: &mut Context<'_>, env: &mut Env) -> usize {
        let mut landed = 0;
        for wire in self.wire.iter_mut().chain(&mut self.doubted) {
            while let Some(flight) = wire.flights.front_mut()
                && let Poll::Ready(results) = flight.results.as_mut().poll(cx)
                && let Some(flight) = wire.flights.pop_front()
            {
                landed += flight.steps.len();
                wire.land(flight, results, &self.node, env);
            }
        }
        self.doubted.retain(|wire| !wire.flights.is_empty());
        landed
    }

    /// Sends what it may of the queue, connecting first if need be.
    pub(super) fn send(&mut self, cx: &mut Context<'_>, env: &mut Env) {
        if self.wire.as_ref().is_some_and(|wire| wire.connection.is_closed()) {
            self.doubted.extend(self.wire.take());
        }
        if self.wire.is_none() {
            self.dial(cx, env);
        }
        let Some(wire) = &mut self.wire else { return };
        while !self.queue.is_empty() && wire.flights.len() < FLIGHTS {
            let size = self.queue.len().min(env.options.batch);
            let flight = wire.flight(self.queue.drain(..size).collect(), &self.node, env);
            wire.launch(flight, cx);
        }
    }

    fn dial(&mut self, cx: &mut Context<'_>, env: &Env) {
        // A dial that hangs doesn't hold up the next one.
        if !self.queue.is_empty() && self.next_dial.is_zero() {
            self.dials.push(Box::pin(env.router.open(&self.node, env.options.role)));
            self.next_dial = REDIAL * self.dials.len().min(2) as u32;
        }
        let mut ended = Vec::new();
        self.dials.retain_mut(|dial| dial.as_mut().poll(cx).map(|result| ended.push(result)).is_pending());
        for result in ended {
            match result {
                Ok(connection) => {
                    let (flights, silent) = Default::default();
                    self.wire = Some(Wire { connection, flights, has_script: false, silent });
                    self.dials.clear();
                    (self.failed_dials, self.stalled, self.next_dial) = (0, Duration::ZERO, TICK);
                    return;
                }
                Err(failure) => {
                    let delay = env.router.settings().reconnection_delay.for_attempt(self.failed_dials);
                    self.next_dial = delay.clamp(TICK, REDIAL);
                    self.failed_dials = self.failed_dials.saturating_add(1);
                    env.router.suspect();
                    self.fail_queue(&match failure {
                        Failure::Unknown(why) => Failure::NotSent(why),
                        other => other,
                    });
                }
            }
        }
    }

    /// Lets `elapsed` pass: ends what is overdue, and pings an idle connection.
    pub(super) fn tick(&mut self, elapsed: Duration, cx: &mut Context<'_>, env: &Env) {
        let settings = env.router.settings();
        self.next_dial = self.next_dial.saturating_sub(elapsed);
        self.stalled =
            if self.wire.is_none() && !self.queue.is_empty() { self.stalled + elapsed } else { Duration::ZERO };
        if self.stalled > settings.timeout {
            self.fail_queue(&self.not_connected());
        }
        self.wire.iter_mut().chain(&mut self.doubted).for_each(|wire| wire.silent += elapsed);
        if let Some(wire) = &mut self.wire {
            if !wire.flights.is_empty() {
                if wire.is_overdue(env.options.patience.min(settings.timeout), env) {
                    env.router.suspect();
                    self.doubted.extend(self.wire.take());
                }
            } else if settings.ping_interval.is_some_and(|interval| wire.silent >= interval) {
                let flight = wire.write(vec![Command { name: "PING", args: Vec::new() }], Vec::new(), Vec::new(), 0);
                wire.launch(flight, cx);
            }
        }
        for wire in self.doubted.extract_if(.., |wire| wire.is_overdue(settings.timeout, env)) {
            wire.fail(format!("no reply from {} in {:?}", self.node.address(), settings.timeout));
        }
    }

    /// Closes the connections. Steps in flight have an unknown outcome.
    pub(super) fn close(self, why: &str) {
        for wire in self.wire.into_iter().chain(self.doubted) {
            wire.fail(format!("{} {why}", self.node.address()));
        }
    }
}

impl Wire {
    fn is_overdue(&self, limit: Duration, env: &Env) -> bool {
        let waits = self.flights.front().is_some_and(|flight| flight.replicas > 0);
        self.silent > limit + if waits { env.router.settings().replica_sync_timeout } else { Duration::ZERO }
    }

    fn fail(self, why: String) {
        drop(self.connection);
        let failure = Failure::Unknown(why.into());
        self.flights.into_iter().flat_map(|flight| flight.steps).for_each(|step| step.finish(Err(failure.clone())));
    }

    fn flight(&mut self, mut steps: Vec<Step>, node: &Node, env: &Env) -> Flight {
        steps.iter_mut().for_each(|step| step.unsent = None);
        call::order(&mut steps);
        let (cluster, any_keys) = (env.router.is_cluster(), node.groups_keys());
        if cluster {
            steps.sort_by_key(|step| step.slot);
        }
        let together = |a: &Step, b: &Step| {
            !a.alone && !b.alone && if cluster { a.slot == b.slot } else { any_keys || a.keys[0] == b.keys[0] }
        };
        let (mut commands, mut calls) = (Vec::new(), Vec::new());
        for call in steps.chunk_by(together) {
            if call[0].asking {
                commands.push(Command { name: "ASKING", args: Vec::new() });
            }
            let cached = std::mem::replace(&mut self.has_script, true) && call.iter().all(|step| step.hops < 2);
            commands.push(call::encode(call, cached, &env.router));
            calls.push(call.len());
        }
        let replicas = if steps.iter().any(|step| step.replicate) { node.replicas_to_wait() } else { 0 };
        if replicas > 0 {
            let limit = env.router.settings().replica_sync_timeout.as_millis().max(1);
            commands.push(Command { name: "WAIT", args: vec![decimal(replicas), decimal(limit)] });
        }
        self.write(commands, steps, calls, replicas)
    }

    fn write(&self, commands: Vec<Command>, steps: Vec<Step>, calls: Vec<usize>, replicas: u32) -> Flight {
        let results: Boxed<Results> = match <[Command; 1]>::try_from(commands) {
            Ok([command]) => {
                let result = self.connection.call(command);
                Box::pin(async move { vec![result.await] })
            }
            Err(commands) => Box::pin(self.connection.pipeline(commands)),
        };
        Flight { results, steps, calls, replicas, sent: Instant::now() }
    }

    /// The first poll writes the flight.
    fn launch(&mut self, mut flight: Flight, cx: &mut Context<'_>) {
        if let Poll::Ready(results) = flight.results.as_mut().poll(cx) {
            flight.results = Box::pin(std::future::ready(results));
            cx.waker().wake_by_ref();
        }
        if self.flights.is_empty() {
            self.silent = Duration::ZERO;
        }
        self.flights.push_back(flight);
    }

    fn land(&mut self, flight: Flight, mut results: Results, node: &Arc<Node>, env: &mut Env) {
        self.silent = Duration::ZERO;
        if results.first().is_some_and(Result::is_ok) {
            env.shared.note_landing(flight.sent.elapsed());
        }
        let acknowledged = match flight.replicas {
            0 => Ok(true),
            asked => acknowledged(results.pop(), asked, node, env),
        };
        let (mut results, mut steps) = (results.into_iter(), flight.steps.into_iter());
        for size in flight.calls {
            let asking = steps.as_slice().first().is_some_and(|step| step.asking);
            let result = results.nth(asking.into()).unwrap_or_else(|| Err(Failure::Unknown("no reply".into())));
            let steps = steps.by_ref().take(size);
            match result.and_then(|reply| Ok((reply, acknowledged.clone()?))) {
                Ok((reply, acknowledged)) => call::deliver(steps, reply, !acknowledged, &env.router),
                Err(Failure::Refused(text)) => self.refused(steps, size, text, node, env),
                Err(failure) => {
                    env.router.suspect();
                    steps.for_each(|step| step.finish(Err(failure.clone())));
                }
            }
        }
    }

    /// Redis turned a whole call away. Sends its steps again where that can help.
    fn refused(
        &mut self,
        steps: impl Iterator<Item = Step>,
        size: usize,
        text: Arc<str>,
        node: &Arc<Node>,
        env: &mut Env,
    ) {
        let word = text.split(' ').next().unwrap_or_default();
        let (to, ask) = match env.router.redirect(node, &text) {
            // Redis 6 says ASK if any one key has gone. The others are still here, and would look free there.
            Some(Redirect::Ask(_)) if size > 1 => (None, None),
            Some(Redirect::Moved(to)) => (Some(to), Some(false)),
            Some(Redirect::Ask(to)) => (Some(to), Some(true)),
            None => (None, None),
        };
        let split = size > 1 && matches!(word, "ASK" | "NOPERM" | "TRYAGAIN" | "CROSSSLOT" | "OOM");
        match word {
            "NOSCRIPT" => self.has_script = false,
            "CROSSSLOT" => node.note_cross_slot(),
            "READONLY" | "CLUSTERDOWN" | "MASTERDOWN" => env.router.suspect(),
            _ => {}
        }
        let to = to.or_else(|| (split || word == "NOSCRIPT").then(|| node.clone()));
        for mut step in steps {
            match &to {
                Some(to) if step.hops < MAX_HOPS => {
                    step.hops += 1;
                    step.asking = ask.unwrap_or(step.asking);
                    step.alone |= split || step.asking;
                    env.again.push((to.clone(), step));
                }
                _ => step.finish(Err(Failure::Refused(text.clone()))),
            }
        }
    }
}

/// Reads the reply to `WAIT`. An error means that it was never answered.
fn acknowledged(result: Option<Result<Value, Failure>>, asked: u32, node: &Node, env: &Env) -> Result<bool, Failure> {
    let settings = env.router.settings();
    let needed = settings.check_synced_replicas && !matches!(settings.topology, Topology::Single { .. });
    match result {
        Some(Ok(value)) => {
            let got = value.as_int().and_then(|got| u32::try_from(got).ok()).unwrap_or(0);
            node.note_acks(asked, got);
            Ok(got > 0 || !needed)
        }
        Some(Err(Failure::Refused(text))) => {
            let unsupported = text.starts_with("NOPERM") || text.starts_with("ERR") && !text.contains("replica");
            if unsupported {
                node.note_wait_refused();
            }
            Ok(unsupported || !needed)
        }
        _ => Err(Failure::Unknown("the connection ended while waiting for replicas".into())),
    }
}
