//! Receives the other controllers' requests. None reaches Raft unless it is meant for exactly this member of exactly
//! this cluster (R17).

use std::fmt::Display;
use std::sync::Arc;
use std::time::Instant;

use openraft::LogIdOptionExt;
use openraft::async_runtime::WatchReceiver;
use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, TransferLeaderRequest, VoteRequest};
use skidway_model::{ClusterId, Error, ErrorCode, NodeId};
use skidway_proto::cluster::quorum_service_server::QuorumService;
use skidway_proto::cluster::raft_append_response::Outcome;
use skidway_proto::cluster::raft_install_request::Part;
use skidway_proto::{Certified, cluster as pb, to_status, vouched};
use tonic::{Request, Response, Status, Streaming};

use crate::failure::blocking;
use crate::node::Node;
use crate::types::{Entry, Member, Position, Snapshot, Vote};
use crate::wire::{self, Malformed, Wire, ensure};

const MAX_SNAPSHOT_BYTES: u64 = 1 << 30;

pub struct Service(pub Arc<Node>);

impl Service {
    /// Checks the envelope and returns the sender's vote. A node that is in no cluster joins the sender's: only a
    /// founder or a leader that has probed it can know its name.
    async fn admit(&self, envelope: Option<pb::RaftEnvelope>, ballot: Option<pb::RaftBallot>) -> Result<Vote, Status> {
        let envelope = envelope.ok_or(Malformed::Field("the envelope is missing"))?;
        let cluster = ClusterId::from_slice(&envelope.cluster).ok_or(Malformed::Field("the cluster id is missing"))?;
        let (sender, recipient) = (Member::required(envelope.sender)?, Member::required(envelope.recipient)?);
        let vote = Vote::required(ballot)?;
        ensure(vote.leader_id.voted_for == sender, "the vote is not the sender's")?;

        let peers = &self.0.peers;
        let me = peers.me;
        let refuse = |message: String| Err(to_status(Error::new(ErrorCode::WrongIdentity, message)));
        if let Some(own) = self.0.cluster().await.filter(|own| *own != cluster) {
            return refuse(format!("controller {} belongs to cluster {own}, not cluster {cluster}", me.node));
        }
        if recipient != me {
            return refuse(format!("the message is for member {recipient}, and this is member {me}"));
        }
        if !peers.others().any(|node| node == sender.node) {
            return refuse(format!("controller {} does not list node {} as another controller", me.node, sender.node));
        }
        if peers.cluster.get().is_none() {
            self.0.join(cluster).await.map_err(to_status)?;
            tracing::info!(%cluster, "joined the cluster");
        }
        Ok(vote)
    }

    async fn admit_leader(
        &self,
        envelope: Option<pb::RaftEnvelope>,
        ballot: Option<pb::RaftBallot>,
    ) -> Result<Vote, Status> {
        let vote = self.admit(envelope, ballot).await?;
        ensure(vote.committed, "the sender has not won its election")?;
        if vote.leader_id.term >= self.0.raft.metrics().borrow_watched().current_term {
            *self.0.heard_from_leader.lock() = Some(Instant::now());
        }
        Ok(vote)
    }
}

#[tonic::async_trait]
impl QuorumService for Service {
    async fn quorum_probe(
        &self,
        request: Request<pb::QuorumProbeRequest>,
    ) -> Result<Response<pb::QuorumProbeResponse>, Status> {
        let peers = &self.0.peers;
        // One way only, or two waiting controllers would wake each other without pause.
        if NodeId(vouched(request)?.sender) > peers.me.node {
            self.0.probed.notify_one();
        }
        Ok(Response::new(pb::QuorumProbeResponse {
            member: Some(peers.me.to_wire()),
            cluster: self.0.cluster().await.map(|cluster| cluster.as_bytes().to_vec().into()).unwrap_or_default(),
            controllers: peers.addresses.keys().map(|node| node.0).collect(),
        }))
    }

    async fn raft_vote(&self, request: Request<pb::RaftVoteRequest>) -> Result<Response<pb::RaftVoteResponse>, Status> {
        let request = vouched(request)?;
        let vote = self.admit(request.envelope, request.ballot).await?;
        ensure(!vote.committed, "a candidate claims to have won")?;
        let last_log_id = Position::optional(request.last)?;
        let asked = VoteRequest { vote, last_log_id, leadership_transfer: request.handed_over };
        let reply = if request.pre_vote { self.0.raft.pre_vote(asked).await } else { self.0.raft.vote(asked).await };
        let reply = reply.map_err(stopped)?;
        Ok(Response::new(pb::RaftVoteResponse {
            ballot: Some(reply.vote.to_wire()),
            last: reply.last_log_id.as_ref().map(Wire::to_wire),
            granted: reply.vote_granted,
        }))
    }

    async fn raft_append(
        &self,
        request: Request<pb::RaftAppendRequest>,
    ) -> Result<Response<pb::RaftAppendResponse>, Status> {
        let request = vouched(request)?;
        let vote = self.admit_leader(request.envelope, request.ballot).await?;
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
        let outcome = match self.0.raft.append_entries(request).await.map_err(stopped)? {
            AppendEntriesResponse::Success => Outcome::Stored(true),
            AppendEntriesResponse::Conflict => Outcome::Stored(false),
            AppendEntriesResponse::HigherVote(vote) => Outcome::Superseded(vote.to_wire()),
            // It is for transports that cut a request short. A follower takes all of one.
            AppendEntriesResponse::PartialSuccess(_) => {
                return Err(Status::internal("the entries were stored in part"));
            }
        };
        Ok(Response::new(pb::RaftAppendResponse { outcome: Some(outcome) }))
    }

    async fn raft_install(
        &self,
        request: Request<Streaming<pb::RaftInstallRequest>>,
    ) -> Result<Response<pb::RaftInstallResponse>, Status> {
        let (certified, mut parts) = (Certified::of(&request), request.into_inner());
        let Some(Part::Header(header)) = parts.message().await?.and_then(|message| message.part) else {
            return Err(Malformed::Field("a snapshot must begin with its header").into());
        };
        certified.check(&header).map_err(to_status)?;
        let vote = self.admit_leader(header.envelope, header.ballot).await?;
        let snapshot = receive(parts, header.size_bytes, header.checksum).await?;
        ensure_known_to(vote, snapshot.meta.last_log_id)?;
        let reply = self.0.raft.install_full_snapshot(vote, snapshot).await.map_err(stopped)?;
        Ok(Response::new(pb::RaftInstallResponse { ballot: Some(reply.vote.to_wire()) }))
    }

    async fn raft_hand_over(
        &self,
        request: Request<pb::RaftHandOverRequest>,
    ) -> Result<Response<pb::RaftHandOverResponse>, Status> {
        let request = vouched(request)?;
        let vote = self.admit_leader(request.envelope, request.ballot).await?;
        let (successor, last) = (Member::required(request.successor)?, Position::optional(request.last)?);
        let reply = self.0.raft.handle_transfer_leader(TransferLeaderRequest::new(vote, successor, last)).await;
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
