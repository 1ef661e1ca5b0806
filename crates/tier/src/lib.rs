//! A partition's older records in an object store. This crate is internal.
