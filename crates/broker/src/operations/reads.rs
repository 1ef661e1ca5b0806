//! Reading about the whole cluster, by calling the gRPC services within the process, under their rules.
//!
//! These calls go to whichever brokers have the answer.

use std::collections::BTreeMap;

use skidway_model::{NodeId, Result};
use skidway_proto::cluster::{BrokerTraffic, TrafficQuestion};
use skidway_proto::v1;
use skidway_proto::v1::admin_service_server::AdminService;
use skidway_proto::v1::record_service_server::RecordService;
use tonic::Request;

use super::admin::{signed, unwrapped};
use super::{Action, Operations, Resource};
use crate::access::{Caller, Door};
use crate::api::inspection::{self, Question};
use crate::api::{admin, describe, record};

impl Operations {
    pub async fn describe_cluster(&self) -> Result<v1::DescribeClusterResponse> {
        unwrapped(self.admin_service().describe_cluster(self.asking(v1::DescribeClusterRequest {})).await)
    }

    pub async fn check_health(&self) -> Result<v1::CheckHealthResponse> {
        unwrapped(self.admin_service().check_health(self.asking(v1::CheckHealthRequest {})).await)
    }

    /// The counters of the brokers that answer.
    pub async fn traffic(&self) -> Result<BTreeMap<NodeId, BrokerTraffic>> {
        self.may(Action::Describe, Resource::Cluster)?;
        let metadata = self.metadata()?;
        let (brokers, question) = (metadata.brokers.keys().copied().collect(), Question::Traffic(TrafficQuestion {}));
        let answers = inspection::ask(&self.0, &metadata, brokers, describe::PATIENCE, question).await;
        Ok(answers.into_iter().filter_map(|(id, answer)| Some((id, answer.ok()?.traffic?))).collect())
    }

    pub async fn describe_topic(&self, name: String) -> Result<v1::DescribeTopicResponse> {
        unwrapped(self.admin_service().describe_topic(self.asking(v1::DescribeTopicRequest { name })).await)
    }

    pub async fn explain_retention(
        &self,
        request: v1::ExplainRetentionRequest,
    ) -> Result<v1::ExplainRetentionResponse> {
        unwrapped(self.admin_service().explain_retention(self.asking(request)).await)
    }

    pub async fn report_retention(&self, request: v1::ReportRetentionRequest) -> Result<v1::ReportRetentionResponse> {
        unwrapped(self.admin_service().report_retention(self.asking(request)).await)
    }

    pub async fn list_audit(&self, request: v1::ListAuditRequest) -> Result<v1::ListAuditResponse> {
        unwrapped(self.admin_service().list_audit(self.asking(request)).await)
    }

    /// The groups of every coordinator, with their lag.
    pub async fn survey_groups(&self) -> Result<v1::ListGroupsResponse> {
        unwrapped(self.admin_service().list_groups(self.asking(v1::ListGroupsRequest {})).await)
    }

    /// One group of any coordinator, with its lag.
    pub async fn survey_group(&self, name: String) -> Result<v1::DescribeGroupResponse> {
        unwrapped(self.admin_service().describe_group(self.asking(v1::DescribeGroupRequest { name })).await)
    }

    pub async fn list_offsets(&self, request: v1::ListOffsetsRequest) -> Result<v1::ListOffsetsResponse> {
        unwrapped(self.record_service().list_offsets(self.asking(request)).await)
    }

    pub async fn fetch(&self, request: v1::FetchRequest) -> Result<v1::FetchResponse> {
        unwrapped(self.record_service().fetch(self.asking(request)).await)
    }

    fn admin_service(&self) -> admin::Service {
        admin::Service(Door::new(&self.0))
    }

    fn record_service(&self) -> record::Service {
        record::Service(Door::new(&self.0))
    }

    /// A read is not audited, and so needs no name or address.
    fn asking<T>(&self, message: T) -> Request<T> {
        signed(Caller { principal: self.1.clone(), claimed_name: String::new(), address: String::new() }, message)
    }
}
