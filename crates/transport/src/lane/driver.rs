//! A lane's task: routes steps to links, and keeps their time.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

use super::link::Link;
use super::{LaneOptions, Shared, ended};
use crate::{Failure, Node, Router, Step};

pub(super) const TICK: Duration = Duration::from_millis(50);
const IDLE_TICK: Duration = Duration::from_secs(1);

/// What the links share.
pub(super) struct Env {
    pub(super) router: Arc<Router>,
    pub(super) shared: Arc<Shared>,
    pub(super) options: LaneOptions,
    /// Steps that Redis turned away, and where to send each next.
    pub(super) again: Vec<(Arc<Node>, Step)>,
}

pub(super) struct Driver {
    env: Env,
    links: Vec<Link>,
    arrivals: Vec<Step>,
    generation: u64,
    /// What the running timer was set to.
    period: Duration,
}

impl Driver {
    pub(super) fn new(router: Arc<Router>, shared: Arc<Shared>, options: LaneOptions) -> Driver {
        let generation = router.generation();
        let env = Env { router, shared, options, again: Vec::new() };
        Driver { env, links: Vec::new(), arrivals: Vec::new(), generation, period: TICK }
    }

    pub(super) async fn run(mut self) {
        let mut timer = pin!(sleep(TICK));
        poll_fn(|cx| self.poll(cx, timer.as_mut())).await;
    }

    fn poll(&mut self, cx: &mut Context<'_>, mut timer: Pin<&mut Sleep>) -> Poll<()> {
        let landed: usize = self.links.iter_mut().map(|link| link.land(cx, &mut self.env)).sum();
        if landed > 2 && self.env.shared.inbox.lock().steps.len() < landed / 2 {
            // The callers just woken are about to bring their next steps, so go behind them. Steps that
            // were already queued need not wait.
            self.links.iter_mut().for_each(|link| link.send(cx, &mut self.env));
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        {
            let mut inbox = self.env.shared.inbox.lock();
            if inbox.closed {
                return Poll::Ready(());
            }
            std::mem::swap(&mut inbox.steps, &mut self.arrivals);
            inbox.waker.get_or_insert_with(|| cx.waker().clone());
        }
        let ticked = timer.as_mut().poll(cx).is_ready();
        if ticked {
            self.links.iter_mut().for_each(|link| link.tick(self.period, cx, &self.env));
        }
        self.follow_topology();
        self.route();
        self.links.iter_mut().for_each(|link| link.send(cx, &mut self.env));
        if ticked || self.period != TICK {
            let period = if self.links.iter().any(Link::is_busy) { TICK } else { IDLE_TICK };
            if ticked || period != self.period {
                self.period = period;
                timer.as_mut().reset(Instant::now() + period);
                if timer.poll(cx).is_ready() {
                    cx.waker().wake_by_ref();
                }
            }
        }
        Poll::Pending
    }

    fn follow_topology(&mut self) {
        let generation = self.env.router.generation();
        if std::mem::replace(&mut self.generation, generation) == generation {
            return;
        }
        for mut link in self.links.extract_if(.., |link| link.node.is_retired()) {
            self.arrivals.splice(..0, link.take_queue());
            link.close("is no longer the master");
        }
    }

    fn route(&mut self) {
        for (node, step) in std::mem::take(&mut self.env.again) {
            if node.is_retired() {
                self.arrivals.push(step);
            } else {
                let link = self.link_to(node);
                self.links[link].push(step);
            }
        }
        let mut arrivals = std::mem::take(&mut self.arrivals);
        let mut last = None;
        for step in arrivals.drain(..) {
            if last.is_none_or(|(slot, _)| slot != step.slot) {
                last = self.env.router.route(step.slot).map(|node| (step.slot, self.link_to(node)));
            }
            match last {
                Some((_, link)) => self.links[link].push(step),
                None => {
                    self.env.router.suspect();
                    step.finish(Err(Failure::NotSent("no master is known for the lock's key".into())));
                }
            }
        }
        arrivals.shrink_to(4096);
        self.arrivals = arrivals;
    }

    fn link_to(&mut self, node: Arc<Node>) -> usize {
        self.links.iter().position(|link| link.node.id() == node.id()).unwrap_or_else(|| {
            self.links.push(Link::new(node));
            self.links.len() - 1
        })
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let mut unsent = {
            let mut inbox = self.env.shared.inbox.lock();
            inbox.closed = true;
            std::mem::take(&mut inbox.steps)
        };
        unsent.extend(self.env.again.drain(..).map(|(_, step)| step));
        for mut link in self.links.drain(..) {
            unsent.extend(link.take_queue());
            link.close("had not replied when the client or its runtime shut down");
        }
        unsent.into_iter().for_each(|step| step.finish(Err(ended())));
        (self.env.options.at_end)();
    }
}
