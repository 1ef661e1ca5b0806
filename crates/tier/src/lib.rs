//! A partition's older records in an object store. This crate is internal.
//!
//! Records lie in *parts*, *pages* list the parts, and a *manifest* lists the pages. The controllers hold only the
//! manifest's name and the first readable offset, as a `RemoteLog`, which the partition's leader replaces by
//! compare-and-set. Objects are written once, under a name that holds their writer's leader epoch, and count for nothing
//! until a committed `RemoteLog` reaches them.
//!
//! A [`Tender`] does all the writing and deleting for one partition in one leader epoch, and [`read`] and [`find_time`]
//! do the reading. They are `async` code over a [`Store`] and a [`Host`] that never sleeps, reads no clock and draws no
//! random number, so the simulation polls the same futures as a broker.
//!
//! `docs/tiered-storage.md` describes the objects.

mod cutter;
mod duty;
mod encoding;
mod folder;
mod manifest;
mod memory;
mod name;
mod read;
mod store;
mod tender;
#[cfg(test)]
mod tests;

pub use duty::{Duty, Host, Local, View, due_purges};
pub use folder::{Folder, purge};
pub use manifest::{Extent, Limits, Manifest, Page};
pub use memory::MemoryStore;
pub use name::Name;
pub use read::{Source, find_time, reached, read, spans};
pub use store::Store;
pub use tender::{Chore, Tender};
