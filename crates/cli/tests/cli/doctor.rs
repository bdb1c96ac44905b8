//! `doctor`.

use redisson_lock_tests::{Raw, Replicated, Server, eventually};

use crate::invoke::{Rlock, Running};

/// The checks that did not pass, each with its level. Every one must say what to do.
fn complaints(done: &Running) -> Vec<String> {
    let report = done.json().remove(0);
    let findings = report["subjects"].as_array().unwrap().iter().flat_map(|each| each["findings"].as_array().unwrap());
    let complaints = findings.filter(|finding| finding["level"] != "ok");
    let complaints = complaints.inspect(|finding| assert!(finding["advice"].is_string()));
    complaints.map(|finding| format!("{} {}", finding["check"], finding["level"]).replace('"', "")).collect()
}

#[test]
fn it_finds_eviction_slow_scripts_and_missing_rights() {
    let server = Server::with_args(&["--slowlog-log-slower-than", "-1"]);
    let rlock = Rlock::on(&server.yaml().section("connectionPoolSize", 8).top("lockWatchdogTimeout", 45_000));
    let healthy = rlock.expect(0, &["doctor", "--json"]);
    assert_eq!(complaints(healthy.says("singleServerConfig.connectionPoolSize").says("45s")), [""; 0]);
    assert_eq!(server.keys(), [""; 0]);

    server.run(&["ACL", "SETUSER", "app", "on", ">pw", "~app:*", "resetchannels", "+@all", "-wait"]);
    let limited = Rlock::on(&server.yaml().section("username", "app").section("password", "pw"));
    assert_eq!(
        complaints(&limited.expect(3, &["doctor", "--json"])),
        ["wait warning", "lock problem", "pubsub problem"]
    );
    server.run(&["ACL", "SETUSER", "app", "&redisson_*app:*", "+wait"]);
    assert_eq!(complaints(&limited.expect(0, &["doctor", "--json", "--prefix", "app:"])), [""; 0]);

    for [name, value] in [["maxmemory", "1gb"], ["maxmemory-policy", "volatile-ttl"], ["slowlog-log-slower-than", "0"]]
    {
        server.run(&["CONFIG", "SET", name, value]);
    }
    let spin = "local function now() local t = redis.call('time') return t[1] + t[2] / 1e6 end \
        local start = now() repeat until now() > start + 0.15";
    server.run(&["EVAL", spin, "0", "card-number"]);
    let sick = rlock.expect(3, &["doctor", "--json"]);
    assert_eq!(complaints(sick.omits("card-number")), ["eviction problem", "scripts warning"]);
}

#[test]
fn it_finds_a_replica_in_the_masters_place_and_one_that_is_silent() {
    let group = Replicated::start(1);
    let replica = group.replicas()[0];
    Rlock::on(&replica.yaml().section("timeout", 1000)).expect(3, &["doctor"]).says("this server is a replica");
    replica.freeze();
    let rlock = Rlock::on(&group.yaml());
    let lag = || group.master().info("slave0")?.rsplit_once("lag=")?.1.parse::<u32>().ok();
    eventually("the replica lags", || lag() > Some(2));
    rlock.expect(3, &["doctor"]).says("1 replica, 0 keeping up");
}
