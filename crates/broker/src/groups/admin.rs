//! Listing, describing, seeking and deleting groups, through any broker.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use skidway_access::{Principal, Resource};
use skidway_group::{GroupOffset, GroupView, MemberView, Position, Protocol, unknown_group};
use skidway_model::{Error, ErrorCode, Offset, PartitionId, Result, Timestamp};
use skidway_proto::v1;
use skidway_proto::v1::seek_group_request::To;

use super::lag::{self, Places};
use super::{consult, local};
use crate::api::{ELECTION_PATIENCE, invalid, known};
use crate::node::Node;
use crate::requests::{self, patiently};

const LOOKUPS_AT_ONCE: usize = 32;

pub async fn list(node: &Arc<Node>, _: v1::ListGroupsRequest, caller: &Principal) -> Result<v1::ListGroupsResponse> {
    let groups = consult::views(node).await?.into_iter().filter(|group| caller.sees(Resource::Group(&group.name)));
    let groups: Vec<_> = groups.map(|group| as_seen(group, caller)).collect();
    let places = lag::measure(node, &groups).await?;
    let groups = groups.iter().zip(&places).map(|(group, places)| summarize(group, places)).collect();
    Ok(v1::ListGroupsResponse { groups })
}

pub async fn describe(
    node: &Arc<Node>,
    request: v1::DescribeGroupRequest,
    caller: &Principal,
) -> Result<v1::DescribeGroupResponse> {
    let group = as_seen(consult::view(node, &request.name).await?.ok_or_else(|| unknown_group(&request.name))?, caller);
    let coordinator = local::coordinator(node, &request.name).await?.0;
    let places = lag::measure(node, std::slice::from_ref(&group)).await?.concat();
    Ok(v1::DescribeGroupResponse {
        group: Some(summarize(&group, &places)),
        coordinator,
        members: group.members.into_iter().map(show_member).collect(),
        partitions: places.into_iter().map(|(_, place)| place).collect(),
    })
}

pub async fn seek(
    node: &Arc<Node>,
    request: v1::SeekGroupRequest,
    caller: &Principal,
) -> Result<v1::SeekGroupResponse> {
    let name = &request.name;
    let to = request.to.ok_or_else(|| invalid("say where the group is to go: `edge`, `offset` or `timestamp`"))?;
    let group = consult::view(node, name).await?.map(|group| as_seen(group, caller));
    // The coordinator checks this again, but a dry run does not get there.
    if group.as_ref().is_some_and(|group| !group.members.is_empty()) {
        let message = format!("group {name:?} has members; stop them first, and see `skidway group describe`");
        return Err(Error::new(ErrorCode::GroupInUse, message));
    }
    let before: BTreeMap<_, _> = group.iter().flat_map(|group| &group.offsets).map(keyed).collect();
    let mut topics: BTreeSet<_> = request.topics.iter().cloned().collect();
    if topics.is_empty() {
        topics.extend(before.keys().map(|(topic, _)| topic.clone()));
    }
    if topics.is_empty() {
        return Err(unknown_group(name));
    }

    let lookups = stream::iter(choose(node, &topics, &request.partitions)?).map(|(topic, id)| async move {
        let offset = patiently(node, ELECTION_PATIENCE, || locate(node, id, to)).await?;
        Ok::<_, Error>(GroupOffset::new(&topic, id.index, Position { offset, ..Position::default() }))
    });
    let offsets: Vec<_> = lookups.buffered(LOOKUPS_AT_ONCE).try_collect().await?;
    let show = |(key, to_offset): ((String, u32), u64)| {
        let from_offset = before.get(&key).copied();
        v1::GroupMove { topic: key.0, partition: key.1, from_offset, to_offset }
    };
    let moves = offsets.iter().map(keyed).map(show).collect();
    if !request.dry_run {
        consult::store(node, name, offsets).await?;
    }
    Ok(v1::SeekGroupResponse { moves })
}

pub async fn delete(node: &Arc<Node>, request: v1::DeleteGroupRequest) -> Result<v1::DeleteGroupResponse> {
    consult::forget(node, &request.name).await.map(|()| v1::DeleteGroupResponse {})
}

/// Without the topics that the caller does not see.
fn as_seen(mut group: GroupView, caller: &Principal) -> GroupView {
    let sees = |topic: &String| caller.sees(Resource::Topic(topic));
    group.topics.retain(sees);
    group.offsets.retain(|offset| sees(&offset.topic));
    group.members.iter_mut().for_each(|member| member.partitions.retain(|(topic, _)| sees(topic)));
    group
}

fn keyed(offset: &GroupOffset) -> ((String, u32), u64) {
    ((offset.topic.clone(), offset.partition), offset.offset.0)
}

/// These partitions of each topic, or all of them.
fn choose(node: &Node, topics: &BTreeSet<String>, indexes: &[u32]) -> Result<Vec<(String, PartitionId)>> {
    let (metadata, indexes) = (node.metadata()?, BTreeSet::from_iter(indexes));
    let mut chosen = Vec::new();
    for name in topics {
        let topic = metadata.topic_named(name)?;
        indexes.last().map(|highest| topic.partition(**highest)).transpose()?;
        let wanted = topic.partitions().filter(|(id, _)| indexes.is_empty() || indexes.contains(&id.index));
        chosen.extend(wanted.map(|(id, _)| (name.clone(), id)));
    }
    Ok(chosen)
}

async fn locate(node: &Node, id: PartitionId, to: To) -> Result<Offset> {
    let timestamp = if let To::Timestamp(time) = to { Some(Timestamp(time)) } else { None };
    let offsets = requests::offsets(node, lag::target(id), timestamp).await?;
    match (to, &offsets.time_match) {
        (To::Edge(edge), _) if known::<v1::Edge>("edge", edge)? != v1::Edge::End => Ok(Offset(offsets.start_offset)),
        (To::Offset(offset), _) if offset <= offsets.high_watermark => Ok(Offset(offset.max(offsets.start_offset))),
        (_, Some(found)) => Ok(Offset(found.offset)),
        _ => lag::certain_end(&offsets),
    }
}

fn summarize(group: &GroupView, places: &Places) -> v1::GroupSummary {
    let state = match group.protocol {
        None => v1::GroupState::Empty,
        Some(_) if group.rebalancing => v1::GroupState::Rebalancing,
        Some(_) => v1::GroupState::Stable,
    };
    let protocol = match group.protocol {
        None => v1::GroupProtocol::Unspecified,
        Some(Protocol::Native) => v1::GroupProtocol::Grpc,
        Some(Protocol::Classic) => v1::GroupProtocol::Kafka,
    };
    let topics: BTreeSet<_> = group.topics.iter().chain(group.offsets.iter().map(|offset| &offset.topic)).collect();
    v1::GroupSummary {
        name: group.name.clone(),
        state: state.into(),
        protocol: protocol.into(),
        members: group.members.len() as u32,
        topics: topics.into_iter().cloned().collect(),
        lag_records: places.iter().map(|(_, place)| place.lag_records).sum(),
        lag_ms: places.iter().try_fold(0, |greatest, (_, place)| Some(place.lag_ms?.max(greatest))),
    }
}

fn show_member(member: MemberView) -> v1::GroupMember {
    let partitions = member.partitions.into_iter();
    let partitions = partitions.map(|(topic, index)| v1::TopicPartition { topic, partition: Some(index) }).collect();
    v1::GroupMember { id: member.id, client_name: member.client_name, address: member.address, partitions }
}
