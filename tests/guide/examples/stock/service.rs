//! The shop: `POST /buy` sells a lamp under one lock, `POST /buy-segmented` a desk under a segmented lock, and
//! `GET /metrics` is for Prometheus.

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

pub(crate) const SEGMENTS: usize = 8;
/// Stands for writing the order.
pub(crate) const WORK: Duration = Duration::from_millis(25);
const WAIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
struct Shop {
    locks: Client,
    stock: MultiplexedConnection,
}

/// The desks' stock is split, and `lock:desks:N` guards `desks:N`.
pub(crate) fn desk_keys() -> Vec<String> {
    (0..SEGMENTS).map(|segment| format!("desks:{segment}")).collect()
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

    /// Takes whichever segment is free, of those that had stock a moment ago.
    async fn sell_desk(&self) -> Result<bool> {
        let lock = self.locks.get_segmented_lock("lock:desks", SEGMENTS).group("desks").wait(WAIT);
        let keys = desk_keys();
        loop {
            let left: Vec<usize> = self.stock.clone().mget(&keys).await?;
            let stocked: Vec<_> = (0..SEGMENTS).filter(|&segment| left[segment] > 0).collect();
            if stocked.is_empty() {
                return Ok(false);
            }
            let guard = lock.segments(stocked).lock().await?;
            if self.deduct(&guard, &keys[guard.segment().context("a segmented lock has a segment")?]).await? {
                return Ok(true);
            }
        }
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
