//! The servers, for the commands that look at locks without holding them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use redisson_lock::Config;
use redisson_lock::config::Topology;
use redisson_lock_lua::Op;
use redisson_lock_transport::{
    Command, Connection, Failure, Lane, LaneOptions, Node, Reply, Router, Step, Value, info_field, slot,
};
use tokio::runtime::Handle;

const ROLE: &str = "rlock";

pub(crate) struct Redis {
    pub(crate) config: Config,
    pub(crate) router: Arc<Router>,
    /// The settings name one server, and it is part of a cluster.
    pub(crate) found_cluster: bool,
    lane: Lane,
    connections: RefCell<HashMap<u64, Rc<Connection>>>,
}

impl Redis {
    /// One node of a cluster stands for the whole, or the other shards' locks would look free.
    pub(crate) async fn connect(config: Config) -> Result<Redis> {
        let redis = Redis::open(config, false).await?;
        if let Topology::Single { address } = &redis.config.settings().topology
            && let Ok(info) = redis.info(&redis.master_of(b"")?, "cluster").await
            && info_field(&info, "cluster_enabled") == Some("1")
        {
            return Redis::open(redis.config.clone().into_builder().cluster([address.to_string()]).build()?, true)
                .await;
        }
        Ok(redis)
    }

    async fn open(config: Config, found_cluster: bool) -> Result<Redis> {
        let (settings, runtime) = (Arc::new(config.settings().clone()), Handle::current());
        let router = Router::connect(settings, &uuid::Uuid::new_v4().to_string(), runtime.clone()).await?;
        let options = LaneOptions { role: ROLE, batch: 64, patience: config.settings().timeout, at_end: || () };
        let lane = Lane::start(router.clone(), &runtime, options);
        Ok(Redis { config, router, found_cluster, lane, connections: RefCell::default() })
    }

    /// The key of the lock called `name`.
    pub(crate) fn key(&self, name: &str) -> Bytes {
        self.config.settings().name_mapper.map(name).into_owned().into()
    }

    /// The masters, in order of address.
    pub(crate) fn masters(&self) -> Vec<Arc<Node>> {
        let mut masters = self.router.masters();
        masters.sort_by_key(|node| node.address().to_string());
        masters
    }

    pub(crate) fn master_of(&self, key: &[u8]) -> Result<Arc<Node>, Failure> {
        self.router.route(self.slot(key)).ok_or_else(|| Failure::NotSent("the key's slot has no master".into()))
    }

    pub(crate) fn slot(&self, key: &[u8]) -> u16 {
        if self.router.is_cluster() { slot(key) } else { 0 }
    }

    /// How many of a cluster's slots no master serves.
    pub(crate) fn orphan_slots(&self) -> usize {
        (0..16384).filter(|slot| self.router.route(*slot).is_none()).count()
    }

    pub(crate) fn step(&self, op: Op, key: &Bytes) -> Step {
        Step::new(op, self.slot(key), key.clone())
    }

    /// Runs a step of the lock script, on whichever master has its key.
    pub(crate) async fn ask(&self, step: Step) -> Result<Reply, Failure> {
        self.in_time(self.lane.ask(step)).await
    }

    /// Sends a plain command to one master.
    pub(crate) async fn call(&self, node: &Arc<Node>, name: &'static str, args: &[&[u8]]) -> Result<Value, Failure> {
        let kept = self.connections.borrow().get(&node.id()).filter(|kept| !kept.is_closed()).cloned();
        let connection = match kept {
            Some(connection) => connection,
            None => Rc::new(self.router.open(node, ROLE).await?),
        };
        self.connections.borrow_mut().insert(node.id(), connection.clone());
        let args = args.iter().map(|arg| Bytes::copy_from_slice(arg)).collect();
        self.in_time(connection.call(Command { name, args })).await
    }

    /// One section of `INFO`.
    pub(crate) async fn info(&self, node: &Arc<Node>, section: &str) -> Result<String, Failure> {
        Ok(text(&self.call(node, "INFO", &[section.as_bytes()]).await?))
    }

    async fn in_time<T>(&self, reply: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let limit = self.config.settings().timeout;
        let late = |_| Err(Failure::Unknown(format!("Redis gave no reply in {limit:?}").into()));
        tokio::time::timeout(limit, reply).await.unwrap_or_else(late)
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.lane.close();
        self.router.close();
    }
}

/// A reply's string, or nothing.
pub(crate) fn text(value: &Value) -> String {
    value.as_bytes().map(|bytes| String::from_utf8_lossy(bytes).into_owned()).unwrap_or_default()
}
