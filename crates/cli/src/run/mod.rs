//! `rlock run`: holds a lock for as long as a command's process group lives.

pub(crate) mod helper;
mod job;
mod signals;

use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::Signal;
use redisson_lock::{Client, Config, Error, Guard, Lock};
use tokio::time::{Instant, sleep, sleep_until};

use self::job::Job;
use self::signals::Signals;
use crate::args::{LockKind, Run};
use crate::exit::{self, Exit};
use crate::output;

/// How often the job is looked at when nothing else prompts it.
const TICK: Duration = Duration::from_millis(50);

pub(crate) async fn run(config: Config, args: &Run) -> Result<u8> {
    if args.lease.zip(args.min_hold).is_some_and(|(lease, min_hold)| min_hold > lease) {
        return Err(Exit::error(exit::USAGE, "--min-hold can't be longer than --lease"));
    }
    // A hold that is renewed on time has at least this long left.
    let silence = config.settings().watchdog_timeout * 2 / 3;
    let program = std::env::current_exe()?;
    let client = Client::connect(config).await?;
    let result = async {
        let mut signals = Signals::default();
        signals.catch(&signals::ENDING)?;
        let lock = lock(&client, args);
        let guard = tokio::select! {
            biased;
            signal = signals.next() => return Ok(job::code_of(signal)),
            guard = lock.lock() => guard?,
        };
        let held_until = Instant::now() + args.min_hold.unwrap_or_default();
        if let Some(min_hold) = args.min_hold {
            // So that it lasts even if this process doesn't.
            guard.extend(min_hold).await?;
        }
        guard.check()?;
        let job = Job::start(&program, &args.command, &guard, silence, &mut signals)?;
        let (code, signalled) = supervise(job, &guard, args.kill_after, &mut signals).await?;
        if Instant::now() >= held_until {
            guard.unlock().await?;
        } else {
            guard.check()?;
            linger(guard, held_until, signalled, &mut signals).await;
        }
        Ok(code)
    };
    let result = result.await;
    client.shutdown().await;
    result
}

fn lock(client: &Client, args: &Run) -> Lock {
    let lock = match args.kind {
        LockKind::Lock => client.get_lock(&args.name),
        LockKind::Fenced => client.get_fenced_lock(&args.name),
        LockKind::Fair => client.get_fair_lock(&args.name),
        LockKind::Spin => client.get_spin_lock(&args.name),
        LockKind::Read => client.get_read_write_lock(&args.name).read(),
        LockKind::Write => client.get_read_write_lock(&args.name).write(),
        LockKind::Token => client.get_token_lock(&args.name),
    };
    let lock = args.wait.map(|wait| lock.wait(wait)).unwrap_or(lock);
    args.lease.map(|lease| lock.lease(lease)).unwrap_or(lock)
}

/// Waits for the job's end. Gives its exit code, and whether it was asked to end.
async fn supervise(mut job: Job, guard: &Guard, kill_after: Duration, signals: &mut Signals) -> Result<(u8, bool)> {
    let mut lost: Option<(Error, Instant)> = None;
    let mut signalled = false;
    loop {
        if lost.is_none()
            && let Err(loss) = guard.check()
        {
            job.ask_to_end(Signal::SIGTERM);
            lost = Some((loss, Instant::now() + kill_after));
        }
        if lost.as_ref().is_some_and(|(_, deadline)| Instant::now() >= *deadline) {
            job.kill();
        }
        if let Some(code) = job.poll() {
            return lost.map_or(Ok((code, signalled)), |(loss, _)| Err(loss.into()));
        }
        tokio::select! {
            _ = guard.lost(), if lost.is_none() => {}
            () = sleep(TICK) => {}
            signal = signals.next() => if signals::ENDING.contains(&signal) {
                signalled = true;
                job.ask_to_end(signal);
            } else if signals::PASSED_ON.contains(&signal) {
                job.signal(signal);
            }
        }
    }
}

/// Sits out the minimum hold, since no step lowers a TTL to what is left of it. When asked to end, it leaves
/// the lock to expire instead. The command is done, so a loss from here on doesn't change the exit code.
async fn linger(guard: Guard, until: Instant, signalled: bool, signals: &mut Signals) {
    let interrupted = async { while !signals::ENDING.contains(&signals.next().await) {} };
    let waited = !signalled
        && tokio::select! {
            () = sleep_until(until) => true,
            () = interrupted => false,
        };
    let ended = if waited { guard.unlock().await } else { guard.detach().map(drop) };
    match ended {
        Ok(()) | Err(Error::Lost { loss: redisson_lock::Loss::LeaseExpired, .. }) => {}
        Err(error) => output::warn(&format!("after the command had ended, {error}")),
    }
}
