//! Two processes deduct one fee through a slow payment gateway. `worker.rs` is their code, and this file stages
//! three runs of it and checks them.

mod gateway;
mod ledger;
mod worker;

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redisson_lock_guide::{Actor, Timeline, arguments};
use redisson_lock_tests::{Raw, Server, eventually, setup};

use gateway::Gateway;
use ledger::Ledger;

const TTL: Duration = Duration::from_secs(2);

fn main() -> Result<()> {
    if let [lock, redis, database, gateway] = arguments()[..] {
        return worker::run(lock, redis, &Ledger::open(database)?, gateway);
    }
    setup::redis_server()?;
    fixed_ttl()?;
    watchdog()?;
    paused_holder()
}

fn fixed_ttl() -> Result<()> {
    let mut run = Run::begin("1. SETNX with a fixed TTL, and a plain DEL")?;
    let a = run.worker("A", "setnx")?;
    let slow = run.gateway.next_call(&a)?;
    run.await_expiry();
    let b = run.worker("B", "setnx")?;
    let second = run.gateway.next_call(&b)?;
    // However slow this machine is, B's own TTL must not be what frees the key.
    run.redis.run(&["PERSIST", worker::KEY]);
    slow.answer()?;
    a.says("DEL removes the lock of another process")?;
    second.answer()?;
    run.expect([a, b], 2)
}

fn watchdog() -> Result<()> {
    let mut run = Run::begin("2. The watchdog lock, with the same TTL")?;
    let a = run.worker("A", "watchdog")?;
    let slow = run.gateway.next_call(&a)?;
    let b = run.worker("B", "watchdog")?;
    b.says("asks for the lock")?;
    for _ in 0..2 {
        sleep(TTL);
        run.timeline.note("redis", &format!("A's lock has {} ms left", run.redis.pttl(worker::KEY)));
    }
    slow.answer()?;
    b.says("reads DEDUCTED")?;
    run.expect([a, b], 1)
}

fn paused_holder() -> Result<()> {
    let mut run = Run::begin("3. The holder is paused past its TTL, and the database stops it")?;
    run.ledger.add_unique_key()?;
    let mut a = run.worker("A", "fenced")?;
    let slow = run.gateway.next_call(&a)?;
    a.process.freeze();
    run.timeline.note("A", "is paused, and its watchdog with it");
    slow.answer()?;
    run.await_expiry();
    let b = run.worker("B", "fenced")?;
    run.gateway.next_call(&b)?.answer()?;
    b.says("unlocks")?;
    run.timeline.note("A", "wakes up");
    a.process.thaw();
    for check in ledger::CHECKS {
        a.says(&format!("is refused by {check}"))?;
    }
    a.says("had lost the lock")?;
    run.expect([a, b], 1)
}

/// A Redis, a database with one unpaid fee, and a gateway.
struct Run {
    timeline: Timeline,
    redis: Server,
    database: String,
    ledger: Ledger,
    gateway: Gateway,
}

impl Run {
    fn begin(heading: &str) -> Result<Run> {
        let redis = Server::start();
        let database = redis.dir().join("fees.sqlite").to_str().context("the path is not UTF-8")?.to_owned();
        let ledger = Ledger::create(&database)?;
        let timeline = Timeline::begin(heading);
        Ok(Run { timeline, redis, database, ledger, gateway: Gateway::start(timeline)? })
    }

    fn worker(&self, name: &'static str, lock: &str) -> Result<Actor> {
        self.timeline.actor(name, &[lock, &self.redis.url(), &self.database, &self.gateway.address()?])
    }

    fn await_expiry(&self) {
        eventually("the lock expires", || !self.redis.exists(worker::KEY));
        self.timeline.note("redis", "A's lock expires");
    }

    fn expect(self, workers: [Actor; 2], expected: usize) -> Result<()> {
        for worker in workers {
            worker.finish()?;
        }
        let (charges, records) = (self.gateway.charges(), self.ledger.payments()?);
        self.timeline.note("result", &format!("charges: {charges}, payment records: {records}"));
        ensure!(charges == expected && records == expected, "expected {expected} of each");
        ensure!(!self.redis.exists(worker::KEY), "the lock was left behind");
        Ok(())
    }
}
