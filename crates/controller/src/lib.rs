//! The controller: the cluster's decisions on membership, placement, ISRs, elections and settings. This crate is
//! internal.
//!
//! `skidway-decisions` holds the logic. Around it, `service` takes the brokers' calls and leaves them in the
//! `inbox`, and the `driver`, while this controller is the active one, turns what has gathered there into one change,
//! has the quorum commit it, and only then answers.

mod configuration;
mod controller;
mod driver;
mod inbox;
mod journal;
mod metrics;
mod node;
mod probe;
mod securing;
mod service;

pub use controller::{Controller, ControllerConfig};
