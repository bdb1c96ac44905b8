//! Locks over several names or several servers.

use std::collections::BTreeSet;
use std::fs;

use redisson_lock_tests::{Language, Peer, Raw, Server, eventually};

use crate::case::{Actor, Scene, WATCHDOG};

#[test]
fn a_refused_multi_lock_keeps_no_member() {
    let scene = Scene::new();
    scene.each_case(&["multi"], |case| {
        for (busy, free) in [(0, 1), (1, 0)] {
            let blocker = Actor::new(case.holder.peer, "lock", &case.keys[busy]);
            blocker.lock(WATCHDOG);
            assert!(!case.rival.try_lock());
            assert!(!case.rival.begin(300, WATCHDOG).value::<bool>());
            eventually("the free member is given back", || !case.redis.exists(&case.keys[free]));
            blocker.unlock();
        }
    });
}

#[test]
fn transfers_in_opposite_directions_all_finish() {
    let (redis, counter) = (Server::start(), tempfile::NamedTempFile::new().unwrap());
    let [java, rust] = [Language::Java, Language::Rust]
        .map(|language| Peer::builder(language).env("PEER_COUNTER", counter.path()).start(&redis.yaml()));
    // Java takes members in the order given, so with "b,a" it takes them in the opposite order to Rust.
    for javas_order in ["a,b", "b,a"] {
        fs::write(&counter, "0".repeat(20)).unwrap();
        let transfers = [(&java, javas_order), (&rust, "a,b"), (&rust, "b,a"), (&rust, "a,a")];
        let churns = transfers.map(|(peer, names)| {
            peer.send(Actor::new(peer, "multi", names).owner, &["churn", "multi", names, "1", "2000", "count"])
        });
        let cycles = churns.map(|churn| churn.value::<u64>());
        assert!(!cycles.contains(&0), "{cycles:?}");
        assert_eq!(fs::read_to_string(&counter).unwrap(), format!("{:020}", cycles.iter().sum::<u64>()));
        assert!(!redis.exists("a") && !redis.exists("b"));
    }
}

#[test]
fn a_redlock_excludes_the_other_languages() {
    let servers = [(); 5].map(|()| Server::start());
    let yamls = servers.each_ref().map(Server::yaml);
    let [java, rust] = [Language::Java, Language::Rust].map(|language| Peer::builder(language).start_on_all(&yamls));
    let fields = |name: &str| servers.iter().flat_map(|server| server.hash(name).into_keys()).collect::<BTreeSet<_>>();
    for (holder, rival) in [(&java, &rust), (&rust, &java)] {
        // With two members taken by someone else, the holder's three are a bare majority.
        for taken in [0, 2] {
            let name = format!("{:?}-{taken}", holder.language());
            let [holder, rival] = [holder, rival].map(|peer| Actor::new(peer, "redlock", &name));
            servers[..taken].iter().for_each(|server| server.run(&["HSET", &name, "someone:1", "1"]));
            assert!(holder.try_lock());
            servers[..taken].iter().for_each(|server| server.run(&["DEL", &name]));
            let holders = fields(&name);
            assert!(holders.len() >= 3);

            assert!(!rival.try_lock());
            assert!(!rival.begin(500, WATCHDOG).value::<bool>());
            eventually("the rival gives its minority back", || fields(&name).is_subset(&holders));
            holder.unlock();
            rival.lock(WATCHDOG);
            assert!(fields(&name).difference(&holders).count() >= 3 && !holder.try_lock());
        }
    }
}
