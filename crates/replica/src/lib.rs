//! The replication protocol of one partition, as a state machine without I/O or a clock.
//!
//! A [`Replica`] owns the in-memory side of a log. Its driver, a broker or the simulation, tells it what happened and
//! what time it is, and after each such call collects what it wants done:
//!
//! | The replica wants | Collected with | Answered with |
//! |---|---|---|
//! | files written and synced | [`Replica::take_work`] | [`Replica::finish_work`] |
//! | producers answered | [`Replica::take_acks`] | |
//! | its leader told where it stands | [`Replica::next_fetch`] | [`Replica::on_reply`] |
//! | a follower sent records | [`Replica::next_reply`] | [`Replica::on_fetch`] |
//! | the controller told something | [`Replica::take_reports`] | [`Replica::update`] |
//! | its log opened afresh after a fault | [`Replica::take_reopen`] | [`Replica::finish_reopen`] |
//! | the ceiling looked up, after a tick | [`Replica::take_probe`] | [`Replica::finish_probe`] |
//! | segments rewritten, after a tick | [`Replica::begin_chore`] | [`Replica::continue_chore`] |
//! | copies for a move paced | [`Replica::waiting_copies`] | [`Replica::allow_copying`] |
//!
//! Any message may be late, repeated or out of order. A lost one must be followed by [`Replica::restart_fetching`] on
//! the follower, as happens when a stream breaks. The rules cited as R1 and so on are in `docs/durability.md`.
//!
//! This crate is internal.

mod chores;
mod copying;
mod expiry;
mod fault;
mod follower;
mod isr;
mod leader;
mod load;
mod messages;
mod outdated;
mod produce;
mod progress;
mod read;
mod remote;
mod replica;
mod replies;
mod reports;
mod startup;
mod timestamps;
mod trim;

pub use chores::{Overdue, Turn};
pub use copying::Copying;
pub use expiry::{Expired, Explained};
pub use fault::{Reopen, Reopened};
pub use isr::Lag;
pub use load::{Load, Loaded};
pub use messages::{Assignment, Cleaning, Fetch, Marks, Peer, Reply, ReplyBody, Trim};
pub use produce::{Ack, Acks, Ticket, Write};
pub use read::{Bounds, ReadRequest, ReadStep, Records, RemoteRead};
pub use replica::Replica;
pub use replies::{NextReply, ReplyLoad, ReplyLoaded};
pub use startup::{StoredLog, StoredLogs};
