//! The Rust client for Skidway: producer, consumer and admin calls.
