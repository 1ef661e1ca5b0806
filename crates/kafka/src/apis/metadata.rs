//! Metadata: the brokers as this client can reach them, and the topics' leaders.

use std::collections::{BTreeMap, HashMap, HashSet};

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse};
use kafka_protocol::protocol::StrBytes;
use skidway_broker::operations::{Action, Resource};
use skidway_model::metadata::{Metadata, PartitionState, Topic};
use skidway_model::{NodeId, OFFSETS_TOPIC, TopicId, check_topic_name};
use uuid::Uuid;

use super::{Call, text};
use crate::connection::Close;
use crate::errors::Failure;

/// The client asks again for the others.
const MAX_CREATED_TOPICS: usize = 32;

/// The host and port of each running broker that has the client's listener.
pub(super) struct Endpoints(pub BTreeMap<NodeId, (StrBytes, i32)>);

impl Endpoints {
    pub fn of(call: &Call<'_>, metadata: &Metadata) -> Self {
        let running = metadata.brokers.values().filter(|broker| metadata.is_active(broker.id));
        let endpoints = running.filter_map(|broker| {
            let (host, port) = broker.kafka_addresses.get(&call.session.listener)?.rsplit_once(':')?;
            Some((broker.id, (text(host.trim_matches(['[', ']'])), port.parse().ok()?)))
        });
        Self(endpoints.collect())
    }

    /// Clients send changes to the "controller", which must be a listed broker. Any broker passes them on.
    pub fn controller(&self, call: &Call<'_>) -> Result<BrokerId, Close> {
        let own = self.0.get_key_value(&call.operations.node_id());
        own.or(self.0.first_key_value()).map(|(id, _)| broker_id(*id)).ok_or(Close::Unavailable)
    }
}

pub(super) fn broker_id(node: NodeId) -> BrokerId {
    BrokerId(node.0.cast_signed())
}

pub(super) fn rack(metadata: &Metadata, node: NodeId) -> Option<StrBytes> {
    metadata.brokers.get(&node)?.rack.as_ref().map(text)
}

pub(super) async fn describe(call: &Call<'_>, request: MetadataRequest) -> Result<MetadataResponse, Close> {
    let mut asked = request.topics.filter(|topics| call.version() > 0 || !topics.is_empty());
    let mut not_created = HashMap::new();
    if let Some(asked) = &mut asked {
        let mut seen = HashSet::new();
        for topic in asked.iter_mut() {
            // A topic goes by its id or by its name, and some clients fill in the other with a blank.
            topic.name.take_if(|_| !topic.topic_id.is_nil());
        }
        asked.retain(|topic| seen.insert((topic.name.clone(), topic.topic_id)));
        if request.allow_auto_topic_creation {
            not_created = create_missing(call, asked).await?;
        }
    }

    let metadata = call.metadata()?;
    let endpoints = Endpoints::of(call, &metadata);
    let known = |topic: &Topic| describe_topic(call, &metadata, &endpoints, topic);
    let one = |asked: MetadataRequestTopic| match find(call, &metadata, &asked, &not_created) {
        Ok(topic) => known(topic),
        Err(code) => {
            let name = asked.name.or_else(|| (call.version() < 12).then(Default::default));
            MetadataResponseTopic::default()
                .with_error_code(call.code(code))
                .with_name(name)
                .with_topic_id(asked.topic_id)
        }
    };
    let topics = match asked {
        Some(asked) => asked.into_iter().map(one).collect(),
        None => {
            let all = metadata.topic_ids.values().filter_map(|id| metadata.topics.get(id));
            all.filter(|topic| call.operations.sees(Resource::Topic(&topic.name))).map(|topic| known(topic)).collect()
        }
    };
    let brokers = endpoints.0.iter().map(|(id, (host, port))| {
        let broker = MetadataResponseBroker::default().with_node_id(broker_id(*id)).with_rack(rack(&metadata, *id));
        broker.with_host(host.clone()).with_port(*port)
    });
    Ok(MetadataResponse::default()
        .with_brokers(brokers.collect())
        .with_cluster_id(metadata.cluster.map(|id| text(id.to_string())))
        .with_controller_id(endpoints.controller(call)?)
        .with_topics(topics))
}

/// The topic that is asked for, if the client may see it.
fn find<'a>(
    call: &Call<'_>,
    metadata: &'a Metadata,
    asked: &MetadataRequestTopic,
    not_created: &HashMap<String, Code>,
) -> Result<&'a Topic, Code> {
    let check = |name: &str| {
        call.operations.may(Action::Describe, Resource::Topic(name)).map_err(|error| Failure::of_partition(error).code)
    };
    let Some(name) = &asked.name else {
        let topic = metadata.topics.get(&TopicId::from_u128(asked.topic_id.as_u128())).ok_or(Code::UnknownTopicId)?;
        check(&topic.name)?;
        return Ok(topic);
    };
    check_topic_name(name).map_err(|_| Code::InvalidTopicException)?;
    check(name)?;
    let absent = |_| not_created.get(name.as_str()).copied().unwrap_or(Code::UnknownTopicOrPartition);
    let topic = metadata.topic_named(name).map_err(absent)?;
    Ok(topic)
}

/// Gives the reason for each topic that should have been created, and was not.
async fn create_missing(call: &Call<'_>, asked: &[MetadataRequestTopic]) -> Result<HashMap<String, Code>, Close> {
    let metadata = call.metadata()?;
    let mut not_created = HashMap::new();
    let mut attempts_left = MAX_CREATED_TOPICS;
    if !metadata.cluster_settings().auto_create_topics {
        return Ok(not_created);
    }
    for topic in asked {
        let Some(name) = topic.name.as_ref().map(|name| name.as_str()) else { continue };
        if metadata.topic_ids.contains_key(name) || name == OFFSETS_TOPIC || check_topic_name(name).is_err() {
            continue;
        }
        let mut code = Code::LeaderNotAvailable;
        if let Err(error) = call.operations.may(Action::Admin, Resource::Topic(name)) {
            code = Failure::of_change(error).code;
        } else if attempts_left > 0 {
            attempts_left -= 1;
            match call.admin().create_on_first_use(name).await {
                Ok(()) => continue,
                Err(error) if error.is_retriable() => attempts_left = 0,
                Err(error) => code = Failure::of_change(error).code,
            }
        }
        not_created.insert(name.to_owned(), code);
    }
    Ok(not_created)
}

fn describe_topic(call: &Call<'_>, metadata: &Metadata, endpoints: &Endpoints, topic: &Topic) -> MetadataResponseTopic {
    let partition = |(index, state): (i32, &PartitionState)| {
        let (leader, code) = match state.leader {
            Some(leader) if endpoints.0.contains_key(&leader) => (broker_id(leader), 0),
            Some(_) => (BrokerId(-1), call.code(Code::ListenerNotFound)),
            None => (BrokerId(-1), call.code(Code::LeaderNotAvailable)),
        };
        let replicas = state.replicas.iter().copied();
        MetadataResponsePartition::default()
            .with_partition_index(index)
            .with_error_code(code)
            .with_leader_id(leader)
            .with_leader_epoch(state.leader_epoch.0.cast_signed())
            .with_replica_nodes(replicas.clone().map(broker_id).collect())
            .with_isr_nodes(replicas.clone().filter(|node| state.isr.contains(node)).map(broker_id).collect())
            .with_offline_replicas(replicas.filter(|node| !metadata.is_active(*node)).map(broker_id).collect())
    };
    MetadataResponseTopic::default()
        .with_name(Some(text(&topic.name).into()))
        .with_topic_id(Uuid::from_bytes(*topic.id.as_bytes()))
        .with_is_internal(topic.name == OFFSETS_TOPIC)
        .with_partitions((0..).zip(&topic.partitions).map(partition).collect())
}
