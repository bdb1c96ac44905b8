//! Every metric, and the fields of the logs. The recorder and the subscriber are global, so each test has its own
//! group, keys and server.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::sync::LazyLock;
use std::time::Duration;

use metrics_util::debugging::{DebugValue, DebuggingRecorder, Snapshotter};
use parking_lot::Mutex;
use redisson_lock::{Attempt, Client, Config, Error, Loss};
use redisson_lock_tests::{Link, Raw, Sentinel, Server, Yaml, eventually_async};
use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

type Line = BTreeMap<&'static str, String>;

#[derive(Clone, Default)]
struct Series {
    value: f64,
    samples: Vec<f64>,
    unit: Option<&'static str>,
    described: bool,
}

static LINES: Mutex<Vec<Line>> = Mutex::new(Vec::new());
static SERIES: LazyLock<Mutex<HashMap<String, Series>>> = LazyLock::new(Mutex::default);
static RECORDER: LazyLock<Snapshotter> = LazyLock::new(|| {
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Capture)).unwrap();
    let recorder = DebuggingRecorder::new();
    let snapshotter = recorder.snapshotter();
    recorder.install().unwrap();
    snapshotter
});

struct Capture;

impl<S: Subscriber> Layer<S> for Capture {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = Line::from([("level", event.metadata().level().to_string())]);
        event.record(&mut |field: &Field, value: &dyn Debug| {
            line.insert(field.name(), format!("{value:?}").trim_matches('"').to_owned());
        });
        if event.metadata().target() == "redisson_lock" {
            LINES.lock().push(line);
        }
    }
}

/// The series with this name, less `redisson_lock_`, and these label values. A snapshot resets the recorder, so
/// the changes are summed here, and the nodes' gauges, which are set, show as zero unless they were set since.
fn find(name: &str) -> Option<Series> {
    let mut all = SERIES.lock();
    for (key, unit, description, value) in RECORDER.snapshot().into_vec() {
        let name = key.key().name().trim_start_matches("redisson_lock_");
        let words: Vec<_> = [name].into_iter().chain(key.key().labels().map(|label| label.value())).collect();
        let series = all.entry(words.join(" ")).or_default();
        (series.unit, series.described) = (unit.map(|unit| unit.as_str()), description.is_some());
        match value {
            DebugValue::Counter(count) => series.value += count as f64,
            DebugValue::Gauge(value) => series.value += value.0,
            DebugValue::Histogram(samples) => series.samples.extend(samples.iter().map(|sample| sample.0)),
        }
    }
    all.get(name).cloned()
}

#[track_caller]
fn series(name: &str) -> Series {
    let Some(series) = find(name) else { panic!("there is no series {name}") };
    assert!(series.described, "{name} has no description");
    assert_eq!(series.unit, name.contains("_seconds").then_some("seconds"));
    series
}

#[track_caller]
fn value(name: &str) -> f64 {
    series(name).value
}

/// The level, the message's start, the owner and the result of each line about `key` that has a result.
fn logged(key: &str) -> Vec<String> {
    let lines = LINES.lock();
    let lines =
        lines.iter().filter(|line| line.get("key").is_some_and(|its| its == key) && line.contains_key("result"));
    let summary = |line: &Line| {
        assert!(line["took"].ends_with('s'), "{line:?}");
        assert_eq!(
            line.contains_key("error"),
            line["message"] == "acquire" && !["acquired", "busy"].contains(&&*line["result"])
        );
        let (event, owner) =
            (line["message"].split([':', ',']).next().unwrap(), line.get("owner").map_or("-", |owner| owner));
        format!("{} {event} {owner} {}", line["level"], line["result"])
    };
    lines.map(summary).collect()
}

async fn connect(yaml: &Yaml) -> Client {
    LazyLock::force(&RECORDER);
    Client::connect(Config::from_yaml(&yaml.to_string()).unwrap()).await.unwrap()
}

#[tokio::test]
async fn acquires_waits_and_releases() {
    const PAUSE: Duration = Duration::from_millis(200);
    let server = Server::start();
    let client = connect(&server.yaml()).await;
    let lock = client.get_lock("turns").group("turns");
    assert_eq!([value("losses_total turns deleted"), value("losses_total default deleted")], [0.0, 0.0]);

    let first = lock.lock().await.unwrap();
    let one = server.hash("turns").into_keys().next().unwrap();
    assert!(matches!(lock.try_lock().await.unwrap(), Attempt::Busy));
    let waiter = tokio::spawn({
        let lock = lock.clone();
        async move { lock.lock().await.unwrap() }
    });
    eventually_async("the waiter is counted", || find("waiters turns").is_some_and(|each| each.value == 1.0)).await;
    assert_eq!(value("held turns"), 1.0);
    tokio::time::sleep(PAUSE).await;
    first.unlock().await.unwrap();
    let second = waiter.await.unwrap();
    let two = server.hash("turns").into_keys().next().unwrap();
    assert_eq!([value("held turns"), value("waiters turns")], [1.0, 0.0]);
    second.unlock().await.unwrap();
    server.run(&["SET", "turns", "data"]);
    assert!(matches!(lock.lock().await, Err(Error::NotALock { .. })));

    let outcomes = ["acquired", "busy", "unreachable", "error"];
    assert_eq!(outcomes.map(|outcome| value(&format!("acquisitions_total turns {outcome}"))), [2.0, 1.0, 0.0, 1.0]);
    assert_eq!([value("held turns"), value("waiters turns"), value("near_lease_total turns")], [0.0; 3]);
    let (waits, holds) = (series("wait_seconds turns").samples, series("hold_seconds turns").samples);
    assert_eq!((waits.len(), holds.len()), (4, 2));
    for samples in [waits, holds] {
        assert!((PAUSE.as_secs_f64()..60.0).contains(&samples.into_iter().fold(0.0, f64::max)));
    }
    assert_eq!(
        logged("turns"),
        [
            format!("DEBUG acquire {one} acquired"),
            "DEBUG acquire - busy".into(),
            format!("DEBUG release {one} released"),
            format!("DEBUG acquire {two} acquired"),
            format!("DEBUG release {two} released"),
            "DEBUG acquire - error".into(),
        ]
    );
}

#[tokio::test]
async fn each_loss_is_counted_and_logged_once_by_its_cause() {
    let server = Server::start();
    let client = connect(&server.yaml().top("lockWatchdogTimeout", 4000)).await;
    let lose = async |cause: &'static str, loss: Loss, command: &[&str]| {
        let lock = client.get_lock(cause).group(cause);
        let lock = if loss == Loss::LeaseExpired { lock.lease(Duration::from_secs(2)) } else { lock };
        let guard = lock.lock().await.unwrap();
        let owner = guard.owner().to_owned();
        server.run(command);
        assert_eq!(guard.lost().await, loss);
        assert!(guard.unlock().await.is_err());

        assert_eq!([value(&format!("losses_total {cause} {cause}")), value(&format!("held {cause}"))], [1.0, 0.0]);
        assert_eq!(value(&format!("near_lease_total {cause}")), f64::from(loss == Loss::LeaseExpired));
        eventually_async("the release is logged", || logged(cause).len() >= 3).await;
        assert_eq!(
            logged(cause)[1..],
            [format!("WARN lock lost {owner} {cause}"), format!("DEBUG release {owner} {cause}")]
        );
    };
    tokio::join!(
        lose("lease_expired", Loss::LeaseExpired, &["PING"]),
        lose("deleted", Loss::Deleted, &["DEL", "deleted"]),
        lose("taken_over", Loss::TakenOver, &["SET", "taken_over", "theirs"]),
    );
}

#[tokio::test]
async fn only_a_hold_that_nears_its_limit_counts_as_near() {
    let server = Server::start();
    let lock = connect(&server.yaml()).await.get_lock("near").group("near");
    let long = Duration::from_secs(3600);
    for lock in [lock.clone(), lock.lease(long), lock.max_hold(long)] {
        lock.lock().await.unwrap().unlock().await.unwrap();
    }
    assert_eq!(value("near_lease_total near"), 0.0);
    let _ = lock.max_hold(Duration::from_secs(2)).run(|held| held.lost()).await.unwrap();
    assert_eq!(value("near_lease_total near"), 1.0);
}

#[tokio::test]
async fn an_outage() {
    let server = Server::start();
    let link = Link::to(&server);
    let client = connect(&link.yaml().top("lockWatchdogTimeout", 3000).section("timeout", 2000)).await;
    let lock = client.get_lock("outage").group("outage");
    let guard = lock.lock().await.unwrap();
    let owner = guard.owner().to_owned();
    let (up, round_trip) = (format!("node_up {}", link.url()), format!("node_round_trip_seconds {}", link.url()));
    eventually_async("the node is up", || find(&up).is_some_and(|up| up.value >= 1.0)).await;
    eventually_async("it is timed", || find(&round_trip).is_some_and(|time| time.value > 0.0)).await;
    assert!(value(&round_trip) < 60.0);

    link.outage();
    assert_eq!(guard.lost().await, Loss::Unreachable);
    let checks_passed = value(&up);
    assert!(guard.unlock().await.is_err());
    assert!(matches!(client.get_lock("other").group("outage").try_lock().await, Err(Error::Unreachable(_))));
    eventually_async("the release is given up", || logged("outage").len() >= 3).await;

    assert_eq!(value(&up), checks_passed);
    assert!(value("renewal_failures_total outage") >= 1.0);
    assert_eq!([value("losses_total outage unreachable"), value("acquisitions_total outage unreachable")], [1.0; 2]);
    assert_eq!(
        logged("outage")[1..],
        [
            format!("WARN lock lost {owner} unreachable"),
            format!("WARN release never reached Redis {owner} undelivered")
        ]
    );
}

#[tokio::test]
async fn a_master_that_was_replaced_does_not_stay_down() {
    let sentinel = Sentinel::start(1);
    let _client = connect(&sentinel.yaml()).await;
    let [old, new] = [sentinel.master(), sentinel.kill_master()].map(|node| format!("node_up {}", node.url()));
    eventually_async("the new master is up", || find(&new).is_some_and(|up| up.value >= 1.0)).await;
    eventually_async("the old one has no value", || find(&old).is_some_and(|up| up.value.is_nan())).await;
}

#[tokio::test]
async fn a_lock_over_several_keys_counts_as_one_acquire() {
    let server = Server::start();
    let (client, rival) = (connect(&server.yaml()).await, connect(&server.yaml()).await);
    let _taken = rival.get_multi_lock((0..7).map(|part| rival.get_lock(format!("parts:{part}")))).lock().await.unwrap();
    for _ in 0..5 {
        let guard = client.get_segmented_lock("parts", 8).group("parts").lock().await.unwrap();
        assert_eq!(guard.segment(), Some(7));
        guard.unlock().await.unwrap();
    }
    assert_eq!([value("acquisitions_total parts acquired"), value("acquisitions_total parts busy")], [5.0, 0.0]);
}
