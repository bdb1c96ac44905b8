//! Prints what a configuration file means to `redisson-lock`, without its passwords.

use std::process::ExitCode;

use redisson_lock_config::Config;

fn main() -> ExitCode {
    let Some(path) = std::env::args_os().nth(1) else {
        eprintln!("usage: show FILE");
        return ExitCode::from(2);
    };
    match Config::from_file(path) {
        Ok(config) => {
            println!("{:#?}\nignored: {:?}", config.settings(), config.ignored_keys());
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
