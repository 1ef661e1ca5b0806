//! Changes to topics and settings, made by calling `AdminService` within the process, under its rules.

use std::path::PathBuf;

use skidway_model::{PartitionId, Result};
use skidway_proto::v1::admin_service_server::AdminService;
use skidway_proto::{from_status, v1};
use tonic::{Request, Response};

use super::{Action, Operations, Resource};
use crate::access::{Caller, Door};
use crate::api::Answer;
use crate::api::admin::Service;
use crate::node::unblock;

/// Makes changes in one caller's name.
pub struct Admin {
    service: Service,
    caller: Caller,
}

/// What this broker stores.
pub struct LogDirectory {
    pub path: PathBuf,
    /// The volume's capacity and its free bytes, if the system tells.
    pub space: Option<(u64, u64)>,
    /// The size of each replica.
    pub logs: Vec<(PartitionId, u64)>,
}

impl Operations {
    /// The address goes into the audit log, and so does the name if the caller has not logged in.
    pub fn admin(&self, name: String, address: String) -> Admin {
        let caller = Caller { principal: self.1.clone(), claimed_name: name, address };
        Admin { service: Service(Door::new(&self.0)), caller }
    }

    pub async fn log_directory(&self) -> Result<LogDirectory> {
        self.may(Action::Describe, Resource::Cluster)?;
        let (disk, path) = (self.0.wiring.disk.clone(), self.0.config.data_dir.path().to_owned());
        let (space, path) = unblock(move || (disk.space(&path), std::path::absolute(&path).unwrap_or(path))).await;
        let partitions = self.0.all_partitions();
        let logs = partitions.iter().filter_map(|held| held.view(|replica| (held.id, replica.log().size_bytes())));
        let space = space.ok().map(|space| (space.total_bytes, space.available_bytes));
        Ok(LogDirectory { path, space, logs: logs.collect() })
    }
}

impl Admin {
    pub async fn create_topic(&self, request: v1::CreateTopicRequest) -> Result<v1::CreateTopicResponse> {
        unwrapped(self.service.create_topic(self.signed(request)).await)
    }

    pub async fn alter_topic(&self, request: v1::AlterTopicRequest) -> Result<v1::AlterTopicResponse> {
        unwrapped(self.service.alter_topic(self.signed(request)).await)
    }

    pub async fn add_partitions(&self, request: v1::AddPartitionsRequest) -> Result<v1::AddPartitionsResponse> {
        unwrapped(self.service.add_partitions(self.signed(request)).await)
    }

    pub async fn delete_topic(&self, request: v1::DeleteTopicRequest) -> Result<v1::DeleteTopicResponse> {
        unwrapped(self.service.delete_topic(self.signed(request)).await)
    }

    pub async fn trim(&self, request: v1::TrimPartitionRequest) -> Result<v1::TrimPartitionResponse> {
        unwrapped(self.service.trim_partition(self.signed(request)).await)
    }

    pub async fn alter_cluster(
        &self,
        request: v1::AlterClusterConfigRequest,
    ) -> Result<v1::AlterClusterConfigResponse> {
        unwrapped(self.service.alter_cluster_config(self.signed(request)).await)
    }

    pub async fn delete_group(&self, request: v1::DeleteGroupRequest) -> Result<v1::DeleteGroupResponse> {
        unwrapped(self.service.delete_group(self.signed(request)).await)
    }

    /// Creates a topic that is missing, if `auto.create.topics.enable` is set and the caller may.
    pub async fn create_on_first_use(&self, topic: &str) -> Result<()> {
        let request = v1::GetRoutesRequest { topics: vec![topic.to_owned()], for_writing: true };
        unwrapped(self.service.get_routes(self.signed(request)).await).map(drop)
    }

    fn signed<T>(&self, message: T) -> Request<T> {
        signed(self.caller.clone(), message)
    }
}

pub(super) fn signed<T>(caller: Caller, message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.extensions_mut().insert(caller);
    request
}

pub(super) fn unwrapped<T>(answer: Answer<T>) -> Result<T> {
    answer.map(Response::into_inner).map_err(|status| from_status(&status))
}
