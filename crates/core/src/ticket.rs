//! Releasing a hold from another task or process.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use crate::engine::Engine;
use crate::hold::Hold;
use crate::kind::Kind;
use crate::observe::Meters;
use crate::target::Target;
use crate::{Error, Loss, Result};

const VERSION: u32 = 1;

/// The right to release a [detached](crate::Guard::detach) hold, in any serde format.
///
/// It names that hold only, so a stale ticket can't touch a later one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    version: u32,
    holds: Vec<Stub>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Stub {
    kind: Kind,
    key: String,
    owner: String,
    /// Unix time in ms. It only serves to name the cause when the hold has gone.
    expires: u64,
}

impl Stub {
    /// The id of the client that took the hold.
    fn client(&self) -> &str {
        self.owner.split(':').next().unwrap_or_default()
    }
}

fn unix_millis(from_now: Duration) -> u64 {
    (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + from_now).as_millis() as u64
}

impl Ticket {
    pub(crate) fn of<'a>(holds: impl Iterator<Item = &'a Hold>) -> Ticket {
        let stub = |hold: &Hold| Stub {
            kind: hold.target.kind,
            key: hold.target.key.to_string(),
            owner: hold.owner_text().to_owned(),
            expires: unix_millis(hold.time_left()),
        };
        Ticket { version: VERSION, holds: holds.map(stub).collect() }
    }

    pub(crate) async fn redeem(&self, engine: &Arc<Engine>) -> Result<()> {
        engine.check_open()?;
        if self.version != VERSION {
            return Err(Error::Invalid(format!(
                "this release reads tickets of version {VERSION}, not {}",
                self.version
            )));
        }
        let mut holds = Vec::new();
        for stub in &self.holds {
            let target = Arc::new(Target::at(engine, stub.kind, &stub.key));
            target.validate()?;
            // A release removes the field that it is given, so it must be one that a hold can have.
            let number = stub.owner.strip_suffix(stub.kind.owner_suffix()).and_then(|owner| owner.split_once(':'));
            if !number.is_some_and(|(id, number)| id.parse::<uuid::Uuid>().is_ok() && number.parse::<u64>().is_ok()) {
                return Err(Error::Invalid(format!("the ticket's owner {:?} is not a lock's", stub.owner)));
            }
            holds.push(Hold::with_owner(
                &target,
                stub.owner.clone().into(),
                engine.gates.of(&target),
                Meters::default_group(),
                None,
            ));
        }
        holds.iter().for_each(Hold::release_adopted);
        let outcomes = join_all(holds.iter().map(|hold| hold.released())).await;
        if !holds.iter().all(|hold| hold.is_delivered()) {
            return Err(Error::Unreachable("no reply in time, and the release goes on in the background".into()));
        }
        // The holds of the ticket's other clients are on other servers.
        let failed: Vec<_> =
            self.holds.iter().zip(outcomes).filter_map(|(stub, outcome)| Some((stub, outcome.err()?))).collect();
        if self.holds.iter().any(|stub| failed.iter().all(|(other, _)| other.client() != stub.client())) {
            return Ok(());
        }
        Err(match failed.into_iter().next() {
            Some((stub, _)) if unix_millis(Duration::ZERO) >= stub.expires => {
                Error::Lost { key: stub.key.clone(), loss: Loss::LeaseExpired }
            }
            Some((_, error)) => error,
            None => Error::Invalid("the ticket names no hold".into()),
        })
    }
}
