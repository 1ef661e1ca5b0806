//! The broker's own operations, for listeners in other crates.
