//! The controllers' Raft quorum: replicates changes to the metadata, and applies them. This crate is internal.
//!
//! openraft runs the protocol. This crate gives it files (`store`) and a transport (`network`, `service`) in Skidway's
//! own formats (`wire`), and adds what R17 asks: a founding that happens once (`founding`), and members that earn their
//! vote (`roster`) and lose it with their data, or with going back to an old copy of it (`tallies`, `lookout`, `life`). It
//! also rids its files of erased keys' hashes (`purge`). It decides nothing about the cluster, not even who the
//! controllers should be: that is the controller's job.

mod config;
mod failure;
mod founding;
mod life;
mod lookout;
mod network;
mod node;
mod notice;
mod pace;
mod peers;
mod purge;
mod quorum;
mod role;
mod roster;
mod service;
mod status;
mod store;
mod tallies;
mod types;
mod wire;

pub use config::{LISTEN_FIRST, QuorumConfig};
pub use node::MAX_CHANGE_BYTES;
pub use quorum::Quorum;
pub use role::Role;
pub use status::{ControllerStatus, QuorumStatus};
