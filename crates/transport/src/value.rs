//! What goes to a server and what comes back.

use std::sync::Arc;

use bytes::Bytes;

/// A server's reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// No value.
    Nil,
    /// An integer.
    Int(i64),
    /// A string or a status.
    Bytes(Bytes),
    /// An array.
    List(Vec<Value>),
}

impl Value {
    /// The number, if this is an integer reply.
    pub fn as_int(&self) -> Option<i64> {
        if let Self::Int(number) = self { Some(*number) } else { None }
    }

    /// The bytes, if this is a string.
    pub fn as_bytes(&self) -> Option<&Bytes> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    /// The text, if this is a string in UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        str::from_utf8(self.as_bytes()?).ok()
    }

    /// The items, if this is an array.
    pub fn as_list(&self) -> Option<&[Value]> {
        if let Self::List(items) = self { Some(items) } else { None }
    }

    /// Takes the items, if this is an array.
    pub fn into_list(self) -> Option<Vec<Value>> {
        if let Self::List(items) = self { Some(items) } else { None }
    }

    /// Looks `name` up in an array of alternating names and values.
    pub(crate) fn field(&self, name: &str) -> Option<&str> {
        self.as_list()?.chunks_exact(2).find(|pair| pair[0].as_str() == Some(name))?[1].as_str()
    }
}

/// Why a call has no reply. The text never holds a password.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// The server did not get the command.
    #[error("{0}")]
    NotSent(Arc<str>),
    /// The server answered with this error.
    #[error("{0}")]
    Refused(Arc<str>),
    /// The command may have run, or may still run.
    #[error("{0}")]
    Unknown(Arc<str>),
    /// Connecting failed in a way that retrying won't mend, such as a wrong password.
    #[error("{0}")]
    Rejected(Arc<str>),
}

/// One Redis command.
#[derive(Clone, Debug)]
pub struct Command {
    /// A single word. A subcommand is the first argument.
    pub name: &'static str,
    /// Sent as they are.
    pub args: Vec<Bytes>,
}

impl Command {
    /// A command whose arguments are text.
    pub fn new(name: &'static str, args: &[&str]) -> Self {
        Self { name, args: args.iter().map(|arg| Bytes::copy_from_slice(arg.as_bytes())).collect() }
    }
}
