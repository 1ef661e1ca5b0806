//! The one task that decides: in rounds, each of which commits all that arrived during the one before.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use skidway_model::metadata::{Change, Metadata};
use skidway_model::{Error, ErrorCode, MetadataVersion, Moment, Now, Result, Timestamp};
use skidway_quorum::Role;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep};

use crate::inbox::{CAPACITY, Request, Signs};
use crate::node::Node;
use crate::{journal, probe};
use skidway_decisions::{Decider, TICK};

/// How often a round is decided before it is given up. Only the quorum's own rare changes can come in between.
const ATTEMPTS: usize = 5;

type Requests = mpsc::Receiver<Box<dyn Request>>;

pub(crate) async fn run(node: Arc<Node>, mut requests: Requests) {
    let mut role = node.quorum.role();
    loop {
        if matches!(*role.borrow_and_update(), Role::Active { .. }) {
            Driver::take_over(&node).serve(&mut role, &mut requests).await;
            // They would say nothing about the time when this controller is next active.
            node.inbox.take_signs();
            continue;
        }
        tokio::select! {
            biased;
            Ok(()) = role.changed() => {}
            Some(request) = requests.recv() => request.answer(Err(node.not_active())),
            else => return,
        }
    }
}

/// One spell as the active controller.
struct Driver<'a> {
    node: &'a Node,
    decider: Decider,
    started: Instant,
}

impl<'a> Driver<'a> {
    fn take_over(node: &'a Arc<Node>) -> Self {
        let metadata = node.metadata();
        // A broker that died along with the last controller has no stream here that could break.
        for broker in metadata.brokers.values() {
            probe::start(node, broker.id, broker.epoch);
        }
        Self { node, decider: Decider::new(&metadata, Moment::default()), started: Instant::now() }
    }

    /// Runs rounds until the role changes.
    async fn serve(mut self, role: &mut watch::Receiver<Role>, requests: &mut Requests) {
        let mut batch = Vec::new();
        loop {
            let signs = self.node.inbox.take_signs();
            let committed = self.round(&signs, &mut batch).await;
            if let Err(error) = &committed {
                tracing::warn!("a change to the metadata was not committed: {error}");
            }
            for request in batch.drain(..) {
                request.answer(committed.clone());
            }
            tokio::select! {
                biased;
                _ = role.changed() => return,
                _ = requests.recv_many(&mut batch, CAPACITY) => {}
                () = self.node.inbox.urgency() => {}
                () = sleep(TICK) => {}
            }
        }
    }

    /// Decides and commits, and returns a version that includes the decisions.
    async fn round(&mut self, signs: &Signs, batch: &mut Vec<Box<dyn Request>>) -> Result<MetadataVersion> {
        for _ in 0..ATTEMPTS {
            batch.retain(|request| !request.is_abandoned());
            let before = self.node.metadata();
            let Some(change) = self.decide(before.clone(), signs, batch) else { return Ok(before.version) };
            let began = Instant::now();
            if self.node.quorum.commit(change.clone()).await? {
                let tally = journal::write(&before, &change);
                self.node.metrics.count(&tally, began.elapsed());
                return Ok(change.version);
            }
        }
        Err(Error::new(ErrorCode::NoController, "other changes to the metadata kept coming first; try again"))
    }

    fn decide(&mut self, metadata: Arc<Metadata>, signs: &Signs, batch: &mut [Box<dyn Request>]) -> Option<Change> {
        let Self { node, decider, started } = self;
        let wall = Timestamp::default().plus(UNIX_EPOCH.elapsed().unwrap_or_default());
        let mut draft = decider.draft(metadata, Now { moment: Moment::default().plus(started.elapsed()), wall });
        if node.is_unreported(draft.metadata())
            && let Err(error) = decider.configuration(&mut draft, node.id, &node.profile)
        {
            tracing::debug!("this controller's configuration was not recorded: {error}");
        }
        // A death comes after the heartbeats, which the process may have sent just before it.
        for heartbeat in signs.heartbeats.values() {
            if let Err(error) = decider.heartbeat(&mut draft, *heartbeat) {
                tracing::debug!("a heartbeat was overtaken: {error}");
            }
        }
        decider.found_dead(&mut draft, &signs.dead);
        for request in batch {
            request.decide(decider, &mut draft);
        }
        decider.tick(&mut draft);
        draft.finish()
    }
}
