//! Tells the active controller what a standby was started with, whenever the metadata says otherwise.

use std::sync::Arc;
use std::time::Duration;

use skidway_model::metadata::encode;
use skidway_model::{ClusterId, Error, ErrorCode, NodeId, Result};
use skidway_proto::cluster::ReportConfigurationRequest;
use skidway_proto::cluster::control_service_client::ControlServiceClient;
use skidway_proto::from_status;
use skidway_quorum::Role;
use tokio::time::{sleep, timeout};

use crate::node::Node;

const DEADLINE: Duration = Duration::from_secs(2);

/// The pause after a report, in which it comes back as metadata or the leader becomes ready for it.
const PAUSE: Duration = Duration::from_millis(100);

pub(crate) async fn keep_reported(node: Arc<Node>) {
    let (mut metadata, mut role) = (node.quorum.metadata(), node.quorum.role());
    let mut last_refusal = None;
    loop {
        let (current, role_now) = (metadata.borrow_and_update().clone(), *role.borrow_and_update());
        if let Role::Standby { leader: Some(leader) } = role_now
            && let (Some(cluster), Some(address)) = (current.cluster, node.known.controllers().remove(&leader))
            && node.is_unreported(&current)
        {
            let refusal = report(&node, cluster, leader, &address).await.err().filter(|error| !error.is_retriable());
            if let Some(error) = refusal.as_ref().filter(|_| refusal != last_refusal) {
                tracing::warn!("controller {leader} refuses this controller's configuration: {error}");
            }
            sleep(if refusal.is_some() { DEADLINE } else { PAUSE }).await;
            last_refusal = refusal;
            continue;
        }
        tokio::select! {
            Ok(()) = metadata.changed() => {}
            Ok(()) = role.changed() => {}
            else => return,
        }
    }
}

async fn report(node: &Node, cluster: ClusterId, leader: NodeId, address: &str) -> Result<()> {
    let mut client = ControlServiceClient::new(node.dialer.channel(leader, address)?);
    let request = ReportConfigurationRequest {
        cluster_id: cluster.as_bytes().to_vec().into(),
        node_id: node.id.0,
        profile: encode(&node.profile).into(),
    };
    match timeout(DEADLINE, client.report_configuration(request)).await {
        Ok(reply) => reply.map(drop).map_err(|status| from_status(&status)),
        Err(_) => Err(Error::new(ErrorCode::Timeout, format!("{address} did not answer within {DEADLINE:?}"))),
    }
}
