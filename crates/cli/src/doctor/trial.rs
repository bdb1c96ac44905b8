//! Tests the user's rights by using them, on a lock with a new name. `ACL DRYRUN` would need an administrator.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use redisson_lock::Client;
use redisson_lock_lua::names;
use redisson_lock_transport::{Failure, Node};

use super::Findings;
use crate::redis::Redis;

pub(super) async fn check(redis: &Redis, node: &Arc<Node>, prefix: &str, found: &mut Findings) {
    let id = uuid::Uuid::new_v4().simple();
    let mut names = (0..100_000).map(|number| format!("{prefix}rlock-doctor:{id}:{number}"));
    let Some(name) = names.find(|name| redis.master_of(&redis.key(name)).is_ok_and(|master| master.id() == node.id()))
    else {
        let advice = "To test this master too, give a --prefix with no {tag}.";
        return found.warning("lock", "no name with this prefix belongs to this master", advice);
    };
    match lock(redis, &name).await {
        Ok(()) => found.ok("lock", "took, renewed and released a trial lock"),
        Err(error) => found.problem(
            "lock",
            format!("{error:#}"),
            "If the ACL allows only some keys, give --prefix. Otherwise allow what was refused: ACL LOG names it.",
        ),
    }
    match messages(redis, node, names::channel(&redis.key(&name)).into()).await {
        Ok(()) => found.ok("pubsub", "can announce releases and listen for them"),
        Err(why) => found.problem(
            "pubsub",
            why.to_string(),
            "Waiters will miss releases. Allow the channels &redisson_* and the publish and subscribe commands.",
        ),
    }
}

async fn lock(redis: &Redis, name: &str) -> Result<()> {
    let client = Client::connect(redis.config.clone()).await?;
    let tried = async {
        let lock = client.get_lock(name).wait(Duration::ZERO);
        let guard = lock.lock().await.context("cannot take a trial lock")?;
        guard.extend(redis.config.settings().watchdog_timeout).await.context("cannot renew a trial lock")?;
        guard.unlock().await?;
        anyhow::ensure!(!lock.is_locked().await.context("cannot read a trial lock")?, "cannot release a trial lock");
        Ok(())
    };
    let result = tried.await;
    client.shutdown().await;
    result
}

async fn messages(redis: &Redis, node: &Arc<Node>, channel: Bytes) -> Result<(), Failure> {
    let (flavours, mut listener) = (redis.router.flavours(), redis.router.listen(node).await?);
    if flavours.plain {
        redis.call(node, "PUBLISH", &[&channel, b"0"]).await?;
        listener.subscribe(vec![channel.clone()]).await?;
    }
    if flavours.sharded {
        redis.call(node, "SPUBLISH", &[&channel, b"0"]).await?;
        listener.subscribe_sharded(&[channel]).await?.into_iter().try_for_each(|reply| reply.map(drop))?;
    }
    Ok(())
}
