//! The names that Redisson derives from a lock's key, and the mark of this library's clients.

/// How every client id of this library ends: "rust" in hex. It tells our holders from Java's.
pub const ID_MARK: &str = "72757374";

/// The key with a hash tag, so that names made from it share its slot.
fn tagged(key: &[u8]) -> [&[u8]; 3] {
    if key.contains(&b'{') { [b"", key, b""] } else { [b"{", key, b"}"] }
}

fn prefixed(prefix: &str, key: &[u8]) -> Vec<u8> {
    let [open, key, close] = tagged(key);
    [prefix.as_bytes(), b":", open, key, close].concat()
}

/// Where the releases of a plain or fenced lock are announced.
pub fn channel(key: &[u8]) -> Vec<u8> {
    prefixed("redisson_lock__channel", key)
}

/// Where one waiter for a fair lock hears that its turn has come.
pub fn fair_channel(key: &[u8], waiter: &[u8]) -> Vec<u8> {
    [&channel(key), &b":"[..], waiter].concat()
}

/// Where the releases of a read/write lock are announced.
pub fn read_write_channel(key: &[u8]) -> Vec<u8> {
    prefixed("redisson_rwlock", key)
}

/// The list of a fair lock's waiters.
pub fn queue(key: &[u8]) -> Vec<u8> {
    prefixed("redisson_lock_queue", key)
}

/// The sorted set of their deadlines.
pub fn deadlines(key: &[u8]) -> Vec<u8> {
    prefixed("redisson_lock_timeout", key)
}

/// The last token that a fenced lock gave.
pub fn token_counter(key: &[u8]) -> Vec<u8> {
    prefixed("redisson_lock_token", key)
}

/// This library's own record of readers that may be dead.
pub fn reader_probe(key: &[u8]) -> Vec<u8> {
    prefixed("redisson_rwlock_probe", key)
}

/// The key whose TTL is the lease of one level of a read hold. Levels start at 1.
pub fn read_hold(key: &[u8], reader: &[u8], level: usize) -> Vec<u8> {
    let [open, key, close] = tagged(key);
    [open, key, close, b":", reader, READ_HOLD, level.to_string().as_bytes()].concat()
}

const READ_HOLD: &[u8] = b":rwlock_timeout:";

/// Whether a key is one that serves a lock, such as a token counter, and so is no lock itself.
pub fn is_derived(key: &[u8]) -> bool {
    let prefixes = ["redisson_lock_", "redisson_rwlock_", "redisson_unlock_latch:"];
    prefixes.iter().any(|prefix| key.starts_with(prefix.as_bytes()))
        || key.windows(READ_HOLD.len()).any(|part| part == READ_HOLD)
}
