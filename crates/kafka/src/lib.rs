//! The listener for Kafka's protocol. This crate is internal.
//!
//! It translates requests onto the broker's [`Operations`], and keeps no rule of its own about records, topics or
//! groups. Batches pass through untouched.
//!
//! - `login` settles whom a connection acts as, and the broker then checks that user's permissions;
//! - `connection` reads requests and writes replies in order, within the bounds that `memory` keeps;
//! - `wire` lists the APIs on offer, checks a request's shape before it is decoded, and frames replies;
//! - `apis` answers each request, and `errors` picks the code that makes a Kafka client do the right thing next.

mod apis;
mod connection;
mod errors;
mod login;
mod memory;
mod metrics;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::registry::Registry;
use skidway_broker::operations::Operations;
use skidway_listener::{Connection, Listener, Tasks};
use tokio_util::sync::CancellationToken;

use crate::apis::Session;
use crate::memory::Pools;
use crate::metrics::Metrics;
pub use crate::wire::check_request;

/// How long the last replies get to leave.
const FLUSH_TIME: Duration = Duration::from_millis(500);

/// A broker's Kafka listeners.
pub struct Server {
    shared: Arc<Shared>,
    tasks: Tasks,
}

/// What all connections have in common.
struct Shared {
    operations: Operations,
    pools: Pools,
    metrics: Metrics,
    closing: CancellationToken,
}

impl Server {
    pub fn new(operations: Operations, registry: &mut Registry) -> Self {
        let (pools, metrics, tasks) = (Pools::new(registry), Metrics::new(registry), Tasks::default());
        Self { shared: Arc::new(Shared { operations, pools, metrics, closing: tasks.closing.clone() }), tasks }
    }

    /// Serves a listener. Its clients are given the addresses that the brokers advertise under the same name.
    pub fn listen(&self, name: String, listener: Listener) {
        let shared = Arc::clone(&self.shared);
        listener.spawn(&self.tasks, move |opened| {
            let (shared, name) = (Arc::clone(&shared), name.clone());
            async move {
                // The protocol has no way to tell a refused client why.
                let Ok(Connection { stream, peer, gate }) = opened else { return };
                connection::serve(stream, Session::new(shared, name, peer), gate.limits).await;
            }
        });
    }

    /// Takes no more requests, and lets the replies to those that were taken leave.
    pub async fn close(self) {
        self.tasks.close(FLUSH_TIME).await;
    }
}
