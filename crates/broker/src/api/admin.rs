//! `AdminService`. Changes go to the active controller; descriptions come from this broker's copy of the metadata.

use std::sync::Arc;
use std::time::Duration;

use skidway_model::Result;
use skidway_proto::cluster::administer_request::Command;
use skidway_proto::cluster::{AdministerRequest, AdministerResponse};
use skidway_proto::v1;
use skidway_proto::v1::admin_service_server::{AdminService, AdminServiceServer};
use tonic::Request;

use super::caller::identify;
use super::{Answer, audit, changes, describe, elect, erasure, health, orders, respond, retention, routes};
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

pub struct Service(pub Arc<Node>);

pub fn admin_service(node: &Arc<Node>) -> AdminServiceServer<Service> {
    AdminServiceServer::new(Service(Arc::clone(node))).max_decoding_message_size(MAX_REQUEST_BYTES)
}

#[tonic::async_trait]
impl AdminService for Service {
    async fn create_topic(&self, request: Request<v1::CreateTopicRequest>) -> Answer<v1::CreateTopicResponse> {
        let (request, actor) = identify(request);
        respond(changes::create(&self.0, request, actor).await)
    }

    async fn list_topics(&self, _: Request<v1::ListTopicsRequest>) -> Answer<v1::ListTopicsResponse> {
        respond(describe::topics(&self.0))
    }

    async fn describe_topic(&self, request: Request<v1::DescribeTopicRequest>) -> Answer<v1::DescribeTopicResponse> {
        respond(describe::topic(&self.0, &request.get_ref().name).await)
    }

    async fn alter_topic(&self, request: Request<v1::AlterTopicRequest>) -> Answer<v1::AlterTopicResponse> {
        let (request, actor) = identify(request);
        respond(changes::alter(&self.0, request, actor).await)
    }

    async fn add_partitions(&self, request: Request<v1::AddPartitionsRequest>) -> Answer<v1::AddPartitionsResponse> {
        let (request, actor) = identify(request);
        respond(changes::add_partitions(&self.0, request, actor).await)
    }

    async fn delete_topic(&self, request: Request<v1::DeleteTopicRequest>) -> Answer<v1::DeleteTopicResponse> {
        let (request, actor) = identify(request);
        respond(orders::delete_topic(&self.0, &request, actor).await)
    }

    async fn trim_partition(&self, request: Request<v1::TrimPartitionRequest>) -> Answer<v1::TrimPartitionResponse> {
        let (request, actor) = identify(request);
        respond(orders::trim(&self.0, &request, actor).await)
    }

    async fn apply_topics(&self, request: Request<v1::ApplyTopicsRequest>) -> Answer<v1::ApplyTopicsResponse> {
        let (request, actor) = identify(request);
        respond(changes::apply(&self.0, request, actor).await)
    }

    async fn export_topics(&self, request: Request<v1::ExportTopicsRequest>) -> Answer<v1::ExportTopicsResponse> {
        respond(changes::export(&self.0, request.get_ref()))
    }

    async fn explain_retention(
        &self,
        request: Request<v1::ExplainRetentionRequest>,
    ) -> Answer<v1::ExplainRetentionResponse> {
        respond(retention::explain(&self.0, request.get_ref()).await)
    }

    async fn report_retention(
        &self,
        request: Request<v1::ReportRetentionRequest>,
    ) -> Answer<v1::ReportRetentionResponse> {
        respond(retention::report(&self.0, request.get_ref()).await)
    }

    async fn erase_key(&self, request: Request<v1::EraseKeyRequest>) -> Answer<v1::EraseKeyResponse> {
        let (request, actor) = identify(request);
        respond(erasure::erase(&self.0, request, actor).await)
    }

    async fn get_erasure(&self, request: Request<v1::GetErasureRequest>) -> Answer<v1::GetErasureResponse> {
        respond(erasure::get(&self.0, request.get_ref()).await)
    }

    async fn list_audit(&self, request: Request<v1::ListAuditRequest>) -> Answer<v1::ListAuditResponse> {
        respond(audit::list(&self.0, request.get_ref()))
    }

    async fn elect_leader(&self, request: Request<v1::ElectLeaderRequest>) -> Answer<v1::ElectLeaderResponse> {
        let (request, actor) = identify(request);
        respond(elect::elect(&self.0, &request, actor).await)
    }

    async fn describe_cluster(&self, _: Request<v1::DescribeClusterRequest>) -> Answer<v1::DescribeClusterResponse> {
        respond(describe::cluster(&self.0).await)
    }

    async fn check_health(&self, _: Request<v1::CheckHealthRequest>) -> Answer<v1::CheckHealthResponse> {
        respond(health::check(&self.0).await)
    }

    async fn get_cluster_config(
        &self,
        _: Request<v1::GetClusterConfigRequest>,
    ) -> Answer<v1::GetClusterConfigResponse> {
        respond(describe::cluster_config(&self.0))
    }

    async fn alter_cluster_config(
        &self,
        request: Request<v1::AlterClusterConfigRequest>,
    ) -> Answer<v1::AlterClusterConfigResponse> {
        let (request, actor) = identify(request);
        respond(changes::alter_cluster(&self.0, request, actor).await)
    }

    async fn list_groups(&self, request: Request<v1::ListGroupsRequest>) -> Answer<v1::ListGroupsResponse> {
        respond(groups::list(&self.0, request.into_inner()).await)
    }

    async fn describe_group(&self, request: Request<v1::DescribeGroupRequest>) -> Answer<v1::DescribeGroupResponse> {
        respond(groups::describe(&self.0, request.into_inner()).await)
    }

    async fn seek_group(&self, request: Request<v1::SeekGroupRequest>) -> Answer<v1::SeekGroupResponse> {
        respond(groups::seek(&self.0, request.into_inner()).await)
    }

    async fn delete_group(&self, request: Request<v1::DeleteGroupRequest>) -> Answer<v1::DeleteGroupResponse> {
        respond(groups::delete(&self.0, request.into_inner()).await)
    }

    async fn get_routes(&self, request: Request<v1::GetRoutesRequest>) -> Answer<v1::GetRoutesResponse> {
        respond(routes::routes(&self.0, request.get_ref()).await)
    }
}
