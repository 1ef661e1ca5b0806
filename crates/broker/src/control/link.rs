//! Calls to whichever controller the session has found to be active.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use skidway_model::{Error, ErrorCode, NodeId, Result};
use skidway_proto::cluster::control_service_client::ControlServiceClient;
use skidway_proto::from_status;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tonic::transport::Channel;

pub type Client = ControlServiceClient<Channel>;

/// How long a controller may take over a call that it has received.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct ControllerLink {
    active: watch::Sender<Option<Client>>,
    /// When the last active controller was lost.
    lost_at: Mutex<Option<Instant>>,
    /// Why the latest attempt on each controller failed.
    troubles: Mutex<BTreeMap<NodeId, String>>,
}

impl ControllerLink {
    pub(super) fn set_active(&self, client: Option<Client>) {
        self.troubles.lock().clear();
        *self.lost_at.lock() = client.is_none().then(Instant::now);
        self.active.send_replace(client);
    }

    pub(super) fn note_trouble(&self, controller: NodeId, cause: String) {
        self.troubles.lock().insert(controller, cause);
    }

    /// What keeps the broker from a controller.
    pub fn trouble(&self) -> String {
        let troubles = self.troubles.lock();
        if troubles.is_empty() {
            return "it is waiting for a controller to answer".to_owned();
        }
        troubles.values().cloned().collect::<Vec<_>>().join("; ")
    }

    /// Makes a call, unless no controller has been active for `patience`. It is made again only after a refusal.
    pub async fn call<T, F>(&self, patience: Duration, call: impl Fn(Client) -> F) -> Result<T>
    where
        F: Future<Output = std::result::Result<tonic::Response<T>, tonic::Status>>,
    {
        let deadline = self.lost_at.lock().unwrap_or_else(Instant::now) + patience;
        let mut active = self.active.subscribe();
        loop {
            let found = timeout_at(deadline, active.wait_for(Option::is_some)).await;
            let Some(client) = found.ok().and_then(|client| client.ok()?.clone()) else {
                let message = format!(
                    "no controller is active, so nothing was changed; a majority of them must be up\n  {}",
                    self.trouble()
                );
                return Err(Error::new(ErrorCode::NoController, message));
            };
            let answer = tokio::select! {
                answer = timeout(CALL_TIMEOUT, call(client)) => answer.ok(),
                _ = active.changed() => None,
            };
            let error = match answer {
                Some(Ok(response)) => return Ok(response.into_inner()),
                Some(Err(status)) => from_status(&status),
                None => Error::new(ErrorCode::Unavailable, "it did not answer").with_unknown_outcome(),
            };
            if error.outcome_unknown && error.code == ErrorCode::Unavailable {
                let message = format!("the controller was lost, and may have made the change: {}", error.message);
                return Err(Error::new(ErrorCode::NoController, message).with_unknown_outcome());
            }
            if error.code != ErrorCode::NoController || error.outcome_unknown || Instant::now() >= deadline {
                return Err(error);
            }
            sleep(RETRY_PAUSE).await;
        }
    }
}
