//! What waits for the driver's next round.
//!
//! Requests queue, and are answered after the commit. Signs of life and death do not: only each broker's latest is
//! kept, so however slow a commit is, heartbeats are neither held up nor lost.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use skidway_model::metadata::Metadata;
use skidway_model::{BrokerEpoch, Error, ErrorCode, MetadataVersion, NodeId, Result};
use tokio::sync::{Notify, mpsc, oneshot, watch};

use skidway_decisions::{Decider, Draft, Heartbeat};

/// How many requests may queue, and so the most that one round takes.
pub(crate) const CAPACITY: usize = 256;

/// How long a user's change waits for brokers that are slow to apply it.
const APPLY_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct Inbox {
    requests: mpsc::Sender<Box<dyn Request>>,
    signs: Mutex<Signs>,
    urgent: Notify,
    /// What each broker's latest heartbeat said it has applied.
    applied: watch::Sender<BTreeMap<NodeId, MetadataVersion>>,
}

#[derive(Default)]
pub(crate) struct Signs {
    pub heartbeats: BTreeMap<NodeId, Heartbeat>,
    pub dead: Vec<(NodeId, BrokerEpoch)>,
}

pub(crate) trait Request: Send {
    /// It is called again if the draft is not committed.
    fn decide(&mut self, decider: &mut Decider, draft: &mut Draft);

    /// Answers with the last decision and the version that includes it, or with the reason why there is none.
    fn answer(self: Box<Self>, committed: Result<MetadataVersion>);

    /// Whether the caller has gone. It may be a dead process, whose registration must not replace its successor's.
    fn is_abandoned(&self) -> bool;
}

impl Inbox {
    pub fn new() -> (Self, mpsc::Receiver<Box<dyn Request>>) {
        let (requests, receiver) = mpsc::channel(CAPACITY);
        (Self { requests, signs: Mutex::default(), urgent: Notify::new(), applied: watch::Sender::default() }, receiver)
    }

    /// Has the driver make a decision, and returns it once it is committed, with a version that includes it.
    pub async fn submit<T: Send + 'static>(
        &self,
        decide: impl FnMut(&mut Decider, &mut Draft) -> Result<T> + Send + 'static,
    ) -> Result<(T, MetadataVersion)> {
        let stopped = || Error::new(ErrorCode::NoController, "the controller has stopped");
        let (reply, answer) = oneshot::channel();
        let request = Box::new(Pending { decide, decision: Err(stopped()), reply });
        self.requests.send(request).await.map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped().with_unknown_outcome())?
    }

    /// One that changes nothing waits for the next tick.
    pub fn post_heartbeat(&self, heartbeat: Heartbeat, is_active: bool) {
        let Heartbeat { node, applied, stopping, .. } = heartbeat;
        self.signs.lock().heartbeats.insert(node, heartbeat);
        self.applied.send_if_modified(|all| all.insert(node, applied) != Some(applied));
        if stopping || !is_active {
            self.urgent.notify_one();
        }
    }

    pub fn post_death(&self, node: NodeId, epoch: BrokerEpoch) {
        self.signs.lock().dead.push((node, epoch));
        self.urgent.notify_one();
    }

    pub fn take_signs(&self) -> Signs {
        std::mem::take(&mut self.signs.lock())
    }

    /// Resolves when a sign should not wait for the next tick.
    pub async fn urgency(&self) {
        self.urgent.notified().await;
    }

    /// Returns once the active brokers have applied `version`, or have had their time.
    pub async fn await_applied(&self, metadata: &Metadata, version: MetadataVersion) {
        let mut applied = self.applied.subscribe();
        let everywhere = applied.wait_for(|applied| {
            let mut active = metadata.brokers.keys().filter(|node| metadata.is_active(**node));
            active.all(|node| applied.get(node).is_some_and(|applied| *applied >= version))
        });
        if tokio::time::timeout(APPLY_WAIT, everywhere).await.is_err() {
            tracing::debug!(%version, "not every active broker has applied a user's change yet");
        }
    }
}

struct Pending<T, F> {
    decide: F,
    decision: Result<T>,
    reply: oneshot::Sender<Result<(T, MetadataVersion)>>,
}

impl<T: Send, F: FnMut(&mut Decider, &mut Draft) -> Result<T> + Send> Request for Pending<T, F> {
    fn decide(&mut self, decider: &mut Decider, draft: &mut Draft) {
        self.decision = (self.decide)(decider, draft);
    }

    fn answer(self: Box<Self>, committed: Result<MetadataVersion>) {
        let Self { decision, reply, .. } = *self;
        // Even a refusal needs the commit, since it may rest on an earlier decision of the same draft.
        let _ = reply.send(committed.and_then(|version| Ok((decision?, version))));
    }

    fn is_abandoned(&self) -> bool {
        self.reply.is_closed()
    }
}
