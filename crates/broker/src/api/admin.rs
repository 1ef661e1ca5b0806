//! `AdminService`. Changes go to the active controller; descriptions come from this broker's copy of the metadata.

use std::sync::Arc;
use std::time::Duration;

use skidway_model::Result;
use skidway_proto::cluster::administer_request::Command;
use skidway_proto::cluster::{AdministerRequest, AdministerResponse};
use skidway_proto::v1;
use skidway_proto::v1::admin_service_server::{AdminService, AdminServiceServer};
use tonic::Request;

use super::{
    Answer, audit, changes, describe, elect, erasure, health, moves, orders, quorum, respond, retention, routes,
};
use crate::access::{Door, users};
use crate::groups;
use crate::node::Node;

const MAX_REQUEST_BYTES: usize = 1 << 20;

/// Long enough to ride out a failover of the controllers.
const CONTROLLER_PATIENCE: Duration = Duration::from_secs(3);

/// [`administer_for`], where the broker asks for itself.
pub async fn administer(node: &Node, command: Command) -> Result<AdministerResponse> {
    administer_for(node, command, None).await
}

/// Has the controller make a change, and waits to see it here, so that the caller's next request does too.
pub async fn administer_for(node: &Node, command: Command, actor: Option<v1::Actor>) -> Result<AdministerResponse> {
    let request = AdministerRequest { sender: Some(node.sender()?), command: Some(command), actor };
    let call = node.controller.call(CONTROLLER_PATIENCE, |mut controller| {
        let request = request.clone();
        async move { controller.administer(request).await }
    });
    let response = call.await?;
    node.await_metadata(CONTROLLER_PATIENCE, |metadata| metadata.version.0 >= response.metadata_version).await;
    Ok(response)
}

pub struct Service(pub Door);

pub fn admin_service(node: &Arc<Node>) -> AdminServiceServer<Service> {
    AdminServiceServer::new(Service(Door::new(node))).max_decoding_message_size(MAX_REQUEST_BYTES)
}

#[tonic::async_trait]
impl AdminService for Service {
    async fn create_topic(&self, request: Request<v1::CreateTopicRequest>) -> Answer<v1::CreateTopicResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(changes::create(node, request, caller.actor()).await)
    }

    async fn list_topics(&self, request: Request<v1::ListTopicsRequest>) -> Answer<v1::ListTopicsResponse> {
        let (node, _, caller) = self.0.admit(request)?;
        respond(describe::topics(node, &caller))
    }

    async fn describe_topic(&self, request: Request<v1::DescribeTopicRequest>) -> Answer<v1::DescribeTopicResponse> {
        let (node, request, _) = self.0.admit(request)?;
        respond(describe::topic(node, &request.name).await)
    }

    async fn alter_topic(&self, request: Request<v1::AlterTopicRequest>) -> Answer<v1::AlterTopicResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(changes::alter(node, request, caller.actor()).await)
    }

    async fn add_partitions(&self, request: Request<v1::AddPartitionsRequest>) -> Answer<v1::AddPartitionsResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(changes::add_partitions(node, request, caller.actor()).await)
    }

    async fn delete_topic(&self, request: Request<v1::DeleteTopicRequest>) -> Answer<v1::DeleteTopicResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(orders::delete_topic(node, &request, caller.actor()).await)
    }

    async fn trim_partition(&self, request: Request<v1::TrimPartitionRequest>) -> Answer<v1::TrimPartitionResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(orders::trim(node, &request, caller.actor()).await)
    }

    async fn apply_topics(&self, request: Request<v1::ApplyTopicsRequest>) -> Answer<v1::ApplyTopicsResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(changes::apply(node, request, caller.actor()).await)
    }

    async fn export_topics(&self, request: Request<v1::ExportTopicsRequest>) -> Answer<v1::ExportTopicsResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(changes::export(node, &request, &caller))
    }

    async fn explain_retention(
        &self,
        request: Request<v1::ExplainRetentionRequest>,
    ) -> Answer<v1::ExplainRetentionResponse> {
        let (node, request, _) = self.0.admit(request)?;
        respond(retention::explain(node, &request).await)
    }

    async fn report_retention(
        &self,
        request: Request<v1::ReportRetentionRequest>,
    ) -> Answer<v1::ReportRetentionResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(retention::report(node, &request, &caller).await)
    }

    async fn erase_key(&self, request: Request<v1::EraseKeyRequest>) -> Answer<v1::EraseKeyResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(erasure::erase(node, request, caller.actor()).await)
    }

    async fn get_erasure(&self, request: Request<v1::GetErasureRequest>) -> Answer<v1::GetErasureResponse> {
        let (node, request, _) = self.0.admit(request)?;
        respond(erasure::get(node, &request).await)
    }

    async fn list_audit(&self, request: Request<v1::ListAuditRequest>) -> Answer<v1::ListAuditResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(audit::list(node, &request, &caller))
    }

    async fn elect_leader(&self, request: Request<v1::ElectLeaderRequest>) -> Answer<v1::ElectLeaderResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(elect::elect(node, &request, caller.actor()).await)
    }

    async fn describe_cluster(
        &self,
        request: Request<v1::DescribeClusterRequest>,
    ) -> Answer<v1::DescribeClusterResponse> {
        let (node, ..) = self.0.admit(request)?;
        respond(describe::cluster(node).await)
    }

    async fn transfer_leader(&self, request: Request<v1::TransferLeaderRequest>) -> Answer<v1::TransferLeaderResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(moves::transfer_leader(node, request, caller.actor()).await)
    }

    async fn move_partitions(&self, request: Request<v1::MovePartitionsRequest>) -> Answer<v1::MovePartitionsResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(moves::relocate(node, request, caller.actor()).await)
    }

    async fn plan_rebalance(&self, request: Request<v1::PlanRebalanceRequest>) -> Answer<v1::PlanRebalanceResponse> {
        let (node, ..) = self.0.admit(request)?;
        respond(moves::plan_rebalance(node).await)
    }

    async fn set_replicas(&self, request: Request<v1::SetReplicasRequest>) -> Answer<v1::SetReplicasResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(moves::set_replicas(node, request, &caller).await)
    }

    async fn list_moves(&self, request: Request<v1::ListMovesRequest>) -> Answer<v1::ListMovesResponse> {
        let (node, request, _) = self.0.admit(request)?;
        respond(moves::list(node, request).await)
    }

    async fn cancel_moves(&self, request: Request<v1::CancelMovesRequest>) -> Answer<v1::CancelMovesResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(moves::cancel(node, request, caller.actor()).await)
    }

    async fn decommission_broker(
        &self,
        request: Request<v1::DecommissionBrokerRequest>,
    ) -> Answer<v1::DecommissionBrokerResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(moves::decommission(node, request, caller.actor()).await)
    }

    async fn cancel_decommission(
        &self,
        request: Request<v1::CancelDecommissionRequest>,
    ) -> Answer<v1::CancelDecommissionResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(moves::cancel_decommission(node, request, caller.actor()).await)
    }

    async fn check_stop(&self, request: Request<v1::CheckStopRequest>) -> Answer<v1::CheckStopResponse> {
        let (node, request, _) = self.0.admit(request)?;
        respond(moves::check_stop(node, request).await)
    }

    async fn check_health(&self, request: Request<v1::CheckHealthRequest>) -> Answer<v1::CheckHealthResponse> {
        let (node, ..) = self.0.admit(request)?;
        respond(health::check(node).await)
    }

    async fn get_cluster_config(
        &self,
        request: Request<v1::GetClusterConfigRequest>,
    ) -> Answer<v1::GetClusterConfigResponse> {
        let (node, ..) = self.0.admit(request)?;
        respond(describe::cluster_config(node))
    }

    async fn alter_cluster_config(
        &self,
        request: Request<v1::AlterClusterConfigRequest>,
    ) -> Answer<v1::AlterClusterConfigResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(changes::alter_cluster(node, request, caller.actor()).await)
    }

    async fn change_controllers(
        &self,
        request: Request<v1::ChangeControllersRequest>,
    ) -> Answer<v1::ChangeControllersResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(quorum::change(node, request, caller.actor()).await)
    }

    async fn cancel_controller_change(
        &self,
        request: Request<v1::CancelControllerChangeRequest>,
    ) -> Answer<v1::CancelControllerChangeResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(quorum::cancel(node, request, caller.actor()).await)
    }

    async fn finalize_upgrade(
        &self,
        request: Request<v1::FinalizeUpgradeRequest>,
    ) -> Answer<v1::FinalizeUpgradeResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(quorum::finalize(node, request, caller.actor()).await)
    }

    async fn list_groups(&self, request: Request<v1::ListGroupsRequest>) -> Answer<v1::ListGroupsResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(groups::list(node, request, &caller).await)
    }

    async fn describe_group(&self, request: Request<v1::DescribeGroupRequest>) -> Answer<v1::DescribeGroupResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(groups::describe(node, request, &caller).await)
    }

    async fn seek_group(&self, request: Request<v1::SeekGroupRequest>) -> Answer<v1::SeekGroupResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(groups::seek(node, request, &caller).await)
    }

    async fn delete_group(&self, request: Request<v1::DeleteGroupRequest>) -> Answer<v1::DeleteGroupResponse> {
        let (node, request, _) = self.0.admit(request)?;
        respond(groups::delete(node, request).await)
    }

    async fn create_user(&self, request: Request<v1::CreateUserRequest>) -> Answer<v1::CreateUserResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(users::create(node, request, &caller).await)
    }

    async fn alter_user(&self, request: Request<v1::AlterUserRequest>) -> Answer<v1::AlterUserResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(users::alter(node, request, &caller).await)
    }

    async fn delete_user(&self, request: Request<v1::DeleteUserRequest>) -> Answer<v1::DeleteUserResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(users::delete(node, request, &caller).await)
    }

    async fn list_users(&self, request: Request<v1::ListUsersRequest>) -> Answer<v1::ListUsersResponse> {
        let (node, ..) = self.0.admit(request)?;
        respond(users::list(node))
    }

    async fn grant_permissions(
        &self,
        request: Request<v1::GrantPermissionsRequest>,
    ) -> Answer<v1::GrantPermissionsResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(users::grant(node, request, &caller).await)
    }

    async fn revoke_permissions(
        &self,
        request: Request<v1::RevokePermissionsRequest>,
    ) -> Answer<v1::RevokePermissionsResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(users::revoke(node, request, &caller).await)
    }

    async fn list_permissions(
        &self,
        request: Request<v1::ListPermissionsRequest>,
    ) -> Answer<v1::ListPermissionsResponse> {
        let (node, request, _) = self.0.admit(request)?;
        respond(users::permissions(node, &request))
    }

    async fn who_am_i(&self, request: Request<v1::WhoAmIRequest>) -> Answer<v1::WhoAmIResponse> {
        let (node, _, caller) = self.0.admit(request)?;
        respond(users::who(node, &caller))
    }

    async fn set_logins(&self, request: Request<v1::SetLoginsRequest>) -> Answer<v1::SetLoginsResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(users::set_logins(node, request, &caller).await)
    }

    async fn get_routes(&self, request: Request<v1::GetRoutesRequest>) -> Answer<v1::GetRoutesResponse> {
        let (node, request, caller) = self.0.admit(request)?;
        respond(routes::routes(node, &request, &caller).await)
    }
}
