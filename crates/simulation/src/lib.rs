//! The real replicas, logs and controller decisions, in a world without threads, sockets or a clock.
//!
//! `cluster` wires them together as the broker and the controller do, but turns every message and every disk job into an
//! event, and leaves it to a driver when that happens, if ever. After each event, `oracle` checks the invariants. There
//! are two drivers: `scenarios` plays out one story for each rule, and `seeded` draws faults at random.
//!
//! `docs/simulation.md` says what is modelled and what is left out. This crate is internal.

mod cluster;
mod counters;
mod oracle;
#[cfg(test)]
mod scenarios;
mod seeded;

pub use counters::{Counter, Counters};
pub use seeded::{Run, replay_command, run};
