//! What the worked examples share, and the manual's Rust blocks as doctests.

mod manual;
