//! A release in one language wakes a waiter in the other by its message, and not by a timer.
//!
//! The evidence is the order of commands in `MONITOR`. Holders take a ten-minute lease, so only a message can wake a
//! Java waiter. A Rust waiter also polls, so the release follows a poll, and the next attempt must come too soon after
//! that poll to be the next one. A busy machine can only make a round prove nothing, and then another round runs.

use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use redisson_lock_tests::{Server, eventually, eventually_some};

use crate::case::{Actor, Case, KINDS, Scene, TEN_MINUTES, WATCHDOG};

/// No two polls of a Rust waiter are this close, in seconds.
const LESS_THAN_A_POLL: f64 = 0.4;
const ROUNDS: usize = 10;

/// The commands that a server has run, in lower case, each with its time in seconds.
struct Monitor(Arc<Mutex<Vec<(f64, String)>>>);

impl Monitor {
    fn on(server: &Server) -> Self {
        let mut connection = server.connect().unwrap();
        redis::cmd("MONITOR").exec(&mut connection).unwrap();
        let log = Arc::new(Mutex::new(Vec::new()));
        let writer = log.clone();
        thread::spawn(move || {
            while let Ok(redis::Value::SimpleString(line)) = connection.recv_response() {
                let (time, command) = line.split_once(' ').unwrap();
                writer.lock().push((time.parse().unwrap(), command.to_lowercase()));
            }
        });
        Self(log)
    }

    /// The times after `since` of the commands that contain all these words.
    fn times(&self, since: f64, words: &[&str]) -> Vec<f64> {
        let matches = |(time, command): &&(f64, String)| *time > since && words.iter().all(|it| command.contains(it));
        self.0.lock().iter().filter(matches).map(|(time, _)| *time).collect()
    }

    #[track_caller]
    fn first(&self, since: f64, words: &[&str]) -> f64 {
        eventually_some(&format!("Redis runs {words:?}"), || self.times(since, words).first().copied())
    }

    fn now(&self) -> f64 {
        self.0.lock().last().map_or(0.0, |(time, _)| *time)
    }
}

/// Has `release` free the lock while the rival sleeps, until a round shows that the message woke the rival.
fn assert_woken_by_message(monitor: &Monitor, case: &Case<'_>, release: impl Fn()) {
    let attempt = ["\"eval", case.rival.peer.id(), &case.stem];
    let conclusive = (0..ROUNDS).any(|_| {
        case.holder.lock(TEN_MINUTES);
        let start = monitor.now();
        let waiter = case.rival.begin(TEN_MINUTES, WATCHDOG);
        if case.rival.is_rust() {
            eventually("Rust polls", || {
                monitor.times(start, &attempt).windows(2).any(|pair| pair[1] - pair[0] > LESS_THAN_A_POLL)
            });
        } else {
            case.rival.await_sleep();
        }
        let asleep = monitor.now();
        release();
        assert!(waiter.value::<bool>());
        let message = monitor.first(asleep, &["publish\"", &case.stem]);
        let woken = monitor.first(message, &attempt);
        case.rival.unlock();
        let last_refusal = monitor.times(start, &attempt).into_iter().rfind(|&time| time < message).unwrap();
        !case.rival.is_rust() || woken - last_refusal < LESS_THAN_A_POLL
    });
    assert!(conclusive, "in {ROUNDS} rounds, Rust never tried sooner than its next poll");
}

/// A spin lock sends no message.
fn kinds_with_messages() -> Vec<&'static str> {
    KINDS.into_iter().filter(|&kind| kind != "spin").collect()
}

#[test]
fn a_release_wakes_the_other_language() {
    let scene = Scene::new();
    let monitor = Monitor::on(&scene.redis);
    scene.each_case(&kinds_with_messages(), |case| assert_woken_by_message(&monitor, case, || case.holder.unlock()));
}

#[test]
fn a_force_unlock_wakes_the_other_language() {
    let scene = Scene::new();
    let monitor = Monitor::on(&scene.redis);
    scene.each_case(&["lock", "fenced", "fair", "read", "write"], |case| {
        assert_woken_by_message(&monitor, case, || {
            assert!(Actor::new(case.holder.peer, case.kind, &case.stem).send("force-unlock").value::<bool>());
            // Clears the former holder for another round. Java's answer depends on the kind and on who holds it now.
            drop(case.holder.send("unlock").wait());
        });
    });
}

#[test]
fn a_write_release_wakes_the_other_languages_reader() {
    let scene = Scene::new();
    let monitor = Monitor::on(&scene.redis);
    for (holder, rival) in scene.both_ways() {
        let mut case = scene.case("write", holder, rival);
        case.rival.kind = "read";
        assert_woken_by_message(&monitor, &case, || case.holder.unlock());
    }
}

#[test]
fn both_languages_derive_the_same_channel_from_any_name() {
    let scene = Scene::new();
    let monitor = Monitor::on(&scene.redis);
    let shapes = ["锁:订单 NAME", "{NAME}", "a{tag}NAME", "a{NAME", "a}NAME", "{}NAME", "NAME*?[\\\"'%"];
    thread::scope(|scope| {
        for (shape, (holder, rival)) in shapes.iter().flat_map(|shape| scene.both_ways().map(|way| (shape, way))) {
            let (mut case, monitor) = (scene.case("lock", holder, rival), &monitor);
            case.holder.name = shape.replace("NAME", &case.stem);
            case.rival.name = case.holder.name.clone();
            scope.spawn(move || assert_woken_by_message(monitor, &case, || case.holder.unlock()));
        }
    });
}
