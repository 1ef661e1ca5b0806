//! `GroupService`.

use std::collections::BTreeSet;
use std::sync::Arc;

use skidway_access::Resource;
use skidway_group::GroupOffset;
use skidway_model::{LeaderEpoch, Offset, Result};
use skidway_proto::v1;
use skidway_proto::v1::group_service_server::{GroupService, GroupServiceServer};
use tonic::{Request, Streaming};

use super::{consult, member};
use crate::access::Door;
use crate::api::answers::Answers;
use crate::api::{Answer, invalid, respond};
use crate::node::Node;

const MAX_REQUEST_BYTES: usize = 4 << 20;

pub struct Service(Door);

pub fn group_service(node: &Arc<Node>) -> GroupServiceServer<Service> {
    GroupServiceServer::new(Service(Door::new(node))).max_decoding_message_size(MAX_REQUEST_BYTES)
}

/// A missing offset must not be taken for 0, which would have the group read everything again.
pub fn parse_offset(wire: v1::GroupOffset) -> Result<GroupOffset> {
    let (Some(partition), Some(offset)) = (wire.partition, wire.offset) else {
        return Err(invalid("each offset needs `partition` and `offset`; nothing was committed"));
    };
    let (offset, last_epoch) = (Offset(offset), wire.last_epoch.map(LeaderEpoch));
    let parsed = GroupOffset { topic: wire.topic, partition, offset, last_epoch, metadata: wire.metadata };
    parsed.check().map(|()| parsed)
}

pub fn show_offset(offset: GroupOffset) -> v1::GroupOffset {
    v1::GroupOffset {
        topic: offset.topic,
        partition: Some(offset.partition),
        offset: Some(offset.offset.0),
        last_epoch: offset.last_epoch.map(|epoch| epoch.0),
        metadata: offset.metadata,
    }
}

#[tonic::async_trait]
impl GroupService for Service {
    type SubscribeStream = Answers<v1::SubscribeResponse>;

    async fn subscribe(&self, request: Request<Streaming<v1::SubscribeRequest>>) -> Answer<Self::SubscribeStream> {
        let (node, requests, caller) = self.0.admit(request)?;
        respond(member::open(node, requests, caller))
    }

    async fn commit_offsets(&self, request: Request<v1::CommitOffsetsRequest>) -> Answer<v1::CommitOffsetsResponse> {
        let (node, v1::CommitOffsetsRequest { group, offsets }, _) = self.0.admit(request)?;
        let commit = async {
            let offsets = offsets.into_iter().map(parse_offset).collect::<Result<_>>()?;
            consult::store(node, &group, offsets).await
        };
        respond(commit.await.map(|()| v1::CommitOffsetsResponse {}))
    }

    async fn get_committed_offsets(
        &self,
        request: Request<v1::GetCommittedOffsetsRequest>,
    ) -> Answer<v1::GetCommittedOffsetsResponse> {
        let (node, v1::GetCommittedOffsetsRequest { group, topics }, caller) = self.0.admit(request)?;
        let topics = BTreeSet::from_iter(topics);
        respond(consult::view(node, &group).await.map(|view| {
            let all = view.into_iter().flat_map(|view| view.offsets);
            let all = all.filter(|offset| caller.sees(Resource::Topic(&offset.topic)));
            let wanted = all.filter(|offset| topics.is_empty() || topics.contains(&offset.topic));
            v1::GetCommittedOffsetsResponse { offsets: wanted.map(show_offset).collect() }
        }))
    }
}
