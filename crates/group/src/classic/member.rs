//! One member of a classic group.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use skidway_model::Moment;

use super::consumer::subscribed_topics;
use super::messages::{Join, MemberDescription, Protocol};

/// More than the fixed parts of a member take in the group's record, and about what they take in memory.
pub(super) const MEMBER_OVERHEAD_BYTES: usize = 256;
const PROTOCOL_OVERHEAD_BYTES: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Member {
    pub instance_id: Option<String>,
    pub client_id: String,
    pub host: String,
    pub session_timeout: Duration,
    pub rebalance_timeout: Duration,
    pub protocols: Vec<Protocol>,
    pub assignment: Bytes,
    pub last_heard: Moment,
    pub waiting: Option<Waiting>,
    /// It has been told of this generation, and has not asked for its assignment.
    pub owes_sync: bool,
    /// It is known only from the record of an earlier coordinator.
    pub unconfirmed: bool,
}

/// A request whose reply is put off.
#[derive(Debug)]
pub(super) enum Waiting {
    Join(u64),
    Sync(u64),
    /// A static member has restarted into a stable group, and is answered once its new id is stored.
    Return {
        ticket: u64,
        record: u64,
        former_id: String,
        can_skip_assignment: bool,
    },
}

impl Waiting {
    pub fn ticket(&self) -> u64 {
        match self {
            Self::Join(ticket) | Self::Sync(ticket) | Self::Return { ticket, .. } => *ticket,
        }
    }
}

impl Member {
    pub fn new(join: &Join, now: Moment) -> Self {
        // A slice would keep the whole request in memory.
        let own = |protocol: &Protocol| Protocol {
            name: protocol.name.clone(),
            metadata: Bytes::copy_from_slice(&protocol.metadata),
        };
        Self {
            instance_id: join.instance_id.clone(),
            client_id: join.client_id.clone(),
            host: join.host.clone(),
            session_timeout: join.session_timeout,
            rebalance_timeout: join.rebalance_timeout,
            protocols: join.protocols.iter().map(own).collect(),
            last_heard: now,
            ..Self::default()
        }
    }

    pub fn hear(&mut self, now: Moment) {
        self.last_heard = now;
        self.unconfirmed = false;
    }

    /// A member cannot send heartbeats while it waits for a reply, so its session does not run out then.
    pub fn expiry(&self) -> Option<Moment> {
        self.waiting.is_none().then(|| self.last_heard.plus(self.session_timeout))
    }

    pub fn has_joined(&self) -> bool {
        matches!(self.waiting, Some(Waiting::Join(_)))
    }

    pub fn metadata(&self, protocol: &str) -> Option<&Bytes> {
        self.protocols.iter().find(|offered| offered.name == protocol).map(|offered| &offered.metadata)
    }

    /// `None` if its metadata is not a consumer's.
    pub fn topics(&self) -> Option<BTreeSet<String>> {
        subscribed_topics(&self.protocols.first()?.metadata)
    }

    /// Without its assignment.
    pub fn size_bytes(&self, id: &str) -> usize {
        let names =
            id.len() + self.instance_id.as_ref().map_or(0, String::len) + self.client_id.len() + self.host.len();
        let protocols = self.protocols.iter().map(|it| PROTOCOL_OVERHEAD_BYTES + it.name.len() + it.metadata.len());
        MEMBER_OVERHEAD_BYTES + names + protocols.sum::<usize>()
    }

    pub fn describe(&self, id: &str, protocol: &str) -> MemberDescription {
        MemberDescription {
            id: id.to_owned(),
            instance_id: self.instance_id.clone(),
            client_id: self.client_id.clone(),
            host: self.host.clone(),
            metadata: self.metadata(protocol).cloned().unwrap_or_default(),
            assignment: self.assignment.clone(),
        }
    }
}
