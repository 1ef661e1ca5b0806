//! Consumer groups. Clients find a group's coordinator themselves, and only that broker answers for the group.

mod commits;
mod membership;
mod tools;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{
    BrokerId, ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, FindCoordinatorRequest,
    FindCoordinatorResponse,
};
use kafka_protocol::protocol::StrBytes;
use skidway_group::classic::Identity;
use skidway_model::ErrorCode;

pub(super) use self::commits::{commit, committed, delete_offsets};
pub(super) use self::membership::{heartbeat, join, leave, sync};
pub(super) use self::tools::{delete, describe, list};
use super::Call;
use super::metadata::{Endpoints, broker_id};
use super::produce::NO_TRANSACTIONS;
use crate::errors::{Failure, Outcome};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

pub(super) async fn find_coordinator(call: &Call<'_>, request: FindCoordinatorRequest) -> FindCoordinatorResponse {
    let is_batched = call.version() >= 4;
    let mut coordinators = Vec::new();
    for key in if is_batched { request.coordinator_keys } else { vec![request.key] } {
        let found = locate(call, request.key_type, &key).await;
        let (code, message) = call.verdict(&found);
        let (id, host, port) = found.unwrap_or((BrokerId(-1), StrBytes::new(), -1));
        let coordinator = Coordinator::default().with_key(key).with_error_code(code).with_error_message(message);
        coordinators.push(coordinator.with_node_id(id).with_host(host).with_port(port));
    }
    let response = FindCoordinatorResponse::default();
    match coordinators.pop_if(|_| !is_batched) {
        None => response.with_coordinators(coordinators),
        Some(only) => response
            .with_error_code(only.error_code)
            .with_error_message(only.error_message)
            .with_node_id(only.node_id)
            .with_host(only.host)
            .with_port(only.port),
    }
}

async fn locate(call: &Call<'_>, kind: i8, key: &str) -> Outcome<(BrokerId, StrBytes, i32)> {
    match kind {
        GROUP => {}
        // The one code on which both Java and librdkafka give up at once and show the message.
        TRANSACTION => return Err(Failure::new(Code::ClusterAuthorizationFailed, NO_TRANSACTIONS)),
        _ => return Err(Failure::new(Code::InvalidRequest, "Skidway coordinates only classic consumer groups")),
    }
    let unavailable = |message: String| Failure::new(Code::CoordinatorNotAvailable, message);
    let node = call.operations.coordinator(key).await.map_err(|error| match error.code {
        ErrorCode::InvalidRequest => Failure::new(Code::InvalidGroupId, error.message),
        ErrorCode::PermissionDenied => Failure::new(Code::GroupAuthorizationFailed, error.message),
        _ => unavailable(error.message),
    })?;
    let metadata = call.operations.metadata().map_err(|error| unavailable(error.message))?;
    let (host, port) = Endpoints::of(call, &metadata).0.remove(&node).ok_or_else(|| {
        unavailable(format!("broker {node}, the coordinator, has no Kafka listener named {}", call.session.listener))
    })?;
    Ok((broker_id(node), host, port))
}

/// It is on offer only to be refused: where it is not, librdkafka looks for another coordinator for ever, in silence.
pub(super) fn refuse_new_protocol(
    call: &Call<'_>,
    _: &ConsumerGroupHeartbeatRequest,
) -> ConsumerGroupHeartbeatResponse {
    ConsumerGroupHeartbeatResponse::default()
        .with_error_code(call.code(Code::UnsupportedVersion))
        .with_error_message(Some("Skidway offers only the classic group protocol; set group.protocol=classic".into()))
}

fn identity(member_id: &str, instance_id: Option<&str>, generation: i32) -> Identity {
    Identity { member_id: member_id.to_owned(), instance_id: instance(instance_id), generation }
}

/// Some clients send an empty id for none.
fn instance(id: Option<&str>) -> Option<String> {
    id.filter(|id| !id.is_empty()).map(str::to_owned)
}
