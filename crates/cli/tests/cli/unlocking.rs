//! `unlock`, with and without a terminal.

use std::fs::File;
use std::io::Write;

use redisson_lock_tests::{Raw, Server};

use crate::invoke::{OWNER, Rlock, Running};

#[test]
fn it_needs_consent_and_removes_only_the_hold_that_it_showed() {
    let server = Server::start();
    let rlock = Rlock::on(&server.yaml());
    server.run(&["HSET", "job", OWNER, "1"]);
    rlock.expect(1, &["unlock", "job"]).says("--yes");
    let answer = |meanwhile: &dyn Fn(), answer: &str| {
        let terminal = nix::pty::openpty(None, None).unwrap();
        let asking = Running::start(rlock.command(&["unlock", "job"]).stdin(terminal.slave));
        asking.awaits("[y/N]");
        meanwhile();
        let mut keyboard = File::from(terminal.master);
        keyboard.write_all(answer.as_bytes()).unwrap();
        (asking, keyboard)
    };
    for refusal in ["n\n", "\n", "\x04"] {
        let (asking, _keyboard) = answer(&|| (), refusal);
        asking.expect(1).says(OWNER).says("left locked");
    }
    let successor = format!("{OWNER}1");
    let change_hands = || {
        server.run(&["DEL", "job"]);
        server.run(&["HSET", "job", &successor, "1"]);
    };
    let (asking, _keyboard) = answer(&change_hands, "y\n");
    asking.expect(1).says("another holder");
    assert!(server.hash("job").contains_key(&successor));

    let (asking, _keyboard) = answer(&|| (), "Yes\n");
    asking.expect(0).says("Unlocked");
    assert!(!server.exists("job"));
    assert_eq!(rlock.expect(0, &["unlock", "job", "--json"]).json()[0]["unlocked"], false);
}

#[test]
fn it_refuses_what_is_not_a_lock() {
    let server = Server::start();
    let rlock = Rlock::on(&server.yaml());
    server.run(&["HSET", "cart", "sku:12", "3"]);
    server.run(&["PEXPIRE", "cart", "600000"]);
    server.run(&["RPUSH", "list", "x"]);
    server.run(&["SET", "token", "abc"]);
    server.run(&["SET", "page", &"x".repeat(2000)]);
    server.run(&["SET", "redisson_lock_token:{job}", "5"]);
    let before = server.keys();
    for name in &before {
        rlock.expect(1, &["unlock", name, "--yes"]).says("not a lock");
        if name != "token" {
            rlock.expect(1, &["unlock", name, "--yes", "--kind", "token"]).says("not a");
        }
    }
    assert_eq!(server.keys(), before);
    let done = rlock.expect(0, &["unlock", "token", "--yes", "--kind", "token", "--json"]).json().remove(0);
    assert_eq!((&done["unlocked"], &done["before"]["holders"][0]["owner"]), (&true.into(), &"abc".into()));
    assert!(!server.exists("token"));
}

#[test]
fn it_works_for_a_user_who_may_touch_only_the_locks_own_key() {
    let server = Server::start();
    server.run(&["ACL", "SETUSER", "app", "on", ">pw", "~app:*", "+@all"]);
    server.run(&["HSET", "app:job", OWNER, "1"]);
    let rlock = Rlock::on(&server.yaml().section("username", "app").section("password", "pw"));
    rlock.expect(0, &["unlock", "app:job", "--yes"]).says("Unknown");
    assert!(!server.exists("app:job"));
}
