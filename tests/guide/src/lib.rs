//! What the worked examples share, and the manual's Rust blocks as doctests.
//!
//! An example starts copies of itself as [`Actor`]s. What they print becomes a [`Timeline`], which the example
//! waits on and checks.

mod manual;
mod timeline;

pub use timeline::{Actor, Timeline};

/// In an actor, waits for [`Actor::cue`].
pub async fn cue() -> anyhow::Result<()> {
    let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await?;
    anyhow::ensure!(line.transpose()?.is_some(), "the example has ended");
    Ok(())
}

/// The program's arguments, which are an actor's part. The example itself has none.
pub fn arguments() -> Vec<&'static str> {
    std::env::args().skip(1).map(|argument| &*argument.leak()).collect()
}
