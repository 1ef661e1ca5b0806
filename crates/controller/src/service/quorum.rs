//! Calls about the controllers themselves: who this one is, how the others are, and whether newcomers will do.

use std::time::Duration;

use futures::future::join_all;
use skidway_decisions::{ControllerRequest, MAX_CONTROLLERS};
use skidway_model::metadata::{Profile, decode, encode};
use skidway_model::{ClusterId, Error, ErrorCode, NodeId, Result};
use skidway_proto::cluster::control_service_client::ControlServiceClient;
use skidway_proto::cluster::{DescribeQuorumRequest, DescribeQuorumResponse, IntroduceRequest, IntroduceResponse};
use skidway_proto::{from_status, transport, v1};
use skidway_quorum::{ControllerStatus, Role};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tonic::Code;

use super::{identify, undecodable};
use crate::node::Node;

/// How long an introduction is held back for an election, so that a broker hears of its end at once.
const ELECTION_WAIT: Duration = Duration::from_millis(500);
const NEWCOMER_DEADLINE: Duration = Duration::from_secs(5);
const NEWCOMER_PAUSE: Duration = Duration::from_millis(200);

pub(super) async fn introduce(node: &Node, request: IntroduceRequest) -> IntroduceResponse {
    if request.await_election {
        let mut role = node.quorum.role();
        let elected = role.wait_for(|role| *role != Role::Standby { leader: None });
        timeout(ELECTION_WAIT, node.stop.run_until_cancelled(elected)).await.ok();
    }
    IntroduceResponse {
        node_id: node.id.0,
        cluster_id: node.quorum.cluster().map(|cluster| cluster.as_bytes().to_vec().into()).unwrap_or_default(),
        referral: Some(node.known.referral().into()),
        profile: encode(&node.profile).into(),
        last_broker_epoch: node.metadata().last_broker_epoch.0,
    }
}

pub(super) async fn describe(node: &Node, request: DescribeQuorumRequest) -> Result<DescribeQuorumResponse> {
    identify(node, request.sender.as_ref())?;
    let status = node.quorum.call_roll().await?;
    let metadata = node.metadata();
    let (mut controllers, mut joining) = v1::ControllerDescription::all_in(&metadata);
    for described in controllers.iter_mut().chain(&mut joining) {
        let found = status.controllers.iter().find(|controller| controller.id.0 == described.id);
        described.up = Some(found.is_some_and(ControllerStatus::is_up));
        described.catching_up = found.is_some_and(|found| !found.voter && found.reachable == Some(true));
        described.entries_behind = found.and_then(|found| found.entries_behind);
    }
    Ok(DescribeQuorumResponse {
        active_controller: node.id.0,
        controllers,
        joining,
        changing: metadata.controller_change.is_some(),
        metadata_version: metadata.version.0,
    })
}

/// Adds to a user's request what the decision needs to know of the world.
pub(super) async fn investigate(node: &Node, request: v1::ChangeControllersRequest) -> Result<ControllerRequest> {
    if request.add.len() > MAX_CONTROLLERS {
        return Err(Error::new(
            ErrorCode::InvalidRequest,
            format!("a cluster has at most {MAX_CONTROLLERS} controllers"),
        ));
    }
    request.add.values().try_for_each(|address| transport::check_address(address))?;
    let add: Vec<_> = request.add.into_iter().map(|(id, address)| (NodeId(id), address)).collect();
    let answers = join_all(add.iter().map(|(id, address)| meet(node, *id, address)).collect::<Vec<_>>()).await;
    let running = node.quorum.call_roll().await?.controllers.into_iter().filter(ControllerStatus::is_up);
    Ok(ControllerRequest {
        newcomers: add.iter().map(|(id, _)| *id).zip(answers).collect(),
        add: add.into_iter().collect(),
        remove: request.remove.into_iter().map(NodeId).collect(),
        running: running.map(|controller| controller.id).collect(),
        dry_run: request.dry_run,
    })
}

async fn meet(node: &Node, id: NodeId, address: &str) -> Result<Profile> {
    let refuse = |fault: String| Error::new(ErrorCode::InvalidRequest, format!("controller {id} at {address} {fault}"));
    let silent = |cause: &str| {
        refuse(format!("does not answer ({cause}); start it with the controller role, and give its cluster listener"))
    };
    let mut client = ControlServiceClient::new(node.dialer.channel(id, address)?);
    let deadline = Instant::now() + NEWCOMER_DEADLINE;
    let answer = loop {
        let answer = timeout_at(deadline, client.introduce(IntroduceRequest { await_election: false })).await;
        match answer.map_err(|_| silent("timed out"))? {
            Ok(answer) => break answer.into_inner(),
            // It may have been started a moment ago, and still be opening its files.
            Err(status) if status.code() != Code::Unimplemented && Instant::now() + 2 * NEWCOMER_PAUSE < deadline => {
                sleep(NEWCOMER_PAUSE).await;
            }
            Err(status) => return Err(silent(&from_status(&status).message)),
        }
    };
    if answer.node_id != id.0 {
        return Err(refuse(format!("is really node {}", answer.node_id)));
    }
    if let Some(other) = ClusterId::from_slice(&answer.cluster_id).filter(|other| Some(*other) != node.quorum.cluster())
    {
        return Err(refuse(format!(
            "belongs to another cluster, {other}; start it with an empty directory, and with --controllers naming this \
             cluster's controllers"
        )));
    }
    decode(&answer.profile).map_err(undecodable)
}
