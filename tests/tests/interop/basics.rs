//! Layout and exclusion.

use std::collections::BTreeMap;
use std::fs;

use redisson_lock_tests::{Language, Peer, Raw, Server};

use crate::case::{Actor, Case, KINDS, Scene, WATCHDOG};

/// Checks every key of the case against Redisson's layout for a hold of this depth.
#[track_caller]
fn assert_layout(case: &Case<'_>, depth: u32) {
    let mut expected_keys = case.keys.clone();
    for (key, hash) in case.keys.iter().zip(case.hashes()) {
        let field = hash.keys().find(|field| *field != "mode").expect("a holder's field").clone();
        let owner =
            if case.kind == "write" { field.strip_suffix(":write").expect("a writer's suffix") } else { &field };
        let (client, thread) = owner.split_once(':').unwrap();
        assert_eq!(client, case.holder.peer.id());
        assert!(client.len() == 36 && thread.parse::<i64>().is_ok(), "{owner} is not UUID:threadId");

        let mut expected = BTreeMap::from([(field.clone(), depth.to_string())]);
        if matches!(case.kind, "read" | "write") {
            expected.insert("mode".into(), case.kind.into());
        }
        assert_eq!(hash, expected);
        if case.kind == "read" {
            expected_keys.extend((1..=depth).map(|level| format!("{{{key}}}:{owner}:rwlock_timeout:{level}")));
        }
    }
    // Java adds a whole lease for each re-entry of a write lock.
    let longest = if case.kind == "write" { 30_000 * i64::from(depth) } else { 30_000 };
    for key in &expected_keys {
        let ttl = case.redis.pttl(key);
        assert!((10_000..=longest).contains(&ttl), "{key} has a TTL of {ttl}");
    }
    expected_keys.extend(token_key(case));
    expected_keys.sort();
    assert_eq!(keys_of(case), expected_keys);
}

fn token_key(case: &Case<'_>) -> Option<String> {
    (case.holder.kind == "fenced").then(|| format!("redisson_lock_token:{{{}}}", case.stem))
}

/// The case's keys, apart from the short-lived records that Java keeps of its own releases.
fn keys_of(case: &Case<'_>) -> Vec<String> {
    let is_javas_latch = |key: &str| !case.holder.is_rust() && key.starts_with("redisson_unlock_latch");
    case.redis.keys().into_iter().filter(|key| key.contains(&case.stem) && !is_javas_latch(key)).collect()
}

#[test]
fn both_languages_write_the_same_layout() {
    Scene::new().each_case(&KINDS, |case| {
        case.holder.lock(WATCHDOG);
        assert_layout(case, 1);
        if case.is_reentrant() {
            case.holder.lock(WATCHDOG);
            assert_layout(case, 2);
            case.holder.unlock();
            assert_layout(case, 1);
        }
        case.holder.unlock();
        assert_eq!(keys_of(case), Vec::from_iter(token_key(case)));
    });
}

#[test]
fn each_language_reads_the_others_lock() {
    // Java's multi-lock has no such queries.
    Scene::new().each_case(&KINDS[..8], |case| {
        let observer = Actor::new(case.rival.peer, case.kind, &case.stem);
        let sees = |operation| observer.send(operation).value::<String>();
        assert_eq!([sees("is-locked"), sees("ttl")], ["false", "-2"]);
        case.holder.lock(120_000);
        assert_eq!([sees("is-locked"), sees("is-held"), sees("hold-count")], ["true", "false", "0"]);
        assert!((60_000..=120_000).contains(&observer.send("ttl").value::<i64>()));
        assert!(case.holder.send("is-held").value::<bool>());
        assert_eq!(case.holder.send("hold-count").value::<u32>(), 1);
    });
}

#[test]
fn each_language_keeps_the_other_out() {
    Scene::new().each_case(&KINDS, |case| {
        let (holder, rival) = (&case.holder, &case.rival);
        holder.lock(WATCHDOG);
        let before = case.hashes();
        assert!(!rival.try_lock());
        assert!(!rival.begin(300, WATCHDOG).value::<bool>());
        assert_eq!(rival.send("unlock").error_class(), "not-held");
        if case.is_reentrant() {
            assert!(holder.try_lock());
            holder.unlock();
            assert!(!rival.try_lock());
        } else if holder.kind == case.kind {
            assert_eq!(holder.begin(0, WATCHDOG).error_class(), "other");
        }
        assert_eq!(case.hashes(), before);

        holder.unlock();
        rival.lock(WATCHDOG);
        assert!(case.is_held_by(rival));
        assert!(!holder.try_lock());
        rival.unlock();
        assert!(case.is_free());
    });
}

#[test]
fn kinds_with_the_plain_layout_exclude_each_other() {
    let kinds = ["lock", "fenced", "fair", "spin", "non-reentrant", "multi"];
    Scene::new().each_case(&kinds, |case| {
        case.holder.lock(WATCHDOG);
        for kind in kinds {
            assert!(!Actor::new(case.rival.peer, kind, &case.keys[0]).try_lock(), "{kind} got in");
        }
    });
}

#[test]
fn a_counter_shared_under_the_lock_is_exact() {
    let (redis, counter) = (Server::start(), tempfile::NamedTempFile::new().unwrap());
    let peers = [Language::Java, Language::Rust]
        .map(|language| Peer::builder(language).env("PEER_COUNTER", counter.path()).start(&redis.yaml()));
    for kind in KINDS.into_iter().filter(|&kind| kind != "read") {
        fs::write(&counter, "0".repeat(20)).unwrap();
        let name = if kind == "multi" { "first,second" } else { kind };
        let churns = peers.each_ref().map(|peer| {
            let actor = Actor::new(peer, kind, name);
            peer.send(actor.owner, &["churn", actor.kind, name, "4", "1500", "count"])
        });
        let [java, rust] = churns.map(|churn| churn.value::<u64>());
        assert!(java > 0 && rust > 0, "{kind}: Java made {java} cycles and Rust {rust}");
        assert_eq!(fs::read_to_string(&counter).unwrap(), format!("{:020}", java + rust), "{kind}");
        assert!(name.split(',').all(|key| !redis.exists(key)), "{kind} is still held");
    }
}
