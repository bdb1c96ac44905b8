//! The fair lock's one queue.

use redisson_lock_tests::{Pending, Raw, Server, eventually};

use crate::case::{Actor, FOREVER, Scene, TEN_MINUTES, WATCHDOG};

fn queue(redis: &Server, name: &str) -> Vec<String> {
    redis.query(&["LRANGE", &format!("redisson_lock_queue:{{{name}}}"), "0", "-1"])
}

/// Starts to wait, and returns once the actor is last in the queue.
fn join(redis: &Server, actor: &Actor<'_>) -> Pending {
    let ahead = queue(redis, &actor.name).len();
    let pending = actor.begin(FOREVER, WATCHDOG);
    eventually("the waiter queues", || queue(redis, &actor.name).len() > ahead);
    assert!(queue(redis, &actor.name)[ahead].starts_with(actor.peer.id()));
    pending
}

#[test]
fn waiters_of_both_languages_are_served_in_arrival_order() {
    Scene::new().each_case(&["fair", "non-reentrant-fair"], |case| {
        let (this, other) = (case.holder.peer, case.rival.peer);
        case.holder.lock(TEN_MINUTES);
        let actors = [other, this, this, other, other, this, other].map(|it| Actor::new(it, case.kind, &case.stem));
        let waiters = actors.each_ref().map(|actor| join(case.redis, actor));
        case.holder.unlock();
        for (turn, actor) in actors.iter().enumerate() {
            assert!(waiters[turn].value::<bool>());
            assert!(!waiters[turn + 1..].iter().any(Pending::is_done), "someone overtook waiter {turn}");
            assert_eq!(queue(case.redis, &case.stem).len(), actors.len() - turn - 1);
            actor.unlock();
        }
        assert!(case.is_free() && !case.redis.exists(&format!("redisson_lock_timeout:{{{}}}", case.stem)));
    });
}

#[test]
fn a_newcomer_does_not_overtake_the_other_languages_waiter() {
    let scene = Scene::new();
    for (holder, rival) in scene.both_ways() {
        let case = scene.case("fair", holder, rival);
        case.holder.lock(TEN_MINUTES);
        let waiter = join(case.redis, &case.rival);
        rival.pause();
        case.holder.unlock();
        assert!(!case.holder.try_lock() && case.is_free());
        rival.resume();
        assert!(waiter.value::<bool>());
    }
}

#[test]
fn a_rust_waiter_that_gives_up_holds_no_java_waiter_up() {
    let scene = Scene::new();
    let case = scene.case("fair", &scene.java, &scene.rust);
    case.holder.lock(TEN_MINUTES);
    let cancelled = join(case.redis, &case.rival);
    let java = Actor::new(&scene.java, "fair", &case.stem);
    let waiter = join(case.redis, &java);
    assert!(!Actor::new(&scene.rust, "fair", &case.stem).begin(500, WATCHDOG).value::<bool>());
    scene.rust.request(case.rival.owner, &["cancel"]).unwrap();
    assert_eq!(cancelled.error_class(), "cancelled");
    eventually(
        "only Java is queued",
        || matches!(&queue(case.redis, &case.stem)[..], [it] if it.starts_with(scene.java.id())),
    );
    case.holder.unlock();
    assert!(waiter.value::<bool>());
}
