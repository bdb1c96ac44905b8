//! A stand-in for a payment gateway, which answers as late as the example likes.
//!
//! A request is one line: an idempotency key, or nothing. The reply is one line too.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use anyhow::{Result, ensure};
use redisson_lock_guide::{Actor, Timeline};
use redisson_lock_tests::eventually_some;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// The workers' side.
pub(crate) async fn charge(gateway: &str, idempotency_key: Option<&str>) -> Result<()> {
    println!("calls the gateway");
    let mut stream = tokio::net::TcpStream::connect(gateway).await?;
    stream.write_all(format!("{}\n", idempotency_key.unwrap_or_default()).as_bytes()).await?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await?;
    ensure!(reply == "paid\n", "the gateway answered {reply:?}");
    Ok(())
}

pub(crate) struct Gateway {
    timeline: Timeline,
    listener: TcpListener,
    /// The idempotency key of each charge.
    charges: Vec<String>,
}

/// A call that waits for its reply.
pub(crate) struct Call {
    timeline: Timeline,
    caller: &'static str,
    stream: TcpStream,
}

impl Gateway {
    pub(crate) fn start(timeline: Timeline) -> Result<Gateway> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        Ok(Gateway { timeline, listener, charges: Vec::new() })
    }

    pub(crate) fn address(&self) -> Result<String> {
        Ok(self.listener.local_addr()?.to_string())
    }

    pub(crate) fn charges(&self) -> usize {
        self.charges.len()
    }

    /// Waits for a call and charges the card, unless its key has been seen.
    pub(crate) fn next_call(&mut self, caller: &Actor) -> Result<Call> {
        caller.says("calls the gateway")?;
        let (stream, _) = eventually_some("the gateway is called", || self.listener.accept().ok());
        stream.set_nonblocking(false)?;
        let mut line = String::new();
        BufReader::new(&stream).read_line(&mut line)?;
        let key = line.trim().to_owned();
        if !key.is_empty() && self.charges.contains(&key) {
            self.timeline.note("gateway", &format!("has seen the idempotency key {key}, and doesn't charge again"));
        } else {
            self.charges.push(key);
            self.timeline.note("gateway", &format!("charges the card for {}", caller.name));
        }
        Ok(Call { timeline: self.timeline, caller: caller.name, stream })
    }
}

impl Call {
    pub(crate) fn answer(mut self) -> Result<()> {
        self.timeline.note("gateway", &format!("answers {}", self.caller));
        Ok(self.stream.write_all(b"paid\n")?)
    }
}
