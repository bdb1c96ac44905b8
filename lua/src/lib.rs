//! The one Lua script that `redisson-lock` runs in Redis, joined at compile time.
//!
//! `prelude.lua` describes how a call is laid out, each file in `steps/` is one operation, and `run.lua`
//! runs them. This crate is a part of `redisson-lock` and has no stable interface of its own.

pub mod names;

macro_rules! script {
    ($($(#[$doc:meta])* $name:ident = $code:literal: $($file:literal)+;)+) => {
        /// An operation of [`SCRIPT`]. Its file's header gives the keys, arguments and replies.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum Op {
            $($(#[$doc])* $name = $code,)+
        }

        /// The script's text. A call builds only the functions of the operations that it uses.
        pub const SCRIPT: &str = concat!(
            include_str!("../prelude.lua"),
            "local ACQUIRE = 1\n",
            "local function step_for(operation)\n",
            $(
                "if operation == ", $code, " then return function(k, a, keys, args)\n",
                $(include_str!(concat!("../steps/", $file, ".lua")),)+
                "end end\n",
            )+
            "end\n",
            include_str!("../run.lua"),
        );
    };
}

script! {
    /// Takes a plain lock.
    Acquire = 1: "acquire";
    /// Releases a plain or fenced lock.
    Release = 2: "release";
    /// Renews a hold or sets its count.
    Keep = 3: "keep";
    /// Takes a fenced lock.
    AcquireFenced = 4: "acquire_fenced";
    /// Takes a fair lock or queues for it.
    AcquireFair = 5: "fair" "acquire_fair";
    /// Releases a fair lock or leaves its queue.
    ReleaseFair = 6: "fair" "release_fair";
    /// Takes a read lock.
    AcquireRead = 7: "acquire_read";
    /// Releases a read lock.
    ReleaseRead = 8: "release_read";
    /// Takes a write lock.
    AcquireWrite = 9: "acquire_write";
    /// Releases a write lock.
    ReleaseWrite = 10: "release_write";
    /// Takes a token lock.
    AcquireToken = 11: "acquire_token";
    /// Renews a token lock.
    KeepToken = 12: "keep_token";
    /// Releases a token lock.
    ReleaseToken = 13: "release_token";
    /// Deletes a lock, whoever holds it.
    ForceUnlock = 14: "force_unlock";
    /// Reads a lock.
    Inspect = 15: "inspect";
    /// Clears dead readers out of a read lock.
    SweepReaders = 16: "sweep_readers";
}

/// The reply codes of `prelude.lua`.
pub mod code {
    /// The step did its work.
    pub const DONE: i64 = 0;
    /// Someone else has the lock.
    pub const BUSY: i64 = 1;
    /// The hold, or the key, is not there.
    pub const MISSING: i64 = 2;
    /// The key holds other data.
    pub const NOT_A_LOCK: i64 = 3;
}
