//! Tests that hold the documentation to the code, and the code to what has been released.
//!
//! They live in the binary because only it has the grammar of the command line. With `REWRITE=docs` in the environment
//! they write the generated page instead of comparing it, and with `REWRITE=release` this version's record too.

mod command_lines;
mod commands_page;
mod grammar;
mod links;
mod node_options;
mod pages;
mod released;

use std::env;
use std::path::{Path, PathBuf};

/// Cargo runs tests in the crate's directory.
fn in_repository(path: impl AsRef<Path>) -> PathBuf {
    Path::new("../..").join(path)
}

fn is_asked_to_rewrite(what: &str) -> bool {
    env::var("REWRITE").is_ok_and(|asked| asked == what)
}

/// Reports all faults at once, one on a line.
#[track_caller]
fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}
