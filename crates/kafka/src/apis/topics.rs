//! CreateTopics, DeleteTopics, CreatePartitions and DeleteRecords.

use std::collections::HashSet;

use futures::future::join_all;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::{CreatableTopicConfigs, CreatableTopicResult};
use kafka_protocol::messages::delete_records_request::DeleteRecordsPartition;
use kafka_protocol::messages::delete_records_response::{DeleteRecordsPartitionResult, DeleteRecordsTopicResult};
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{
    CreatePartitionsRequest, CreatePartitionsResponse, CreateTopicsRequest, CreateTopicsResponse, DeleteRecordsRequest,
    DeleteRecordsResponse, DeleteTopicsRequest, DeleteTopicsResponse, TopicName,
};
use skidway_broker::operations::{Action, Resource};
use skidway_model::settings::{MAX_PARTITIONS, check_topic_settings};
use skidway_model::{Error, ErrorCode, check_topic_name};
use skidway_proto::v1;

use super::configs::{self, Edit};
use super::{Call, offsets, text};
use crate::errors::{Failure, Outcome};

/// Each trim waits for the replicas to confirm it.
const TRIMS_AT_ONCE: usize = 16;

/// Listing a new topic's settings is optional, and takes a few kilobytes for each.
const MAX_DESCRIBED_TOPICS: usize = 1000;

const OWN_PLACEMENT: &str = "Skidway places replicas itself; give only the numbers of partitions and replicas";

/// Leaves each topic in the list once, and gives the names that stood there more often.
fn take_repeats<T>(topics: &mut Vec<T>, name: fn(&T) -> &TopicName) -> HashSet<TopicName> {
    let (mut seen, mut repeated) = (HashSet::new(), HashSet::new());
    topics.retain(|topic| {
        let is_first = seen.insert(name(topic).clone());
        repeated.extend((!is_first).then(|| name(topic).clone()));
        is_first
    });
    repeated
}

fn check_once(name: &TopicName, repeated: &HashSet<TopicName>) -> Outcome<()> {
    if repeated.contains(name) {
        return Err(Failure::new(Code::InvalidRequest, "the request names the topic more than once"));
    }
    Ok(())
}

fn partition_count(count: i32) -> Outcome<u32> {
    u32::try_from(count).ok().filter(|count| (1..=MAX_PARTITIONS).contains(count)).ok_or_else(|| {
        Failure::new(Code::InvalidPartitions, format!("a topic has 1 to {MAX_PARTITIONS} partitions, not {count}"))
    })
}

pub(super) async fn create(call: &Call<'_>, mut request: CreateTopicsRequest) -> CreateTopicsResponse {
    let repeated = take_repeats(&mut request.topics, |topic| &topic.name);
    let mut response = CreateTopicsResponse::default();
    for topic in &request.topics {
        let created = async {
            check_once(&topic.name, &repeated)?;
            create_one(call, topic, request.validate_only).await
        };
        let created = created.await;
        let (code, message) = call.verdict(&created);
        let mut result = created.unwrap_or_default();
        result.configs.take_if(|_| response.topics.len() >= MAX_DESCRIBED_TOPICS);
        response.topics.push(result.with_name(topic.name.clone()).with_error_code(code).with_error_message(message));
    }
    response
}

async fn create_one(call: &Call<'_>, topic: &CreatableTopic, dry_run: bool) -> Outcome<CreatableTopicResult> {
    check_topic_name(&topic.name).map_err(|error| Failure::new(Code::InvalidTopicException, error.message))?;
    if !topic.assignments.is_empty() {
        return Err(Failure::new(Code::InvalidReplicaAssignment, OWN_PLACEMENT));
    }
    let partitions = (topic.num_partitions != -1).then(|| partition_count(topic.num_partitions)).transpose()?;
    let replicas = match topic.replication_factor {
        -1 => None,
        count @ 1.. => Some(count.unsigned_abs().into()),
        count => {
            let message = format!("a topic has at least one replica, not {count}");
            return Err(Failure::new(Code::InvalidReplicationFactor, message));
        }
    };
    let mut edit = Edit::default();
    topic.configs.iter().try_for_each(|config| edit.set(&config.name, config.value.as_deref()))?;
    let config = edit.for_topic()?.set;
    let own = check_topic_settings(config.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    let own = own.map_err(Failure::of_change)?;

    let (name, config) = (topic.name.to_string(), config.into_iter().collect());
    let request = v1::CreateTopicRequest { name, partitions, replicas, config, dry_run, if_not_exists: false };
    let created = call.admin().create_topic(request).await.map_err(Failure::of_change)?.topic.unwrap_or_default();
    let settings = call.operations.metadata().ok().map(|metadata| {
        let listed = configs::of_topic(&metadata, &own, created.replicas).into_iter().map(|setting| {
            let config = CreatableTopicConfigs::default().with_config_source(configs::source_code(setting.source));
            config.with_name(text(setting.name)).with_value(Some(text(setting.value)))
        });
        listed.collect()
    });
    Ok(CreatableTopicResult::default()
        .with_topic_id(created.id.parse().ok().filter(|_| !dry_run).unwrap_or_default())
        .with_num_partitions(created.partitions.cast_signed())
        .with_replication_factor(created.replicas as i16)
        .with_configs(settings))
}

pub(super) async fn delete(call: &Call<'_>, mut request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let repeated = take_repeats(&mut request.topic_names, |name| name);
    let mut response = DeleteTopicsResponse::default();
    for name in request.topic_names {
        let deleted = async {
            check_once(&name, &repeated)?;
            check_topic_name(&name).map_err(|error| Failure::new(Code::UnknownTopicOrPartition, error.message))?;
            let request = v1::DeleteTopicRequest { name: name.to_string(), topic_id: String::new() };
            call.admin().delete_topic(request).await.map_err(Failure::of_change)
        };
        let (code, message) = call.verdict(&deleted.await);
        let result = DeletableTopicResult::default().with_name(Some(name));
        response.responses.push(result.with_error_code(code).with_error_message(message));
    }
    response
}

pub(super) async fn add_partitions(call: &Call<'_>, mut request: CreatePartitionsRequest) -> CreatePartitionsResponse {
    let repeated = take_repeats(&mut request.topics, |topic| &topic.name);
    let mut response = CreatePartitionsResponse::default();
    for topic in &request.topics {
        let grown = async {
            check_once(&topic.name, &repeated)?;
            grow(call, topic, request.validate_only).await
        };
        let (code, message) = call.verdict(&grown.await);
        let result = CreatePartitionsTopicResult::default().with_name(topic.name.clone());
        response.results.push(result.with_error_code(code).with_error_message(message));
    }
    response
}

async fn grow(call: &Call<'_>, topic: &CreatePartitionsTopic, dry_run: bool) -> Outcome<()> {
    call.operations.may(Action::Admin, Resource::Topic(&topic.name)).map_err(Failure::of_change)?;
    let metadata = call.operations.metadata().map_err(Failure::of_change)?;
    let known = metadata.topic_named(&topic.name);
    let present = known.map_err(|error| Failure::new(Code::UnknownTopicOrPartition, error.message))?.partitions.len();
    let (name, total) = (topic.name.to_string(), partition_count(topic.count)?);
    // Skidway's own call takes the present number as a repetition, and Kafka's does not.
    if total as usize == present {
        return Err(Failure::new(Code::InvalidPartitions, format!("topic {name} already has {total} partitions")));
    }
    if topic.assignments.as_ref().is_some_and(|assignments| !assignments.is_empty()) {
        return Err(Failure::new(Code::InvalidReplicaAssignment, OWN_PLACEMENT));
    }
    let refusal = |error: Error| match error.code {
        ErrorCode::InvalidRequest => Failure::new(Code::InvalidPartitions, error.message),
        _ => Failure::of_change(error),
    };
    call.admin().add_partitions(v1::AddPartitionsRequest { name, total, dry_run }).await.map(drop).map_err(refusal)
}

pub(super) async fn trim(call: &Call<'_>, request: DeleteRecordsRequest) -> DeleteRecordsResponse {
    let mut response = DeleteRecordsResponse::default();
    for topic in request.topics {
        let mut partitions = Vec::new();
        for some in topic.partitions.chunks(TRIMS_AT_ONCE) {
            let trims: Vec<_> = some.iter().map(|asked| trim_one(call, &topic.name, asked)).collect();
            for (start, asked) in join_all(trims).await.into_iter().zip(some) {
                let result = DeleteRecordsPartitionResult::default().with_partition_index(asked.partition_index);
                partitions.push(result.with_error_code(call.verdict(&start).0).with_low_watermark(start.unwrap_or(-1)));
            }
        }
        response.topics.push(DeleteRecordsTopicResult::default().with_name(topic.name).with_partitions(partitions));
    }
    response
}

/// Gives the new start offset.
async fn trim_one(call: &Call<'_>, topic: &str, asked: &DeleteRecordsPartition) -> Outcome<i64> {
    let (id, _) = call.partition(topic, asked.partition_index, -1)?;
    let before_offset = match asked.offset {
        -1 => offsets::committed_end(call, id).await?,
        offset => u64::try_from(offset).map_err(|_| Code::OffsetOutOfRange)?,
    };
    let (topic, topic_id) = (topic.to_owned(), id.topic.to_string());
    let request = v1::TrimPartitionRequest { topic, topic_id, partition: Some(id.index), before_offset };
    let trimmed = call.admin().trim(request).await.map_err(|error| match error.code {
        ErrorCode::InvalidRequest => Failure::new(Code::InvalidTopicException, error.message),
        _ => Failure::of_partition(error),
    });
    Ok(trimmed?.start_offset.cast_signed())
}
