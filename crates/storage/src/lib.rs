//! One partition's log on disk, and the disk itself behind a narrow interface. This crate is internal.
//!
//! A [`Log`] is state in memory. It hands its writes out as [`Work`], which a [`Scheduler`] runs, and its reads as
//! plans. All I/O goes through a [`Disk`], which is the real [`OsDisk`] or the model in [`sim`]. Apart from the real
//! disk, the [`DataDir`] on it and the scheduler's threads, the crate is deterministic: it reads no clock and draws no
//! random number.
//!
//! Compaction, erasure and the ceiling rewrite closed segments. A log hands that out too, as a [`Chore`].
//!
//! `docs/storage-format.md` describes the files.

mod checkpoint;
mod clean_marker;
mod data_dir;
mod disk;
mod error;
mod format;
mod frame;
mod history;
pub mod inspect;
mod known_cluster;
mod layout;
mod log;
mod plan;
mod recovery;
mod rewrite;
mod scheduler;
mod segment;
pub mod sim;
#[cfg(test)]
mod tests;
pub mod versioned;
mod work;

pub use checkpoint::Checkpoint;
pub use clean_marker::CleanMarker;
pub use data_dir::{DataDir, Identity};
pub use disk::{DirEntry, Disk, DiskFile, OsDisk, Space};
pub use error::{Result, StorageError, if_present};
pub use frame::{FRAME_OVERHEAD, Frame, Frames};
pub use history::{Appended, MAX_PRODUCERS, PRODUCER_EXPIRY, RestartPoint, Sequence};
pub use known_cluster::KnownCluster;
pub use layout::{list_logs, log_dir, remove_log};
pub use log::{CompactionState, Log, Read};
pub use plan::{AppendTimePlan, ReadPlan, RestartPlan, ScrubPlan, TimeMatch, TimePlan};
pub use recovery::{Opening, Recovery};
pub use rewrite::{Chore, ChoreKind, Demands, Need, Next, Tally};
pub use scheduler::Scheduler;
pub use segment::Segment;
pub use sim::SimDisk;
pub use work::{Done, Work};
