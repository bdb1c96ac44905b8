//! Fencing tokens.

use redisson_lock_tests::Raw;

use crate::case::{Actor, Scene, WATCHDOG};

#[test]
fn tokens_rise_across_languages() {
    let scene = Scene::new();
    let [java, rust] = [&scene.java, &scene.rust].map(|peer| Actor::new(peer, "fenced", "ledger"));
    let mut issued = 0;
    for (holder, rival) in [(&rust, &java), (&java, &rust), (&java, &rust), (&rust, &java), (&rust, &java)] {
        holder.lock(WATCHDOG);
        assert!(!rival.try_lock());
        // A Redisson without fenced locks takes a plain one, which draws no token.
        issued += u64::from(holder.kind == "fenced");
        for actor in [holder, rival].into_iter().filter(|actor| actor.kind == "fenced") {
            assert_eq!(actor.send("token").value::<u64>(), issued);
        }
        holder.unlock();
    }

    rust.lock(WATCHDOG);
    assert!(java.send("force-unlock").value::<bool>());
    let successor = Actor::new(&scene.rust, "fenced", "ledger");
    successor.lock(WATCHDOG);
    successor.lock(WATCHDOG);
    assert_eq!(successor.send("token").value::<u64>(), issued + 2, "a force unlock or a re-entry changed the count");
    assert_eq!(scene.redis.pttl("redisson_lock_token:{ledger}"), -1);
}
