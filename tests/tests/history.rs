//! The history checker: short runs under faults, a run of broken locks, and a bad history for each rule.

use std::collections::BTreeSet;
use std::thread;
use std::time::Duration;

use redisson_lock_tests::Language::{self, Java, Rust};
use redisson_lock_tests::history::Outcome::*;
use redisson_lock_tests::history::{
    Call, Excuse, Fault, FaultKind, History, Kind, Leftover, Outcome, Place, Plan, Round, Rule, Target, Topology,
    check, run,
};

const SHORT: Plan =
    Plan { topology: Topology::Single, seed: 1, duration: Duration::from_secs(10), least_holds: 3, broken: false };

#[test]
fn short_runs_under_faults_keep_every_rule() {
    let runs = [Topology::Single, Topology::Sentinel, Topology::Cluster]
        .map(|topology| thread::spawn(move || run(Plan { topology, ..SHORT })));
    for report in runs.map(|run| run.join().expect("the run ends")) {
        println!("{report}");
        assert!(report.passed(), "{report}");
        let targets = || report.history.faults.iter().map(|fault| &fault.target);
        assert!(
            targets().any(|it| matches!(it, Target::Peer(_))) && targets().any(|it| matches!(it, Target::Locks(_)))
        );
        for rule in [Rule::Exclusion, Rule::Count, Rule::Tokens, Rule::Leftover] {
            assert!(report.verdict.comparisons.contains_key(&rule), "{rule:?} was never put to the test\n{report}");
        }
    }
}

#[test]
fn a_run_of_broken_locks_is_caught() {
    let mut unnoticed = BTreeSet::from([
        (Rule::Exclusion, Some(Kind::Plain)),
        (Rule::Exclusion, Some(Kind::Write)),
        (Rule::Loss, Some(Kind::Plain)),
        (Rule::Tokens, Some(Kind::Fenced)),
        (Rule::Order, Some(Kind::Fair)),
        (Rule::Leftover, None),
    ]);
    // A flaw shows only when owners meet on it, which a short run on a slow machine may not bring about.
    for seed in 1..=5 {
        let report = run(Plan { seed, duration: Duration::ZERO, least_holds: 4, broken: true, ..SHORT });
        let text = report.to_string();
        assert!(!report.passed(), "{text}");
        for violation in &report.verdict.violations {
            assert!(text.contains(&format!("{:?} is broken (seed {seed})", violation.rule)), "{text}");
            assert!(violation.rounds.is_empty() || text.contains(": Granted (wait"), "no timeline in {text}");
            unnoticed.remove(&(violation.rule, violation.rounds.first().map(|round| round.kind)));
        }
        if unnoticed.is_empty() {
            return;
        }
    }
    panic!("{unnoticed:?} went unnoticed");
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Each call takes a millisecond. Rust is peer 0, and Java peer 1.
fn round(language: Language, kind: Kind, calls: impl IntoIterator<Item = (u64, Outcome)>) -> Round {
    let calls = calls.into_iter().map(|(at, outcome)| Call { sent: ms(at), answered: ms(at + 1), outcome }).collect();
    Round {
        peer: usize::from(language == Java),
        language,
        owner: 1,
        kind,
        wait: ms(3000),
        lease: None,
        calls,
        lost: None,
    }
}

fn hold(language: Language, kind: Kind, from: u64, until: u64) -> Round {
    round(language, kind, [(from, Granted), (until, Count(1)), (until + 2, Unlocked)])
}

fn fault(kind: FaultKind, target: Target, from: u64, until: u64) -> Fault {
    Fault { kind, target, from: ms(from), until: ms(until) }
}

fn servers_of(kind: Kind) -> Target {
    Target::Locks(vec![kind.name()])
}

fn field(count: u32) -> Outcome {
    Fields(vec![("client:1".into(), count)])
}

type Judged = (Vec<Rule>, Vec<Excuse>);

fn judge_history(history: &History) -> Judged {
    let verdict = check(history, 0);
    (verdict.violations.iter().map(|it| it.rule).collect(), verdict.excuses.into_keys().collect())
}

fn judge(rounds: &[Round], faults: &[Fault]) -> Judged {
    judge_history(&History { rounds: rounds.into(), faults: faults.into(), ..History::default() })
}

const RIGHT: Judged = (Vec::new(), Vec::new());

fn breaks(rule: Rule) -> Judged {
    (vec![rule], Vec::new())
}

fn excused(excuse: Excuse) -> Judged {
    (Vec::new(), vec![excuse])
}

#[test]
fn only_readers_of_one_lock_may_overlap() {
    for first in Kind::ALL {
        for second in Kind::ALL {
            let shared = first.name() != second.name() || (first, second) == (Kind::Read, Kind::Read);
            let overlapping = judge(&[hold(Rust, first, 0, 100), hold(Java, second, 50, 60)], &[]);
            assert_eq!(overlapping, if shared { RIGHT } else { breaks(Rule::Exclusion) }, "{first:?}, {second:?}");
            assert_eq!(judge(&[hold(Rust, first, 0, 100), hold(Java, second, 110, 120)], &[]), RIGHT);
        }
    }
}

#[test]
fn an_overlap_is_excused_only_near_a_fault_that_loses_that_locks_writes() {
    let rounds = [hold(Rust, Kind::Plain, 5000, 5100), hold(Rust, Kind::Plain, 5050, 5200)];
    let with = |kind, lock, from, until| judge(&rounds, &[fault(kind, servers_of(lock), from, until)]);
    assert_eq!(with(FaultKind::Promote, Kind::Plain, 5010, 5020), excused(Excuse::FailoverTookHold));
    assert_eq!(with(FaultKind::Promote, Kind::Fair, 5010, 5020), breaks(Rule::Exclusion));
    assert_eq!(with(FaultKind::Promote, Kind::Plain, 4000, 4900), breaks(Rule::Exclusion));
    assert_eq!(with(FaultKind::Promote, Kind::Plain, 5060, 5070), breaks(Rule::Exclusion));
    for kind in [FaultKind::Reshard, FaultKind::Handover, FaultKind::KillMaster, FaultKind::FreezeMaster] {
        assert_eq!(with(kind, Kind::Plain, 5010, 5020), breaks(Rule::Exclusion), "{kind:?}");
    }
}

#[test]
fn a_paused_holder_must_not_trust_its_hold_afterwards() {
    let (pause, next) = ([fault(FaultKind::Pause, Target::Peer(0), 10, 3000)], hold(Java, Kind::Plain, 2100, 2200));
    assert_eq!(judge(&[hold(Rust, Kind::Plain, 0, 3001), next.clone()], &pause), breaks(Rule::Exclusion));
    let told = round(Rust, Kind::Plain, [(0, Granted), (5, Count(1)), (3001, Count(0)), (3005, NotHeld)]);
    assert_eq!(judge(&[Round { lost: Some(ms(3001)), ..told }, next], &pause), RIGHT);
}

#[test]
fn the_count_is_the_depth() {
    let twice = |language, count, stored| {
        let calls = [(0, Granted), (2, Granted), (4, Count(count)), (6, field(stored)), (8, Count(count))];
        [round(language, Kind::Plain, calls[..if count == 2 { 5 } else { 3 }].to_vec())]
    };
    let cut = [fault(FaultKind::Cut, Target::Peer(0), 1, 2), fault(FaultKind::Cut, Target::Peer(1), 1, 2)];
    assert_eq!(judge(&twice(Rust, 2, 2), &[]), RIGHT);
    assert_eq!(judge(&twice(Rust, 3, 2), &cut), breaks(Rule::Count));
    assert_eq!(judge(&twice(Rust, 2, 3), &cut), breaks(Rule::Count));
    assert_eq!(judge(&twice(Java, 3, 3), &cut[..1]), breaks(Rule::Count));
    assert_eq!(judge(&twice(Java, 3, 3), &cut), excused(Excuse::JavaResent));
}

#[test]
fn a_loss_has_a_cause_is_told_and_is_final() {
    let untold = round(Rust, Kind::Plain, [(0, Granted), (1000, Count(0))]);
    let told = Round { lost: Some(ms(990)), ..untold.clone() };
    let near = |kind| [fault(kind, Target::Peer(0), 10, 900)];
    assert_eq!(judge(&[Round { lease: Some(ms(1000)), ..told.clone() }], &[]), RIGHT);
    assert_eq!(judge(&[Round { lease: Some(ms(2000)), ..told.clone() }], &[]), breaks(Rule::Loss));
    assert_eq!(judge(std::slice::from_ref(&told), &near(FaultKind::Outage)), RIGHT);
    assert_eq!(judge(&[told], &near(FaultKind::Cut)), breaks(Rule::Loss));
    assert_eq!(judge(&[untold], &near(FaultKind::Outage)), breaks(Rule::Loss));
    let revived = Round { lost: Some(ms(500)), ..hold(Rust, Kind::Plain, 0, 1000) };
    assert_eq!(judge(&[revived], &near(FaultKind::Outage)), breaks(Rule::Loss));
}

#[test]
fn trust_ends_with_the_lease() {
    let leased = |until| [Round { lease: Some(ms(500)), ..hold(Rust, Kind::Plain, 0, until) }];
    assert_eq!(judge(&leased(400), &[]), RIGHT);
    assert_eq!(judge(&leased(600), &[]), breaks(Rule::Lease));
}

#[test]
fn tokens_rise_and_reentry_keeps_one() {
    let fenced = |language, at, token| {
        round(language, Kind::Fenced, [(at, Granted), (at + 2, Token(token)), (at + 4, Count(1)), (at + 6, Unlocked)])
    };
    let pair = |second| [fenced(Java, 100, 5), fenced(Rust, 200, second)];
    let restart = |at| [fault(FaultKind::Restart, servers_of(Kind::Fenced), at, at + 10)];
    assert_eq!(judge(&pair(6), &[]), RIGHT);
    assert_eq!(judge(&pair(5), &[]), breaks(Rule::Tokens));
    assert_eq!(judge(&pair(1), &restart(150)), excused(Excuse::FailoverRepeatedToken));
    assert_eq!(judge(&pair(1), &restart(50)), breaks(Rule::Tokens));
    let calls = [Granted, Token(5), Count(1), Granted, Count(2), Token(6), Count(2)];
    assert_eq!(judge(&[round(Rust, Kind::Fenced, (0..).step_by(2).zip(calls))], &[]), breaks(Rule::Tokens));
}

#[test]
fn a_newcomer_waits_behind_the_queue() {
    let contest = |language, deadline, newcomer_at| {
        let mut waiter = round(language, Kind::Fair, [(500, Granted), (502, field(1)), (504, Count(1))]);
        waiter.calls[0].sent = ms(0);
        let queue = Queue(vec![Place { field: "client:1".into(), deadline: ms(deadline) }]);
        [waiter, round(Rust, Kind::Fair, [(100, queue), (newcomer_at, Granted), (newcomer_at + 2, Unlocked)])]
    };
    let near = |kind| [fault(kind, Target::Peer(0), 10, 400)];
    assert_eq!(judge(&contest(Java, 3000, 600), &[]), RIGHT);
    assert_eq!(judge(&contest(Java, 3000, 300), &[]), breaks(Rule::Order));
    assert_eq!(judge(&contest(Java, 200, 300), &[]), excused(Excuse::JavaWaiterOverdue));
    assert_eq!(judge(&contest(Rust, 200, 300), &near(FaultKind::Cut)), breaks(Rule::Order));
    assert_eq!(judge(&contest(Rust, 200, 300), &near(FaultKind::Pause)), excused(Excuse::WaiterCutOff));
}

#[test]
fn nothing_is_left_behind() {
    let left = |key: &str, language, killed| {
        let leftovers = vec![Leftover { key: key.into(), member: "client:1".into(), language, killed }];
        judge_history(&History { leftovers, ..History::default() })
    };
    let queue = "redisson_lock_queue:{history:fair}";
    assert_eq!(left("history:plain", Some(Rust), true), breaks(Rule::Leftover));
    assert_eq!(left("history:plain", None, false), breaks(Rule::Leftover));
    assert_eq!(left(queue, Some(Rust), false), breaks(Rule::Leftover));
    assert_eq!(left(queue, Some(Rust), true), excused(Excuse::KilledWaiterQueued));
    assert_eq!(left(queue, Some(Java), false), excused(Excuse::JavaLeftBehind));
    let calls = [Granted, field(1), Count(1), Unlocked, field(1)];
    assert_eq!(judge(&[round(Rust, Kind::Plain, (0..).step_by(2).zip(calls))], &[]), breaks(Rule::Leftover));
}

#[test]
fn a_run_must_make_progress() {
    let of = |language| Kind::ALL.map(|kind| round(language, kind, [(0, Granted)]));
    let mut history = History { rounds: [of(Rust), of(Java)].concat(), ..History::default() };
    assert!(check(&history, 1).violations.is_empty());
    history.rounds[9].calls[0].outcome = Busy;
    assert_eq!(check(&history, 1).violations[0].what, "Java took the Write lock 0 times, and 1 are needed");

    for outcome in [Silent, Gone, Failed("no reply".into())] {
        assert_eq!(judge(&[round(Rust, Kind::Plain, [(0, outcome)])], &[]), breaks(Rule::Progress));
    }
    let mut late = round(Rust, Kind::Plain, [(0, Busy)]);
    late.calls[0].answered = ms(9000);
    assert_eq!(judge(&[late], &[fault(FaultKind::Silence, Target::Peer(0), 0, 9000)]), breaks(Rule::Progress));
}

#[test]
fn a_slow_machine_excuses_a_timeout_but_no_overlap() {
    let with = |rounds: &[Round], stall| {
        judge_history(&History { rounds: rounds.into(), stalls: vec![stall], ..History::default() })
    };
    let failed = [round(Rust, Kind::Plain, [(500, Failed("no reply".into()))])];
    assert_eq!(with(&failed, ms(0)..ms(1000)), excused(Excuse::MachineStalled));
    assert_eq!(with(&failed, ms(0)..ms(400)), breaks(Rule::Progress));
    let overlapping = [hold(Rust, Kind::Plain, 0, 100), hold(Java, Kind::Plain, 50, 60)];
    assert_eq!(with(&overlapping, ms(0)..ms(1000)), breaks(Rule::Exclusion));
}
