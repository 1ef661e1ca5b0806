//! Translates between openraft's types and the messages of `raft.proto`, which are what travels and what is stored.
//!
//! Reading checks what openraft would otherwise assert.

use std::collections::BTreeSet;
use std::sync::Arc;

use openraft::{EntryPayload, StoredMembership};
use prost::Message;
use skidway_model::metadata::{self, DecodeError};
use skidway_model::{DirectoryId, NodeId};
use skidway_proto::cluster as pb;
use skidway_proto::cluster::raft_entry::Payload;
use uuid::Uuid;

use crate::tallies::Counts;
use crate::types::{Entry, Member, Membership, Position, Progress, Proposal, Snapshot, Vote};

/// Far beyond any real term or index, and far enough from `u64::MAX` that counting on cannot overflow.
const MAX_COUNTER: u64 = 1 << 62;

/// What is wrong with a message.
#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("{0}")]
    Field(&'static str),
    #[error(transparent)]
    Protobuf(#[from] prost::DecodeError),
    #[error(transparent)]
    Metadata(#[from] DecodeError),
}

impl From<Malformed> for tonic::Status {
    fn from(problem: Malformed) -> Self {
        Self::invalid_argument(format!("the Raft message is malformed: {problem}"))
    }
}

pub fn ensure(condition: bool, problem: &'static str) -> Result<(), Malformed> {
    if condition { Ok(()) } else { Err(Malformed::Field(problem)) }
}

/// A type that has a message of its own.
pub trait Wire: Sized {
    type Message;

    fn to_wire(&self) -> Self::Message;
    fn from_wire(message: Self::Message) -> Result<Self, Malformed>;

    fn required(field: Option<Self::Message>) -> Result<Self, Malformed> {
        Self::from_wire(field.ok_or(Malformed::Field("a required field is missing"))?)
    }

    fn optional(field: Option<Self::Message>) -> Result<Option<Self>, Malformed> {
        field.map(Self::from_wire).transpose()
    }
}

impl Wire for Member {
    type Message = pb::RaftMember;

    fn to_wire(&self) -> pb::RaftMember {
        pb::RaftMember {
            node: self.node.0,
            directory: self.directory.as_bytes().to_vec().into(),
            log: self.log.as_bytes().to_vec().into(),
        }
    }

    fn from_wire(member: pb::RaftMember) -> Result<Self, Malformed> {
        let ids = DirectoryId::from_slice(&member.directory).zip(Uuid::from_slice(&member.log).ok());
        let (directory, log) = ids.ok_or(Malformed::Field("a member's id is not 16 bytes long"))?;
        Ok(Self { node: NodeId(member.node), directory, log })
    }
}

impl Wire for Counts {
    type Message = pb::RaftTallies;

    fn to_wire(&self) -> pb::RaftTallies {
        let tally = |(member, &syncs): (&Member, &u64)| pb::RaftTally { member: Some(member.to_wire()), syncs };
        pb::RaftTallies { tallies: self.iter().map(tally).collect() }
    }

    fn from_wire(message: pb::RaftTallies) -> Result<Self, Malformed> {
        message.tallies.into_iter().map(|tally| Ok((Member::required(tally.member)?, tally.syncs))).collect()
    }
}

impl Wire for Vote {
    type Message = pb::RaftBallot;

    fn to_wire(&self) -> pb::RaftBallot {
        let member = Some(self.leader_id.voted_for.to_wire());
        pb::RaftBallot { term: self.leader_id.term, member, won: self.committed }
    }

    fn from_wire(ballot: pb::RaftBallot) -> Result<Self, Malformed> {
        ensure(ballot.term < MAX_COUNTER, "a term is out of range")?;
        Ok(Self { committed: ballot.won, ..Self::new(ballot.term, Member::required(ballot.member)?) })
    }
}

impl Wire for Position {
    type Message = pb::RaftPosition;

    fn to_wire(&self) -> pb::RaftPosition {
        pb::RaftPosition { term: self.leader_id.term, index: self.index }
    }

    fn from_wire(position: pb::RaftPosition) -> Result<Self, Malformed> {
        ensure(position.term.max(position.index) < MAX_COUNTER, "a position is out of range")?;
        Ok(Self::new_term_index(position.term, position.index))
    }
}

impl Wire for Membership {
    type Message = pb::RaftMembership;

    fn to_wire(&self) -> pb::RaftMembership {
        let voters = |set: &BTreeSet<Member>| pb::RaftVoters { members: set.iter().map(Wire::to_wire).collect() };
        pb::RaftMembership {
            voters: self.get_joint_config().iter().map(voters).collect(),
            learners: self.learner_ids().map(|learner| learner.to_wire()).collect(),
        }
    }

    fn from_wire(membership: pb::RaftMembership) -> Result<Self, Malformed> {
        let read = |members: Vec<pb::RaftMember>| -> Result<BTreeSet<Member>, Malformed> {
            members.into_iter().map(Member::from_wire).collect()
        };
        let voters: Vec<_> = membership.voters.into_iter().map(|set| read(set.members)).collect::<Result<_, _>>()?;
        ensure(voters.iter().all(|set| !set.is_empty()), "a set of voters is empty")?;
        Ok(Self::new_with_defaults(voters, read(membership.learners)?))
    }
}

impl Wire for Entry {
    type Message = pb::RaftEntry;

    fn to_wire(&self) -> pb::RaftEntry {
        let payload = match &self.payload {
            EntryPayload::Blank => Payload::Blank(true),
            EntryPayload::Normal(proposal) => Payload::Change(proposal.0.clone()),
            EntryPayload::Membership(membership) => Payload::Membership(membership.to_wire()),
        };
        pb::RaftEntry { position: Some(self.log_id.to_wire()), payload: Some(payload) }
    }

    fn from_wire(entry: pb::RaftEntry) -> Result<Self, Malformed> {
        let payload = match entry.payload.ok_or(Malformed::Field("an entry is of an unknown kind"))? {
            Payload::Blank(_) => EntryPayload::Blank,
            Payload::Change(bytes) => EntryPayload::Normal(Proposal(bytes)),
            Payload::Membership(membership) => EntryPayload::Membership(Membership::from_wire(membership)?),
        };
        Ok(Self { log_id: Position::required(entry.position)?, payload })
    }
}

impl Wire for Progress {
    type Message = pb::RaftProgress;

    fn to_wire(&self) -> pb::RaftProgress {
        pb::RaftProgress {
            last: self.last_log_id.as_ref().map(Wire::to_wire),
            membership: Some(self.last_membership.membership().to_wire()),
            membership_position: self.last_membership.log_id().as_ref().map(Wire::to_wire),
        }
    }

    fn from_wire(progress: pb::RaftProgress) -> Result<Self, Malformed> {
        let last_log_id = Position::optional(progress.last)?;
        let since = Position::optional(progress.membership_position)?;
        ensure(since <= last_log_id, "a snapshot's membership is later than the snapshot")?;
        let last_membership = StoredMembership::new(since, Membership::required(progress.membership)?);
        Ok(Self { last_log_id, last_membership })
    }
}

/// Takes time in proportion to the metadata, so it is not for an async worker.
pub fn encode_snapshot(snapshot: &Snapshot) -> Vec<u8> {
    let metadata = metadata::encode(&snapshot.snapshot).into();
    pb::RaftSnapshot { progress: Some(snapshot.meta.to_wire()), metadata }.encode_to_vec()
}

/// Takes time in proportion to the metadata, so it is not for an async worker.
pub fn decode_snapshot(bytes: Vec<u8>) -> Result<Snapshot, Malformed> {
    let message = pb::RaftSnapshot::decode(bytes::Bytes::from(bytes))?;
    let meta = Progress::required(message.progress)?;
    Ok(Snapshot { meta, snapshot: Arc::new(metadata::decode(&message.metadata)?) })
}
