//! Prints the joined Lua script, for `luacheck`.

fn main() {
    print!("{}", redisson_lock_lua::SCRIPT);
}
