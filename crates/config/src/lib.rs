//! Settings for `redisson-lock`.
