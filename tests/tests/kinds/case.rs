//! Running one behaviour over every kind of lock at once.

use std::sync::Arc;

use futures_util::future::join_all;
use redisson_lock::{Client, Lock};
use redisson_lock_tests::{Cluster, Raw, Sentinel, Server, Yaml, eventually_async};

use crate::support::connect;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Plain,
    Fenced,
    Fair,
    Read,
    Write,
    Spin,
    NonReentrant,
    NonReentrantFair,
    Token,
    /// Narrowed to one segment, so that it excludes.
    Segmented,
    Multi,
    /// Over three keys of one deployment. `redlock.rs` has independent servers.
    Red,
}

impl Kind {
    const ALL: [Kind; 12] = {
        use Kind::*;
        [Plain, Fenced, Fair, Read, Write, Spin, NonReentrant, NonReentrantFair, Token, Segmented, Multi, Red]
    };

    pub(crate) fn reenters(self) -> bool {
        !matches!(self, Kind::NonReentrant | Kind::NonReentrantFair)
    }
}

/// The lock of a kind from a client, an owner or a blocking client.
macro_rules! lock_of {
    ($source:expr, $kind:expr, $name:expr) => {{
        use $crate::case::Kind;
        let (source, name) = (&$source, $name.as_str());
        let members = |count: usize| (0..count).map(|index| source.get_lock(format!("{name}:{index}")));
        match $kind {
            Kind::Plain => source.get_lock(name),
            Kind::Fenced => source.get_fenced_lock(name),
            Kind::Fair => source.get_fair_lock(name),
            Kind::Read => source.get_read_write_lock(name).read(),
            Kind::Write => source.get_read_write_lock(name).write(),
            Kind::Spin => source.get_spin_lock(name),
            Kind::NonReentrant => source.get_non_reentrant_lock(name),
            Kind::NonReentrantFair => source.get_non_reentrant_fair_lock(name),
            Kind::Token => source.get_token_lock(name),
            Kind::Segmented => source.get_segmented_lock(name, 4).segments([2]),
            Kind::Multi => source.get_multi_lock(members(2)),
            Kind::Red => source.get_red_lock(members(3)),
        }
    }};
}
pub(crate) use lock_of;

pub(crate) enum Deployment {
    Single(Box<Server>),
    Sentinel(Sentinel),
    Cluster(Cluster),
}

impl Deployment {
    pub(crate) fn single() -> Arc<Deployment> {
        Arc::new(Deployment::Single(Server::start().into()))
    }

    pub(crate) fn yaml(&self) -> Yaml {
        match self {
            Deployment::Single(server) => server.yaml(),
            Deployment::Sentinel(sentinel) => sentinel.yaml(),
            Deployment::Cluster(cluster) => cluster.yaml(),
        }
    }

    fn nodes(&self) -> &[Server] {
        match self {
            Deployment::Single(server) => std::slice::from_ref(&**server),
            Deployment::Sentinel(sentinel) => sentinel.nodes(),
            Deployment::Cluster(cluster) => cluster.nodes(),
        }
    }
}

impl Raw for Deployment {
    fn master_of(&self, key: &str) -> &Server {
        match self {
            Deployment::Single(server) => server,
            // No test here fails over.
            Deployment::Sentinel(sentinel) => &sentinel.nodes()[0],
            Deployment::Cluster(cluster) => cluster.master_of(key),
        }
    }
}

/// One kind of lock under a name of its own, as two processes see it.
#[derive(Clone)]
pub(crate) struct Case {
    pub(crate) kind: Kind,
    pub(crate) name: String,
    pub(crate) redis: Arc<Deployment>,
    pub(crate) here: Client,
    pub(crate) there: Client,
}

impl Case {
    pub(crate) fn lock(&self) -> Lock {
        lock_of!(self.here, self.kind, self.name)
    }

    /// The same lock in the other process.
    pub(crate) fn twin(&self) -> Lock {
        lock_of!(self.there, self.kind, self.name)
    }

    /// A lock of `client` that excludes [`lock`](Self::lock), and that it excludes.
    pub(crate) fn rival_in(&self, client: &Client) -> Lock {
        lock_of!(client, if self.kind == Kind::Read { Kind::Write } else { self.kind }, self.name)
    }

    pub(crate) fn rival(&self) -> Lock {
        self.rival_in(&self.there)
    }

    pub(crate) fn keys(&self) -> Vec<String> {
        let parts = match self.kind {
            Kind::Segmented => 2..3,
            Kind::Multi => 0..2,
            Kind::Red => 0..3,
            _ => return vec![self.name.clone()],
        };
        parts.map(|index| format!("{}:{index}", self.name)).collect()
    }

    /// Whether `look` is true of as many keys as a hold needs.
    pub(crate) fn enough(&self, look: impl Fn(&str) -> bool) -> bool {
        let keys = self.keys();
        keys.iter().filter(|key| look(key)).count() >= keys.len() - usize::from(self.kind == Kind::Red)
    }

    /// Waits until Redis shows `count` levels. A token lock's key has no count.
    pub(crate) async fn shows_count(&self, count: u32) {
        let shows = |key: &str| match self.kind {
            Kind::Token => self.redis.exists(key),
            _ => self.redis.hash(key).values().any(|value| *value == count.to_string()),
        };
        eventually_async(&format!("{} has count {count}", self.name), || self.enough(shows)).await;
    }

    /// Waits until no node has a key of this lock, other than a fenced lock's counter.
    pub(crate) async fn leaves_nothing(&self) {
        let pattern = format!("*{}*", self.name);
        let left = || self.redis.nodes().iter().flat_map(|node| node.query::<Vec<String>>(&["KEYS", &pattern]));
        let clean = || left().all(|key| self.kind == Kind::Fenced && key.starts_with("redisson_lock_token:"));
        eventually_async(&format!("nothing is left of {}", self.name), clean).await;
    }
}

/// Runs `behaviour` for every kind, and checks that each leaves nothing in Redis.
pub(crate) async fn every_kind<F>(redis: &Arc<Deployment>, yaml: &Yaml, label: &str, behaviour: fn(Case) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let (here, there) = (connect(yaml).await, connect(yaml).await);
    let runs = Kind::ALL.map(|kind| {
        let (name, redis) = (format!("<{label}-{kind:?}>"), redis.clone());
        let case = Case { kind, name, redis, here: here.clone(), there: there.clone() };
        tokio::spawn(async move {
            behaviour(case.clone()).await;
            case.leaves_nothing().await;
        })
    });
    let outcomes = Kind::ALL.into_iter().zip(join_all(runs).await);
    let failures: Vec<_> = outcomes.filter_map(|(kind, run)| Some(format!("{kind:?}: {}", run.err()?))).collect();
    assert!(failures.is_empty(), "{label} failed for\n{}", failures.join("\n"));
}
