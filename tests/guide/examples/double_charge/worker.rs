//! Deducting the fee, under each of three locks.

use anyhow::{Context, Result, bail, ensure};
use redis::AsyncCommands;
use redisson_lock::{Client, Config, Held, Lock};

use crate::ledger::Ledger;
use crate::{TTL, gateway};

pub(crate) const KEY: &str = "lock:deduct:42";

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run(lock: &str, redis: &str, ledger: &Ledger, gateway: &str) -> Result<()> {
    let connect = async || Client::connect(Config::builder().single(redis).watchdog_timeout(TTL).build()?).await;
    match lock {
        "setnx" => under_setnx(redis, deduct(ledger, gateway)).await,
        "watchdog" => under(connect().await?.get_lock(KEY), |_| deduct(ledger, gateway)).await,
        "fenced" => under(connect().await?.get_fenced_lock(KEY), |held| deduct_fenced(held, ledger, gateway)).await,
        _ => bail!("there is no lock called {lock:?}"),
    }
}

/// Safe only for as long as the lock holds.
async fn deduct(ledger: &Ledger, gateway: &str) -> Result<()> {
    if is_due(ledger)? {
        gateway::charge(gateway, None).await?;
        ledger.record()?;
        println!("records the payment");
    }
    Ok(())
}

/// Safe whatever becomes of the lock. The database guards the record, and an idempotency key guards the charge.
async fn deduct_fenced(held: Held, ledger: &Ledger, gateway: &str) -> Result<()> {
    let token = held.token().context("a fenced lock has a token")?;
    ensure!(ledger.claim(token)?, "a later holder has claimed the fee");
    println!("claims the fee with token {token}");
    if is_due(ledger)? {
        held.check()?;
        gateway::charge(gateway, Some("fee-42")).await?;
        // A second check would not do here: the process can pause just after it.
        let refusals = ledger.record_fenced(token)?;
        refusals.iter().for_each(|check| println!("is refused by {check}"));
        println!("{}", if refusals.is_empty() { "records the payment" } else { "rolls back" });
    }
    Ok(())
}

fn is_due(ledger: &Ledger) -> Result<bool> {
    let status = ledger.status()?;
    println!("reads {status}");
    Ok(status == "INIT")
}

async fn under<F: Future<Output = Result<()>>>(lock: Lock, work: impl FnOnce(Held) -> F) -> Result<()> {
    println!("asks for the lock");
    let done = lock
        .run(|held| {
            println!("gets the lock");
            work(held)
        })
        .await?;
    match done.lost {
        Some(loss) => println!("had lost the lock: {loss}"),
        None => println!("unlocks"),
    }
    done.value
}

/// The lock not to copy: nothing renews it, and its release doesn't check whose it is.
async fn under_setnx(redis: &str, work: impl Future<Output = Result<()>>) -> Result<()> {
    let mut redis = redis::Client::open(redis)?.get_multiplexed_async_connection().await?;
    let me = std::process::id();
    let mut set = redis::cmd("SET");
    set.arg(KEY).arg(me).arg("NX").arg("EX").arg(TTL.as_secs());
    ensure!(set.query_async::<bool>(&mut redis).await?, "the lock is busy");
    println!("gets the lock for {TTL:?}");
    work.await?;
    // GETDEL is a DEL that shows what it removed.
    match redis.get_del::<_, Option<u32>>(KEY).await? {
        Some(holder) if holder == me => println!("DEL removes its own lock"),
        Some(_) => println!("DEL removes the lock of another process"),
        None => println!("DEL finds no lock"),
    }
    Ok(())
}
