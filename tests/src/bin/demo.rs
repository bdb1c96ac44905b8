//! A Java process and a Rust process take turns on one lock. Exits 0 only if every step went as it should.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use redisson_lock_tests::{Peer, Pending, Raw, Server, rust_peer, setup};

const NAME: &str = "lock:deduct:42";
const TTL: Duration = Duration::from_secs(3);
const OWNER: u64 = 1;

fn main() -> Result<()> {
    rust_peer::serve_if_started_as_peer();
    setup::prepare()?;
    let redis = Server::start();
    let yaml = redis.yaml().top("lockWatchdogTimeout", TTL.as_millis());
    println!("Both processes read this redisson.yaml:\n\n{yaml}");
    let (java, rust) = (Peer::java(&yaml), Peer::rust(&yaml));
    println!("Java (Redisson {}) is client {}", setup::redisson_version(), java.id());
    println!("Rust (redisson-lock) is client {}", rust.id());
    let stage = Stage { redis, start: Instant::now() };

    println!("\n1. Java takes {NAME}, and Rust can't.");
    ensure!(java.lock(OWNER, "lock", NAME, 0, -1), "Java found a new lock busy");
    stage.show("Java locks", Some((&java, 1)))?;
    ensure!(!rust.lock(OWNER, "lock", NAME, 0, -1), "Rust got a lock that Java holds");
    stage.show("Rust tries and is refused", Some((&java, 1)))?;

    println!("\n2. Rust waits, and Java's unlock wakes it.");
    let waiter = rust.begin_lock(OWNER, "lock", NAME, -1, -1);
    stage.keep_waiting(&waiter, &java, 1)?;
    java.unlock(OWNER, "lock", NAME);
    stage.take_over("Java unlocks, Rust acquires", &waiter, &rust)?;

    println!("\n3. Rust re-enters, then works for longer than the {TTL:?} TTL. Its watchdog renews the lock.");
    ensure!(rust.lock(OWNER, "lock", NAME, 0, -1), "Rust could not re-enter");
    stage.show("Rust locks again", Some((&rust, 2)))?;
    rust.unlock(OWNER, "lock", NAME);
    stage.show("Rust unlocks once", Some((&rust, 1)))?;
    let waiter = java.begin_lock(OWNER, "lock", NAME, -1, -1);
    stage.keep_waiting(&waiter, &rust, 6)?;
    rust.unlock(OWNER, "lock", NAME);
    stage.take_over("Rust unlocks, Java acquires", &waiter, &java)?;

    println!("\n4. Java is killed while it holds the lock. The lock expires, and Rust takes over.");
    let waiter = rust.begin_lock(OWNER, "lock", NAME, -1, -1);
    java.kill();
    stage.show("kill -9 Java", Some((&java, 1)))?;
    stage.take_over("Rust acquires", &waiter, &rust)?;
    rust.unlock(OWNER, "lock", NAME);
    stage.show("Rust unlocks", None)?;

    ensure!(rust.events().is_empty(), "Rust lost a hold: {:?}", rust.events());
    println!("\nOK: the lock had the right holder at every step, and is free.");
    Ok(())
}

struct Stage {
    redis: Server,
    start: Instant,
}

impl Stage {
    /// Prints the lock's hash and TTL, and checks them against the expected holder and count.
    fn show(&self, what: &str, expected: Option<(&Peer, u32)>) -> Result<()> {
        let (hash, ttl) = (self.redis.hash(NAME), self.redis.pttl(NAME));
        let state = if hash.is_empty() { "no key".to_owned() } else { format!("{hash:?}  TTL {ttl} ms") };
        println!("  {:4.1} s  {what:<28}{state}", self.start.elapsed().as_secs_f64());
        let found: Vec<_> = hash.iter().map(|(field, count)| (field.split(':').next(), count.parse().ok())).collect();
        let wanted = Vec::from_iter(expected.map(|(peer, count)| (Some(peer.id()), Some(count))));
        ensure!(found == wanted, "the lock has the wrong holder or count");
        ensure!(hash.is_empty() || (0..=TTL.as_millis() as i64).contains(&ttl), "the lock has the wrong TTL");
        Ok(())
    }

    /// Shows a few times, a quarter of the TTL apart, that the holder still keeps the waiter out.
    fn keep_waiting(&self, waiter: &Pending, holder: &Peer, times: u32) -> Result<()> {
        (0..times).try_for_each(|_| {
            ensure!(waiter.wait_for(TTL / 4).is_none(), "a wait ended while the lock was held");
            self.show(&format!("{:?} still holds it", holder.language()), Some((holder, 1)))
        })
    }

    fn take_over(&self, what: &str, waiter: &Pending, peer: &Peer) -> Result<()> {
        waiter.wait_for(TTL * 3).context("the waiter did not get the lock")?.ok().context("the wait failed")?;
        self.show(what, Some((peer, 1)))
    }
}
