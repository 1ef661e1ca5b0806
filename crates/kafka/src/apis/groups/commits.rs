//! OffsetCommit, OffsetFetch and OffsetDelete. The offsets are those that gRPC's groups use too.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::offset_commit_request::OffsetCommitRequestPartition;
use kafka_protocol::messages::offset_commit_response::{OffsetCommitResponsePartition, OffsetCommitResponseTopic};
use kafka_protocol::messages::offset_delete_response::{OffsetDeleteResponsePartition, OffsetDeleteResponseTopic};
use kafka_protocol::messages::offset_fetch_response::{OffsetFetchResponsePartition, OffsetFetchResponseTopic};
use kafka_protocol::messages::{
    OffsetCommitRequest, OffsetCommitResponse, OffsetDeleteRequest, OffsetDeleteResponse, OffsetFetchRequest,
    OffsetFetchResponse,
};
use skidway_broker::operations::{Action, Resource};
use skidway_group::{GroupOffset, MAX_METADATA_BYTES};
use skidway_model::{ErrorCode, LeaderEpoch, Offset};

use super::identity;
use crate::apis::{Call, text};
use crate::errors::{self, Failure};

/// The broker would refuse a whole call for one topic that is denied, and Kafka's clients expect the others to succeed.
fn partition_index(call: &Call<'_>, action: Action, topic: &str, index: i32) -> Result<u32, Code> {
    let allowed = call.operations.may(action, Resource::Topic(topic)).map_err(Failure::of_partition);
    match allowed.and_then(|()| call.partition(topic, index, -1)).map_err(|failure| failure.code) {
        Ok((id, _)) => Ok(id.index),
        Err(code @ (Code::UnknownTopicOrPartition | Code::TopicAuthorizationFailed)) => Err(code),
        Err(_) => Err(Code::NotCoordinator),
    }
}

pub(in crate::apis) async fn commit(call: &Call<'_>, request: OffsetCommitRequest) -> OffsetCommitResponse {
    let allowed = call.operations.may(Action::Read, Resource::Group(&request.group_id));
    let allowed = allowed.map_err(|error| errors::of_group(&error, Code::UnknownMemberId));
    let (mut offsets, mut faults) = (Vec::new(), Vec::new());
    for topic in &request.topics {
        for asked in &topic.partitions {
            let offset = allowed.and_then(|()| group_offset(call, &topic.name, asked));
            faults.push(offset.map(|offset| offsets.push(offset)).err());
        }
    }
    let generation = request.generation_id_or_member_epoch;
    let identity = identity(&request.member_id, request.group_instance_id.as_deref(), generation);
    let mut refusal = outlasts_retention(call, request.retention_time_ms).then_some(Code::PolicyViolation);
    if refusal.is_none() && !offsets.is_empty() {
        refusal = match call.operations.commit(&request.group_id, &identity, offsets).await {
            Ok(committed) => committed.err().as_ref().map(errors::of_refusal),
            Err(error) if error.code == ErrorCode::LimitReached => Some(Code::InvalidCommitOffsetSize),
            Err(error) => Some(errors::of_group(&error, Code::UnknownMemberId)),
        };
    }

    let mut codes = faults.into_iter().map(|fault| fault.or(refusal).map_or(0, |code| call.code(code)));
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut codes).map(|(asked, code)| {
            OffsetCommitResponsePartition::default().with_partition_index(asked.partition_index).with_error_code(code)
        });
        OffsetCommitResponseTopic::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    OffsetCommitResponse::default().with_topics(topics.collect())
}

/// Old versions let a commit say how long it is to be kept. Offsets are kept for as long as the cluster says.
fn outlasts_retention(call: &Call<'_>, retention_ms: i64) -> bool {
    let Ok(wanted) = u64::try_from(retention_ms).map(Duration::from_millis) else { return false };
    let kept = call.operations.metadata().ok().and_then(|metadata| metadata.cluster_settings().offsets_retention);
    kept.is_some_and(|kept| wanted > kept)
}

fn group_offset(call: &Call<'_>, topic: &str, asked: &OffsetCommitRequestPartition) -> Result<GroupOffset, Code> {
    let partition = partition_index(call, Action::Read, topic, asked.partition_index)?;
    let metadata = asked.committed_metadata.as_deref().unwrap_or_default();
    if metadata.len() > MAX_METADATA_BYTES {
        return Err(Code::OffsetMetadataTooLarge);
    }
    Ok(GroupOffset {
        topic: topic.to_owned(),
        partition,
        offset: u64::try_from(asked.committed_offset).map(Offset).map_err(|_| Code::OffsetOutOfRange)?,
        last_epoch: u32::try_from(asked.committed_leader_epoch).ok().map(LeaderEpoch),
        metadata: metadata.to_owned(),
    })
}

pub(in crate::apis) async fn committed(call: &Call<'_>, request: OffsetFetchRequest) -> OffsetFetchResponse {
    let (offsets, code) = match call.operations.committed(&request.group_id).await {
        Ok(offsets) => (offsets, 0),
        Err(error) => (Vec::new(), call.code(errors::of_group(&error, Code::UnknownMemberId))),
    };
    // Maps, so that a partition which is asked for many times is answered once.
    let mut answers: BTreeMap<&str, BTreeMap<i32, Option<&GroupOffset>>> = BTreeMap::new();
    for topic in request.topics.iter().flatten() {
        answers.entry(topic.name.as_str()).or_default().extend(topic.partition_indexes.iter().map(|it| (*it, None)));
    }
    for offset in &offsets {
        let (topic, index) = (offset.topic.as_str(), offset.partition.cast_signed());
        if request.topics.is_none() || answers.get(topic).is_some_and(|asked| asked.contains_key(&index)) {
            answers.entry(topic).or_default().insert(index, Some(offset));
        }
    }
    let partition = |index: i32, offset: Option<&GroupOffset>, code: i16| {
        OffsetFetchResponsePartition::default()
            .with_partition_index(index)
            .with_error_code(code)
            .with_committed_offset(offset.map_or(-1, |offset| offset.offset.0.cast_signed()))
            .with_committed_leader_epoch(offset.and_then(|it| it.last_epoch).map_or(-1, |it| it.0.cast_signed()))
            .with_metadata(Some(offset.map(|offset| text(&offset.metadata)).unwrap_or_default()))
    };
    let topics = answers.into_iter().map(|(name, partitions)| {
        let is_hidden = code == 0 && !call.operations.sees(Resource::Topic(name));
        let code = if is_hidden { call.code(Code::TopicAuthorizationFailed) } else { code };
        let partitions = partitions.into_iter().map(|(index, offset)| partition(index, offset, code)).collect();
        OffsetFetchResponseTopic::default().with_name(text(name).into()).with_partitions(partitions)
    });
    OffsetFetchResponse::default().with_error_code(code).with_topics(topics.collect())
}

/// Topic by topic, since a member's subscription protects only its own topics.
pub(in crate::apis) async fn delete_offsets(call: &Call<'_>, request: OffsetDeleteRequest) -> OffsetDeleteResponse {
    let mut response = OffsetDeleteResponse::default();
    for topic in request.topics {
        let indexes = topic
            .partitions
            .iter()
            .map(|asked| partition_index(call, Action::Describe, &topic.name, asked.partition_index));
        let indexes: Vec<_> = indexes.collect();
        let known: Vec<_> = indexes.iter().flatten().map(|index| (topic.name.to_string(), *index)).collect();
        let deleted = call.operations.delete_offsets(&request.group_id, &known).await;
        let refusal = deleted.err().map(|error| errors::of_group(&error, Code::GroupSubscribedToTopic));
        if let Some(code) = refusal.filter(|code| *code != Code::GroupSubscribedToTopic) {
            return OffsetDeleteResponse::default().with_error_code(call.code(code));
        }
        let partitions = topic.partitions.iter().zip(indexes).map(|(asked, index)| {
            let code = index.err().or(refusal).map_or(0, |code| call.code(code));
            OffsetDeleteResponsePartition::default().with_partition_index(asked.partition_index).with_error_code(code)
        });
        let partitions = partitions.collect();
        response.topics.push(OffsetDeleteResponseTopic::default().with_name(topic.name).with_partitions(partitions));
    }
    response
}
