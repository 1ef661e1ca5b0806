//! One story for each rule of `docs/durability.md`, and for each fault that a seed has found.
//!
//! Unless a test says otherwise, A leads, B and C follow, and `min.insync.replicas` is 2. The oracle checks the
//! invariants after every step, on top of what the test asserts.

mod compaction;
mod departures;
mod elections;
mod inspection;
mod isr;
mod moves;
mod old_copies;
mod orders_in_moves;
mod producers;
mod repair;
mod replication;
mod retention;
mod script;
mod syncing;
mod tiering;
mod window;
