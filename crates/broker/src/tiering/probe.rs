//! Making sure that every broker sees the same store: by a probe before it is used, and by its marker from then on.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use skidway_model::metadata::{Broker, Metadata};
use skidway_model::{Error, ErrorCode, IncarnationId, Result};
use skidway_proto::cluster::tiering_service_client::TieringServiceClient;
use skidway_proto::cluster::tiering_service_server::{TieringService, TieringServiceServer};
use skidway_proto::cluster::{FindProbeRequest, FindProbeResponse, Sender};
use skidway_proto::{from_status, vouched};
use skidway_tier::{Folder, Store};
use tokio::time::{sleep, timeout};
use tonic::Request;
use tonic::service::RoutesBuilder;

use super::bucket::Bucket;
use super::{apart, bucket, open};
use crate::api::{Answer, invalid, respond};
use crate::node::Node;

const PATIENCE: Duration = Duration::from_secs(5);
const WATCH_INTERVAL: Duration = Duration::from_secs(10);
const WATCH_INTERVAL_IN_TROUBLE: Duration = Duration::from_secs(1);

/// How many partitions' manifests are looked for in a store without a marker. Each may just have been replaced.
const SAMPLES: usize = 8;

/// Fails unless every broker sees the same store at `url`, and marks it as the cluster's.
pub async fn check_store(node: &Node, url: &str) -> Result<()> {
    let (metadata, bucket, id) = (node.metadata()?, Arc::new(open(node, url)), IncarnationId::random());
    let request = FindProbeRequest {
        sender: Some(node.sender()?),
        url: url.to_owned(),
        probe_id: Bytes::copy_from_slice(id.as_bytes()),
    };
    let refusal = |cause: String| Error::new(ErrorCode::InvalidSetting, format!("{cause}; nothing was changed"));
    let own_fault = |error: Error| refusal(format!("on broker {}, {error}", node.id));

    let write =
        |bucket: Arc<Bucket>| async move { bucket.put(&probe_key(id), Bytes::from_static(b"probe")).await }.boxed();
    briefly(&bucket, write).await.map_err(own_fault)?;
    let answers =
        join_all(metadata.brokers.values().map(|broker| ask(node, broker, request.clone())).collect::<Vec<_>>()).await;
    let remove = |bucket: Arc<Bucket>| async move { bucket.delete(vec![probe_key(id)]).await }.boxed();
    briefly(&bucket, remove).await.map_err(own_fault)?;

    let faults = metadata.brokers.keys().zip(answers).filter_map(|(id, answer)| Some((id, answer.err()?)));
    let faults: Vec<_> = faults.map(|(id, error)| format!("broker {id}: {error}")).collect();
    if !faults.is_empty() {
        return Err(refusal(format!("not every broker sees {url} as broker {} does ({})", node.id, faults.join("; "))));
    }
    briefly(&bucket, |bucket| adopt(bucket, metadata).boxed()).await.map_err(own_fault)
}

/// Writes the marker, unless the store lacks what the cluster has uploaded: then all brokers have the same wrong one.
async fn adopt(bucket: Arc<Bucket>, metadata: Arc<Metadata>) -> Result<()> {
    if bucket.check().await.is_ok() {
        return Ok(());
    }
    let manifests = sample_manifests(&bucket, &metadata);
    for key in &manifests {
        if bucket.get(key, 0..1).await?.is_some() {
            return bucket.mark().await;
        }
    }
    let Some(key) = manifests.first() else { return bucket.mark().await };
    Err(invalid(format!("the store lacks the cluster's objects, such as {}", bucket.locate(key))))
}

fn sample_manifests(bucket: &Bucket, metadata: &Metadata) -> Vec<String> {
    let keys = metadata.partitions().filter_map(|(id, state)| {
        let log = state.remote.as_ref().filter(|log| !log.is_empty())?;
        Some(format!("{}/{}", Folder::new(bucket, id).path(), log.manifest))
    });
    keys.take(SAMPLES).collect()
}

async fn ask(node: &Node, broker: &Broker, request: FindProbeRequest) -> Result<()> {
    let mut client = TieringServiceClient::new(node.config.dialer.channel(broker.id, &broker.cluster_address)?);
    let cause = match timeout(PATIENCE + Duration::from_secs(1), client.find_probe(request)).await {
        Ok(Ok(_)) => return Ok(()),
        Ok(Err(status)) => match from_status(&status) {
            error if error.outcome_unknown => error.message,
            error => return Err(error),
        },
        Err(_) => "it has not answered".to_owned(),
    };
    Err(Error::new(ErrorCode::Unavailable, format!("it must be running to be checked: {cause}")))
}

fn probe_key(id: IncarnationId) -> String {
    format!("probe-{id}")
}

async fn briefly<T: Send + 'static>(
    bucket: &Arc<Bucket>,
    call: impl FnOnce(Arc<Bucket>) -> BoxFuture<'static, Result<T>>,
) -> Result<T> {
    let call = call(Arc::clone(bucket));
    apart(async move { timeout(PATIENCE, call).await }).await.unwrap_or_else(|_| Err(bucket.too_slow(PATIENCE)))
}

/// Looks for the marker while any partition is tiered, so that a broker is found out before it has to lead one.
pub async fn watch(node: Arc<Node>) {
    loop {
        let in_use = node.applied.borrow().partitions().any(|(_, state)| state.remote.is_some());
        let trouble = if in_use {
            briefly(&bucket(&node), |bucket| async move { bucket.check().await }.boxed()).await.err()
        } else {
            None
        };
        let interval = if trouble.is_some() { WATCH_INTERVAL_IN_TROUBLE } else { WATCH_INTERVAL };
        *node.tiering.store_trouble.lock() = trouble;
        sleep(interval).await;
    }
}

pub fn add_cluster_routes(node: &Arc<Node>, routes: &mut RoutesBuilder) {
    routes.add_service(TieringServiceServer::new(Service(Arc::clone(node))));
}

struct Service(Arc<Node>);

#[tonic::async_trait]
impl TieringService for Service {
    async fn find_probe(&self, request: Request<FindProbeRequest>) -> Answer<FindProbeResponse> {
        respond(find_probe(&self.0, vouched(request)?).await)
    }
}

async fn find_probe(node: &Node, request: FindProbeRequest) -> Result<FindProbeResponse> {
    Sender::parse(request.sender.as_ref(), node.membership()?.cluster)?;
    let id = IncarnationId::from_slice(&request.probe_id).ok_or_else(|| invalid("the request names no probe"))?;
    let find = |bucket: Arc<Bucket>| async move { bucket.get(&probe_key(id), 0..1).await }.boxed();
    match briefly(&Arc::new(open(node, &request.url)), find).await? {
        Some(_) => Ok(FindProbeResponse {}),
        None => Err(invalid("it does not find an object that was just written; it has another mount or endpoint")),
    }
}
