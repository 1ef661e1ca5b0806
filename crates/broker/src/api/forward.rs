//! `ForwardService`: what other brokers ask of this one for their clients.

use std::sync::Arc;

use skidway_model::{Error, ErrorCode, LeaderEpoch, Offset, Result, Timestamp, TopicId};
use skidway_proto::cluster::forward_service_server::{ForwardService, ForwardServiceServer};
use skidway_proto::cluster::{self, PartitionKey};
use skidway_proto::{transport, v1};
use tonic::{Request, Response, Streaming};

use super::answers::{self, Answers};
use super::cursor::Cursor;
use super::{Answer, describe, known, produce, respond, wait_of};
use crate::node::Node;
use crate::requests::{self, Batch, METADATA_PATIENCE, Pending, Reach, Target};

pub struct Service(Arc<Node>);

pub fn forward_service(node: &Arc<Node>) -> ForwardServiceServer<Service> {
    ForwardServiceServer::new(Service(Arc::clone(node))).max_decoding_message_size(transport::MAX_MESSAGE_BYTES)
}

fn target(partition: Option<&PartitionKey>, leader_epoch: u32) -> Result<Target> {
    Ok(Target { id: PartitionKey::parse(partition)?, seen_epoch: LeaderEpoch(leader_epoch), reach: Reach::Here })
}

/// The sender knows the partition, so this broker is behind, or the sender will soon hear of its deletion.
fn as_retriable(error: Error) -> Error {
    match error.code {
        ErrorCode::UnknownTopic | ErrorCode::UnknownPartition => {
            Error::new(ErrorCode::NotLeader, "the leader does not know the partition")
        }
        _ => error,
    }
}

async fn submit(node: &Node, request: cluster::ForwardProduceRequest) -> Result<Pending> {
    let batch = Batch {
        target: target(request.partition.as_ref(), 0)?,
        bytes: request.batch,
        acks: known("acks", request.acks)?,
        timeout: produce::timeout_of(request.timeout_ms),
    };
    requests::submit(node, &batch).await.map_err(as_retriable)
}

#[tonic::async_trait]
impl ForwardService for Service {
    type ForwardProduceStream = Answers<cluster::ForwardProduceResponse>;

    async fn forward_produce(
        &self,
        request: Request<Streaming<cluster::ForwardProduceRequest>>,
    ) -> Answer<Self::ForwardProduceStream> {
        let node = Arc::clone(&self.0);
        let mut awaited = 0;
        let take = move |request: cluster::ForwardProduceRequest| {
            let version = request.metadata_version;
            let is_news = std::mem::replace(&mut awaited, version) < version;
            let (node, id) = (Arc::clone(&node), request.id);
            async move {
                if is_news {
                    node.await_metadata(METADATA_PATIENCE, |metadata| metadata.version.0 >= version).await;
                }
                let pending = submit(&node, request).await;
                async move {
                    let outcome = produce::to_wire(async { pending?.outcome(&node).await }.await);
                    let result = v1::ProduceResult { result: Some(outcome), ..Default::default() };
                    cluster::ForwardProduceResponse { id, result: Some(result) }
                }
            }
        };
        Ok(Response::new(answers::pipeline(&self.0, request.into_inner(), |_| 0, take)))
    }

    async fn forward_read(
        &self,
        request: Request<cluster::ForwardReadRequest>,
    ) -> Answer<cluster::ForwardReadResponse> {
        let request = request.into_inner();
        let read = async {
            let target = target(request.partition.as_ref(), request.leader_epoch)?;
            let cursor = Cursor {
                offset: request.offset.map(Offset),
                last_epoch: request.last_epoch.map(LeaderEpoch),
                ..Cursor::new(target, v1::RecordFormat::Batches, request.max_bytes)
            };
            Ok(cluster::ForwardReadResponse { record_set: Some(cursor.read(&self.0).await?) })
        };
        respond(read.await.map_err(as_retriable))
    }

    async fn await_records(
        &self,
        request: Request<cluster::AwaitRecordsRequest>,
    ) -> Answer<cluster::AwaitRecordsResponse> {
        let request = request.into_inner();
        let target = target(request.partition.as_ref(), request.leader_epoch).map_err(skidway_proto::to_status)?;
        requests::await_records(&self.0, target, Offset(request.offset), wait_of(request.max_wait_ms)).await;
        Ok(Response::new(cluster::AwaitRecordsResponse {}))
    }

    async fn forward_offsets(
        &self,
        request: Request<cluster::ForwardOffsetsRequest>,
    ) -> Answer<cluster::ForwardOffsetsResponse> {
        let request = request.into_inner();
        let lookup = async {
            let target = target(request.partition.as_ref(), request.leader_epoch)?;
            let extent = requests::extent(&self.0, target, request.timestamp.map(Timestamp)).await?;
            Ok(cluster::ForwardOffsetsResponse { offsets: Some(extent.offsets), size_bytes: extent.size_bytes })
        };
        respond(lookup.await.map_err(as_retriable))
    }

    async fn forward_append_time(
        &self,
        request: Request<cluster::ForwardAppendTimeRequest>,
    ) -> Answer<cluster::ForwardAppendTimeResponse> {
        let request = request.into_inner();
        let lookup = async {
            let target = target(request.partition.as_ref(), request.leader_epoch)?;
            let time = requests::append_time(&self.0, target, Offset(request.offset)).await?;
            Ok(cluster::ForwardAppendTimeResponse { append_time: time.map(|time| time.0) })
        };
        respond(lookup.await.map_err(as_retriable))
    }

    async fn describe_logs(
        &self,
        request: Request<cluster::DescribeLogsRequest>,
    ) -> Answer<cluster::DescribeLogsResponse> {
        respond(describe::own_logs(&self.0, TopicId::from_slice(&request.get_ref().topic_id)))
    }
}
