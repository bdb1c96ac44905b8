//! Takes lock commands on standard input. `docs/testing.md` has the protocol.

fn main() -> std::process::ExitCode {
    redisson_lock_tests::rust_peer::main()
}
