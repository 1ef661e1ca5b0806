//! Everything in a cluster that takes time, and so can be late, lost or overtaken.

use std::fmt;
use std::sync::Arc;

use skidway_decisions::Heartbeat;
use skidway_model::control::{Registration, Report};
use skidway_model::metadata::{Change, Metadata};
use skidway_model::{BrokerEpoch, MetadataVersion, NodeId, Offset, OrderId, PartitionId};
use skidway_replica::{Expired, Fetch, Load, Loaded, Peer, ReadRequest, Reopen, Reopened, Reply, ReplyBody};
use skidway_replica::{ReplyLoad, ReplyLoaded};
use skidway_storage::{Chore, Done, Frames, Work};

use super::tiering::{ColdRead, Tending};

/// The address of whichever controller is active.
pub const CONTROLLER: NodeId = NodeId(0);

/// Numbers the processes of all brokers, and their replicas.
pub type Pid = u64;

pub struct Event {
    pub from: NodeId,
    pub to: NodeId,
    /// The process at the end that opened the connection, or the process or replica that owns the disk job. No other
    /// gets the answer.
    pub pid: Pid,
    pub action: Action,
}

pub enum Action {
    Message(Message),
    Disk(PartitionId, Box<Job>),
    /// A follower's stream has ended, as its leader sees it.
    Disconnect,
    /// A change reaches its place in the metadata log.
    Commit {
        term: u64,
        change: Arc<Change>,
    },
}

#[derive(Clone)]
pub enum Message {
    Fetch(PartitionId, Peer, Fetch),
    Reply(PartitionId, Reply),
    Register(Arc<Registration>),
    Heartbeat(Heartbeat),
    Reports(BrokerEpoch, Vec<Report>),
    Registered(BrokerEpoch, MetadataVersion),
    /// Another registration has taken the process's place.
    Dismissed,
    Change(Arc<Change>),
    Snapshot(Arc<Metadata>),
}

/// Disk work runs in one event, and the replica hears of it in a later one.
pub enum Job {
    Write(Work),
    Sync(Work),
    Done(Done),
    Reopen(Reopen),
    Reopened(Reopened),
    LoadReply(NodeId, ReplyLoad),
    ReplyLoaded(NodeId, ReplyLoaded),
    Read(Reader, Load<Frames>),
    ReadLoaded(Reader, Loaded<Frames>),
    Scrub(Load<Offset>),
    Scrubbed(Loaded<Offset>),
    Probe(Load<Expired>),
    Probed(Loaded<Expired>),
    Chore(Chore),
    Stepped(Chore),
    Discard(Chore),
    Tend(Tending),
    ColdRead(ColdRead),
    Delete(OrderId),
}

/// A read, and the consumer that made it.
#[derive(Clone, Copy, Debug)]
pub struct Reader {
    pub consumer: usize,
    pub request: ReadRequest,
}

impl Event {
    /// What must follow if this event is lost: a stream loses nothing without breaking.
    pub fn aftermath_of_loss(&self) -> Option<Self> {
        let (follower, leader) = match self.action {
            Action::Message(Message::Fetch(..)) => (self.from, self.to),
            Action::Message(Message::Reply(..)) => (self.to, self.from),
            _ => return None,
        };
        Some(Self { from: follower, to: leader, pid: self.pid, action: Action::Disconnect })
    }

    /// Only messages can be repeated.
    pub fn copy(&self) -> Option<Self> {
        let Action::Message(message) = &self.action else { return None };
        Some(Self { action: Action::Message(message.clone()), ..*self })
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}>{} ", self.from, self.to)?;
        match &self.action {
            Action::Message(message) => message.fmt(f),
            Action::Disk(id, job) => write!(f, "p{} disk: {}", id.index, job.name()),
            Action::Disconnect => f.write_str("the stream breaks"),
            Action::Commit { term, change } => write!(f, "commit version {} of term {term}", change.version),
        }
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fetch(id, _, fetch) => write!(f, "p{} {fetch:?}", id.index),
            Self::Reply(id, Reply { leader_epoch, round, offset, body }) => {
                write!(f, "p{} reply in epoch {leader_epoch}, round {round}, at {offset}: ", id.index)?;
                match body {
                    ReplyBody::Records { frames, marks } => {
                        let end = frames.end_offset().unwrap_or(*offset);
                        write!(f, "up to {end}, {marks:?}")
                    }
                    ReplyBody::Diverging { epoch, end } => write!(f, "diverging, {epoch:?} ends at {end}"),
                    ReplyBody::Restart(point) => write!(f, "restart at {}", point.offset()),
                }
            }
            Self::Register(registration) => write!(f, "register, clean: {:?}", registration.clean_shutdown),
            Self::Heartbeat(heartbeat) => write!(f, "{heartbeat:?}"),
            Self::Reports(_, reports) => reports.iter().try_for_each(|Report { partition, partition_epoch, kind }| {
                write!(f, "p{} in state {partition_epoch} reports {kind:?} ", partition.index)
            }),
            Self::Registered(epoch, _) => write!(f, "registered in epoch {epoch}"),
            Self::Dismissed => f.write_str("dismissed"),
            Self::Change(change) => write!(f, "change {}", change.version),
            Self::Snapshot(metadata) => write!(f, "snapshot {}", metadata.version),
        }
    }
}

impl Job {
    fn name(&self) -> &'static str {
        match self {
            Self::Write(_) => "write",
            Self::Sync(_) => "sync",
            Self::Done(done) if done.error().is_some() => "failed",
            Self::Done(_) => "done",
            Self::Reopen(_) => "reopen",
            Self::Reopened(_) => "reopened",
            Self::LoadReply(..) | Self::Read(..) | Self::Scrub(_) | Self::Probe(_) => "read",
            Self::ReplyLoaded(..) | Self::ReadLoaded(..) | Self::Scrubbed(_) | Self::Probed(_) => "has read",
            Self::Chore(_) => "step of a chore",
            Self::Stepped(_) => "has made a step",
            Self::Discard(_) => "end of a chore",
            Self::Delete(_) => "deletion",
            Self::Tend(_) | Self::ColdRead(_) => "turn of a call to the store",
        }
    }
}
