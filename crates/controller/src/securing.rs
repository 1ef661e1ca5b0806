//! What the operator of one controller's host asks for, passed on to the active controller if that is another.

use std::time::Duration;

use skidway_decisions::Command;
use skidway_model::metadata::{AccessEdit, Secret, encode};
use skidway_model::{BrokerEpoch, Error, ErrorCode, Result};
use skidway_proto::cluster::control_service_client::ControlServiceClient;
use skidway_proto::cluster::{SecureRequest, Sender};
use skidway_proto::from_status;
use skidway_quorum::Role;
use tokio::time::timeout;

use crate::node::Node;

const DEADLINE: Duration = Duration::from_secs(5);

pub(crate) async fn request(node: &Node, edit: AccessEdit) -> Result<()> {
    let Role::Standby { leader } = node.role() else { return carry_out(node, edit).await };
    let metadata = node.metadata();
    let active = leader.and_then(|leader| metadata.controllers.get(&leader));
    let (cluster, active) = metadata.cluster.zip(active).ok_or_else(|| node.not_active())?;
    let mut client = ControlServiceClient::new(node.dialer.channel(active.id, &active.address)?);
    let sender = Some(Sender::new(cluster, node.id, BrokerEpoch::default()));
    match timeout(DEADLINE, client.secure(SecureRequest { sender, edit: encode(&edit).into() })).await {
        Ok(reply) => reply.map(drop).map_err(|status| from_status(&status)),
        Err(_) => Err(Error::new(ErrorCode::Timeout, format!("controller {} did not answer in time", active.id))),
    }
}

pub(crate) async fn carry_out(node: &Node, edit: AccessEdit) -> Result<()> {
    node.active_metadata()?;
    let command = Command::Access(edit, None, Secret::random());
    let (_, version) = node.inbox.submit(move |decider, draft| decider.administer(draft, &command, None)).await?;
    node.inbox.await_applied(&node.metadata(), version).await;
    Ok(())
}
