//! Plain Redis commands, for setting a scene and for assertions.

use std::collections::BTreeMap;

use redis::{FromRedisValue, RedisResult, Value};

use super::Server;

/// Sends commands without the library under test.
///
/// A topology sends each to the master of its first argument, taken as a key.
///
/// ```
/// use redisson_lock_tests::{Raw, Server};
///
/// let server = Server::start();
/// server.run(&["HSET", "job", "someone:1", "2"]);
/// assert_eq!(server.query::<u32>(&["HGET", "job", "someone:1"]), 2);
/// assert_eq!(server.pttl("job"), -1);
/// ```
pub trait Raw {
    /// The master that serves `key` now.
    fn master_of(&self, key: &str) -> &Server;

    /// Sends a command and converts its reply.
    fn try_query<T: FromRedisValue>(&self, command: &[&str]) -> RedisResult<T> {
        self.master_of(command.get(1).unwrap_or(&"")).send(command)
    }

    /// [`try_query`](Self::try_query) that panics on an error.
    #[track_caller]
    fn query<T: FromRedisValue>(&self, command: &[&str]) -> T {
        match self.try_query(command) {
            Ok(value) => value,
            Err(error) => panic!("{:?} failed: {error}", &command[..command.len().min(8)]),
        }
    }

    /// [`query`](Self::query) that ignores the reply.
    #[track_caller]
    fn run(&self, command: &[&str]) {
        self.query::<Value>(command);
    }

    /// Whether `key` exists.
    #[track_caller]
    fn exists(&self, key: &str) -> bool {
        self.query(&["EXISTS", key])
    }

    /// The milliseconds that `key` has left: -2 if it is missing, -1 if it has no TTL.
    #[track_caller]
    fn pttl(&self, key: &str) -> i64 {
        self.query(&["PTTL", key])
    }

    /// The fields of the hash at `key`.
    #[track_caller]
    fn hash(&self, key: &str) -> BTreeMap<String, String> {
        self.query(&["HGETALL", key])
    }
}
