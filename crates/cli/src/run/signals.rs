//! The signals that `rlock run` catches.

use std::io;
use std::task::Poll;

use nix::sys::signal::Signal::{self, *};
use tokio::signal::unix::{self, SignalKind};

pub(super) const PASSED_ON: [Signal; 7] = [SIGINT, SIGTERM, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2, SIGWINCH];
/// Those that ask for an end.
pub(super) const ENDING: [Signal; 3] = [SIGINT, SIGTERM, SIGQUIT];
/// Those that would stop this process, and its renewals with it.
pub(super) const STOPPING: [Signal; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];

#[derive(Default)]
pub(super) struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    pub(super) fn catch(&mut self, signals: &[Signal]) -> io::Result<()> {
        for &signal in signals {
            if self.0.iter().all(|(caught, _)| *caught != signal) {
                self.0.push((signal, unix::signal(SignalKind::from_raw(signal as i32))?));
            }
        }
        Ok(())
    }

    pub(super) async fn next(&mut self) -> Signal {
        std::future::poll_fn(|cx| {
            let ready =
                self.0.iter_mut().find_map(|(signal, stream)| stream.poll_recv(cx).is_ready().then_some(*signal));
            ready.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}
