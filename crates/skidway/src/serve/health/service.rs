//! gRPC's health service. It needs no login, so what a caller can make it hold is small and bounded.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use parking_lot::Mutex;
use skidway_listener::Peer;
use skidway_proto::v1::{admin_service_server, record_service_server};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Request, Response, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};

use super::Readiness;

/// The empty name stands for the whole server.
const SERVICES: [&str; 3] = ["", record_service_server::SERVICE_NAME, admin_service_server::SERVICE_NAME];

const MAX_REQUEST_BYTES: usize = 1 << 10;
/// On one connection. A limit for the whole node would let one caller shut the others out.
const MAX_WATCHES: usize = 4;

/// How often a change is looked for, once for all `Watch` calls. Without any, no timer runs.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

pub fn health_service(readiness: Readiness) -> HealthServer<Service> {
    let shared = Shared { readiness, is_ready: watch::Sender::new(false), watchers: Mutex::default() };
    HealthServer::new(Service(Arc::new(shared))).max_decoding_message_size(MAX_REQUEST_BYTES)
}

pub struct Service(Arc<Shared>);

struct Shared {
    readiness: Readiness,
    is_ready: watch::Sender<bool>,
    watchers: Mutex<Watchers>,
}

#[derive(Default)]
struct Watchers {
    by_connection: HashMap<SocketAddr, usize>,
    timer: Option<AbortOnDropHandle<()>>,
}

impl Shared {
    fn look(&self) {
        let is_ready = self.readiness.check().is_ok();
        self.is_ready.send_if_modified(|known| std::mem::replace(known, is_ready) != is_ready);
    }

    async fn keep_looking(self: Arc<Self>) {
        loop {
            tokio::time::sleep(WATCH_INTERVAL).await;
            self.look();
        }
    }

    fn admit(self: &Arc<Self>, connection: SocketAddr) -> Option<Watcher> {
        let mut watchers = self.watchers.lock();
        let count = watchers.by_connection.entry(connection).or_default();
        if *count == MAX_WATCHES {
            return None;
        }
        *count += 1;
        watchers.timer.get_or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(Arc::clone(self).keep_looking())));
        Some(Watcher { shared: Arc::clone(self), connection, changes: self.is_ready.subscribe() })
    }
}

/// One `Watch` call.
struct Watcher {
    shared: Arc<Shared>,
    connection: SocketAddr,
    changes: watch::Receiver<bool>,
}

impl Watcher {
    async fn next_after(&mut self, sent: Option<ServingStatus>, is_known: bool) -> Option<ServingStatus> {
        let changed = self.changes.wait_for(|is_ready| sent != Some(status_of(is_known, *is_ready))).await;
        changed.ok().map(|is_ready| status_of(is_known, *is_ready))
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let mut watchers = self.shared.watchers.lock();
        if let Some(count @ 2..) = watchers.by_connection.remove(&self.connection) {
            watchers.by_connection.insert(self.connection, count - 1);
        }
        if watchers.by_connection.is_empty() {
            watchers.timer = None;
        }
    }
}

fn status_of(is_known: bool, is_ready: bool) -> ServingStatus {
    match (is_known, is_ready) {
        (false, _) => ServingStatus::ServiceUnknown,
        (true, true) => ServingStatus::Serving,
        (true, false) => ServingStatus::NotServing,
    }
}

#[tonic::async_trait]
impl Health for Service {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(&self, request: Request<HealthCheckRequest>) -> Result<Response<HealthCheckResponse>, Status> {
        match status_of(SERVICES.contains(&request.get_ref().service.as_str()), self.0.readiness.check().is_ok()) {
            ServingStatus::ServiceUnknown => Err(Status::not_found("this node has no service of that name")),
            status => Ok(Response::new(HealthCheckResponse { status: status.into() })),
        }
    }

    async fn watch(&self, request: Request<HealthCheckRequest>) -> Result<Response<Self::WatchStream>, Status> {
        let is_known = SERVICES.contains(&request.get_ref().service.as_str());
        let watcher = request.extensions().get::<Peer>().and_then(|peer| self.0.admit(peer.address));
        let watcher = watcher.ok_or_else(|| {
            Status::resource_exhausted(format!("a connection may have {MAX_WATCHES} watches of the health at once"))
        })?;
        self.0.look();
        let changes = stream::unfold((watcher, None), move |(mut watcher, sent)| async move {
            let status = watcher.next_after(sent, is_known).await?;
            Some((Ok(HealthCheckResponse { status: status.into() }), (watcher, Some(status))))
        });
        Ok(Response::new(changes.boxed()))
    }
}
