//! Whether the node is ready, for `/readyz` and for gRPC's health service. Both ask the node itself each time.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use skidway_access::Gate;
use skidway_proto::v1::{admin_service_server, record_service_server};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_server::Health;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};

use super::node::Parts;

/// The empty name stands for the whole server.
const SERVICES: [&str; 3] = ["", record_service_server::SERVICE_NAME, admin_service_server::SERVICE_NAME];

/// How often a `Watch` call looks for a change. Without one, no timer runs.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// The node's readiness over its whole life: starting, running and stopping.
#[derive(Clone)]
pub struct Readiness {
    parts: Arc<OnceLock<Arc<Parts>>>,
    stop: CancellationToken,
}

impl Readiness {
    pub fn new(stop: CancellationToken) -> Self {
        Self { parts: Arc::default(), stop }
    }

    pub fn started(&self, parts: Arc<Parts>) {
        self.parts.get_or_init(|| parts);
    }

    /// What checks logins, once the node has the metadata for that.
    pub fn gate(&self) -> Option<&Gate> {
        self.parts.get()?.gates().find(|gate| gate.has_metadata())
    }

    /// The error says why the node is not ready.
    pub fn check(&self) -> Result<(), String> {
        if self.stop.is_cancelled() {
            return Err("the node is stopping".to_owned());
        }
        let parts = self.parts.get().ok_or("the node is starting, and recovering its data")?;
        parts.readiness().map_err(|error| error.message)
    }

    fn status(&self, service: &str) -> ServingStatus {
        match self.check() {
            _ if !SERVICES.contains(&service) => ServingStatus::ServiceUnknown,
            Ok(()) => ServingStatus::Serving,
            Err(_) => ServingStatus::NotServing,
        }
    }
}

#[tonic::async_trait]
impl Health for Readiness {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(&self, request: Request<HealthCheckRequest>) -> Result<Response<HealthCheckResponse>, Status> {
        match self.status(&request.get_ref().service) {
            ServingStatus::ServiceUnknown => Err(Status::not_found("this node has no service of that name")),
            status => Ok(Response::new(HealthCheckResponse { status: status.into() })),
        }
    }

    async fn watch(&self, request: Request<HealthCheckRequest>) -> Result<Response<Self::WatchStream>, Status> {
        let start = (self.clone(), request.into_inner().service, None);
        let changes = stream::unfold(start, |(readiness, service, sent)| async move {
            loop {
                let status = readiness.status(&service);
                if sent != Some(status) {
                    return Some((
                        Ok(HealthCheckResponse { status: status.into() }),
                        (readiness, service, Some(status)),
                    ));
                }
                tokio::time::sleep(WATCH_INTERVAL).await;
            }
        });
        Ok(Response::new(changes.boxed()))
    }
}
