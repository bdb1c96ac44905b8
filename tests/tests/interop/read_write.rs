//! Readers and writers of both languages.

use std::time::Duration;

use redisson_lock_tests::{Language, Peer, Raw, Server, eventually, throughout};

use crate::case::{Actor, FOREVER, SHORT_WATCHDOG, Scene, TEN_MINUTES, WATCHDOG};

#[test]
fn readers_share_and_a_writer_waits_for_the_last() {
    Scene::new().each_case(&["read"], |case| {
        let peers = [case.holder.peer, case.rival.peer, case.holder.peer, case.rival.peer];
        let readers = peers.map(|peer| Actor::new(peer, "read", &case.stem));
        assert!(readers.iter().all(Actor::try_lock));
        let writer = Actor::new(case.holder.peer, "write", &case.stem);
        for (gone, reader) in readers.iter().enumerate() {
            assert_eq!(case.hashes()[0].len(), 1 + readers.len() - gone);
            assert!(!writer.try_lock() && !case.rival.try_lock());
            reader.unlock();
        }
        assert!(case.is_free() && writer.try_lock());
    });
}

#[test]
fn a_write_release_admits_every_waiting_reader() {
    Scene::new().each_case(&["write"], |case| {
        case.holder.lock(TEN_MINUTES);
        let readers = [(); 3].map(|()| Actor::new(case.rival.peer, "read", &case.stem));
        let waiters = readers.each_ref().map(|reader| reader.begin(FOREVER, WATCHDOG));
        eventually("readers listen", || case.redis.subscribers(&format!("redisson_rwlock:{{{}}}", case.stem)) > 0);
        readers.iter().filter(|reader| !reader.is_rust()).for_each(Actor::await_sleep);
        assert!(!waiters.iter().any(|waiter| waiter.is_done()));
        case.holder.unlock();
        assert!(waiters.iter().all(|waiter| waiter.value::<bool>()));
    });
}

#[test]
fn a_writer_downgrades_without_letting_a_writer_in() {
    Scene::new().each_case(&["write"], |case| {
        let (own_read, reader) = (case.holder.on("read"), Actor::new(case.rival.peer, "read", &case.stem));
        case.holder.lock(WATCHDOG);
        assert!(own_read.try_lock());
        assert!(!reader.try_lock());
        case.holder.unlock();
        assert_eq!(case.hashes()[0]["mode"], "read");
        assert!(!case.rival.try_lock());

        assert!(reader.try_lock());
        reader.unlock();
        assert!(case.is_held_by(&own_read), "the other language's release removed the downgraded hold");
        own_read.unlock();
        assert!(case.is_free());
    });
}

#[test]
fn a_renewed_reader_outlives_the_other_languages_read_releases() {
    let scene = Scene::with_short_watchdog();
    scene.each_case(&["read"], |case| {
        case.holder.lock(WATCHDOG);
        let visitor = case.rival.on("read");
        throughout(Duration::from_millis(2 * SHORT_WATCHDOG), "the reader keeps its hold", || {
            visitor.lock(TEN_MINUTES);
            visitor.unlock();
            case.is_held_by(&case.holder)
        });
        case.holder.unlock();
        eventually("the lock is free", || case.is_free());
    });
    assert!(scene.rust.events().is_empty(), "{:?}", scene.rust.events());
}

#[test]
fn rust_does_not_enter_javas_plain_lock_of_the_same_name() {
    let scene = Scene::new();
    let case = scene.case("lock", &scene.java, &scene.rust);
    case.holder.lock(WATCHDOG);
    let before = case.hashes();
    assert!(!case.rival.on("read").try_lock() && !case.rival.on("write").try_lock());
    assert_eq!(case.hashes(), before);
}

/// Redisson 3.44 to 3.52 renews the lock but not every reader's own key, so a live reader looks dead.
#[test]
fn a_java_3_52_readers_lock_survives_a_rust_release() {
    let redis = Server::start();
    let yaml = redis.yaml().top("lockWatchdogTimeout", SHORT_WATCHDOG);
    let (java, rust) = (Peer::builder(Language::Java).redisson("3.52.0").start(&yaml), Peer::rust(&yaml));
    let names = ["first", "second"];
    names.iter().for_each(|name| Actor::new(&java, "read", name).lock(WATCHDOG));
    let has_reader_key = |name| redis.keys().iter().any(|key| key.starts_with(&format!("{{{name}}}:{}", java.id())));
    eventually("a Java reader lacks its key", || !names.into_iter().all(has_reader_key));

    let javas_holds = names.map(|name| redis.hash(name));
    assert!(javas_holds.iter().all(|hash| hash.len() == 2), "{javas_holds:?}");
    for name in names {
        let reader = Actor::new(&rust, "read", name);
        assert!(reader.try_lock());
        reader.unlock();
    }
    let writers = names.map(|name| Actor::new(&rust, "write", name).begin(FOREVER, WATCHDOG));
    throughout(Duration::from_millis(2 * SHORT_WATCHDOG), "Java keeps its read locks", || {
        names.map(|name| redis.hash(name)) == javas_holds && !writers.iter().any(|writer| writer.is_done())
    });
    java.kill();
    assert!(writers.iter().all(|writer| writer.value::<bool>()));
}
