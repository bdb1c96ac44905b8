//! Measures the machine, so that its slowness is not taken for the library's.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use super::stage::Stage;
use crate::{Link, Server};

const BEAT: Duration = Duration::from_millis(50);
/// How late a beat may be. An acquire takes several trips, and has half a second's grace.
const LATE: Duration = Duration::from_millis(80);

/// Pings a server through a link, neither of which ever suffers a fault, and returns when that was slow.
pub(super) fn watch(stage: &Stage, stop: &AtomicBool) -> Vec<Range<Duration>> {
    let server = Server::start();
    let link = Link::to(&server);
    let connection = redis::Client::open(link.url()).and_then(|client| client.get_connection());
    let mut connection = connection.expect("connect through the link");
    let (mut stalls, mut last) = (Vec::new(), stage.now());
    while !stop.load(Ordering::Relaxed) {
        sleep(BEAT);
        redis::cmd("PING").exec(&mut connection).expect("ping through the link");
        let beat = last + BEAT..stage.now();
        last = beat.end;
        stalls.extend((beat.end > beat.start + LATE).then_some(beat));
    }
    stalls
}
