//! Three processes share a schedule, and each run happens once. Then they elect a leader, which is cut off from
//! Redis and stops before the next one starts.

use std::fs::{self, File};
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redisson_lock::{Attempt, Client, Config, Held};
use redisson_lock_guide::{Actor, Timeline, arguments, cue};
use redisson_lock_tests::{Link, Server, eventually_some, setup};
use tokio::time::{interval, sleep};

const NAMES: [&str; 3] = ["A", "B", "C"];
const PERIOD: Duration = Duration::from_millis(500);
const RUNS: usize = 3;

fn main() -> Result<()> {
    match arguments()[..] {
        ["schedule", redis, lag] => follow_schedule(redis, Duration::from_millis(lag.parse()?)),
        ["lead", redis, name, journal] => stand_for_leader(redis, name, &File::options().append(true).open(journal)?),
        _ => {
            setup::redis_server()?;
            let redis = Server::start();
            each_run_happens_once(&redis)?;
            leader_stops_first(&redis)
        }
    }
}

async fn connect(redis: &str) -> Result<Client> {
    Ok(Client::connect(Config::builder().single(redis).watchdog_timeout(Duration::from_secs(3)).build()?).await?)
}

/// The lock is named after the run and is never unlocked, so a process whose clock lags finds it taken.
#[tokio::main(flavor = "current_thread")]
async fn follow_schedule(redis: &str, lag: Duration) -> Result<()> {
    let client = connect(redis).await?;
    println!("is ready, with a clock {} ms behind", lag.as_millis());
    cue().await?;
    sleep(lag).await;
    let mut schedule = interval(PERIOD);
    for run in 1..=RUNS {
        schedule.tick().await;
        match client.get_lock(format!("job:report:{run}")).lease(Duration::from_secs(600)).try_lock().await? {
            Attempt::Acquired(guard) => {
                guard.detach()?;
                println!("writes report {run}");
            }
            Attempt::Busy => println!("skips report {run}"),
        }
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn stand_for_leader(redis: &str, name: &str, journal: &File) -> Result<()> {
    let lock = connect(redis).await?.get_lock("leader");
    println!("stands for leader");
    let term = lock.run_until_lost(|held| lead(held, name, journal)).await?;
    let loss = term.lost.with_context(|| format!("the leader's work failed: {:?}", term.value))?;
    println!("had lost the lock: {loss}");
    Ok(())
}

/// Shows when the leader's work is dropped.
struct Term;

impl Drop for Term {
    fn drop(&mut self) {
        println!("stops working");
    }
}

async fn lead(held: Held, name: &str, mut journal: &File) -> Result<()> {
    println!("leads");
    let _term = Term;
    loop {
        held.check()?;
        journal.write_all(name.as_bytes())?;
        println!("works");
        sleep(PERIOD).await;
    }
}

fn each_run_happens_once(redis: &Server) -> Result<()> {
    let timeline = Timeline::begin("1. Three processes follow one schedule");
    let start = |(name, lag)| timeline.actor(name, &["schedule", &redis.url(), lag]);
    let mut actors: Vec<_> = NAMES.into_iter().zip(["0", "0", "200"]).map(start).collect::<Result<_>>()?;
    actors.iter().try_for_each(|actor| actor.says("is ready").map(drop))?;
    actors.iter_mut().try_for_each(Actor::cue)?;

    let lines = actors.into_iter().map(Actor::finish).collect::<Result<Vec<_>>>()?.concat();
    for run in 1..=RUNS {
        let times = lines.iter().filter(|line| **line == format!("writes report {run}")).count();
        ensure!(times == 1, "report {run} was written {times} times");
    }
    timeline.note("result", "each report was written once");
    Ok(())
}

fn leader_stops_first(redis: &Server) -> Result<()> {
    let journal = tempfile::NamedTempFile::new()?;
    let path = journal.path().to_str().context("the path is not UTF-8")?;
    let timeline = Timeline::begin("2. The leader is cut off from Redis");
    let mut candidates = Vec::new();
    for name in NAMES {
        let link = Link::to(redis);
        candidates.push((timeline.actor(name, &["lead", &link.url(), name, path])?, link));
    }
    let mut next_leader = || {
        let works = |(actor, _): &(Actor, Link)| actor.said("works").is_some();
        candidates.remove(eventually_some("a leader works", || candidates.iter().position(works)))
    };

    let (first, link) = next_leader();
    link.silence();
    timeline.note("network", &format!("drops everything between {} and Redis", first.name));
    let (second, _link) = next_leader();
    let expected = [first.name, second.name].concat();
    first.finish()?;

    let mut turns = fs::read(&journal)?;
    turns.dedup();
    ensure!(turns == expected.as_bytes(), "the work was done by {} in turn", String::from_utf8_lossy(&turns));
    timeline.note("result", "the old leader did no work after the new one began");
    Ok(())
}
