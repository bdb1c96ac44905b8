//! Collects the warnings of every client in this process.

use std::{io, sync::Once};

use parking_lot::Mutex;
use redisson_lock_tests::Server;

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Writer;

impl io::Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn capture() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).with_writer(|| Writer).init());
}

/// How many warnings about `server` contain `text`.
pub(crate) fn warnings(server: &Server, text: &str) -> usize {
    let address = server.address().to_string();
    String::from_utf8_lossy(&LOG.lock()).lines().filter(|line| line.contains(&address) && line.contains(text)).count()
}
