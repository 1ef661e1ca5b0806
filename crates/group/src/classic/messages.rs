//! What members ask, what they are told, and how a group is described.

use std::time::Duration;

use bytes::Bytes;

/// Who a request says that it comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub member_id: String,
    /// The name that a static member keeps across its restarts.
    pub instance_id: Option<String>,
    pub generation: i32,
}

#[derive(Clone, Debug)]
pub enum Request {
    Join(Box<Join>),
    Sync(SyncRequest),
    Heartbeat(Identity),
    Leave(Vec<Leaver>),
}

#[derive(Clone, Debug)]
pub struct Join {
    /// Empty for a newcomer.
    pub member_id: String,
    /// The id that a newcomer gets. No two are equal.
    pub fresh_id: String,
    pub instance_id: Option<String>,
    pub client_id: String,
    pub host: String,
    pub session_timeout: Duration,
    pub rebalance_timeout: Duration,
    pub protocol_type: String,
    /// The most wanted first.
    pub protocols: Vec<Protocol>,
    /// A newcomer is only told its id, and joins with that. So one that gives up and retries leaves no ghost behind.
    pub id_required: bool,
    /// The client understands [`Joined::skip_assignment`].
    pub can_skip_assignment: bool,
}

/// A way to assign, with what the leader needs to know of a member to apply it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Protocol {
    pub name: String,
    pub metadata: Bytes,
}

#[derive(Clone, Debug)]
pub struct SyncRequest {
    pub identity: Identity,
    pub protocol_type: Option<String>,
    pub protocol: Option<String>,
    /// By member id. Only the leader's count.
    pub assignments: Vec<(String, Bytes)>,
}

/// A member to remove. A static one may be named by its instance id alone.
#[derive(Clone, Debug)]
pub struct Leaver {
    pub member_id: String,
    pub instance_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Joined(Joined),
    Assigned(Assigned),
    Alive,
    /// One result for each leaver.
    Left(Vec<Result<(), Refusal>>),
    Refused(Refusal),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Joined {
    pub generation: i32,
    pub protocol_type: String,
    pub protocol: String,
    pub leader: String,
    pub member_id: String,
    /// Empty unless this goes to the leader.
    pub members: Vec<MemberDescription>,
    /// The leader has restarted into a stable group, whose assignment stands.
    pub skip_assignment: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assigned {
    pub protocol_type: String,
    pub protocol: String,
    pub assignment: Bytes,
}

/// Why a request was refused. Each has an error code of its own in Kafka's protocol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    UnknownMember,
    IllegalGeneration,
    RebalanceInProgress,
    /// A later process has joined with the same instance id.
    FencedInstance,
    /// Join again, with this id.
    MemberIdRequired(String),
    InconsistentProtocol,
    InvalidSessionTimeout,
    /// Too many members, or too many bytes of metadata or assignments.
    GroupFull,
    /// The group's record could not be stored. The member should look for the coordinator again.
    NotStored,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Empty,
    /// Waiting for the members to join the next generation.
    Joining,
    /// Waiting for the leader's assignment, and for that to be stored.
    Syncing,
    Stable,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Description {
    pub phase: Phase,
    pub generation: i32,
    pub protocol_type: String,
    /// Empty until one is chosen.
    pub protocol: String,
    pub members: Vec<MemberDescription>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemberDescription {
    pub id: String,
    pub instance_id: Option<String>,
    pub client_id: String,
    pub host: String,
    /// What it sent for the chosen protocol.
    pub metadata: Bytes,
    pub assignment: Bytes,
}

impl MemberDescription {
    /// The partitions that a consumer is assigned. Empty for any other kind of member.
    pub fn partitions(&self) -> Vec<(String, u32)> {
        super::consumer::assigned_partitions(&self.assignment).unwrap_or_default()
    }
}
