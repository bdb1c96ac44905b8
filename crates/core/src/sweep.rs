//! Clearing dead readers out of a read lock.
//!
//! A reader's release never deletes the key while another reader is listed, because that one may be a live
//! Java reader whose hold key has lapsed. So the dead are found afterwards, here and in `sweep_readers.lua`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytestring::ByteString;
use parking_lot::Mutex;
use redisson_lock_watchdog::Moment;

use crate::target::Target;
use crate::{Result, inspect};

const INTERVAL: Duration = Duration::from_millis(500);
const READERS_A_STEP: usize = 200;

/// The keys being swept, and whether each has been asked for again.
#[derive(Default)]
pub(crate) struct Sweeps(Mutex<HashMap<ByteString, bool>>);

/// Has the lock swept soon.
pub(crate) fn request(target: &Arc<Target>) {
    let mut sweeps = target.engine.sweeps.0.lock();
    if let Some(again) = sweeps.get_mut(&target.key) {
        *again = true;
    } else {
        sweeps.insert(target.key.clone(), true);
        target.engine.background.spawn(run(target.clone()));
    }
}

async fn run(target: Arc<Target>) {
    let (sweeps, watchdog) = (&target.engine.sweeps.0, target.engine.settings.watchdog_timeout);
    let mut doubts_since: Option<Moment> = None;
    loop {
        tokio::time::sleep(INTERVAL).await;
        sweeps.lock().insert(target.key.clone(), false);
        let probe = doubts_since.is_some_and(|since| Moment::now() >= since + watchdog);
        let doubts = sweep(&target, probe).await.unwrap_or(false);
        doubts_since = doubts.then(|| doubts_since.unwrap_or_else(Moment::now));
        let mut sweeps = sweeps.lock();
        if !doubts && sweeps.get(&target.key) == Some(&false) {
            sweeps.remove(&target.key);
            return;
        }
    }
}

/// Says whether any reader is still in doubt.
async fn sweep(target: &Target, probe: bool) -> Result<bool> {
    let holders = inspect::holders(target).await?;
    let readers: Vec<&str> = holders.iter().map(|holder| holder.owner.as_str()).collect();
    let mut doubts = false;
    for readers in readers.chunks(READERS_A_STEP) {
        doubts |= target.engine.ask(target.sweep_step(readers, probe)).await?.number() > 0;
    }
    Ok(doubts)
}
