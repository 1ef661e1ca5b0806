//! Whether the node is ready, for `/readyz` and for gRPC's health service.

mod service;

use std::sync::{Arc, OnceLock};

use skidway_access::Gate;
use tokio_util::sync::CancellationToken;

pub use self::service::health_service;
use super::parts::Parts;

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
}
