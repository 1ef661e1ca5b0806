//! JoinGroup, SyncGroup, Heartbeat and LeaveGroup.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{
    HeartbeatRequest, HeartbeatResponse, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, LeaveGroupResponse,
    SyncGroupRequest, SyncGroupResponse,
};
use skidway_group::classic::{Join, Joined, Leaver, Protocol, Refusal, Reply, Request, SyncRequest};
use skidway_model::{ErrorCode, Result};
use uuid::Uuid;

use super::{identity, instance};
use crate::apis::{Call, milliseconds, text};
use crate::errors;

/// An instance id may be as long as a string can be, and the member id must still be one.
const MAX_ID_PREFIX_BYTES: usize = 255;

/// The code for an answer other than the one that was hoped for.
fn refusal(call: &Call<'_>, answer: &Result<Reply>) -> i16 {
    call.code(match answer {
        Ok(Reply::Refused(refusal)) => errors::of_refusal(refusal),
        Ok(_) => Code::UnknownServerError,
        Err(error) if error.code == ErrorCode::LimitReached => Code::GroupMaxSizeReached,
        Err(error) => errors::of_group(error, Code::UnknownMemberId),
    })
}

pub(in crate::apis) async fn join(call: &Call<'_>, request: JoinGroupRequest) -> JoinGroupResponse {
    let instance_id = instance(request.group_instance_id.as_deref());
    let prefix = instance_id.as_ref().unwrap_or(&call.header.client_id);
    let rebalance_timeout_ms =
        if call.version() == 0 { request.session_timeout_ms } else { request.rebalance_timeout_ms };
    let protocols = request.protocols.iter();
    let join = Join {
        member_id: request.member_id.to_string(),
        fresh_id: format!("{}-{}", &prefix[..prefix.floor_char_boundary(MAX_ID_PREFIX_BYTES)], Uuid::new_v4()),
        instance_id,
        client_id: call.header.client_id.clone(),
        host: format!("/{}", call.session.peer.address.ip()),
        session_timeout: milliseconds(request.session_timeout_ms),
        rebalance_timeout: milliseconds(rebalance_timeout_ms),
        protocol_type: request.protocol_type.to_string(),
        protocols: protocols.map(|it| Protocol { name: it.name.to_string(), metadata: it.metadata.clone() }).collect(),
        id_required: call.version() >= 4,
        can_skip_assignment: call.version() >= 9,
    };
    let (code, member_id) = match call.operations.classic(&request.group_id, Request::Join(Box::new(join))).await {
        Ok(Reply::Joined(joined)) => return welcome(joined),
        Ok(Reply::Refused(Refusal::MemberIdRequired(id))) => (call.code(Code::MemberIdRequired), text(id)),
        // Its members speak gRPC.
        Err(error) if error.code == ErrorCode::GroupInUse => {
            (call.code(Code::InconsistentGroupProtocol), request.member_id)
        }
        other => (refusal(call, &other), request.member_id),
    };
    let protocol_name = (call.version() < 7).then(Default::default);
    JoinGroupResponse::default().with_error_code(code).with_member_id(member_id).with_protocol_name(protocol_name)
}

fn welcome(joined: Joined) -> JoinGroupResponse {
    let members = joined.members.into_iter().map(|member| {
        JoinGroupResponseMember::default()
            .with_member_id(text(member.id))
            .with_group_instance_id(member.instance_id.map(text))
            .with_metadata(member.metadata)
    });
    JoinGroupResponse::default()
        .with_generation_id(joined.generation)
        .with_protocol_type(Some(text(joined.protocol_type)))
        .with_protocol_name(Some(text(joined.protocol)))
        .with_leader(text(joined.leader))
        .with_member_id(text(joined.member_id))
        .with_skip_assignment(joined.skip_assignment)
        .with_members(members.collect())
}

pub(in crate::apis) async fn sync(call: &Call<'_>, request: SyncGroupRequest) -> SyncGroupResponse {
    let sync = SyncRequest {
        identity: identity(&request.member_id, request.group_instance_id.as_deref(), request.generation_id),
        protocol_type: request.protocol_type.map(|name| name.to_string()),
        protocol: request.protocol_name.map(|name| name.to_string()),
        assignments: request.assignments.into_iter().map(|it| (it.member_id.to_string(), it.assignment)).collect(),
    };
    let response = SyncGroupResponse::default();
    match call.operations.classic(&request.group_id, Request::Sync(sync)).await {
        Ok(Reply::Assigned(assigned)) => response
            .with_protocol_type(Some(text(assigned.protocol_type)))
            .with_protocol_name(Some(text(assigned.protocol)))
            .with_assignment(assigned.assignment),
        other => response.with_error_code(refusal(call, &other)),
    }
}

pub(in crate::apis) async fn heartbeat(call: &Call<'_>, request: HeartbeatRequest) -> HeartbeatResponse {
    let identity = identity(&request.member_id, request.group_instance_id.as_deref(), request.generation_id);
    match call.operations.classic(&request.group_id, Request::Heartbeat(identity)).await {
        Ok(Reply::Alive) => HeartbeatResponse::default(),
        other => HeartbeatResponse::default().with_error_code(refusal(call, &other)),
    }
}

pub(in crate::apis) async fn leave(call: &Call<'_>, request: LeaveGroupRequest) -> LeaveGroupResponse {
    let is_batched = call.version() >= 3;
    let leaver = |id: &str, instance_id| Leaver { member_id: id.to_owned(), instance_id: instance(instance_id) };
    let mut leavers: Vec<_> =
        request.members.iter().map(|it| leaver(&it.member_id, it.group_instance_id.as_deref())).collect();
    leavers.extend((!is_batched).then(|| leaver(&request.member_id, None)));
    let (response, count) = (LeaveGroupResponse::default(), leavers.len());
    let results = match call.operations.classic(&request.group_id, Request::Leave(leavers)).await {
        Ok(Reply::Left(results)) => results,
        Ok(Reply::Refused(refusal)) => vec![Err(refusal); count],
        other => return response.with_error_code(refusal(call, &other)),
    };
    let mut codes =
        results.iter().map(|left| left.as_ref().map_or_else(|it| call.code(errors::of_refusal(it)), |()| 0));
    if !is_batched {
        return response.with_error_code(codes.next().unwrap_or(0));
    }
    let members = request.members.into_iter().zip(codes).map(|(member, code)| {
        let result = MemberResponse::default().with_member_id(member.member_id);
        result.with_group_instance_id(member.group_instance_id).with_error_code(code)
    });
    response.with_members(members.collect())
}
