//! Takes and releases a lock on the Redis at `REDIS_URL`. The packaging check builds it outside the checkout.

use redisson_lock::{Client, Config};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::var("REDIS_URL").map_err(|_| "set REDIS_URL, for example to redis://127.0.0.1:6379")?;
    let lock = Client::connect(Config::from_url(&url)?).await?.get_lock("lock:first");
    let guard = lock.lock().await?;
    assert_eq!(lock.holder().await?.map(|holder| holder.owner).as_deref(), Some(guard.owner()));
    guard.unlock().await?;
    assert!(!lock.is_locked().await?);
    println!("took and released {}", lock.key());
    Ok(())
}
