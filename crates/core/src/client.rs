//! The entry point.

use std::fmt;
use std::sync::Arc;

use crate::engine::Engine;
use crate::family::getters;
use crate::{Config, Lock, Owner, Result, Ticket, blocking};

/// A connection to a Redis deployment, like a `RedissonClient`. Make one and clone it.
///
/// It works from any number of tokio runtimes, and opens one connection to each master for each runtime that
/// uses it. Renewal runs on the library's own thread.
#[derive(Clone)]
pub struct Client(Arc<Engine>);

impl Client {
    /// Finds the servers and checks the credentials.
    ///
    /// # Errors
    /// [`Error::Unreachable`](crate::Error::Unreachable), or [`Error::Refused`](crate::Error::Refused) for a
    /// wrong password, certificate or database.
    pub async fn connect(config: Config) -> Result<Client> {
        Engine::connect(config).await.map(Client)
    }

    /// The UUID that begins this client's hash fields, and is in the names of its connections.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    getters!(Lock);

    /// A new identity whose every acquire re-enters what it holds, as a Java thread's does.
    pub fn new_owner(&self) -> Owner {
        Owner::new(self.clone())
    }

    /// The same client, for threads that may block.
    pub fn blocking(&self) -> blocking::Client {
        blocking::Client::from(self.clone())
    }

    /// Releases a [detached](crate::Guard::detach) hold, which any client of the same server may have taken.
    /// For a lock over several servers, call it on a client of each.
    ///
    /// # Errors
    /// [`Error::Lost`](crate::Error::Lost) if the hold has gone, [`Error::Invalid`](crate::Error::Invalid) for a
    /// damaged ticket, and [`Error::Unreachable`](crate::Error::Unreachable) after `timeout`.
    ///
    /// # Cancel safety
    /// Once polled, the release goes on in the background.
    pub async fn release(&self, ticket: &Ticket) -> Result<()> {
        ticket.redeem(&self.0).await
    }

    /// Fails every waiter and later call, gives holders [`Loss::Shutdown`](crate::Loss::Shutdown), and waits up to
    /// `timeout` for the releases that have begun.
    ///
    /// It frees no lock under running work: a hold is renewed until its guard goes, and the connections close
    /// after the last one. A program that simply returns from `main` needn't call it.
    pub async fn shutdown(&self) {
        self.0.clone().shutdown().await;
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.0
    }

    fn wrap(&self, lock: Lock) -> Lock {
        lock
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("id", &self.id()).finish_non_exhaustive()
    }
}
