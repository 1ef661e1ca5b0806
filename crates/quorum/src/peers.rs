//! The listed controllers: where each is, and the names that go on every message to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;
use std::time::Duration;

use skidway_model::{ClusterId, Error, NodeId};
use skidway_proto::cluster::quorum_service_client::QuorumServiceClient;
use skidway_proto::cluster::{QuorumProbeRequest, RaftEnvelope};
use skidway_proto::transport::Dialer;
use skidway_proto::{from_status, to_status};
use tonic::transport::Channel;
use tonic::{Response, Status};

use crate::types::Member;
use crate::wire::Wire;

const PROBE_DEADLINE: Duration = Duration::from_secs(1);

pub type Client = QuorumServiceClient<Channel>;

pub struct Peers {
    pub me: Member,
    /// Set once this node belongs to a cluster.
    pub cluster: OnceLock<ClusterId>,
    /// This node included.
    pub addresses: BTreeMap<NodeId, String>,
    others: BTreeMap<NodeId, Client>,
    dialer: Dialer,
}

/// The listed controller that answered a probe.
pub struct Answer {
    pub member: Member,
    pub cluster: Option<ClusterId>,
}

impl Peers {
    /// Connects to nobody yet.
    pub fn new(me: Member, addresses: BTreeMap<NodeId, String>, dialer: Dialer) -> Result<Self, Error> {
        let mut others = BTreeMap::new();
        for (&node, address) in addresses.iter().filter(|(node, _)| **node != me.node) {
            others.insert(node, Client::new(dialer.channel(node, address)?));
        }
        Ok(Self { me, cluster: OnceLock::new(), addresses, others, dialer })
    }

    pub fn nodes(&self) -> BTreeSet<NodeId> {
        self.addresses.keys().copied().collect()
    }

    pub fn is_alone(&self) -> bool {
        self.others.is_empty()
    }

    pub fn others(&self) -> impl Iterator<Item = NodeId> {
        self.others.keys().copied()
    }

    pub fn client(&self, node: NodeId) -> Result<Client, Status> {
        Ok(self.other(node)?.clone())
    }

    /// A connection of its own, for a transfer that heartbeats must not queue behind.
    pub fn bulk_client(&self, node: NodeId) -> Result<Client, Status> {
        self.other(node)?;
        self.dialer.channel(node, &self.addresses[&node]).map(Client::new).map_err(to_status)
    }

    fn other(&self, node: NodeId) -> Result<&Client, Status> {
        self.others.get(&node).ok_or_else(|| Status::unavailable(format!("controller {node} is not listed")))
    }

    pub fn envelope(&self, recipient: Member) -> Option<RaftEnvelope> {
        Some(RaftEnvelope {
            cluster: self.cluster.get()?.as_bytes().to_vec().into(),
            sender: Some(self.me.to_wire()),
            recipient: Some(recipient.to_wire()),
        })
    }

    /// Asks who is at `node`'s address. The error is a sentence about that controller, for the log.
    pub async fn probe(&self, node: NodeId) -> Result<Answer, String> {
        let about = |problem: String| format!("controller {node} at {} {problem}", self.addresses[&node]);
        let ask = async { self.client(node)?.quorum_probe(QuorumProbeRequest { sender: self.me.node.0 }).await };
        let reply = within(PROBE_DEADLINE, ask)
            .await
            .map_err(|status| about(format!("does not answer: {}", from_status(&status))))?;
        let member = Member::required(reply.member).map_err(|problem| about(format!("answers wrongly: {problem}")))?;
        if member.node != node {
            return Err(about(format!("is really node {}: correct --controllers", member.node)));
        }
        let listed: BTreeSet<_> = reply.controllers.into_iter().map(NodeId).collect();
        if listed != self.nodes() {
            let (theirs, ours) = (list(&listed), list(&self.nodes()));
            return Err(about(format!("lists the controllers {theirs}, and this node {ours}: correct --controllers")));
        }
        Ok(Answer { member, cluster: ClusterId::from_slice(&reply.cluster) })
    }
}

pub async fn within<T>(limit: Duration, call: impl Future<Output = Result<Response<T>, Status>>) -> Result<T, Status> {
    let reply = tokio::time::timeout(limit, call).await;
    Ok(reply.map_err(|_| Status::deadline_exceeded(format!("no answer within {limit:?}")))??.into_inner())
}

/// "1, 2, 3".
pub fn list(nodes: &BTreeSet<NodeId>) -> String {
    nodes.iter().map(NodeId::to_string).collect::<Vec<_>>().join(", ")
}
