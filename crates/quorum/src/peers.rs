//! The other controllers: the way to each, what goes on every message to it, and what a probe tells both ends.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use skidway_model::control::Referral;
use skidway_model::versions::Versions;
use skidway_model::{ClusterId, NodeId};
use skidway_proto::cluster::quorum_service_client::QuorumServiceClient;
use skidway_proto::cluster::{QuorumProbeRequest, QuorumProbeResponse, RaftEnvelope};
use skidway_proto::transport::Dialer;
use skidway_proto::{from_status, to_status};
use skidway_storage::KnownCluster;
use tonic::transport::Channel;
use tonic::{Response, Status};

use crate::tallies::{Counts, Tallies};
use crate::types::Member;
use crate::wire::{Malformed, Wire};

const PROBE_DEADLINE: Duration = Duration::from_secs(1);

pub type Client = QuorumServiceClient<Channel>;

pub struct Peers {
    pub me: Member,
    /// Set once this node belongs to a cluster.
    pub cluster: OnceLock<ClusterId>,
    pub known: Arc<KnownCluster>,
    pub tallies: Arc<Tallies>,
    dialer: Dialer,
    /// With the address that each was made for.
    clients: Mutex<BTreeMap<NodeId, (String, Client)>>,
}

/// What a controller says of itself in a probe, or in the answer to one.
pub struct Introduction {
    pub member: Member,
    pub cluster: Option<ClusterId>,
    /// The ids in its `--controllers`.
    pub listed: BTreeSet<NodeId>,
    pub versions: Versions,
    /// 0 before the founding.
    pub format_level: u32,
    referral: Referral,
    tallies: Counts,
    moved_to: String,
}

impl Introduction {
    pub fn read(message: QuorumProbeResponse) -> Result<Self, Malformed> {
        Ok(Self {
            member: Member::required(message.member)?,
            cluster: ClusterId::from_slice(&message.cluster),
            listed: message.controllers.into_iter().map(NodeId).collect(),
            versions: message.versions.unwrap_or_default().into(),
            format_level: message.format_level,
            referral: message.referral.unwrap_or_default().into(),
            tallies: Counts::required(message.tallies)?,
            moved_to: message.moved_to,
        })
    }

    /// Whether its metadata has controller `node` at `address`.
    pub fn names(&self, node: NodeId, address: &str) -> bool {
        self.referral.controllers.get(&node).is_some_and(|named| named == address)
    }

    /// Whether its quorum lacks `member`, whose tally it then has never known or has dropped.
    pub fn disowns(&self, member: Member) -> bool {
        self.tallies.len() > 1 && !self.tallies.contains_key(&member)
    }
}

impl Peers {
    /// Connects to nobody yet.
    pub fn new(me: Member, known: Arc<KnownCluster>, tallies: Arc<Tallies>, dialer: Dialer) -> Self {
        Self { me, cluster: OnceLock::new(), known, tallies, dialer, clients: Mutex::default() }
    }

    pub fn address(&self, node: NodeId) -> Option<String> {
        self.known.controllers().remove(&node).or_else(|| self.known.listed().remove(&node))
    }

    pub fn client(&self, node: NodeId) -> Result<Client, Status> {
        let address = self.address(node).ok_or_else(|| unknown(node))?;
        let mut clients = self.clients.lock();
        if let Some((_, client)) = clients.get(&node).filter(|(made_for, _)| *made_for == address) {
            return Ok(client.clone());
        }
        let client = self.connect(node, &address)?;
        clients.insert(node, (address, client.clone()));
        Ok(client)
    }

    /// A connection of its own, for a transfer that heartbeats must not queue behind.
    pub fn bulk_client(&self, node: NodeId) -> Result<Client, Status> {
        self.connect(node, &self.address(node).ok_or_else(|| unknown(node))?)
    }

    fn connect(&self, node: NodeId, address: &str) -> Result<Client, Status> {
        self.dialer.channel(node, address).map(Client::new).map_err(to_status)
    }

    pub fn envelope(&self, recipient: Member) -> Option<RaftEnvelope> {
        Some(RaftEnvelope {
            cluster: self.cluster.get()?.as_bytes().to_vec().into(),
            sender: Some(self.me.to_wire()),
            recipient: Some(recipient.to_wire()),
            versions: Some(self.known.versions().into()),
            format_level: self.known.format().map_or(0, |level| level.0),
            tallies: self.tallies.to_wire(),
        })
    }

    pub fn introduce(&self, cluster: Option<ClusterId>) -> QuorumProbeResponse {
        QuorumProbeResponse {
            member: Some(self.me.to_wire()),
            cluster: cluster.map(|cluster| cluster.as_bytes().to_vec().into()).unwrap_or_default(),
            controllers: self.known.listed().keys().map(|node| node.0).collect(),
            versions: Some(self.known.versions().into()),
            format_level: self.known.format().map_or(0, |level| level.0),
            referral: Some(self.known.referral().into()),
            tallies: self.tallies.to_wire(),
            moved_to: self.known.moved_to().unwrap_or_default(),
        }
    }

    /// Learns from a controller of the same cluster.
    pub fn hear(&self, other: &Introduction) {
        if other.cluster.is_none() || other.cluster.as_ref() != self.cluster.get() {
            return;
        }
        self.tallies.hear(&other.tallies);
        self.known.hear(other.referral.clone());
        // Neither a former member nor an old copy may draw a present one's messages to itself.
        let is_current = self.tallies.is_member(other.member) && !self.tallies.is_behind(other.member, &other.tallies);
        if is_current && other.member != self.me && !other.moved_to.is_empty() {
            self.known.correct(other.member.node, &other.moved_to);
        }
    }

    /// Asks who is at `node`'s address. The error is a sentence about that controller, for the log.
    pub async fn probe(&self, node: NodeId) -> Result<Introduction, String> {
        let about = |problem: String| {
            format!("controller {node} at {} {problem}", self.address(node).as_deref().unwrap_or("an unknown address"))
        };
        let ours = self.cluster.get().copied();
        let request =
            QuorumProbeRequest { sender: self.me.node.0, recipient: node.0, introduction: Some(self.introduce(ours)) };
        let ask = async { self.client(node)?.quorum_probe(request).await };
        let reply = within(PROBE_DEADLINE, ask).await;
        let reply = reply.map_err(|status| about(format!("does not answer: {}", from_status(&status))))?;
        let other = Introduction::read(reply).map_err(|problem| about(format!("answers wrongly: {problem}")))?;
        if other.member.node != node {
            return Err(about(format!("is really node {}: correct --controllers", other.member.node)));
        }
        if let Some(theirs) = other.cluster.filter(|theirs| ours.is_some_and(|ours| ours != *theirs)) {
            let remedy = "correct its address, or start it on an empty directory with this cluster's controllers in --controllers";
            return Err(about(format!("belongs to another cluster, {theirs}: {remedy}")));
        }
        self.hear(&other);
        let shared = self.known.versions().check_protocol(self.me.node, node, &other.versions);
        shared.map(|()| other).map_err(|error| error.message)
    }
}

fn unknown(node: NodeId) -> Status {
    Status::unavailable(format!("the address of controller {node} is not known"))
}

pub async fn within<T>(limit: Duration, call: impl Future<Output = Result<Response<T>, Status>>) -> Result<T, Status> {
    let reply = tokio::time::timeout(limit, call).await;
    Ok(reply.map_err(|_| Status::deadline_exceeded(format!("no answer within {limit:?}")))??.into_inner())
}

/// "1, 2, 3".
pub fn list<'a>(nodes: impl IntoIterator<Item = &'a NodeId>) -> String {
    nodes.into_iter().map(NodeId::to_string).collect::<Vec<_>>().join(", ")
}
