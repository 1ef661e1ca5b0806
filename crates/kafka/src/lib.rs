//! The listener for Kafka's protocol. This crate is internal.
//!
//! It translates requests onto the broker's [`Operations`], and keeps no rule of its own about records, topics or
//! groups. Batches pass through untouched.
//!
//! - `connection` reads requests and writes replies in order, within the bounds that `memory` keeps;
//! - `wire` lists the APIs on offer, checks a request's shape before it is decoded, and frames replies;
//! - `apis` answers each request, and `errors` picks the code that makes a Kafka client do the right thing next.

mod apis;
mod connection;
mod errors;
mod memory;
mod metrics;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::registry::Registry;
use skidway_broker::operations::Operations;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::apis::Session;
use crate::memory::Pools;
use crate::metrics::Metrics;
pub use crate::wire::check_request;

/// On all listeners together.
pub const MAX_CONNECTIONS: usize = 8192;

/// Accepting fails at once while descriptors are short, and would otherwise spin.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// How long the last replies get to leave.
const FLUSH_TIME: Duration = Duration::from_millis(500);

/// A broker's Kafka listeners.
pub struct Server {
    shared: Arc<Shared>,
    tasks: TaskTracker,
    places: Arc<Semaphore>,
}

/// What all connections have in common.
struct Shared {
    operations: Operations,
    pools: Pools,
    metrics: Metrics,
    closing: CancellationToken,
}

impl Server {
    pub fn new(operations: Operations, max_connections: usize, registry: &mut Registry) -> Self {
        let (pools, metrics) = (Pools::new(registry), Metrics::new(registry));
        let shared = Arc::new(Shared { operations, pools, metrics, closing: CancellationToken::new() });
        Self { shared, tasks: TaskTracker::new(), places: Arc::new(Semaphore::new(max_connections)) }
    }

    /// Serves a socket. Its clients are given the addresses that the brokers advertise under the same name.
    pub fn listen(&self, name: String, socket: TcpListener) {
        let (shared, tasks, places) = (Arc::clone(&self.shared), self.tasks.clone(), Arc::clone(&self.places));
        self.tasks.spawn(self.shared.closing.clone().run_until_cancelled_owned(async move {
            loop {
                let (stream, peer) = match socket.accept().await {
                    Ok(accepted) => accepted,
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a Kafka connection");
                        tokio::time::sleep(ACCEPT_BACKOFF).await;
                        continue;
                    }
                };
                match Arc::clone(&places).try_acquire_owned() {
                    Ok(place) => {
                        let session = Session::new(Arc::clone(&shared), name.clone(), peer);
                        tasks.spawn(async move { (connection::serve(stream, session).await, place) });
                    }
                    Err(_) => shared.metrics.report_close(peer, &connection::Close::TooMany),
                }
            }
        }));
    }

    /// Takes no more requests, and lets the replies to those that were taken leave.
    pub async fn close(self) {
        self.shared.closing.cancel();
        self.tasks.close();
        tokio::time::timeout(FLUSH_TIME, self.tasks.wait()).await.ok();
    }
}
