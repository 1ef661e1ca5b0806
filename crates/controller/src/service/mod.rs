//! `ControlService`: checks who calls, translates, and leaves the deciding to the driver.

mod administer;
mod heartbeat;
mod quorum;
mod replicas;
mod watch;

use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use skidway_model::control::{Registration, Report};
use skidway_model::metadata::{DecodeError, Metadata, Profile, decode};
use skidway_model::{BrokerEpoch, ClusterId, Error, ErrorCode, MetadataVersion, NodeId, Result};
use skidway_proto::cluster::control_service_server::ControlService;
use skidway_proto::cluster::{
    AdministerRequest, AdministerResponse, DescribeQuorumRequest, DescribeQuorumResponse, HeartbeatRequest,
    HeartbeatResponse, IntroduceRequest, IntroduceResponse, RegisterRequest, RegisterResponse,
    ReportConfigurationRequest, ReportConfigurationResponse, ReportRequest, ReportResponse, SecureRequest,
    SecureResponse, Sender, WatchMetadataRequest, WatchMetadataResponse,
};
use skidway_proto::{Certified, to_status, transport, vouched};
use tonic::{Request, Response, Status, Streaming};

use crate::node::Node;
use crate::securing;
use skidway_decisions::check_epoch;

type Reply<T> = std::result::Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, std::result::Result<T, Status>>;

pub(crate) struct Service(pub Arc<Node>);

#[tonic::async_trait]
impl ControlService for Service {
    type HeartbeatStream = Replies<HeartbeatResponse>;
    type WatchMetadataStream = Replies<WatchMetadataResponse>;

    async fn introduce(&self, request: Request<IntroduceRequest>) -> Reply<IntroduceResponse> {
        reply(Ok(quorum::introduce(&self.0, request.into_inner()).await))
    }

    async fn register(&self, request: Request<RegisterRequest>) -> Reply<RegisterResponse> {
        reply(register(&self.0, Certified::of(&request), request.into_inner()).await)
    }

    async fn heartbeat(&self, request: Request<Streaming<HeartbeatRequest>>) -> Reply<Self::HeartbeatStream> {
        reply(heartbeat::serve(&self.0, request).map(|replies| while_active(&self.0, replies)))
    }

    async fn watch_metadata(&self, request: Request<WatchMetadataRequest>) -> Reply<Self::WatchMetadataStream> {
        reply(watch::serve(&self.0, vouched(request)?).await.map(|replies| while_active(&self.0, replies)))
    }

    async fn report(&self, request: Request<ReportRequest>) -> Reply<ReportResponse> {
        reply(report(&self.0, vouched(request)?).await)
    }

    async fn administer(&self, request: Request<AdministerRequest>) -> Reply<AdministerResponse> {
        reply(administer::serve(&self.0, vouched(request)?).await)
    }

    async fn secure(&self, request: Request<SecureRequest>) -> Reply<SecureResponse> {
        reply(secure(&self.0, vouched(request)?).await)
    }

    async fn describe_quorum(&self, request: Request<DescribeQuorumRequest>) -> Reply<DescribeQuorumResponse> {
        reply(quorum::describe(&self.0, vouched(request)?).await)
    }

    async fn report_configuration(
        &self,
        request: Request<ReportConfigurationRequest>,
    ) -> Reply<ReportConfigurationResponse> {
        reply(report_configuration(&self.0, vouched(request)?).await)
    }
}

async fn register(node: &Node, caller: Certified, request: RegisterRequest) -> Result<RegisterResponse> {
    let cluster = cluster_of(node, &*node.active_metadata()?)?;
    let registration: Registration = decode(&request.registration).map_err(undecodable)?;
    caller.check(&registration.node)?;
    transport::check_address(&registration.client_address)?;
    transport::check_address(&registration.cluster_address)?;
    // A refusal or a repeated answer commits nothing, so nothing else would show that this controller is still active.
    node.quorum.confirm_leadership().await?;
    if registration.cluster == Some(cluster) {
        check_not_behind(node, registration.node, MetadataVersion(request.seen_metadata_version))?;
    }
    let registered = node.inbox.submit(move |decider, draft| {
        check_fresh(draft.metadata(), &registration, BrokerEpoch(request.last_broker_epoch))?;
        decider.register(draft, &registration)
    });
    let (epoch, version) = registered.await?;
    let cluster_id = cluster.as_bytes().to_vec().into();
    Ok(RegisterResponse { cluster_id, broker_epoch: epoch.0, metadata_version: version.0 })
}

/// Refuses to replace a registration that came after the sender's introduction. A live sender just asks again. One whose
/// request was held up past its death cannot, and so never displaces its successor (R6).
fn check_fresh(metadata: &Metadata, new: &Registration, last_known: BrokerEpoch) -> Result<()> {
    match metadata.brokers.get(&new.node) {
        Some(old) if old.epoch > last_known && old.incarnation != new.incarnation => {
            let message =
                format!("broker {} has registered in epoch {} since this request was made", old.id, old.epoch);
            Err(Error::new(ErrorCode::Unavailable, message))
        }
        _ => Ok(()),
    }
}

/// For a controller that has just confirmed its leadership, and so has all that was ever committed, unless the
/// controllers were restored from a copy. They would then give out epochs that the broker's logs hold already.
fn check_not_behind(node: &Node, broker: NodeId, seen: MetadataVersion) -> Result<()> {
    let current = node.metadata().version;
    if seen <= current {
        return Ok(());
    }
    let message = format!(
        "broker {broker} has seen version {seen} of the metadata, and the controllers have only version {current}: they \
         were restored from an older backup than this broker. Restore every node from the same one"
    );
    // Like a release that does not fit, and unlike a decommissioning, this ends the whole node until an operator acts.
    Err(Error::new(ErrorCode::UnsupportedVersion, message))
}

async fn report(node: &Node, request: ReportRequest) -> Result<ReportResponse> {
    let (broker, epoch) = identify(node, request.sender.as_ref())?;
    let reports: Vec<Report> = decode(&request.reports).map_err(undecodable)?;
    node.inbox.submit(move |decider, draft| decider.reports(draft, broker, epoch, &reports)).await?;
    Ok(ReportResponse {})
}

async fn secure(node: &Node, request: SecureRequest) -> Result<SecureResponse> {
    let metadata = node.active_metadata()?;
    let (sender, _) = Sender::parse(request.sender.as_ref(), cluster_of(node, &metadata)?)?;
    if !metadata.controllers.contains_key(&sender) {
        return Err(Error::new(ErrorCode::WrongIdentity, format!("node {sender} is not a controller of this cluster")));
    }
    securing::carry_out(node, decode(&request.edit).map_err(undecodable)?).await.map(|()| SecureResponse {})
}

async fn report_configuration(node: &Node, request: ReportConfigurationRequest) -> Result<ReportConfigurationResponse> {
    let ReportConfigurationRequest { cluster_id, node_id, profile } = request;
    let cluster = cluster_of(node, &*node.active_metadata()?)?;
    let (controller, _) = Sender::parse(Some(&Sender { cluster_id, node_id, broker_epoch: 0 }), cluster)?;
    let profile: Profile = decode(&profile).map_err(undecodable)?;
    node.inbox.submit(move |decider, draft| decider.configuration(draft, controller, &profile)).await?;
    Ok(ReportConfigurationResponse {})
}

/// The calling broker, provided that this controller is active and the caller is the broker's latest process (R6).
fn identify(node: &Node, sender: Option<&Sender>) -> Result<(NodeId, BrokerEpoch)> {
    let metadata = node.active_metadata()?;
    let (broker, epoch) = Sender::parse(sender, cluster_of(node, &metadata)?)?;
    if epoch > metadata.last_broker_epoch {
        return Err(superseded(node));
    }
    check_epoch(&metadata, broker, epoch)?;
    Ok((broker, epoch))
}

/// For a caller that knows of decisions which this controller does not, and so must have them from a successor.
fn superseded(node: &Node) -> Error {
    Error::new(ErrorCode::NoController, format!("controller {} has older metadata than the caller", node.id))
}

fn cluster_of(node: &Node, metadata: &Metadata) -> Result<ClusterId> {
    metadata.cluster.ok_or_else(|| node.not_active())
}

fn undecodable(cause: DecodeError) -> Error {
    Error::new(ErrorCode::InvalidRequest, format!("the controller cannot read the request: {cause}"))
}

fn reply<T>(result: Result<T>) -> Reply<T> {
    result.map(Response::new).map_err(to_status)
}

/// Ends the stream with an error when this controller steps down, so that the broker looks for its successor.
fn while_active<T: Send + 'static>(
    node: &Arc<Node>,
    replies: impl Stream<Item = Result<T>> + Send + 'static,
) -> Replies<T> {
    let node = node.clone();
    let replies = replies.take_until(node.clone().stepped_down());
    let farewell = futures::stream::once(async move { Err(node.not_active()) });
    replies.chain(farewell).map(|reply| reply.map_err(to_status)).boxed()
}
