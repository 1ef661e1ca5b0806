//! `InspectionService`: what a broker knows of its own replicas, for the broker that answers an admin call.
//!
//! That broker puts one question to all the brokers concerned, itself included, and makes do with those that answer.

mod fates;
mod impact;
mod moves;
mod removal;
mod sizes;
mod traffic;
mod young;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use skidway_model::metadata::Metadata;
use skidway_model::{Error, ErrorCode, NodeId, PartitionId, Result, TopicId};
use skidway_proto::cluster::inspection_service_client::InspectionServiceClient;
use skidway_proto::cluster::inspection_service_server::{InspectionService, InspectionServiceServer};
use skidway_proto::cluster::{InspectRequest, InspectResponse};
use skidway_proto::transport::MAX_MESSAGE_BYTES;
use tonic::Request;

pub use skidway_proto::cluster::inspect_request::Question;

use super::{Answer, health, invalid, respond};
use crate::node::Node;
use crate::partition::Partition;
use crate::requests::METADATA_PATIENCE;

/// For a question that may take a few reads. A broker that is fenced meanwhile is given up on at once.
pub const PATIENCE: Duration = Duration::from_secs(10);

pub type Answers = BTreeMap<NodeId, Result<InspectResponse>>;

pub struct Service(Arc<Node>);

pub fn inspection_service(node: &Arc<Node>) -> InspectionServiceServer<Service> {
    InspectionServiceServer::new(Service(Arc::clone(node))).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

#[tonic::async_trait]
impl InspectionService for Service {
    async fn inspect(&self, request: Request<InspectRequest>) -> Answer<InspectResponse> {
        respond(answer(&self.0, request.into_inner()).await)
    }
}

pub async fn ask(
    node: &Node,
    metadata: &Metadata,
    brokers: BTreeSet<NodeId>,
    patience: Duration,
    question: Question,
) -> Answers {
    let request = InspectRequest { metadata_version: metadata.version.0, question: Some(question) };
    let calls: Vec<_> = brokers.iter().map(|broker| ask_one(node, metadata, *broker, patience, &request)).collect();
    brokers.into_iter().zip(join_all(calls).await).collect()
}

async fn ask_one(
    node: &Node,
    metadata: &Metadata,
    id: NodeId,
    patience: Duration,
    request: &InspectRequest,
) -> Result<InspectResponse> {
    let down = || Error::new(ErrorCode::Unavailable, format!("broker {id} is down"));
    let broker = metadata.brokers.get(&id).filter(|_| metadata.is_active(id)).ok_or_else(down)?;
    let call = async {
        if id == node.id {
            return answer(node, request.clone()).await;
        }
        let link = node.peers.link(broker)?;
        let mut client = InspectionServiceClient::new(link.channel()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        client.inspect(request.clone()).await.map(tonic::Response::into_inner).map_err(|status| link.error(&status))
    };
    tokio::select! {
        answer = call => answer,
        is_down = node.await_metadata(patience, |metadata| !metadata.is_active(id)) => Err(if is_down {
            down()
        } else {
            Error::new(ErrorCode::Timeout, format!("broker {id} does not answer"))
        }),
    }
}

async fn answer(node: &Node, request: InspectRequest) -> Result<InspectResponse> {
    node.await_metadata(METADATA_PATIENCE, |metadata| metadata.version.0 >= request.metadata_version).await;
    let (metadata, mut response) = (node.metadata()?, InspectResponse::default());
    match request.question.ok_or_else(|| invalid("the request has no question that this broker knows"))? {
        Question::Fates(question) => response.fates = fates::answer(node, &question).await?,
        Question::Sizes(_) => response.sizes = Some(sizes::answer(node)),
        Question::Impact(question) => response.impact = impact::answer(node, &metadata, &question).await?,
        Question::Removal(question) => response.removal = removal::answer(node, &question).await?,
        Question::Moves(_) => response.moves = Some(moves::answer(node, &metadata)),
        Question::Traffic(_) => response.traffic = Some(traffic::answer(node)),
        Question::Troubles(_) => response.troubles = health::own_troubles(node, &metadata),
    }
    Ok(response)
}

pub fn id_bytes(topic: TopicId) -> Bytes {
    Bytes::copy_from_slice(topic.as_bytes())
}

fn parse_id(topic: &[u8]) -> Result<TopicId> {
    TopicId::from_slice(topic).ok_or_else(|| invalid("the question names no valid topic"))
}

/// Those of a topic's partitions that have a replica here.
fn held(node: &Node, topic: TopicId, indexes: impl IntoIterator<Item = u32>) -> Vec<Arc<Partition>> {
    indexes.into_iter().filter_map(|index| node.partition(PartitionId { topic, index })).collect()
}
