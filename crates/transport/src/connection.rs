//! One socket, used once.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::Poll,
};

use fred::{
    clients::Client,
    error::Error,
    interfaces::ClientLike,
    types::{ClusterHash, ConnectHandle, CustomCommand, Resp3Frame},
};
use futures_util::future::{MaybeDone, maybe_done};
use parking_lot::Mutex;
use tokio::{sync::Notify, task::AbortHandle};

use crate::{Command, Failure, Value};

/// One connection to one server. It never reconnects, never resends and sets no deadline.
/// Dropping it closes it.
pub struct Connection(pub(crate) Arc<Socket>);

pub(crate) struct Socket {
    pub(crate) client: Client,
    task: AbortHandle,
    closed: AtomicBool,
    ended: Notify,
    /// Held while commands are queued, so that nothing comes between those of a pipeline.
    queueing: Mutex<()>,
}

impl Connection {
    /// Takes charge of fred's task. Calls made after that task has ended would hang, so a second
    /// task waits for its end, or for the runtime's, and fails them.
    pub(crate) fn supervise(client: Client, task: ConnectHandle) -> Self {
        let socket = Arc::new(Socket {
            client,
            task: task.abort_handle(),
            closed: AtomicBool::new(false),
            ended: Notify::new(),
            queueing: Mutex::new(()),
        });
        let closer = Self(socket.clone());
        tokio::spawn(async move {
            let _ = task.await;
            drop(closer);
        });
        Self(socket)
    }

    /// Sends a command. Commands are written in the order in which their futures are first polled.
    pub fn call(&self, command: Command) -> impl Future<Output = Result<Value, Failure>> + Send + 'static + use<> {
        let socket = self.0.clone();
        async move {
            if socket.is_closed() {
                return Err(not_sent());
            }
            let mut reply = pin!(maybe_done(request(&socket.client, command)));
            socket.drive(|cx| reply.as_mut().poll(cx)).await;
            outcome(reply)
        }
    }

    /// Sends commands together, with no other between them, and returns one result for each.
    pub fn pipeline(
        &self,
        commands: Vec<Command>,
    ) -> impl Future<Output = Vec<Result<Value, Failure>>> + Send + 'static + use<> {
        let socket = self.0.clone();
        async move {
            if socket.is_closed() {
                return vec![Err(not_sent()); commands.len()];
            }
            // fred's own pipeline loses the replies that did arrive when one doesn't.
            let mut replies: Vec<_> =
                commands.into_iter().map(|command| Box::pin(maybe_done(request(&socket.client, command)))).collect();
            socket
                .drive(|cx| {
                    let pending = replies.iter_mut().map(|reply| reply.as_mut().poll(cx)).filter(Poll::is_pending);
                    if pending.count() == 0 { Poll::Ready(()) } else { Poll::Pending }
                })
                .await;
            replies.iter_mut().map(|reply| outcome(reply.as_mut())).collect()
        }
    }

    /// Whether the connection has ended, from either side.
    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    /// Closes the socket and fails the calls in flight.
    pub fn close(&self) {
        self.0.closed.store(true, Ordering::SeqCst);
        self.0.task.abort();
        self.0.ended.notify_waiters();
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}

impl Socket {
    fn is_closed(&self) -> bool {
        self.closed.load(Ordering::SeqCst)
    }

    /// Resolves once the connection has ended.
    pub(crate) async fn ended(&self) {
        let notified = self.ended.notified();
        if !self.is_closed() {
            notified.await;
        }
    }

    /// Polls until `poll` is ready or the connection has ended. The first poll queues the commands.
    async fn drive(&self, mut poll: impl FnMut(&mut std::task::Context<'_>) -> Poll<()>) {
        let mut ended = pin!(self.ended());
        let mut first = true;
        poll_fn(|cx| {
            let queueing = std::mem::take(&mut first).then(|| self.queueing.lock());
            let replies = poll(cx);
            drop(queueing);
            if replies.is_ready() { replies } else { ended.as_mut().poll(cx) }
        })
        .await;
    }
}

/// Queues a command on its first poll. It hangs if the connection has ended.
pub(crate) async fn request(client: &Client, command: Command) -> Result<Value, Failure> {
    let name = CustomCommand::new_static(command.name, ClusterHash::Random, false);
    match client.custom_raw(name, command.args).await {
        Ok(Resp3Frame::SimpleError { data, .. }) => Err(Failure::Refused((*data).into())),
        Ok(frame) => Ok(value(frame)),
        Err(error) => Err(Failure::Unknown(format!("the connection ended before the reply: {}", cause(&error)).into())),
    }
}

fn outcome(reply: Pin<&mut MaybeDone<impl Future<Output = Result<Value, Failure>>>>) -> Result<Value, Failure> {
    reply.take_output().unwrap_or_else(|| Err(cut()))
}

fn value(frame: Resp3Frame) -> Value {
    match frame {
        Resp3Frame::Number { data, .. } => Value::Int(data),
        Resp3Frame::BlobString { data, .. } | Resp3Frame::SimpleString { data, .. } => Value::Bytes(data),
        Resp3Frame::SimpleError { data, .. } => Value::Bytes(data.into_inner()),
        Resp3Frame::Array { data, .. } | Resp3Frame::Push { data, .. } => {
            Value::List(data.into_iter().map(value).collect())
        }
        _ => Value::Nil,
    }
}

/// The readable part of an error. fred gives an I/O error in its `Debug` form, and a server that
/// doesn't know `AUTH` quotes the password back.
pub(crate) fn cause(error: &Error) -> &str {
    let details = error.details();
    let details = details.split_once(", with args").map_or(details, |(before, _)| before);
    let inner = ["message: \"", ", error: "].iter().find_map(|label| details.split_once(label));
    inner.map_or(details, |(_, inner)| inner.trim_matches(['"', ' ', '}']))
}

fn not_sent() -> Failure {
    Failure::NotSent("the connection has ended".into())
}

pub(crate) fn cut() -> Failure {
    Failure::Unknown("the connection ended before the reply".into())
}
