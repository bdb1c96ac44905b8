//! A program that ends with locks held leaves none behind.
//!
//! It has no harness, because only a real `main` ends as a program does. It runs itself as that program.

use std::env;
use std::process::Command;
use std::time::Duration;

use redisson_lock::{Client, Config, Guard, blocking};
use redisson_lock_tests::{Link, Raw, Server};
use tokio::runtime::Builder;

const URL: &str = "EXIT_TEST_URL";
const CASE: &str = "EXIT_TEST_CASE";

type Program = fn(Config);

/// Each takes one lock, and ends in its own way.
const CASES: [(&str, Program); 8] = [
    ("a guard in main", |config| on_workers(async { drop(hold(config).await) })),
    ("a guard in main, on one thread", |config| on_one_thread(async { drop(hold(config).await) })),
    ("a guard that outlives its runtime", |config| drop(on_workers(hold(config)))),
    ("a guard in a task", |config| on_workers(hold_in_a_task(config))),
    ("a guard in a task, on one thread", |config| on_one_thread(hold_in_a_task(config))),
    ("a guard in a task, with dedicated_io", |config| {
        on_workers(hold_in_a_task(config.into_builder().dedicated_io(true).build().unwrap()));
    }),
    ("a blocking guard", |config| drop(blocking::Client::connect(config).unwrap().get_lock("job").lock().unwrap())),
    ("a panic", |config| {
        on_workers(async {
            let _guard = hold(config).await;
            panic!("on purpose");
        });
    }),
];

fn on_workers<F: Future>(work: F) -> F::Output {
    Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap().block_on(work)
}

fn on_one_thread<F: Future>(work: F) -> F::Output {
    Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

async fn hold(config: Config) -> Guard {
    Client::connect(config).await.unwrap().get_lock("job").lease(Duration::from_secs(600)).lock().await.unwrap()
}

async fn hold_in_a_task(config: Config) {
    let guard = hold(config).await;
    tokio::spawn(guard.scope(std::future::pending::<()>()));
}

fn main() {
    if let (Ok(url), Ok(case)) = (env::var(URL), env::var(CASE)) {
        let (_, program) = CASES.iter().find(|(name, _)| *name == case).unwrap();
        return program(Config::from_url(&url).unwrap());
    }
    let server = Server::start();
    let link = Link::to(&server);
    // Connecting then takes longer than exiting.
    link.delay(Duration::from_millis(10));
    for (case, _) in CASES {
        server.run(&["CONFIG", "RESETSTAT"]);
        let ended = Command::new(env::current_exe().unwrap()).env(URL, link.url()).env(CASE, case).output().unwrap();
        assert_eq!(ended.status.success(), case != "a panic", "{case}: {}", String::from_utf8_lossy(&ended.stderr));
        assert!(server.info("cmdstat_hset").is_some(), "{case} took no lock");
        assert!(!server.exists("job"), "{case} left its lock behind");
        println!("{case} ... ok");
    }
}
