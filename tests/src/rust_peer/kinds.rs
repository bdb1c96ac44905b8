//! From a request's KIND and NAME to a lock.

/// The lock from `$source`, a `Client` or an `Owner`. A Redlock has a member on each of `$clients`.
macro_rules! lock_of {
    ($source:expr, $clients:expr, $kind:expr, $name:expr) => {{
        let (source, name): (_, &str) = (&$source, $name);
        match $kind {
            "lock" => Ok(source.get_lock(name)),
            "fenced" => Ok(source.get_fenced_lock(name)),
            "fair" => Ok(source.get_fair_lock(name)),
            "read" => Ok(source.get_read_write_lock(name).read()),
            "write" => Ok(source.get_read_write_lock(name).write()),
            "spin" => Ok(source.get_spin_lock(name)),
            "non-reentrant" => Ok(source.get_non_reentrant_lock(name)),
            "non-reentrant-fair" => Ok(source.get_non_reentrant_fair_lock(name)),
            "token" => Ok(source.get_token_lock(name)),
            "multi" => Ok(source.get_multi_lock(name.split(',').map(|member| source.get_lock(member)))),
            "redlock" => Ok(source.get_red_lock($clients.iter().map(|client| client.get_lock(name)))),
            unknown => Err(anyhow::anyhow!("unknown kind {unknown}")),
        }
    }};
}

pub(super) use lock_of;
