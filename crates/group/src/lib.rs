//! The coordinator of consumer groups. This crate is internal.

pub mod classic;
