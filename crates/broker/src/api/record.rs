//! `RecordService`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use skidway_model::{LeaderEpoch, Offset, Result, Timestamp};
use skidway_proto::v1::record_service_server::{RecordService, RecordServiceServer};
use skidway_proto::v1::{list_offsets_result, produce_stream_response};
use skidway_proto::{transport, v1};
use tokio::time::Instant;
use tonic::{Request, Response, Streaming};

use super::answers::{self, Answers};
use super::cursor::{self, Cursor};
use super::{Answer, ELECTION_PATIENCE, consume, find_topic, known, produce, respond, wait_of};
use crate::access::{self, Door, Rule};
use crate::node::Node;
use crate::requests::{self, Reach, Target, patiently};

/// How many partitions one `ListOffsets` asks about at a time.
const CONCURRENT_LOOKUPS: usize = 64;

pub struct Service(pub Door);

pub fn record_service(node: &Arc<Node>) -> RecordServiceServer<Service> {
    RecordServiceServer::new(Service(Door::new(node))).max_decoding_message_size(transport::MAX_REQUEST_BYTES)
}

#[tonic::async_trait]
impl RecordService for Service {
    type ProduceStreamStream = Answers<v1::ProduceStreamResponse>;
    type ConsumeStream = Answers<v1::ConsumeResponse>;

    async fn produce(&self, request: Request<v1::ProduceRequest>) -> Answer<v1::ProduceResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(produce::call(node, request, &caller).await)
    }

    async fn produce_stream(
        &self,
        request: Request<Streaming<v1::ProduceStreamRequest>>,
    ) -> Answer<Self::ProduceStreamStream> {
        let (node, requests, caller) = self.0.admit(request)?;
        let caller = Arc::new(caller);
        let shared = (Arc::clone(node), Arc::clone(&caller));
        let take = move |v1::ProduceStreamRequest { id, request }| {
            let (node, caller) = shared.clone();
            async move {
                let submitted = produce::submit(&node, request.unwrap_or_default(), &caller, Duration::ZERO).await;
                async move {
                    let result = match async { submitted?.response(&node).await }.await {
                        Ok(response) => produce_stream_response::Result::Response(response),
                        Err(error) => produce_stream_response::Result::Error(error.into()),
                    };
                    v1::ProduceStreamResponse { id, result: Some(result) }
                }
            }
        };
        let records = |write: &v1::ProduceStreamRequest| write.request.as_ref().map_or(0, |write| write.records.len());
        // A stream carries writes to any topics, so it ends only with the right to the last of them.
        let ended = async move { caller.until_refused(|| access::may_produce(&caller)).await.with_unknown_outcome() };
        Ok(Response::new(access::until(answers::pipeline(node, requests, records, take), ended)))
    }

    async fn fetch(&self, request: Request<v1::FetchRequest>) -> Answer<v1::FetchResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        let set = tokio::select! {
            biased;
            refusal = caller.until_refused(|| request.check(&caller)) => Err(refusal),
            set = fetch(node, &request) => set,
        };
        respond(set.map(|set| v1::FetchResponse { record_set: Some(set) }))
    }

    async fn consume(&self, request: Request<v1::ConsumeRequest>) -> Answer<Self::ConsumeStream> {
        let (node, request, caller) = self.0.admit(request)?;
        let events = consume::open(node, &request);
        let refusal = async move { caller.until_refused(|| request.check(&caller)).await };
        respond(events.map(|events| access::until(events, refusal)))
    }

    async fn list_offsets(&self, request: Request<v1::ListOffsetsRequest>) -> Answer<v1::ListOffsetsResponse> {
        let (node, request, _) = self.0.admit(request)?;
        respond(list_offsets(node, &request).await)
    }

    async fn init_producer(&self, request: Request<v1::InitProducerRequest>) -> Answer<v1::InitProducerResponse> {
        let (node, ..) = self.0.admit(request)?;
        respond(node.issue_producer_id().map(|producer_id| v1::InitProducerResponse { producer_id, producer_epoch: 0 }))
    }
}

async fn fetch(node: &Node, request: &v1::FetchRequest) -> Result<v1::RecordSet> {
    let deadline = Instant::now() + wait_of(request.max_wait_ms);
    let (id, _) = find_topic(&*node.metadata()?, &request.topic, &request.topic_id)?.partition(request.partition)?;
    let target = Target { id, seen_epoch: LeaderEpoch(request.leader_epoch), reach: Reach::of(request.leader_only) };
    let patience = if request.leader_only { Duration::ZERO } else { ELECTION_PATIENCE };
    let mut cursor = Cursor {
        offset: request.offset.map(Offset),
        last_epoch: request.last_epoch.map(LeaderEpoch),
        ..Cursor::new(target, known("format", request.format)?, request.max_bytes)
    };
    loop {
        let set = patiently(node, patience, || cursor.read(node)).await?;
        let wait = deadline.duration_since(Instant::now());
        if !cursor::is_empty(&set) || wait.is_zero() {
            return Ok(set);
        }
        cursor.pass(&set);
        cursor.wait(node, wait).await;
    }
}

async fn list_offsets(node: &Node, request: &v1::ListOffsetsRequest) -> Result<v1::ListOffsetsResponse> {
    let topic = Arc::clone(node.metadata()?.topic_named(&request.topic)?);
    let ids: BTreeSet<_> = if request.partitions.is_empty() {
        topic.partitions().map(|(id, _)| id).collect()
    } else {
        request.partitions.iter().map(|index| Ok(topic.partition(*index)?.0)).collect::<Result<_>>()?
    };
    let give_up = Instant::now() + ELECTION_PATIENCE;
    let lookups = stream::iter(ids).map(|id| async move {
        let seen_epoch = LeaderEpoch(request.leader_epochs.get(&id.index).copied().unwrap_or(0));
        let target = Target { id, seen_epoch, reach: Reach::Leader };
        let lookup = || requests::offsets(node, target, request.timestamp.map(Timestamp));
        (id.index, patiently(node, give_up.duration_since(Instant::now()), lookup).await)
    });
    let found: Vec<_> = lookups.buffered(CONCURRENT_LOOKUPS).collect().await;
    if let Some((_, Err(error))) = found.first().filter(|_| found.iter().all(|(_, offsets)| offsets.is_err())) {
        return Err(error.clone());
    }
    let results = found.into_iter().map(|(partition, offsets)| v1::ListOffsetsResult {
        partition: Some(partition),
        result: Some(match offsets {
            Ok(offsets) => list_offsets_result::Result::Offsets(offsets),
            Err(error) => list_offsets_result::Result::Error(error.into()),
        }),
    });
    Ok(v1::ListOffsetsResponse { results: results.collect() })
}
