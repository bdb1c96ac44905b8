//! An axum service (`service.rs`) and a Java process (`Seller.java`) sell the same stock. This file plays the
//! customers and checks the counts.

mod service;

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use redisson_lock::{Config, blocking};
use redisson_lock_guide::{Actor, Timeline, arguments};
use redisson_lock_tests::{Raw, Server, eventually, setup};
use rustix::process::Signal;

use service::{SEGMENTS, WORK};

const STOCK: usize = 240;
/// For each language. Together they want more than there is, and neither can take it all.
const ORDERS: usize = STOCK * 2 / 3;
const CUSTOMERS: usize = 8;

fn main() -> Result<()> {
    if let [yaml, stock] = arguments()[..] {
        return service::run(yaml, stock);
    }
    setup::prepare()?;
    let redis = Server::start();
    let yaml = redis.yaml().file();
    let yaml = yaml.path().to_str().context("the path is not UTF-8")?;
    let timeline = Timeline::begin(&format!("{STOCK} items, and {ORDERS} orders each for Rust and Java"));
    let service = timeline.actor("rust", &[yaml, &redis.url()])?;
    let sale = Sale { timeline, redis: &redis, yaml, url: service.says("listens on")? };

    sale.sell_out("one lock", "/buy", &["lamps".to_owned()])?;
    sale.sell_out(&format!("{SEGMENTS} segments"), "/buy-segmented", &service::desk_keys())?;
    sale.show_metrics()?;
    sale.shut_down_mid_request(service)
}

struct Sale<'a> {
    timeline: Timeline,
    redis: &'a Server,
    yaml: &'a str,
    url: String,
}

impl Sale<'_> {
    fn sell_out(&self, title: &str, path: &str, keys: &[String]) -> Result<()> {
        keys.iter().for_each(|key| self.redis.run(&["SET", key, &(STOCK / keys.len()).to_string()]));
        let mut java = self.java_seller(keys)?;
        let (start, orders) = (Instant::now(), AtomicUsize::new(0));
        java.cue()?;
        let customer = || {
            let mine = std::iter::from_fn(|| (orders.fetch_add(1, Ordering::Relaxed) < ORDERS).then(|| self.buy(path)));
            mine.map(|sold| sold.map(usize::from)).sum::<Result<usize>>()
        };
        let by_rust = thread::scope(|scope| {
            let customers = [(); CUSTOMERS].map(|()| scope.spawn(customer));
            customers.into_iter().map(|customer| customer.join().expect("no customer panics")).sum::<Result<usize>>()
        })?;
        self.timeline.note("rust", &format!("sold {by_rust}"));
        let by_java: usize = java.says("sold")?.parse()?;
        let (sold, took) = (by_rust + by_java, start.elapsed().as_secs_f64());
        java.finish()?;

        let left: usize = keys.iter().map(|key| self.redis.query::<usize>(&["GET", key])).sum();
        let rate = sold as f64 / took;
        self.timeline.note("result", &format!("{title}: {sold} sold, {left} left, {rate:.0} sales a second"));
        ensure!(sold == STOCK && left == 0, "exactly {STOCK} should have been sold");
        Ok(())
    }

    fn java_seller(&self, keys: &[String]) -> Result<Actor> {
        let peer = setup::java_peer(&setup::redisson_version())?;
        let mut command = Command::new(peer.java);
        // A run this short is over before the optimizing compiler pays off.
        command.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]);
        command.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=error").arg("-cp").arg(peer.class_path);
        command.args(["Seller", self.yaml]).args([CUSTOMERS, ORDERS].map(|number| number.to_string()));
        let java = self.timeline.start("java", command.arg(WORK.as_millis().to_string()).args(keys))?;
        java.says("is ready")?;
        Ok(java)
    }

    fn buy(&self, path: &str) -> Result<bool> {
        let response = minreq::post(format!("{}{path}", self.url)).send()?;
        match response.status_code {
            200 => Ok(true),
            410 => Ok(false),
            status => bail!("the service answered {status}: {}", response.as_str()?),
        }
    }

    fn metric(&self, name: &str) -> Result<Vec<String>> {
        let page = minreq::get(format!("{}/metrics", self.url)).send()?;
        Ok(page.as_str()?.lines().filter(|line| line.starts_with(name)).map(str::to_owned).collect())
    }

    fn show_metrics(&self) -> Result<()> {
        let lines = self.metric("redisson_lock_acquisitions_total")?;
        lines.iter().for_each(|line| self.timeline.note("/metrics", line));
        let expected = format!(r#"{{group="lamps",outcome="acquired"}} {ORDERS}"#);
        ensure!(lines.iter().any(|line| line.ends_with(&expected)), "no metric ends with {expected}");
        Ok(())
    }

    /// A request that is waiting for its lock when SIGTERM comes is still served.
    fn shut_down_mid_request(&self, mut service: Actor) -> Result<()> {
        self.redis.run(&["SET", "lamps", "1"]);
        let guard = blocking::Client::connect(Config::from_file(self.yaml)?)?.get_lock("lock:lamps").lock()?;
        let sold = thread::scope(|scope| {
            let request = scope.spawn(|| self.buy("/buy"));
            let waits = |line: &String| line.contains("lamps") && line.ends_with(" 1");
            eventually("the request waits", || {
                self.metric("redisson_lock_waiters").is_ok_and(|it| it.iter().any(waits))
            });
            service.process.signal(Signal::TERM);
            service.says("gets SIGTERM")?;
            guard.unlock()?;
            request.join().expect("no customer panics")
        })?;
        service.finish()?;
        ensure!(sold, "the last request was not served");
        ensure!(!self.redis.keys().iter().any(|key| key.starts_with("lock:")), "a lock was left behind");
        self.timeline.note("result", "the waiting request was served, and no lock is left");
        Ok(())
    }
}
