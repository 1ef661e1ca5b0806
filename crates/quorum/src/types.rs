//! Who a member is, and openraft's generic types filled in with ours.

use std::fmt;

use bytes::Bytes;
use openraft::impls::leader_id_std;
use openraft::type_config::alias;
use skidway_model::{ClusterId, DirectoryId, NodeId};
use uuid::Uuid;

use crate::store::Machine;

/// What Raft knows a controller by (R17).
///
/// `log` is drawn when the Raft log is created and is stored nowhere else. So a controller that has lost its log, and
/// with it the memory of its votes, cannot answer to its old name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Member {
    pub node: NodeId,
    pub directory: DirectoryId,
    pub log: Uuid,
}

impl Member {
    pub fn fresh(node: NodeId, directory: DirectoryId) -> Self {
        Self { node, directory, log: Uuid::new_v4() }
    }

    /// The id of the cluster that this member founds. It follows from the log, so a founder that crashes midway
    /// resumes with the same id.
    pub fn cluster_to_found(self) -> ClusterId {
        ClusterId::from_u128(self.log.as_u128())
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{:08x}", self.node, self.log.as_fields().0)
    }
}

/// A change in the metadata's encoding. It is decoded only to be applied.
#[derive(Clone, PartialEq)]
pub struct Proposal(pub Bytes);

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a change of {} bytes", self.0.len())
    }
}

impl fmt::Debug for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

openraft::declare_raft_types!(
    /// Standard Raft, with one leader in a term. The reply to a proposal says whether it applied. Addresses are in
    /// the metadata, so the membership holds none.
    pub Types:
        D = Proposal,
        R = bool,
        NodeId = Member,
        Node = openraft::EmptyNode,
        LeaderId = leader_id_std::LeaderId<u64, Member>,
);

pub type Raft = openraft::Raft<Types, Machine>;
pub type Metrics = openraft::RaftMetrics<Types>;
pub type Entry = alias::EntryOf<Types>;
pub type Position = alias::LogIdOf<Types>;
pub type Vote = alias::VoteOf<Types>;
pub type Membership = openraft::Membership<Member, openraft::EmptyNode>;
/// The last entry that a copy of the metadata has applied, and the membership as of that entry.
pub type Progress = alias::SnapshotMetaOf<Types>;
/// Snapshots are passed around decoded, which costs little because they share their topics with the live metadata.
pub type Snapshot = alias::SnapshotOf<Types, std::sync::Arc<skidway_model::metadata::Metadata>>;
