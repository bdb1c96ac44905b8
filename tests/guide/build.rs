//! Makes each page of the manual the documentation of a module, so that `cargo test` compiles its Rust blocks.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let out = Path::new(&env::var("OUT_DIR")?).join("pages.rs");
    env::set_current_dir("../..")?;
    println!("cargo::rerun-if-changed=../../README.md\ncargo::rerun-if-changed=../../docs");
    let mut modules = String::new();
    for page in glob::glob("README.md")?.chain(glob::glob("docs/**/*.md")?) {
        let page = page?;
        let name = page.to_string_lossy().to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        writeln!(modules, "#[doc = include_str!({:?})]\nmod {name} {{}}", page.canonicalize()?)?;
    }
    Ok(fs::write(out, modules)?)
}
