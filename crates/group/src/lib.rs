//! The coordinator of consumer groups. This crate is internal.
