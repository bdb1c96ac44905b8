//! The shop: `POST /buy` sells a lamp under one lock, `POST /buy-segmented` a desk under a segmented lock, and
//! `GET /metrics` is for Prometheus.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use metrics_exporter_prometheus::PrometheusBuilder;
use redis::AsyncCommands;
use redis::aio::MultiplexedConnection;
use redisson_lock::{Client, Config, Held};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

/// The desks are kept in the keys `desks:0` and up, one for each segment.
pub(crate) const SEGMENTS: usize = 8;
/// Stands for writing the order.
pub(crate) const WORK: Duration = Duration::from_millis(10);
const WAIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
struct Shop {
    locks: Client,
    stock: MultiplexedConnection,
}

#[tokio::main]
pub(crate) async fn run(yaml: &str, stock: &str) -> Result<()> {
    let metrics = PrometheusBuilder::new().install_recorder()?;
    let locks = Client::connect(Config::from_file(yaml)?).await?;
    let stock = redis::Client::open(stock)?.get_multiplexed_async_connection().await?;
    let app = Router::new()
        .route("/buy", post(async |State(shop): State<Shop>| status(shop.sell_lamp().await)))
        .route("/buy-segmented", post(async |State(shop): State<Shop>| status(shop.sell_desk().await)))
        .route("/metrics", get(async move || metrics.render()))
        .with_state(Shop { locks: locks.clone(), stock });

    let mut terminate = signal(SignalKind::terminate())?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("listens on http://{}", listener.local_addr()?);
    let stop = async move {
        terminate.recv().await;
        println!("gets SIGTERM, and finishes its requests");
    };
    // The requests end first: shutting the client down would fail those that wait for a lock.
    axum::serve(listener, app).with_graceful_shutdown(stop).await?;
    locks.shutdown().await;
    println!("has shut down");
    Ok(())
}

fn status(sold: Result<bool>) -> (StatusCode, String) {
    match sold {
        Ok(true) => (StatusCode::OK, "sold".into()),
        Ok(false) => (StatusCode::GONE, "sold out".into()),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, error.to_string()),
    }
}

impl Shop {
    async fn sell_lamp(&self) -> Result<bool> {
        let lock = self.locks.get_lock("lock:lamps").group("lamps").wait(WAIT);
        lock.run(async |held| self.deduct(&held, "lamps").await).await?.value
    }

    /// Takes whichever segment is free, and passes over those that turn out to be empty.
    async fn sell_desk(&self) -> Result<bool> {
        let lock = self.locks.get_segmented_lock("lock:desks", SEGMENTS).group("desks").wait(WAIT);
        let mut stocked: BTreeSet<_> = (0..SEGMENTS).collect();
        while !stocked.is_empty() {
            let guard = lock.segments(stocked.clone()).lock().await?;
            let segment = guard.segment().context("a segmented lock has a segment")?;
            if self.deduct(&guard, &format!("desks:{segment}")).await? {
                return Ok(true);
            }
            stocked.remove(&segment);
        }
        Ok(false)
    }

    /// A read and then a write, which oversell without the lock.
    async fn deduct(&self, held: &Held, key: &str) -> Result<bool> {
        let mut stock = self.stock.clone();
        let Some(left) = stock.get::<_, usize>(key).await?.checked_sub(1) else { return Ok(false) };
        tokio::time::sleep(WORK).await;
        held.check()?;
        stock.set::<_, _, ()>(key, left).await?;
        Ok(true)
    }
}
