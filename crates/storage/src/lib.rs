//! One partition's log on disk, and the disk itself behind a narrow interface. This crate is internal.

mod data_dir;
mod disk;
mod error;
pub mod sim;
pub mod versioned;

pub use data_dir::{DataDir, Identity};
pub use disk::{DirEntry, Disk, DiskFile, OsDisk, Space};
pub use error::{Result, StorageError, if_present};
pub use sim::SimDisk;
