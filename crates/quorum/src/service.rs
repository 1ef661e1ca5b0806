//! Receives the other controllers' requests. None reaches Raft unless it is meant for exactly this member of exactly
//! this cluster (R17).

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use openraft::LogIdOptionExt;
use openraft::async_runtime::WatchReceiver;
use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, TransferLeaderRequest, VoteRequest};
use skidway_model::versions::FormatLevel;
use skidway_model::{ClusterId, Error, ErrorCode, NodeId};
use skidway_proto::cluster::quorum_service_server::QuorumService;
use skidway_proto::cluster::raft_append_response::Outcome;
use skidway_proto::cluster::raft_install_request::Part;
use skidway_proto::{Certified, cluster as pb, to_status, vouched};
use tokio::sync::watch;
use tonic::{Request, Response, Status, Streaming};

use crate::failure::blocking;
use crate::founding;
use crate::node::Node;
use crate::peers::Introduction;
use crate::tallies::Counts;
use crate::types::{Entry, Member, Position, Snapshot, Vote};
use crate::wire::{self, Malformed, Wire, ensure};

const MAX_SNAPSHOT_BYTES: u64 = 1 << 30;

pub struct Service(pub watch::Receiver<Arc<Node>>);

impl Service {
    fn node(&self) -> Arc<Node> {
        self.0.borrow().clone()
    }
}

/// Checks the envelope and returns the sender's vote. A node that is in no cluster joins the sender's: only a founder or
/// a leader that has probed it can know its name. The sender may be a controller that this one has yet to hear of.
async fn admit(
    node: &Node,
    envelope: Option<pb::RaftEnvelope>,
    ballot: Option<pb::RaftBallot>,
) -> Result<Vote, Status> {
    let envelope = envelope.ok_or(Malformed::Field("the envelope is missing"))?;
    let cluster = ClusterId::from_slice(&envelope.cluster).ok_or(Malformed::Field("the cluster id is missing"))?;
    let (sender, recipient) = (Member::required(envelope.sender)?, Member::required(envelope.recipient)?);
    let (vote, tallies) = (Vote::required(ballot)?, Counts::required(envelope.tallies)?);
    ensure(vote.leader_id.voted_for == sender, "the vote is not the sender's")?;

    let peers = &node.peers;
    let me = peers.me;
    let refuse = |message: String| Err(to_status(Error::new(ErrorCode::WrongIdentity, message)));
    if let Some(own) = node.cluster().await.filter(|own| *own != cluster) {
        if vote.committed && recipient.node == me.node {
            founding::yield_to_rival(node, cluster);
        }
        return refuse(format!("controller {} belongs to cluster {own}, not cluster {cluster}", me.node));
    }
    if recipient.node == me.node {
        note_claim(node, cluster, envelope.format_level)?;
    }
    if recipient != me || sender.node == me.node {
        return refuse(format!("the message from member {sender} is for member {recipient}, and this is member {me}"));
    }
    let theirs = envelope.versions.unwrap_or_default().into();
    peers.known.versions().check_protocol(me.node, sender.node, &theirs).map_err(to_status)?;
    peers.tallies.hear(&tallies);
    if peers.tallies.gone_back.is_cancelled() || !node.is_vetted.load(Ordering::Relaxed) {
        return refuse(format!("the files of member {me} are a copy, which may be old"));
    }
    // A leader's requests overtake each other, but an old copy never becomes one without votes.
    if !vote.committed && peers.tallies.is_behind(sender, &tallies) {
        return refuse(format!("member {sender} has been further than it says"));
    }
    // Former members whose files have gone back would otherwise elect each other.
    if !vote.committed
        && let Some(exclusion) = node.exclusion()
    {
        return refuse(exclusion);
    }
    if peers.cluster.get().is_none() {
        node.join(cluster).await.map_err(to_status)?;
        tracing::info!(%cluster, "joined the cluster");
    }
    Ok(vote)
}

async fn admit_leader(
    node: &Node,
    envelope: Option<pb::RaftEnvelope>,
    ballot: Option<pb::RaftBallot>,
) -> Result<Vote, Status> {
    let vote = admit(node, envelope, ballot).await?;
    ensure(vote.committed, "the sender has not won its election")?;
    if vote.leader_id.term >= node.raft.metrics().borrow_watched().current_term {
        *node.heard_from_leader.lock() = Some(Instant::now());
    }
    Ok(vote)
}

/// `cluster` takes this node for one of its controllers. If it has finalized a level that this release cannot read, the
/// node stops before anything of that level reaches its files.
fn note_claim(node: &Node, cluster: ClusterId, level: u32) -> Result<(), Status> {
    node.claimed_by.get_or_init(|| cluster);
    let versions = node.peers.known.versions();
    // A level that is too low may be only the sender's stale knowledge.
    if level > versions.formats.max
        && let Err(error) = versions.check_format(node.peers.me.node, FormatLevel(level))
    {
        node.failure.report(error.clone());
        return Err(to_status(error));
    }
    Ok(())
}

#[tonic::async_trait]
impl QuorumService for Service {
    async fn quorum_probe(
        &self,
        request: Request<pb::QuorumProbeRequest>,
    ) -> Result<Response<pb::QuorumProbeResponse>, Status> {
        let (node, request) = (self.node(), vouched(request)?);
        let (peers, own) = (&node.peers, node.cluster().await);
        if let Some(other) = request.introduction.map(Introduction::read).transpose()? {
            ensure(other.member.node.0 == request.sender, "the introduction is not the sender's")?;
            let claimant = other.cluster.filter(|theirs| own.is_none_or(|own| own == *theirs));
            if let Some(cluster) = claimant.filter(|_| request.recipient == peers.me.node.0) {
                note_claim(&node, cluster, other.format_level)?;
            }
            if own.is_some() && own != other.cluster {
                founding::note_rival(&node, &other);
            }
            peers.hear(&other);
        }
        // One way only, or two waiting controllers would wake each other without pause.
        if NodeId(request.sender) > peers.me.node {
            node.probed.notify_one();
        }
        Ok(Response::new(peers.introduce(own)))
    }

    async fn raft_vote(&self, request: Request<pb::RaftVoteRequest>) -> Result<Response<pb::RaftVoteResponse>, Status> {
        let (node, request) = (self.node(), vouched(request)?);
        let vote = admit(&node, request.envelope, request.ballot).await?;
        ensure(!vote.committed, "a candidate claims to have won")?;
        let last_log_id = Position::optional(request.last)?;
        let asked = VoteRequest { vote, last_log_id, leadership_transfer: request.handed_over };
        let reply = if request.pre_vote { node.raft.pre_vote(asked).await } else { node.raft.vote(asked).await };
        let reply = reply.map_err(stopped)?;
        Ok(Response::new(pb::RaftVoteResponse {
            ballot: Some(reply.vote.to_wire()),
            last: reply.last_log_id.as_ref().map(Wire::to_wire),
            granted: reply.vote_granted,
            tallies: node.peers.tallies.to_wire(),
        }))
    }

    async fn raft_append(
        &self,
        request: Request<pb::RaftAppendRequest>,
    ) -> Result<Response<pb::RaftAppendResponse>, Status> {
        let (node, request) = (self.node(), vouched(request)?);
        let vote = admit_leader(&node, request.envelope, request.ballot).await?;
        let prev_log_id = Position::optional(request.previous)?;
        let leader_commit = Position::optional(request.committed)?;
        let entries: Vec<_> = request.entries.into_iter().map(Entry::from_wire).collect::<Result<_, _>>()?;
        let mut last = prev_log_id;
        for entry in &entries {
            ensure(entry.log_id.index == last.next_index() && Some(entry.log_id) > last, "entries are out of order")?;
            last = Some(entry.log_id);
        }
        ensure_known_to(vote, last.max(leader_commit))?;

        let request = AppendEntriesRequest { vote, prev_log_id, entries, leader_commit };
        let outcome = match node.raft.append_entries(request).await.map_err(stopped)? {
            AppendEntriesResponse::Success => Outcome::Stored(true),
            AppendEntriesResponse::Conflict => Outcome::Stored(false),
            AppendEntriesResponse::HigherVote(vote) => Outcome::Superseded(vote.to_wire()),
            // It is for transports that cut a request short. A follower takes all of one.
            AppendEntriesResponse::PartialSuccess(_) => {
                return Err(Status::internal("the entries were stored in part"));
            }
        };
        Ok(Response::new(pb::RaftAppendResponse { outcome: Some(outcome), tallies: node.peers.tallies.to_wire() }))
    }

    async fn raft_install(
        &self,
        request: Request<Streaming<pb::RaftInstallRequest>>,
    ) -> Result<Response<pb::RaftInstallResponse>, Status> {
        let (node, certified, mut parts) = (self.node(), Certified::of(&request), request.into_inner());
        let Some(Part::Header(header)) = parts.message().await?.and_then(|message| message.part) else {
            return Err(Malformed::Field("a snapshot must begin with its header").into());
        };
        certified.check(&header).map_err(to_status)?;
        let vote = admit_leader(&node, header.envelope, header.ballot).await?;
        let snapshot = receive(parts, header.size_bytes, header.checksum).await?;
        ensure_known_to(vote, snapshot.meta.last_log_id)?;
        let reply = node.raft.install_full_snapshot(vote, snapshot).await.map_err(stopped)?;
        Ok(Response::new(pb::RaftInstallResponse { ballot: Some(reply.vote.to_wire()) }))
    }

    async fn raft_hand_over(
        &self,
        request: Request<pb::RaftHandOverRequest>,
    ) -> Result<Response<pb::RaftHandOverResponse>, Status> {
        let (node, request) = (self.node(), vouched(request)?);
        let vote = admit_leader(&node, request.envelope, request.ballot).await?;
        let (successor, last) = (Member::required(request.successor)?, Position::optional(request.last)?);
        let reply = node.raft.handle_transfer_leader(TransferLeaderRequest::new(vote, successor, last)).await;
        reply.map_err(stopped)?.map_err(|refusal| Status::failed_precondition(refusal.to_string()))?;
        Ok(Response::new(pb::RaftHandOverResponse {}))
    }
}

async fn receive(mut parts: Streaming<pb::RaftInstallRequest>, size: u64, checksum: u32) -> Result<Snapshot, Status> {
    ensure(size <= MAX_SNAPSHOT_BYTES, "the snapshot is above the limit of 1 GiB")?;
    let mut bytes = Vec::new();
    while let Some(message) = parts.message().await? {
        let Some(Part::Piece(piece)) = message.part else {
            return Err(Malformed::Field("a piece of the snapshot is of an unknown kind").into());
        };
        ensure((bytes.len() + piece.len()) as u64 <= size, "the snapshot is longer than its header says")?;
        bytes.extend_from_slice(&piece);
    }
    let decoded = blocking(move || {
        ensure(crc32c::crc32c(&bytes) == checksum, "the snapshot does not match its checksum")?;
        wire::decode_snapshot(bytes)
    });
    Ok(decoded.await?)
}

fn ensure_known_to(leader: Vote, position: Option<Position>) -> Result<(), Malformed> {
    let term = position.map_or(0, |position| position.leader_id.term);
    ensure(term <= leader.leader_id.term, "an entry is from a later term than its sender")
}

fn stopped(cause: impl Display) -> Status {
    to_status(Error::new(ErrorCode::Unavailable, format!("the controller is stopping: {cause}")))
}
