//! DescribeGroups, ListGroups and DeleteGroups. Groups whose members speak gRPC are shown as consumer groups too.

use std::collections::HashSet;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{
    DeleteGroupsRequest, DeleteGroupsResponse, DescribeGroupsRequest, DescribeGroupsResponse, ListGroupsRequest,
    ListGroupsResponse,
};
use kafka_protocol::protocol::StrBytes;
use skidway_group::classic::{Description, Phase};
use skidway_proto::v1;

use crate::apis::{Call, text};
use crate::errors;

const GROUP_TYPE: &str = "classic";

const PHASES: [Phase; 4] = [Phase::Empty, Phase::Joining, Phase::Syncing, Phase::Stable];

fn state_name(phase: Phase) -> &'static str {
    match phase {
        Phase::Empty => "Empty",
        Phase::Joining => "PreparingRebalance",
        Phase::Syncing => "CompletingRebalance",
        Phase::Stable => "Stable",
    }
}

pub(in crate::apis) async fn describe(call: &Call<'_>, mut request: DescribeGroupsRequest) -> DescribeGroupsResponse {
    let mut seen = HashSet::new();
    request.groups.retain(|name| seen.insert(name.clone()));
    let mut response = DescribeGroupsResponse::default();
    for name in request.groups {
        let group = match call.operations.describe_group(&name).await {
            Ok(Some(description)) => described(description),
            Ok(None) => DescribedGroup::default().with_group_state("Dead".into()),
            Err(error) => {
                DescribedGroup::default().with_error_code(call.code(errors::of_group(&error, Code::NonEmptyGroup)))
            }
        };
        response.groups.push(group.with_group_id(name));
    }
    response
}

/// Until a group is stable, its protocol and assignments are those of a generation that is over, or has not begun.
fn described(group: Description) -> DescribedGroup {
    let is_stable = group.phase == Phase::Stable;
    let members = group.members.into_iter().map(|member| {
        let described = DescribedGroupMember::default()
            .with_member_id(text(member.id))
            .with_group_instance_id(member.instance_id.map(text))
            .with_client_id(text(member.client_id))
            .with_client_host(text(member.host));
        if is_stable {
            described.with_member_metadata(member.metadata).with_member_assignment(member.assignment)
        } else {
            described
        }
    });
    DescribedGroup::default()
        .with_group_state(state_name(group.phase).into())
        .with_protocol_type(text(group.protocol_type))
        .with_protocol_data(if is_stable { text(group.protocol) } else { StrBytes::new() })
        .with_members(members.collect())
}

/// Only the groups that this broker coordinates: a client asks every broker.
pub(in crate::apis) async fn list(call: &Call<'_>, request: &ListGroupsRequest) -> ListGroupsResponse {
    let Ok(groups) = call.operations.list_groups().await else {
        return ListGroupsResponse::default().with_error_code(call.code(Code::CoordinatorLoadInProgress));
    };
    let passes =
        |filter: &[StrBytes], name: &str| filter.is_empty() || filter.iter().any(|it| it.eq_ignore_ascii_case(name));
    let mut phases = Vec::from(PHASES);
    phases.retain(|phase| {
        passes(&request.types_filter, GROUP_TYPE) && passes(&request.states_filter, state_name(*phase))
    });
    let listed = groups.into_iter().filter(|(.., phase)| phases.contains(phase)).map(|(name, protocol_type, phase)| {
        ListedGroup::default()
            .with_group_id(text(name).into())
            .with_protocol_type(text(protocol_type))
            .with_group_state(state_name(phase).into())
            .with_group_type(GROUP_TYPE.into())
    });
    ListGroupsResponse::default().with_groups(listed.collect())
}

pub(in crate::apis) async fn delete(call: &Call<'_>, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let mut response = DeleteGroupsResponse::default();
    for name in request.groups_names {
        let deleted = call.admin().delete_group(v1::DeleteGroupRequest { name: name.to_string() }).await;
        let code = deleted.map_or_else(|error| call.code(errors::of_group(&error, Code::NonEmptyGroup)), |_| 0);
        response.results.push(DeletableGroupResult::default().with_group_id(name).with_error_code(code));
    }
    response
}
