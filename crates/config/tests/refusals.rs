//! What is refused, and what an error may show.

use redisson_lock_config::Config;

const SINGLE: &str = "singleServerConfig:\n  address: redis://db.test:7001\n";

#[track_caller]
fn refused(text: &str, cause: &str) {
    let error = Config::from_yaml(text).unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn what_could_change_the_key_server_or_timeout_is_refused() {
    for (rest, cause) in [
        ("lockWatchdogTimeout: 45", "is in milliseconds"),
        ("lockWatchdogTimeout: 0", "milliseconds"),
        ("lockWatchdogTimeout: 45s", "milliseconds"),
        ("lock-watchdog-timeout: 5000", "did you mean `lockWatchdogTimeout`"),
        ("watchdogTimeout: 5000", "did you mean `lockWatchdogTimeout`"),
        ("  lockWatchdogTimeout: 5000", "belongs at the top level"),
        ("codec:\n  lockWatchdogTimeout: 5000", "no effect inside `codec`"),
        ("database: 1", "belongs inside"),
        ("  databse: 1", "did you mean `database`"),
        ("  db: 1", "did you mean `database`"),
        ("  database: 010", "octal"),
        ("  database: -1", "`database` must be a whole number"),
        ("  masterName: m", "belongs in `sentinelServersConfig`"),
        ("clusterServersConfig: {}", "both present"),
        ("proxyServersConfig: {}", "not supported"),
        ("nameMapper: !<my.PrefixNameMapper> {prefix: a}", "changes the key"),
        ("nameMapper: !<my.Mapper>", "changes the key"),
        ("nameMapper: {prefix: a}", "needs a class"),
        ("nameMapper: !<org.redisson.config.PrefixNameMapper> {}", "`prefix` is missing"),
        ("commandMapper: !<my.Mapper> {}", "renamed commands"),
        ("  password: ${NEVER_SET}", "`password` needs the variable `NEVER_SET`"),
        ("  database: ${NEVER_SET:1}", "Spring's form"),
        ("  password: a\u{fffd}", "not UTF-8"),
        ("  password: !abc", "quotes"),
        ("  password: &abc", "quotes"),
        ("sslTruststore: classpath:a.jks", "local path"),
        ("\"transportMode\":\"NIO\"", "a space after"),
        ("```", "Markdown fence"),
        ("  database:\u{a0}1\n  timeout: 1", "no-break spaces"),
        ("// note\nthreads: 1", "not //"),
        ("---\nthreads: 1", "several YAML documents"),
        ("\0  database: 1", "NUL"),
    ] {
        refused(&format!("{SINGLE}{rest}"), cause);
    }
    refused("# nothing", "empty");
    refused("singleServerConfig: {database: 1}", "`address` is missing");
    refused("singleServerConfig: {address: 'redis://h'}", "needs a port");
    refused("clusterServersConfig: {nodeAddresses: ['redis://h:1'], natMapper: !<my.Nat> {}}", "changes the server");
}

#[test]
fn a_spring_file_must_leave_no_doubt() {
    let block = "spring.redis.redisson.config: \"singleServerConfig: {address: 'redis://h:1'}\"\n";
    refused(&format!("{block}---\n{block}"), "profile");
    refused(&format!("{block}spring.config.activate.on-profile: dev"), "profile");
    refused(&block.replace("//h", "//${NEVER_SET:-h}"), "needs the variable `NEVER_SET`");
    refused("spring.redis.redisson.file: classpath:r.yaml", "names another file");
    refused("spring.redis.redisson.config: {threads: 1}", "block of text");
    refused("spring: {redis: {host: h}}", "is missing");
}

#[test]
fn limits_hold() {
    refused(&"#".repeat((1 << 20) + 1), "1 MiB");
    for opener in ["[", "{a: ", "- "] {
        refused(&opener.repeat(100_000), "32 levels");
    }
    let chain = |links: usize, next: fn(usize) -> String| -> String {
        (0..links).fold("a0: &a0 x\n".to_owned(), |text, n| format!("{text}a{0}: &a{0} {1}\n", n + 1, next(n)))
    };
    refused(&chain(30, |n| format!("[*a{n}, *a{n}]")), "2 MiB");
    refused(&chain(100, |n| format!("[*a{n}]")), "32 levels");
    refused("a: &a [*a]", "refers to itself");
    refused(&(0..300).map(|n| format!("key{n}: 1\n")).collect::<String>(), "256 keys");
}

#[test]
fn a_file_error_names_the_file() {
    let error = Config::from_file("absent.yaml").unwrap_err().to_string();
    assert!(error.starts_with("absent.yaml: can't be read"), "{error}");
}

#[test]
fn a_url_that_leaves_doubt_is_refused() {
    for url in ["h:1", "http://h", "redis://h/x", "redis://h/1?db=2", "redis://h?dbs=1", "redis://h?timeout=1s"] {
        assert!(Config::from_url(url).is_err(), "{url}");
    }
}

/// Adds each punctuation mark, and drops each byte, at every place in texts that hold passwords.
#[test]
fn no_slip_of_punctuation_shows_a_password() {
    const SECRET: &str = "qzqzqzqz";
    let texts = [
        format!("{SINGLE}  password: {SECRET}\n"),
        format!("singleServerConfig: {{password: {SECRET}, address: 'redis://h:1'}}"),
        format!("{SINGLE}sslKeystore: k\nsslKeystorePassword: ${{NEVER_SET:-{SECRET}}}"),
        format!("singleServerConfig:\n  address: redis://u:{SECRET}@h:1"),
        format!("redis://u:{SECRET}@h:1/2"),
    ];
    for text in texts {
        let read = if text.starts_with("redis:") { Config::from_url } else { Config::from_yaml };
        for at in 0..text.len() {
            let (head, tail) = text.split_at(at);
            let added = " \n:,#@/?&*!%'\"[{}".chars().map(|mark| format!("{head}{mark}{tail}"));
            for slipped in added.chain([format!("{head}{}", &tail[1..])]) {
                let shown = format!("{:?}", read(&slipped));
                assert!(!shown.contains("qz"), "{slipped}\n{shown}");
            }
        }
    }
}
