//! Arguments, variables and secrets.

use redisson_lock_tests::{Link, Raw, Server};

use crate::invoke::{OWNER, Rlock, Running, bare};

#[test]
fn there_is_no_default_server_and_bad_arguments_are_named() {
    for (args, message) in [
        (&["list"][..], "no server is set"),
        (&["run", "job", "--", "true"], "no server is set"),
        (&["list", "--config", "missing.yaml"], "missing.yaml"),
        (&["--config", "a.yaml", "list", "--url", "b"], "both set"),
        (&["list", "--kind", "token"], "<PATTERN>"),
        (&["show", ""], "<NAME>"),
        (&["run", "job", "--wait", "5", "--", "true"], "unit"),
        (&["run", "job", "--lease", "0s", "--", "true"], "1ms"),
        (&["run", "job", "--min-hold", "9000years", "--", "true"], "366 days"),
    ] {
        Running::start(&mut bare(args)).expect(2).says(message);
    }
    Running::start(&mut bare(&["completions", "bash"])).expect(0).says("--min-hold");
}

#[test]
fn options_go_on_either_side_and_no_output_has_the_password() {
    let server = Server::with_args(&["--requirepass", "hunter2"]);
    server.run(&["HSET", "job", OWNER, "1"]);
    let (url, wrong) = (server.url(), server.url().replace("hunter2", "hunter22"));
    let run = |code, args: &[&str]| {
        let done = Running::start(bare(args).env("RLOCK_URL", &wrong)).expect(code);
        done.omits("hunter2");
        done
    };
    assert_eq!(run(0, &["--json", "--url", &url, "list"]).json(), run(0, &["list", "--url", &url, "--json"]).json());
    run(0, &["doctor", "--url", &url]).says("password");
    run(0, &["--help"]).says("RLOCK_URL");
    run(1, &["list"]).says("WRONGPASS");
    run(1, &["doctor", "--json"]).says("WRONGPASS");
    run(2, &[&url, "list"]).says("--url");
    run(2, &["show", "job", &url]).says("--url");
    run(2, &["list", "--config", &url]).says("--url");
}

#[test]
fn an_unreachable_server_has_its_own_code() {
    let server = Server::start();
    let link = Link::to(&server);
    link.outage();
    let rlock = Rlock::on(&link.yaml());
    for args in [&["list"][..], &["doctor"], &["unlock", "job", "-y"], &["run", "job", "--", "echo", "started"]] {
        rlock.expect(69, args).says("cannot connect").omits("started");
    }
    rlock.expect(69, &["show", "job", "--json"]).says("\"code\":69");
}

#[test]
fn names_and_patterns_pass_through_the_name_mapper() {
    let server = Server::start();
    server.run(&["HSET", "a[1]:job", OWNER, "1"]);
    server.run(&["HSET", "a1:job", OWNER, "1"]);
    let rlock =
        Rlock::on(&server.yaml().top("nameMapper", "!<org.redisson.config.PrefixNameMapper> {prefix: 'a[1]:'}"));
    for args in [&["list"][..], &["list", "j*"], &["list", "a[1]:*"], &["show", "job"]] {
        rlock.expect(0, args).says("a[1]:job").says(OWNER).omits("a1:job");
    }
}
