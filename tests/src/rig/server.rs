//! One server process.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use parking_lot::Mutex;
use redis::{Connection, FromRedisValue, RedisResult};
use tempfile::TempDir;

use super::{Port, Raw, Yaml};
use crate::process::Process;
use crate::{PATIENCE, eventually_some, setup};

const CONFIG: &str = "bind 127.0.0.1\nsave \"\"\nrepl-diskless-sync-delay 0\n";

/// A Redis server that keeps nothing on disk unless its arguments say so.
pub struct Server {
    process: Mutex<Option<Process>>,
    connection: Mutex<Option<Connection>>,
    program: PathBuf,
    args: Vec<String>,
    dir: TempDir,
    port: Port,
}

impl Server {
    /// Starts a server with default settings.
    pub fn start() -> Self {
        Self::with_args(&[])
    }

    /// Starts a server with more arguments, such as `["--maxmemory", "2mb"]`.
    ///
    /// A password given with `--requirepass` is used by [`Raw`], [`url`](Self::url) and [`yaml`](Self::yaml).
    pub fn with_args(args: &[&str]) -> Self {
        Self::launch(default_program(), CONFIG, args)
    }

    /// Starts a particular server program, such as one from [`setup::redis_build`].
    pub fn with_program(program: &Path, args: &[&str]) -> Self {
        Self::launch(program.to_owned(), CONFIG, args)
    }

    pub(super) fn sentinel(config: &str) -> Self {
        Self::launch(default_program(), &format!("bind 127.0.0.1\n{config}"), &["--sentinel"])
    }

    fn launch(program: PathBuf, config: &str, args: &[&str]) -> Self {
        let mut log = String::new();
        // A program that knows nothing of our port locks can still take the port first.
        for _ in 0..5 {
            let server = Self {
                process: Mutex::default(),
                connection: Mutex::default(),
                program: program.clone(),
                args: args.iter().map(|&arg| arg.to_owned()).collect(),
                dir: TempDir::with_prefix("redis-").expect("create the server's directory"),
                port: Port::reserve(),
            };
            fs::write(server.dir().join("redis.conf"), format!("port {}\n{config}", server.port()))
                .expect("write the server's configuration");
            if server.spawn() {
                return server;
            }
            log = server.log();
        }
        panic!("{} {args:?} did not start:\n{log}", program.display());
    }

    /// Returns whether the server came up. Its log tells, so that nothing is sent to a port that may be another's.
    fn spawn(&self) -> bool {
        let log = File::create(self.dir().join("log")).expect("create the server's log");
        let mut command = Command::new(&self.program);
        command.arg(self.dir().join("redis.conf")).args(&self.args).current_dir(self.dir()).stdin(Stdio::null());
        command.stderr(log.try_clone().expect("share the server's log")).stdout(log);
        let mut process = Process::spawn(&mut command).expect("start the server");
        let up = eventually_some("the server starts", || {
            let log = self.log().to_lowercase();
            let ready = log.contains("ready to accept connections") || log.contains("sentinel id is");
            if ready { Some(true) } else { process.status().map(|_| false) }
        });
        *self.process.lock() = up.then_some(process);
        up
    }

    /// The port that the server listens on.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// The address that the server listens on.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// A `redis://` URL for the server.
    pub fn url(&self) -> String {
        let credentials = self.password().map(|password| format!(":{password}@")).unwrap_or_default();
        format!("redis://{credentials}{}", self.address())
    }

    /// A `redisson.yaml` with `singleServerConfig`.
    pub fn yaml(&self) -> Yaml {
        Yaml::new("singleServerConfig", self.password()).address("address", self.address())
    }

    /// The server's working directory, which is deleted with it.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// What the server has logged since it last started.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir().join("log")).expect("read the server's log")).into_owned()
    }

    /// The id of the server's process, unless it has been killed.
    pub fn pid(&self) -> Option<u32> {
        self.process.lock().as_ref().map(|process| process.child.id())
    }

    /// Whether the server is neither killed nor frozen.
    pub fn is_up(&self) -> bool {
        self.process.lock().as_mut().is_some_and(Process::is_running)
    }

    /// Ends the server with `SIGKILL`. Its port stays reserved.
    pub fn kill(&self) {
        *self.process.lock() = None;
        *self.connection.lock() = None;
    }

    /// Kills the server if it runs, and starts it again on the same port.
    pub fn restart(&self) {
        self.kill();
        assert!(self.spawn(), "the server did not start again:\n{}", self.log());
    }

    /// Stops the server's process. Connections stay open and get no answer.
    pub fn freeze(&self) {
        self.process.lock().as_mut().expect("a killed server can't freeze").freeze();
    }

    /// Lets a frozen server go on.
    pub fn thaw(&self) {
        self.process.lock().as_mut().expect("a killed server can't thaw").thaw();
    }

    /// A connection of the caller's own, for `SELECT`, `SUBSCRIBE` or `MONITOR`.
    pub fn connect(&self) -> RedisResult<Connection> {
        let mut connection = redis::Client::open(format!("redis://{}", self.address()))?.get_connection()?;
        connection.set_read_timeout(Some(PATIENCE))?;
        if let Some(password) = self.password() {
            redis::cmd("AUTH").arg(password).exec(&mut connection)?;
        }
        Ok(connection)
    }

    /// One field of `INFO`, such as `connected_slaves`. `None` if there is no such field or the server is down.
    pub fn info(&self, field: &str) -> Option<String> {
        let text: String = self.is_up().then(|| self.send(&["INFO", "everything"]).ok())??;
        text.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.to_owned()))
    }

    /// Whether the server is up and takes itself for a master.
    pub fn is_master(&self) -> bool {
        self.info("role").is_some_and(|role| role == "master")
    }

    /// Every key of database 0, sorted.
    pub fn keys(&self) -> Vec<String> {
        let mut keys: Vec<String> = self.query(&["KEYS", "*"]);
        keys.sort();
        keys
    }

    /// How many connections listen to `channel` on this server, in either pub/sub flavour.
    pub fn subscribers(&self, channel: &str) -> u64 {
        let (_, plain): (String, u64) = self.query(&["PUBSUB", "NUMSUB", channel]);
        // Redis 6 has no sharded flavour.
        plain + self.send::<(String, u64)>(&["PUBSUB", "SHARDNUMSUB", channel]).map_or(0, |(_, sharded)| sharded)
    }

    pub(super) fn password(&self) -> Option<&str> {
        self.args.iter().skip_while(|arg| *arg != "--requirepass").nth(1).map(String::as_str)
    }

    pub(super) fn send<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        let kept = self.connection.lock().take();
        // A failover or `CLIENT KILL` closes the kept connection, and a command must not be sent twice to find out.
        let alive = kept.and_then(|mut kept| redis::cmd("PING").exec(&mut kept).is_ok().then_some(kept));
        let mut connection = alive.map_or_else(|| self.connect(), Ok)?;
        let reply = redis::Cmd::new().arg(words).query(&mut connection);
        if !reply.as_ref().is_err_and(redis::RedisError::is_io_error) {
            *self.connection.lock() = Some(connection);
        }
        reply
    }
}

impl Raw for Server {
    fn master_of(&self, _: &str) -> &Server {
        self
    }
}

fn default_program() -> PathBuf {
    setup::redis_server().unwrap_or_else(|error| panic!("{error:#}"))
}
