//! The threads that carry one connection: in each direction, one reads and one delivers.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Instant;

use super::state::{Action, Direction, Shared, Snare, Window};

/// How much of earlier reads a pattern can reach back into.
const LOOK_BACK: usize = 1024;

struct Message {
    /// Empty for the end of the stream.
    bytes: Vec<u8>,
    due: Instant,
    sprung: Vec<Arc<Snare>>,
}

/// Shared by a connection's threads. The last one to finish closes the connection.
struct Wire {
    shared: Arc<Shared>,
    id: u64,
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.shared.change(|state| state.close(self.id));
    }
}

pub(super) fn join(shared: &Arc<Shared>, client: TcpStream, target: SocketAddr) -> io::Result<()> {
    let (client, server) = (Arc::new(client), Arc::new(TcpStream::connect(target)?));
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let id = shared.change(|state| state.open([client.clone(), server.clone()]));
    let wire = Arc::new(Wire { shared: shared.clone(), id });
    for (direction, from, to) in
        [(Direction::Request, client.clone(), server.clone()), (Direction::Reply, server, client)]
    {
        let (sender, receiver) = mpsc::channel();
        let (reading, delivering) = (wire.clone(), wire.clone());
        thread::spawn(move || reading.read(direction, &from, &sender));
        thread::spawn(move || delivering.deliver(receiver, &to));
    }
    Ok(())
}

impl Wire {
    fn read(&self, direction: Direction, mut from: &TcpStream, queue: &Sender<Message>) {
        let (mut buffer, mut recent, mut losing) = (vec![0; 64 * 1024], Vec::new(), false);
        loop {
            let length = match from.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => result.unwrap_or(0),
            };
            let (arrived, bytes) = (Instant::now(), buffer[..length].to_vec());
            recent.drain(..recent.len().saturating_sub(LOOK_BACK));
            let old = recent.len();
            recent.extend_from_slice(&bytes);

            let mut state = self.shared.state.lock();
            let window = Window { bytes: &recent, old };
            let sprung = if length == 0 { Vec::new() } else { state.arrive(self.id, direction, window) };
            let due = arrived + state.delay(self.id);
            drop(state);

            let asks_for = |action| sprung.iter().any(|snare| snare.action == action);
            if asks_for(Action::Cut) {
                return self.shared.change(|state| state.close(self.id));
            }
            losing |= asks_for(Action::Lose);
            if !losing || length == 0 {
                queue.send(Message { bytes, due, sprung }).expect("the delivering thread outlasts this one");
            }
            if length == 0 {
                return;
            }
        }
    }

    fn deliver(&self, queue: Receiver<Message>, mut to: &TcpStream) {
        // By default Linux lets a sleep run 50 microseconds late, a tenth of the benchmark's delay.
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::set_current_timer_slack(std::num::NonZeroU64::new(1));
        for message in queue {
            thread::sleep(message.due.saturating_duration_since(Instant::now()));
            let mut state = self.shared.state.lock();
            self.shared.changed.wait_while(&mut state, |state| state.is_blocked(self.id, &message.sprung));
            drop(state);
            // If the receiver has gone, the thread that reads from it finds out and passes that on.
            let _ = if message.bytes.is_empty() { to.shutdown(Shutdown::Write) } else { to.write_all(&message.bytes) };
        }
    }
}
