//! One task for each partition for which this broker has a duty. It runs one tender after another, epoch by epoch, and
//! lets each finish its chore, so a partition never has two at work here.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use skidway_model::control::{Report, ReportKind};
use skidway_model::{Error, LeaderEpoch, Now, Offset, PartitionId, Result};
use skidway_storage::Frames;
use skidway_tier::{Chore, Duty, Host, Limits, Tender, View};
use tokio::sync::{Semaphore, SemaphorePermit, watch};
use tokio::time::{sleep, timeout};

use super::{THREADS, bucket, purging};
use crate::clock;
use crate::node::{Node, unblock};
use crate::partition::Partition;

/// How often an idle tender looks for a closed segment, or for a rule that has fallen due.
const TICK: Duration = Duration::from_millis(200);

/// For the chores of all partitions. An upload takes up to half, and no chore that uses the store less than 1 MiB.
const MEMORY_BYTES: usize = 32 << 20;

pub struct Posts {
    by_partition: Mutex<BTreeMap<PartitionId, Arc<Post>>>,
    memory: Semaphore,
}

impl Default for Posts {
    fn default() -> Self {
        Self { by_partition: Mutex::default(), memory: Semaphore::new(MEMORY_BYTES) }
    }
}

impl Posts {
    pub fn holds(&self, partition: PartitionId) -> bool {
        self.by_partition.lock().contains_key(&partition)
    }

    pub fn all(&self) -> Vec<Arc<Post>> {
        self.by_partition.lock().values().cloned().collect()
    }
}

pub struct Post {
    pub partition: Arc<Partition>,
    duty: watch::Sender<Option<Arc<Duty>>>,
    pub progress: Mutex<Progress>,
}

#[derive(Clone)]
pub struct Progress {
    /// When there last was nothing to upload.
    pub caught_up: Instant,
    pub trouble: Option<Error>,
}

impl Post {
    /// `None` unless the replica leads, in the epoch of its duty.
    pub fn view(&self) -> Option<View> {
        let duty = self.duty.borrow().clone()?;
        self.partition.view(|replica| {
            let leads = replica.is_leader() && replica.assignment().state.leader_epoch == duty.leader_epoch;
            leads.then(|| View::new(duty, replica.log()))
        })?
    }

    fn epoch(&self) -> Option<LeaderEpoch> {
        self.duty.borrow().as_ref().map(|duty| duty.leader_epoch)
    }

    fn note_progress(&self, tender: &Tender) {
        let is_behind = self.view().is_some_and(|view| view.local.backlog_bytes > 0);
        let (mut progress, topic, index) = (self.progress.lock(), &self.partition.topic, self.partition.id.index);
        match (&progress.trouble, tender.trouble()) {
            (None, Some(error)) => tracing::warn!(partition = %format_args!("{topic}/{index}"), "{error}"),
            (Some(_), None) => tracing::info!(partition = %format_args!("{topic}/{index}"), "tiering works again"),
            _ => {}
        }
        progress.trouble = tender.trouble().cloned();
        if !is_behind {
            progress.caught_up = Instant::now();
        }
    }
}

/// Hands out the duties. The replicas have been told of a version before it is seen here.
pub async fn assign(node: Arc<Node>) {
    let mut applied = node.applied.subscribe();
    while applied.changed().await.is_ok() {
        let metadata = Arc::clone(&applied.borrow_and_update());
        let mut duties = Duty::all(&metadata, node.id);
        let mut posts = node.tiering.posts.by_partition.lock();
        for (id, post) in posts.iter() {
            let duty = duties.remove(id).map(Arc::new);
            if *post.duty.borrow() != duty {
                post.duty.send_replace(duty);
            }
        }
        for (id, duty) in duties {
            let Some(partition) = node.partition(id) else { continue };
            let progress = Mutex::new(Progress { caught_up: Instant::now(), trouble: None });
            let post = Arc::new(Post { partition, duty: watch::Sender::new(Some(Arc::new(duty))), progress });
            posts.insert(id, Arc::clone(&post));
            THREADS.spawn(node.halt.clone().run_until_cancelled_owned(tend(Arc::clone(&node), post)));
        }
    }
}

async fn tend(node: Arc<Node>, post: Arc<Post>) {
    loop {
        let epoch = {
            let mut posts = node.tiering.posts.by_partition.lock();
            let Some(epoch) = post.epoch() else {
                node.spawn(purging::purge_if_deleted(Arc::clone(&node), post.partition.id));
                return drop(posts.remove(&post.partition.id));
            };
            epoch
        };
        Leader { node: Arc::clone(&node), post: Arc::clone(&post), epoch }.serve().await;
    }
}

/// This broker, as the leader of one partition in one epoch.
struct Leader {
    node: Arc<Node>,
    post: Arc<Post>,
    epoch: LeaderEpoch,
}

impl Leader {
    async fn serve(&self) {
        let mut tender = Tender::new(self.post.partition.id, self.epoch, Limits::default());
        let mut duty = self.post.duty.subscribe();
        while self.post.epoch() == Some(self.epoch) {
            let chore = tender.next_chore(self);
            self.post.note_progress(&tender);
            let Some(chore) = chore else {
                timeout(TICK, duty.changed()).await.ok();
                continue;
            };
            if let Some(_memory) = self.admit(&mut tender, chore).await
                && tender.perform(chore, self, &*bucket(&self.node)).await.is_err()
            {
                self.node.tiering.metrics.failed_chores.inc();
            }
            tokio::task::yield_now().await;
        }
        if let Err(error) = tender.resign(&*bucket(&self.node)).await {
            tracing::debug!("leaving some objects to the next leader's sweep: {error}");
        }
    }

    /// Waits for the memory that a chore needs, unless one that needs none comes up, or there is nothing more to do.
    async fn admit(&self, tender: &mut Tender, chore: Chore) -> Option<SemaphorePermit<'_>> {
        let view = self.view()?;
        let needed = tender.memory_bytes(chore, &view).min(MEMORY_BYTES) as u32;
        let overtaken = async {
            sleep(TICK).await;
            while tender.next_chore(self).is_some_and(|chore| tender.memory_bytes(chore, &view) > 0) {
                sleep(TICK).await;
            }
        };
        tokio::select! {
            permit = self.node.tiering.posts.memory.acquire_many(needed) => permit.ok(),
            () = overtaken => None,
        }
    }
}

impl Host for Leader {
    fn now(&self) -> Now {
        clock::now()
    }

    fn view(&self) -> Option<View> {
        self.post.view().filter(|view| view.duty.leader_epoch == self.epoch)
    }

    async fn read(&self, from: Offset, below: Offset, max_bytes: usize) -> Result<Frames> {
        let partition = &self.post.partition;
        let Some(load) = partition.view(|replica| replica.read_stored(from, below, max_bytes)).flatten() else {
            return Ok(Frames::default());
        };
        let loaded = unblock(move || load.run()).await;
        let frames = partition.with(|replica, now| replica.accept(loaded, now)).transpose()?;
        Ok(frames.flatten().unwrap_or_default())
    }

    fn report(&self, kind: ReportKind) {
        let partition_epoch = self.post.duty.borrow().as_ref().map(|duty| duty.partition_epoch).unwrap_or_default();
        self.node.wiring.reports.extend([Report { partition: self.post.partition.id, partition_epoch, kind }]);
    }
}
