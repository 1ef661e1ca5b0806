//! The listener for Kafka's protocol. This crate is internal.
