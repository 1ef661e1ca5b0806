//! The coordinator of consumer groups, as a state machine without I/O or a clock. This crate is internal.
//!
//! A [`Coordinator`] serves the groups of one partition of the offsets topic, for one leader epoch. Its driver replays
//! that partition into a [`Ledger`], tells it what happened and what time it is, and collects what it wants done:
//!
//! | The coordinator wants | Collected with | Answered with |
//! |---|---|---|
//! | records appended and committed | [`Coordinator::unwritten`] | [`Coordinator::written`] |
//! | streams and callers told something | [`Coordinator::take_outputs`] | |
//! | to be woken | [`Coordinator::next_deadline`] | [`Coordinator::tick`] |
//!
//! A write never fails: the driver tries until it commits, or drops the coordinator with all that it had decided.
//! Nobody has heard of those decisions, since an output leaves only when the records before it are committed.
//!
//! A group's members use either `Subscribe` (see `roster`) or Kafka's [`classic`] protocol. Offsets and expiry are common.

mod assign;
mod catalog;
pub mod classic;
mod coordinator;
mod entry;
mod journal;
mod ledger;
mod limits;
mod membership;
mod messages;
mod offsets;
mod roster;
mod streams;
#[cfg(test)]
mod tests;
mod view;

pub use catalog::Catalog;
pub use coordinator::{Coordinator, Counts};
pub use entry::StoredRecord;
pub use ledger::Ledger;
pub use limits::{
    LEASE, MAX_METADATA_BYTES, MAX_NAME_BYTES, MAX_TOPICS, PING_INTERVAL, check_commit_size, check_group_name,
};
pub use messages::{Attachment, Grant, GroupOffset, Host, Message, Notice, Output, Position, Profile, Ticket};
pub use offsets::unknown_group;
pub use view::{GroupView, MemberView, Protocol};
