//! Asks a server what it is and how its replicas are doing.

use crate::{Command, Connection, Failure, Value};

/// A replica acknowledges every second. Past this many seconds of silence it is not keeping up.
const MAX_LAG: u32 = 2;

/// A server's role and replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Health {
    /// Whether it takes itself for a master.
    pub is_master: bool,
    /// How many replicas it has.
    pub connected: u32,
    /// How many of them are in sync and have acknowledged lately.
    pub keeping_up: u32,
    /// Whether the server allowed `INFO`. Without it, a silent replica looks like none.
    pub(crate) informed: bool,
}

impl Health {
    pub(crate) async fn read(connection: &Connection) -> Result<Self, Failure> {
        if let Some(info) = allowed(connection.call(Command::new("INFO", &["replication"])).await)? {
            return Ok(Self::parse(info.as_str().unwrap_or_default()));
        }
        let (is_master, replicas) = match connection.call(Command::new("WAIT", &["1", "100"])).await {
            Err(Failure::Refused(why)) if why.contains("replica instances") => (false, 0),
            reply => (true, allowed(reply)?.and_then(|count| count.as_int()?.try_into().ok()).unwrap_or(0)),
        };
        Ok(Self { is_master, connected: replicas, keeping_up: replicas, informed: false })
    }

    /// Reads the reply of `INFO`.
    pub fn parse(info: &str) -> Self {
        let replicas = info.lines().filter(|line| line.starts_with("slave") && line.contains("state=online"));
        let lags = replicas.map(|line| line.split(',').find_map(|part| part.strip_prefix("lag=")?.parse().ok()));
        Self {
            is_master: field(info, "role") != Some("slave"),
            connected: field(info, "connected_slaves").and_then(|count| count.parse().ok()).unwrap_or(0),
            keeping_up: lags.map(|lag: Option<u32>| u32::from(lag.unwrap_or(0) <= MAX_LAG)).sum(),
            informed: true,
        }
    }
}

/// Whether this is one whole Redis or Valkey server. A sharding proxy may pass `INFO` on to a
/// server behind it, but has no client id to give.
/// It is `None` if `CLIENT` is refused.
pub(crate) async fn is_standalone(connection: &Connection) -> Result<Option<bool>, Failure> {
    let (info, id) = tokio::join!(
        connection.call(Command::new("INFO", &["server"])),
        connection.call(Command::new("CLIENT", &["ID"]))
    );
    let (info, id) = (allowed(info)?, allowed(id)?);
    let info = info.as_ref().and_then(Value::as_str).unwrap_or_default();
    let mode = field(info, "redis_mode").or_else(|| field(info, "server_mode"));
    Ok(id.map(|id| mode == Some("standalone") && id.as_int().is_some()))
}

/// Turns a lasting refusal into `None`. A server that is only busy has not refused.
fn allowed(reply: Result<Value, Failure>) -> Result<Option<Value>, Failure> {
    match reply {
        Err(Failure::Refused(why)) if !why.starts_with("BUSY") && !why.starts_with("LOADING") => Ok(None),
        reply => reply.map(Some),
    }
}

/// One field of the reply of `INFO`.
pub fn field<'a>(info: &'a str, name: &str) -> Option<&'a str> {
    info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silent_and_syncing_replicas_are_connected_but_not_keeping_up() {
        let info = "# Replication\r\nrole:master\r\nconnected_slaves:3\r\n\
            slave0:ip=10.0.0.1,port=1,state=online,offset=9,lag=1\r\n\
            slave1:ip=10.0.0.2,port=1,state=online,offset=2,lag=14\r\n\
            slave2:ip=10.0.0.3,port=1,state=wait_bgsave,offset=0,lag=0\r\n";
        assert_eq!(Health::parse(info), Health { is_master: true, connected: 3, keeping_up: 1, informed: true });
        assert!(!Health::parse("role:slave\r\nslave_priority:100\r\n").is_master);
    }
}
