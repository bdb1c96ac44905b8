//! The pages of the manual, which `build.rs` lists.

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/pages.rs"));

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::{Path, PathBuf};

    use redisson_lock_tests::setup::workspace;

    fn pages_in(dir: &Path) -> Vec<PathBuf> {
        let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path().canonicalize().unwrap());
        let paths = paths.flat_map(|path| if path.is_dir() { pages_in(&path) } else { vec![path] });
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
    }

    fn pages() -> Vec<PathBuf> {
        let mut pages = pages_in(&workspace().join("docs"));
        assert!(!pages.is_empty());
        pages.extend(workspace().join("README.md").canonicalize());
        pages
    }

    #[test]
    fn no_page_is_left_out() {
        let modules = include_str!(concat!(env!("OUT_DIR"), "/pages.rs"));
        for page in pages() {
            assert!(modules.contains(&format!("include_str!({page:?})")), "{} is not compiled", page.display());
        }
    }

    #[test]
    fn no_rust_block_is_passed_over() {
        for page in pages() {
            let text = fs::read_to_string(&page).unwrap();
            for label in text.lines().filter_map(|line| line.trim_start().strip_prefix("```")) {
                let skipped = label.split([',', ' ']).any(|word| ["ignore", "rs", "Rust"].contains(&word));
                assert!(!skipped, "{} has a block labelled {label:?}, which rustdoc passes over", page.display());
            }
        }
    }
}
