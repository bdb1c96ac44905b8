//! Ports that stay ours while nothing listens on them.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};

/// A cluster node also listens this far above its port.
const BUS_OFFSET: u16 = 10_000;

/// A reserved loopback port.
///
/// It lies below the range that the kernel hands out, and a file lock keeps other test processes off it, so a server
/// can stop and start on it again.
#[derive(Debug)]
pub struct Port {
    number: u16,
    _lock: File,
}

impl Port {
    /// Reserves a free port, and the cluster bus port that goes with it.
    pub fn reserve() -> Self {
        let dir = std::env::temp_dir().join(format!("redisson-lock-ports-{}", rustix::process::getuid().as_raw()));
        fs::create_dir_all(&dir).expect("create the directory of port locks");
        let is_free = |number| TcpListener::bind((Ipv4Addr::LOCALHOST, number)).is_ok();
        for number in std::iter::repeat_with(|| fastrand::u16(BUS_OFFSET..2 * BUS_OFFSET)).take(1000) {
            let lock = File::create(dir.join(number.to_string())).expect("create a port lock");
            if lock.try_lock().is_ok() && is_free(number) && is_free(number + BUS_OFFSET) {
                return Self { number, _lock: lock };
            }
        }
        panic!("found no free loopback port");
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.number
    }

    /// `127.0.0.1` and the port.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }
}
