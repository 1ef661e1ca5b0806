//! Answering requests. Each API has a function from its request to its response, and errors go into the response.

mod cluster;
mod configs;
mod fetch;
mod groups;
mod metadata;
mod offsets;
mod produce;
pub mod sasl;
mod topics;

use std::cmp::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::{Encodable, StrBytes};
use skidway_broker::operations::{Action, Admin, Login, Operations, Resource};
use skidway_listener::Peer;
use skidway_model::metadata::Metadata;
use skidway_model::{LeaderEpoch, PartitionId};

use crate::Shared;
use crate::connection::Close;
use crate::errors::{Failure, Outcome};
use crate::wire::{Body, Header, Reply, ReplyWriter, Request};

/// What lasts for one connection.
pub struct Session {
    pub(crate) shared: Arc<Shared>,
    pub peer: Peer,
    /// The name of the listener that the client came through.
    listener: String,
    loads: fetch::Loads,
    /// The broker as this connection's user may use it, once that is settled.
    operations: OnceLock<Operations>,
}

impl Session {
    pub(crate) fn new(shared: Arc<Shared>, listener: String, peer: Peer) -> Self {
        Self { shared, peer, listener, loads: fetch::Loads::default(), operations: OnceLock::new() }
    }

    pub fn operations(&self) -> &Operations {
        self.operations.get().unwrap_or(&self.shared.operations)
    }

    fn settle(&self, login: Login) {
        self.operations.get_or_init(|| self.shared.operations.acting_as(login));
    }

    /// Makes the client the user that its certificate names, or nobody, and fails if that is not enough.
    pub fn settle_without_sasl(&self) -> Result<(), Close> {
        let nobody = &self.shared.operations;
        let cause = match self.peer.user.as_deref().map(|name| nobody.log_in_with_certificate(name)) {
            Some(Ok(login)) => {
                self.settle(login);
                return Ok(());
            }
            Some(Err(error)) => error.message,
            None => {
                let protocol = if self.peer.is_encrypted { "SASL_SSL" } else { "SASL_PLAINTEXT" };
                format!("it has not logged in; set security.protocol={protocol}, a sasl.mechanism and credentials")
            }
        };
        if nobody.logins_required() { Err(Close::NoLogin(cause)) } else { Ok(()) }
    }
}

/// One request's view of its connection and of the broker.
struct Call<'a> {
    session: &'a Session,
    operations: &'a Operations,
    header: Header,
}

/// Does what must be done in the order of arrival. The rest, and the reply, are left to the future.
pub async fn start(session: &Session, request: Request) -> BoxFuture<'_, Result<Option<Reply>, Close>> {
    let call = Call::new(session, request.header);
    match request.body {
        Body::Produce(request) => {
            let submitted = produce::submit(&call, request).await;
            async move { produce::finish(&call, submitted).await }.boxed()
        }
        body => async move { answer(&call, body).await.map(Some) }.boxed(),
    }
}

async fn answer(call: &Call<'_>, body: Body) -> Result<Reply, Close> {
    use ApiKey::{ApiVersions, Fetch, Heartbeat, OffsetCommit};
    // A member's place in its group must not depend on how fast other clients read.
    if !matches!(call.header.api.key, ApiVersions | Fetch | Heartbeat | OffsetCommit) {
        call.session.shared.pools.replies.room().await;
    }
    match body {
        Body::Produce(_) => Err(Close::Internal("a write was not submitted in its turn".to_owned())),
        Body::Fetch(request) => Ok(fetch::fetch(call, &request).await),
        Body::ListOffsets(request) => call.reply(&offsets::list(call, request).await),
        Body::OffsetForLeaderEpoch(request) => call.reply(&offsets::epoch_ends(call, request).await),
        Body::InitProducerId(request) => call.reply(&produce::init_producer(call, &request)),
        Body::Metadata(request) => call.reply(&metadata::describe(call, request).await?),
        Body::DescribeCluster(request) => call.reply(&cluster::describe(call, &request)?),
        Body::DescribeLogDirs(request) => call.reply(&cluster::log_directories(call, request).await?),
        Body::ApiVersions(request) => call.reply(&cluster::api_versions(call, &request)),
        Body::SaslHandshake(_) => call.reply(&sasl::refuse_handshake(call)),
        Body::SaslAuthenticate(_) => call.reply(&sasl::refuse_token(call)),
        Body::DescribeAcls(request) => call.reply(&cluster::refuse_acls(call, &request)),
        Body::ListPartitionReassignments(request) => call.reply(&cluster::reassignments(call, &request)?),
        Body::CreateTopics(request) => call.reply(&topics::create(call, request).await),
        Body::DeleteTopics(request) => call.reply(&topics::delete(call, request).await),
        Body::CreatePartitions(request) => call.reply(&topics::add_partitions(call, request).await),
        Body::DeleteRecords(request) => call.reply(&topics::trim(call, request).await),
        Body::DescribeConfigs(request) => call.reply(&configs::describe(call, &request)?),
        Body::AlterConfigs(request) => call.reply(&configs::replace(call, request).await),
        Body::IncrementalAlterConfigs(request) => call.reply(&configs::alter(call, request).await),
        Body::FindCoordinator(request) => call.reply(&groups::find_coordinator(call, request).await),
        Body::JoinGroup(request) => call.reply(&groups::join(call, request).await),
        Body::SyncGroup(request) => call.reply(&groups::sync(call, request).await),
        Body::Heartbeat(request) => call.reply(&groups::heartbeat(call, request).await),
        Body::LeaveGroup(request) => call.reply(&groups::leave(call, request).await),
        Body::ConsumerGroupHeartbeat(request) => call.reply(&groups::refuse_new_protocol(call, &request)),
        Body::OffsetCommit(request) => call.reply(&groups::commit(call, request).await),
        Body::OffsetFetch(request) => call.reply(&groups::committed(call, request).await),
        Body::OffsetDelete(request) => call.reply(&groups::delete_offsets(call, request).await),
        Body::DescribeGroups(request) => call.reply(&groups::describe(call, request).await),
        Body::ListGroups(request) => call.reply(&groups::list(call, &request).await),
        Body::DeleteGroups(request) => call.reply(&groups::delete(call, request).await),
    }
}

impl<'a> Call<'a> {
    fn new(session: &'a Session, header: Header) -> Self {
        Self { session, operations: session.operations(), header }
    }

    fn version(&self) -> i16 {
        self.header.version
    }

    fn reply(&self, response: &impl Encodable) -> Result<Reply, Close> {
        ReplyWriter::encode(&self.header, response, &self.session.shared.pools.replies)
    }

    /// Counts an error, and gives its number, or that of an older one where this version's clients do not know it.
    fn code(&self, code: Code) -> i16 {
        let code = match (code, self.header.api.key, self.version()) {
            (Code::KafkaStorageError, ApiKey::Produce, ..4) | (Code::KafkaStorageError, ApiKey::Fetch, ..6) => {
                Code::NotLeaderOrFollower
            }
            (Code::OffsetNotAvailable, ApiKey::ListOffsets, ..5) | (Code::ListenerNotFound, ApiKey::Metadata, ..6) => {
                Code::LeaderNotAvailable
            }
            _ => code,
        };
        self.session.shared.metrics.count_error(self.header.api.name, code);
        code.code()
    }

    /// The error code and message of an outcome.
    fn verdict<T>(&self, outcome: &Outcome<T>) -> (i16, Option<StrBytes>) {
        let Err(failure) = outcome else { return (0, None) };
        (self.code(failure.code), Some(failure.message.clone()).filter(|message| !message.is_empty()))
    }

    /// Without metadata the client is sent away, for an empty answer would have it forget the cluster.
    fn metadata(&self) -> Result<Arc<Metadata>, Close> {
        self.operations.metadata().map_err(|_| Close::Unavailable)
    }

    fn admin(&self) -> Admin {
        self.operations.admin(self.header.client_id.clone(), self.session.peer.address.to_string())
    }

    /// The partition that a request names, if the client's idea of its leader epoch is this broker's. -1 is no idea.
    fn partition(&self, topic: &str, index: i32, believed_epoch: i32) -> Outcome<(PartitionId, LeaderEpoch)> {
        // First, so that a denial does not tell whether the topic exists.
        self.operations.may(Action::Describe, Resource::Topic(topic)).map_err(Failure::of_partition)?;
        let metadata = self.operations.metadata().map_err(Failure::of_partition)?;
        // Not `topic_named`, whose error reads the whole name: this runs for each partition of a request.
        let topic = metadata.topic_ids.get(topic).and_then(|id| metadata.topics.get(id));
        let topic = topic.ok_or(Code::UnknownTopicOrPartition)?;
        let index = u32::try_from(index).map_err(|_| Code::UnknownTopicOrPartition)?;
        let (id, state) = topic.partition(index).map_err(Failure::of_partition)?;
        match u32::try_from(believed_epoch).map(|believed| believed.cmp(&state.leader_epoch.0)) {
            Ok(Ordering::Less) => Err(Code::FencedLeaderEpoch.into()),
            Ok(Ordering::Greater) => Err(Code::UnknownLeaderEpoch.into()),
            Ok(Ordering::Equal) | Err(_) => Ok((id, state.leader_epoch)),
        }
    }
}

fn text(text: impl Into<String>) -> StrBytes {
    StrBytes::from_string(text.into())
}

/// A negative span is none.
fn milliseconds(span: i32) -> Duration {
    Duration::from_millis(span.max(0).unsigned_abs().into())
}
