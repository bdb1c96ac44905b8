//! A connection in subscriber mode.
//!
//! fred discards the confirmations of `SUBSCRIBE` and of both kinds of unsubscribe, and gives any
//! other reply, a refusal included, to the oldest call that still waits. So replies are read here as
//! one stream, in which a `PING` marks the end of an exchange. There is always a waiting call for
//! every reply that may come, and those left over serve the next exchange.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use bytes::Bytes;
use fred::{
    interfaces::{EventInterface, PubsubInterface},
    types::{Key, Message},
};
use futures_util::{
    FutureExt,
    future::{BoxFuture, ready},
};
use tokio::{
    sync::broadcast::{Receiver, error::RecvError},
    time::timeout,
};

use crate::{
    Command, Connection, Failure, Value,
    connection::{Socket, cut},
};

type Reply = Result<Value, Failure>;

/// Subscribes and unsubscribes, and waits until the server has done so. After any failure but
/// [`Failure::Refused`], or a call that was dropped, it is of no further use.
pub struct Listener {
    connection: Connection,
    timeout: Duration,
    waiting: VecDeque<BoxFuture<'static, Reply>>,
    /// The most replies that the commands of this exchange can get.
    owed: usize,
}

/// The commands that get no reply from fred when they succeed.
#[derive(Clone, Copy)]
enum Quiet {
    Subscribe,
    Unsubscribe,
    Sunsubscribe,
}

impl Listener {
    pub(crate) fn new(connection: Connection, timeout: Duration) -> Self {
        Self { connection, timeout, waiting: VecDeque::new(), owed: 0 }
    }

    /// The messages that arrive from now on.
    pub fn messages(&self) -> Messages {
        Messages { receiver: self.connection.0.client.message_rx(), socket: self.connection.0.clone() }
    }

    /// Subscribes to all of these classic channels, or to none.
    ///
    /// # Errors
    /// If the server refuses any, or does not answer.
    pub async fn subscribe(&mut self, channels: Vec<Bytes>) -> Result<(), Failure> {
        self.send_quiet(Quiet::Subscribe, channels);
        self.finish().await?.into_iter().try_for_each(|reply| reply.map(drop))
    }

    /// Subscribes to shard channels. For each, it returns the refusal or how many shard channels the
    /// connection then had.
    ///
    /// # Errors
    /// If the server does not answer.
    pub async fn subscribe_sharded(&mut self, channels: &[Bytes]) -> Result<Vec<Result<usize, Failure>>, Failure> {
        for channel in channels {
            self.send(Command { name: "SSUBSCRIBE", args: vec![channel.clone()] });
        }
        let count = |reply: Value| reply.as_list()?.last()?.as_int()?.try_into().ok();
        Ok(self.finish().await?.into_iter().map(|reply| Ok(count(reply?).unwrap_or(0))).collect())
    }

    /// Leaves classic channels and shard channels. A refusal is ignored: a slot that has moved took
    /// its subscriptions with it.
    ///
    /// # Errors
    /// If the server does not answer.
    pub async fn unsubscribe(&mut self, plain: Vec<Bytes>, sharded: Vec<Bytes>) -> Result<(), Failure> {
        if plain.is_empty() && sharded.is_empty() {
            return Ok(());
        }
        if !plain.is_empty() {
            self.send_quiet(Quiet::Unsubscribe, plain);
        }
        for channel in sharded {
            self.send_quiet(Quiet::Sunsubscribe, vec![channel]);
        }
        self.ping().await
    }

    /// Checks that the server answers.
    ///
    /// # Errors
    /// If it does not.
    pub async fn ping(&mut self) -> Result<(), Failure> {
        self.finish().await.map(drop)
    }

    fn send(&mut self, command: Command) {
        let mut call = self.connection.call(command).boxed();
        let early = (&mut call).now_or_never();
        self.waiting.push_back(early.map_or(call, |reply| ready(reply).boxed()));
        self.owed += 1;
    }

    fn send_quiet(&mut self, kind: Quiet, channels: Vec<Bytes>) {
        if self.waiting.len() <= self.owed {
            let name = match kind {
                Quiet::Subscribe => "SUBSCRIBE",
                Quiet::Unsubscribe => "UNSUBSCRIBE",
                Quiet::Sunsubscribe => "SUNSUBSCRIBE",
            };
            return self.send(Command { name, args: channels });
        }
        // A call is left over to catch a refusal, and fred's own methods add none.
        self.owed += 1;
        let (client, channels) = (&self.connection.0.client, Vec::from_iter(channels.into_iter().map(Key::from)));
        let _ = match kind {
            Quiet::Subscribe => client.subscribe(channels).now_or_never(),
            Quiet::Unsubscribe => client.unsubscribe(channels).now_or_never(),
            Quiet::Sunsubscribe => client.sunsubscribe(channels).now_or_never(),
        };
    }

    /// Ends the exchange and returns its replies.
    async fn finish(&mut self) -> Result<Vec<Reply>, Failure> {
        self.send(Command::new("PING", &[]));
        self.owed = 0;
        let mut replies = Vec::new();
        loop {
            let next = self.waiting.pop_front().ok_or_else(cut)?;
            let silent = |_| Failure::Unknown(format!("no reply in {:?}", self.timeout).into());
            match timeout(self.timeout, next).await.map_err(silent)? {
                Ok(reply) if is_pong(&reply) => return Ok(replies),
                Err(Failure::Refused(why)) if why.to_ascii_lowercase().contains("'ping'") => return Ok(replies),
                reply @ (Ok(_) | Err(Failure::Refused(_))) => replies.push(reply),
                Err(failure) => return Err(failure),
            }
        }
    }
}

/// A subscribed connection answers with an array.
fn is_pong(reply: &Value) -> bool {
    let word = reply.as_list().and_then(<[Value]>::first).unwrap_or(reply);
    word.as_str().is_some_and(|word| word.eq_ignore_ascii_case("pong"))
}

/// The messages that a [`Listener`] receives.
pub struct Messages {
    receiver: Receiver<Message>,
    socket: Arc<Socket>,
}

impl Messages {
    /// The channel of the next message, or `None` if some were lost because nobody read them in time.
    ///
    /// # Errors
    /// Once the connection has ended.
    pub async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        tokio::select! {
            biased;
            message = self.receiver.recv() => match message {
                Ok(message) => Ok(Some(message.channel.into_inner())),
                Err(RecvError::Lagged(_)) => Ok(None),
                Err(RecvError::Closed) => Err(cut()),
            },
            () = self.socket.ended() => Err(cut()),
        }
    }
}
