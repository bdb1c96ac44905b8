//! `run`.

use std::fs::{self, File};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use redisson_lock_tests::{Link, Raw, Server, eventually, throughout};

use crate::invoke::{OWNER, Rlock, Running};

/// A shell and its child, which both ignore `SIGTERM`. Both keep a lock on the file `alive` while they live.
const STUBBORN: &str = "exec 9>alive; flock 9; trap '' TERM; sleep 600 & trap 'echo terminated' TERM; echo ready; \
    while :; do wait; done";

fn all_have_ended(running: &Running) -> bool {
    File::open(running.dir.path().join("alive")).unwrap().try_lock().is_ok()
}

#[test]
fn it_passes_on_the_arguments_the_token_and_the_exit_code() {
    let server = Server::start();
    let rlock = Rlock::on(&server.yaml());
    for token in ["1", "2"] {
        let script = "echo \"$RLOCK_KEY $RLOCK_TOKEN $0\"; exit 7";
        let done = rlock.expect(7, &["run", "job", "--kind", "fenced", "--", "sh", "-c", script, "$(a b) --json"]);
        assert_eq!((done.out(), done.err()), (format!("job {token} $(a b) --json\n"), String::new()));
    }
    for kind in ["lock", "fair", "spin", "read", "write", "token"] {
        let inside = [env!("CARGO_BIN_EXE_rlock"), "show", "job", "--kind", kind, "--json"];
        let done = rlock.expect(0, &[&["run", "job", "--kind", kind, "--"][..], &inside].concat());
        let shown = if matches!(kind, "fair" | "spin") { "lock" } else { kind };
        assert_eq!(done.json()[0]["kind"], shown);
    }
    rlock.expect(127, &["run", "job", "--", "./missing"]).says("cannot run");
    rlock.expect(126, &["run", "job", "--", "./out"]).says("cannot run");
    rlock.expect(137, &["run", "job", "--", "sh", "-c", "kill -9 $$"]);
    rlock.expect(2, &["run", "job", "--lease", "1s", "--min-hold", "2s", "--", "true"]).says("--min-hold");
    assert_eq!(server.keys(), ["redisson_lock_token:{job}"]);
}

#[test]
fn signals_reach_the_command_and_end_a_wait() {
    let server = Server::start();
    let rlock = Rlock::on(&server.yaml());
    let script = "trap 'echo poked' USR1; trap 'exit 9' TERM; echo ready; while :; do sleep 0.1; done";
    let holder = rlock.start(&["run", "job", "--kind", "fair", "--", "sh", "-c", script]);
    holder.awaits("ready");
    let waiter = rlock.start(&["run", "job", "--kind", "fair", "--", "echo", "started"]);
    eventually("the waiter queues", || server.exists("redisson_lock_queue:{job}"));
    waiter.signal(Signal::SIGINT);
    waiter.expect(130).omits("started");
    assert_eq!(server.keys(), ["job"]);

    holder.signal(Signal::SIGTSTP);
    holder.signal(Signal::SIGUSR1);
    holder.awaits("poked");
    holder.signal(Signal::SIGTERM);
    holder.expect(9);

    let stopped = rlock.start(&["run", "job", "--", "sh", "-c", "(sleep 0.2; echo ready) & kill -STOP $$"]);
    stopped.awaits("ready");
    stopped.signal(Signal::SIGTERM);
    stopped.expect(143);
    assert_eq!(server.keys(), [""; 0]);
}

#[test]
fn a_loss_ends_the_whole_group_and_leaves_the_next_holder_alone() {
    let server = Server::start();
    let rlock = Rlock::on(&server.yaml().top("lockWatchdogTimeout", 4000));
    let link = Link::to(&server);
    let args = |name, lease: &[&'static str]| {
        [&["run", name], lease, &["--kill-after", "2s", "--", "sh", "-c", STUBBORN]].concat()
    };
    let jobs = [
        (rlock.start(&args("taken", &[])), "taken over"),
        (rlock.start(&args("leased", &["--lease", "4s"])), "lease ran out"),
    ];
    let remote = Rlock::on(&link.yaml().top("lockWatchdogTimeout", 4000).section("timeout", 1000));
    let cut_off = (remote.start(&args("cut", &[])), "no renewal");
    jobs.iter().chain([&cut_off]).for_each(|(job, _)| job.awaits("ready"));
    server.run(&["EVAL", "redis.call('del', KEYS[1]) redis.call('hset', KEYS[1], ARGV[1], 1)", "1", "taken", OWNER]);
    link.outage();
    for (job, cause) in jobs.into_iter().chain([cut_off]) {
        let job = job.expect(76);
        job.says("terminated").says(cause);
        eventually("the group has ended", || all_have_ended(&job));
    }
    assert!(server.hash("taken").contains_key(OWNER));
}

#[test]
fn the_command_does_not_outlive_a_killed_or_frozen_rlock() {
    let server = Server::start();
    let rlock = Rlock::on(&server.yaml().top("lockWatchdogTimeout", 4000));
    // `timeout` moves into a process group of its own, unless it already leads one.
    for (signal, fate) in [(Signal::SIGKILL, "died"), (Signal::SIGSTOP, "froze")] {
        let job = rlock.start(&["run", fate, "--", "timeout", "600", "sh", "-c", STUBBORN]);
        job.awaits("ready");
        assert!(!all_have_ended(&job));
        job.signal(signal);
        eventually("the group has ended", || all_have_ended(&job));
        job.awaits(fate);
    }
}

#[test]
fn the_lock_is_held_until_the_commands_children_have_ended() {
    let server = Server::start();
    let rlock = Rlock::on(&server.yaml());
    let script = "(until [ -e go ]; do sleep 0.1; done) & echo ready; exit 4";
    let job = rlock.start(&["run", "job", "--", "sh", "-c", script]);
    job.awaits("ready");
    throughout(Duration::from_millis(500), "the lock is held", || server.exists("job"));
    fs::write(job.dir.path().join("go"), "").unwrap();
    job.expect(4);
    assert!(!server.exists("job"));
}

#[test]
fn a_minimum_hold_outlasts_the_command_and_rlock() {
    let server = Server::start();
    let rlock = Rlock::on(&server.yaml());
    let start = Instant::now();
    rlock.expect(0, &["run", "job", "--min-hold", "1s", "--", "true"]);
    assert!(start.elapsed() >= Duration::from_secs(1) && !server.exists("job"));

    let job = rlock.start(&["run", "job", "--min-hold", "10m", "--", "sh", "-c", "trap '' TERM; echo ready"]);
    job.awaits("ready");
    job.signal(Signal::SIGTERM);
    job.expect(0);
    assert!(server.pttl("job") > 400_000);
}
