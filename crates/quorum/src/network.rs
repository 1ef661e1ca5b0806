//! Sends openraft's requests over gRPC.

use std::sync::Arc;

use bytes::Bytes;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse,
    VoteRequest, VoteResponse,
};
use openraft::{EmptyNode, OptionalSend, RaftNetworkFactory, RaftNetworkV2};
use skidway_model::metadata::Metadata;
use skidway_proto::cluster as pb;
use skidway_proto::cluster::raft_append_response::Outcome;
use skidway_proto::cluster::raft_install_request::Part;
use tonic::Status;

use crate::config::{CONTACT, DEADLINE, SNAPSHOT_DEADLINE};
use crate::failure::blocking;
use crate::peers::{Peers, within};
use crate::tallies::Counts;
use crate::types::{Member, Position, Snapshot, Types, Vote};
use crate::wire::{self, Malformed, Wire};

const PIECE_BYTES: usize = 1 << 20;

pub struct Network(pub Arc<Peers>);

impl RaftNetworkFactory<Types> for Network {
    type Network = Link;

    async fn new_client(&mut self, target: Member, _node: &EmptyNode) -> Link {
        Link { peers: self.0.clone(), target }
    }
}

/// The way to one member.
pub struct Link {
    peers: Arc<Peers>,
    target: Member,
}

impl Link {
    async fn append(&self, request: AppendEntriesRequest<Types>) -> Result<AppendEntriesResponse<Types>, Status> {
        // openraft suggests the heartbeat interval, which a sync on a busy disk outlasts.
        let limit = if request.entries.is_empty() { CONTACT } else { DEADLINE };
        let has_previous = request.prev_log_id.is_some();
        let request = pb::RaftAppendRequest {
            envelope: self.peers.envelope(self.target),
            ballot: Some(request.vote.to_wire()),
            previous: request.prev_log_id.as_ref().map(Wire::to_wire),
            entries: request.entries.iter().map(Wire::to_wire).collect(),
            committed: request.leader_commit.as_ref().map(Wire::to_wire),
        };
        // A task of its own, because openraft soon drops a heartbeat's future. On a busy machine that would cancel the
        // request before it arrives, and a late heartbeat still prevents an election.
        let mut client = self.peers.client(self.target.node)?;
        let call = tokio::spawn(async move { within(limit, client.raft_append(request)).await });
        let reply = call.await.map_err(|error| Status::cancelled(error.to_string()))??;
        self.peers.tallies.hear(&Counts::required(reply.tallies)?);
        match reply.outcome {
            Some(Outcome::Stored(true)) => Ok(AppendEntriesResponse::Success),
            Some(Outcome::Stored(false)) if has_previous => Ok(AppendEntriesResponse::Conflict),
            Some(Outcome::Superseded(ballot)) => Ok(AppendEntriesResponse::HigherVote(Vote::from_wire(ballot)?)),
            _ => Err(Malformed::Field("the reply does not fit the request").into()),
        }
    }

    async fn canvass(&self, request: VoteRequest<Types>, pre_vote: bool) -> Result<VoteResponse<Types>, Status> {
        let request = pb::RaftVoteRequest {
            envelope: self.peers.envelope(self.target),
            ballot: Some(request.vote.to_wire()),
            last: request.last_log_id.as_ref().map(Wire::to_wire),
            pre_vote,
            handed_over: request.leadership_transfer,
        };
        let reply = within(CONTACT, self.peers.client(self.target.node)?.raft_vote(request)).await?;
        self.peers.tallies.hear(&Counts::required(reply.tallies)?);
        Ok(VoteResponse::new(Vote::required(reply.ballot)?, Position::optional(reply.last)?, reply.granted))
    }

    async fn install(&self, vote: Vote, snapshot: Snapshot) -> Result<SnapshotResponse<Types>, Status> {
        // openraft tries again and again, and encoding is too dear to spend on a member that is not there.
        if self.peers.probe(self.target.node).await.map_err(Status::unavailable)?.member != self.target {
            return Err(Status::unavailable(format!("member {} has been replaced", self.target)));
        }
        let (checksum, bytes) = blocking(move || {
            let bytes = Bytes::from(wire::encode_snapshot(&snapshot));
            (crc32c::crc32c(&bytes), bytes)
        })
        .await;
        let mut parts = vec![Part::Header(pb::RaftInstallHeader {
            envelope: self.peers.envelope(self.target),
            ballot: Some(vote.to_wire()),
            size_bytes: bytes.len() as u64,
            checksum,
        })];
        parts.extend(bytes.chunks(PIECE_BYTES).map(|piece| Part::Piece(bytes.slice_ref(piece))));
        let requests: Vec<_> = parts.into_iter().map(|part| pb::RaftInstallRequest { part: Some(part) }).collect();
        let mut client = self.peers.bulk_client(self.target.node)?;
        let reply = within(SNAPSHOT_DEADLINE, client.raft_install(futures::stream::iter(requests))).await?;
        Ok(SnapshotResponse::new(Vote::required(reply.ballot)?))
    }

    async fn hand_over(&self, request: TransferLeaderRequest<Types>) -> Result<(), Status> {
        let request = pb::RaftHandOverRequest {
            envelope: self.peers.envelope(self.target),
            ballot: Some(request.from_leader().to_wire()),
            successor: Some(request.to_node_id().to_wire()),
            last: request.last_log_id().map(Wire::to_wire),
        };
        within(CONTACT, self.peers.client(self.target.node)?.raft_hand_over(request)).await.map(drop)
    }
}

/// Whatever went wrong, openraft is to pause before it tries again.
fn unreachable<E: From<Unreachable<Types>>>(status: Status) -> E {
    Unreachable::new(&status).into()
}

impl RaftNetworkV2<Types> for Link {
    type SnapshotData = Arc<Metadata>;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _option: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        self.append(request).await.map_err(unreachable)
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _option: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.canvass(request, false).await.map_err(unreachable)
    }

    /// The trait's default grants without asking.
    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _option: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.canvass(request, true).await.map_err(unreachable)
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + OptionalSend + 'static,
        _option: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            closed = cancel => Err(closed.into()),
            reply = self.install(vote, snapshot) => reply.map_err(unreachable),
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _option: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        self.hand_over(request).await.map(Ok).map_err(unreachable)
    }
}
