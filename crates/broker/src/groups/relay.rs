//! `CoordinatorService`: what other brokers ask of the coordinators on this one.

use std::sync::Arc;

use futures::{StreamExt, stream};
use serde::de::DeserializeOwned;
use skidway_group::Output;
use skidway_model::metadata::{decode, encode};
use skidway_model::{PartitionId, Result};
use skidway_proto::cluster::attend_response::Response as Told;
use skidway_proto::cluster::coordinator_service_client::CoordinatorServiceClient;
use skidway_proto::cluster::coordinator_service_server::{CoordinatorService, CoordinatorServiceServer};
use skidway_proto::cluster::{self, AttendRequest, AttendResponse, CoordinatorRoute, PartitionKey};
use skidway_proto::{from_status, to_status, transport};
use tonic::transport::Channel;
use tonic::{Request, Streaming};

use super::consult;
use super::shard::{Listener, Shard, moved};
use super::topic::Seat;
use crate::api::answers::Answers;
use crate::api::{Answer, invalid, respond};
use crate::node::Node;
use crate::requests::METADATA_PATIENCE;

pub struct Service(Arc<Node>);

pub fn service(node: &Arc<Node>) -> CoordinatorServiceServer<Service> {
    CoordinatorServiceServer::new(Service(Arc::clone(node))).max_decoding_message_size(transport::MAX_MESSAGE_BYTES)
}

pub fn client(node: &Node, seat: &Seat) -> Result<CoordinatorServiceClient<Channel>> {
    let channel = node.peers.link(&seat.broker)?.channel();
    Ok(CoordinatorServiceClient::new(channel).max_decoding_message_size(transport::MAX_MESSAGE_BYTES))
}

pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    decode(bytes).map_err(|error| invalid(format!("a message about a group cannot be read: {error}")))
}

/// The partition that is meant, once this broker knows the topics that the sender does.
async fn follow(node: &Node, route: Option<CoordinatorRoute>) -> Result<PartitionId> {
    let route = route.unwrap_or_default();
    let id = PartitionKey::parse(route.partition.as_ref())?;
    let is_current = node.await_metadata(METADATA_PATIENCE, |metadata| metadata.version.0 >= route.metadata_version);
    if is_current.await { Ok(id) } else { Err(moved()) }
}

/// The coordinator's end of a member's stream.
struct Attendance {
    node: Arc<Node>,
    messages: Streaming<AttendRequest>,
    listener: Listener,
}

impl Attendance {
    async fn begin(node: Arc<Node>, mut messages: Streaming<AttendRequest>) -> Result<Self> {
        let first = messages.message().await.map_err(|status| from_status(&status))?.unwrap_or_default();
        let shard = Shard::find(&node, follow(&node, first.route).await?).await?;
        let listener = shard.attach(&node, unpack(&first.message)?)?;
        Ok(Self { node, messages, listener })
    }

    /// Passes messages on until there is something to send back. `None` once the member has left.
    async fn next(&mut self) -> Result<Option<Told>> {
        loop {
            tokio::select! {
                output = self.listener.next() => return match output {
                    Output::Notice(notice) => Ok(Some(Told::Notice(encode(&notice).into()))),
                    Output::Refused(error) => Ok(Some(Told::Refusal(error.into()))),
                    Output::Finished(outcome) => outcome.map(|()| None),
                    Output::Classic(_) => continue,
                },
                request = self.messages.message() => {
                    let request = request.map_err(|status| from_status(&status))?.ok_or_else(moved)?;
                    self.listener.say(&self.node, unpack(&request.message)?);
                }
            }
        }
    }
}

#[tonic::async_trait]
impl CoordinatorService for Service {
    type AttendStream = Answers<AttendResponse>;

    async fn attend(&self, request: Request<Streaming<AttendRequest>>) -> Answer<Self::AttendStream> {
        let step = |mut attendance: Attendance| async move {
            let told = attendance.next().await.map_err(to_status)?;
            Ok(told.map(|told| (AttendResponse { response: Some(told) }, attendance)))
        };
        let attendance = Attendance::begin(Arc::clone(&self.0), request.into_inner()).await;
        respond(attendance.map(|attendance| stream::try_unfold(attendance, step).boxed()))
    }

    async fn consult(&self, request: Request<cluster::ConsultRequest>) -> Answer<cluster::ConsultResponse> {
        let request = request.into_inner();
        let answer = async {
            let (id, question) = (follow(&self.0, request.route).await?, unpack(&request.question)?);
            let groups = consult::answer(&self.0, id, &question).await?;
            Ok(cluster::ConsultResponse { groups: encode(&groups).into() })
        };
        respond(answer.await)
    }
}
