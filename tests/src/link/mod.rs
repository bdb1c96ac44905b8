//! A TCP proxy that misbehaves on demand.
//!
//! It does only what a network can do to TCP. Bytes are never reordered or skipped: whatever follows a held message
//! waits behind it, and whatever follows a lost one is lost too. A message is what one `read` returns, so it can be
//! several pipelined commands.

mod faults;
mod pump;
mod state;

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub use faults::{Faults, Next, Role, Trap};

use crate::{Port, Server, Yaml};
use state::Shared;

/// A proxy in front of one server, on threads of its own. It derefs to the [`Faults`] of all its connections.
///
/// ```
/// use redisson_lock_tests::{Link, Next, Peer, Raw, Server};
///
/// let server = Server::start();
/// let link = Link::to(&server);
/// let java = Peer::java(&server.yaml().via(&link));
///
/// let trap = link.hold(Next::request("job"));
/// let pending = java.send(1, &["lock", "lock", "job", "0", "-1"]);
/// trap.wait();
/// assert!(!server.exists("job"));
/// trap.release();
/// assert!(pending.value::<bool>());
/// ```
pub struct Link {
    all: Faults,
    acceptor: Mutex<Option<(Arc<AtomicBool>, JoinHandle<()>)>>,
    target: SocketAddr,
    port: Port,
}

impl Link {
    /// Starts a link to `server`.
    pub fn to(server: &Server) -> Self {
        Self::to_port(server.port())
    }

    /// Starts a link to a loopback port, such as a server's TLS port.
    pub fn to_port(target: u16) -> Self {
        let port = Port::reserve();
        let all = Faults { shared: Arc::new(Shared::default()), role: Role::Any };
        let link = Self { all, acceptor: Mutex::default(), target: (port.address().ip(), target).into(), port };
        link.listen();
        link
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Where the link connects.
    pub fn target(&self) -> SocketAddr {
        self.target
    }

    /// A `redis://` URL for the link, without credentials.
    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    /// A `redisson.yaml` with `singleServerConfig` and no credentials. For any other, see [`Yaml::via`].
    pub fn yaml(&self) -> Yaml {
        Yaml::new("singleServerConfig", None).address("address", self.address())
    }

    /// The faults of the connections that have `role`.
    pub fn only(&self, role: Role) -> Faults {
        Faults { shared: self.shared.clone(), role }
    }

    /// Refuses new connections until [`heal`](Self::heal). Open ones go on.
    pub fn refuse(&self) {
        if let Some((stop, thread)) = self.acceptor.lock().take() {
            stop.store(true, Ordering::SeqCst);
            // Wakes the thread, unless a client has just done so and the listener is gone.
            let _ = TcpStream::connect(self.address());
            thread.join().expect("the link's accepting thread");
        }
    }

    /// Refuses new connections and cuts the open ones, like a server that is down.
    pub fn outage(&self) {
        self.refuse();
        self.cut();
    }

    /// Ends refusal, silence and delays, disarms every trap, and delivers what was held back.
    pub fn heal(&self) {
        self.shared.change(state::State::heal);
        self.listen();
    }

    /// Sets the delay that makes a `PING` through the link take `wanted`, and returns the median that it then takes.
    pub fn set_round_trip(&self, wanted: Duration) -> Duration {
        let client = redis::Client::open(self.url()).expect("the link's URL");
        let mut connection = client.get_connection().expect("connect through the link");
        let mut median = |delay| {
            self.delay(delay);
            let mut times: [Duration; 51] = std::array::from_fn(|_| {
                let start = Instant::now();
                // A refusal for want of a password takes as long as an answer.
                let _ = redis::cmd("PING").exec(&mut connection);
                start.elapsed()
            });
            times.sort();
            times[times.len() / 2]
        };
        let overhead = median(wanted / 2).saturating_sub(wanted);
        median(wanted.saturating_sub(overhead) / 2)
    }

    fn listen(&self) {
        self.acceptor.lock().get_or_insert_with(|| {
            let listener = crate::eventually_some("the link listens", || TcpListener::bind(self.address()).ok());
            let stop = Arc::new(AtomicBool::new(false));
            let (shared, target, stopped) = (self.shared.clone(), self.target, stop.clone());
            let thread = thread::spawn(move || {
                for client in listener.incoming().take_while(|_| !stopped.load(Ordering::SeqCst)).flatten() {
                    // If the server is down, the client finds its connection closed.
                    let _ = pump::join(&shared, client, target);
                }
            });
            (stop, thread)
        });
    }
}

impl Deref for Link {
    type Target = Faults;

    fn deref(&self) -> &Faults {
        &self.all
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.outage();
    }
}
