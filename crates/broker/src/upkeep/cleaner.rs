//! Runs the replicas' chores: compaction, erasures, and splitting segments for the ceiling.
//!
//! Each tick says what is due. Compaction has `log.cleaner.threads` workers, which share one rate so that producers keep
//! the disk. Erasures and splits have promises to keep, so they have workers of their own, and no throttle.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use skidway_replica::Turn;
use skidway_storage::{Chore, ChoreKind, Need};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::space;
use crate::node::{Node, unblock};
use crate::partition::Partition;

const URGENT_WORKERS: usize = 2;
const STEP_BYTES: usize = 1 << 20;

pub type Due = (Arc<Partition>, Need);

pub struct Cleaner {
    urgent: Lane,
    compactions: Lane,
    /// When the bytes that compaction has moved so far are paid for.
    paid_until: Mutex<Instant>,
}

#[derive(Default)]
struct Lane {
    /// The last goes first.
    due: Mutex<Vec<Due>>,
    added: Notify,
}

impl Lane {
    fn replace(&self, due: Vec<Due>) {
        *self.due.lock() = due;
        self.added.notify_waiters();
    }

    async fn next(&self) -> Arc<Partition> {
        loop {
            let added = self.added.notified();
            if let Some((partition, _)) = self.due.lock().pop() {
                return partition;
            }
            added.await;
        }
    }
}

impl Cleaner {
    pub fn start(node: &Arc<Node>) -> Arc<Self> {
        let paid_until = Mutex::new(Instant::now());
        let cleaner = Arc::new(Self { urgent: Lane::default(), compactions: Lane::default(), paid_until });
        for number in 0..URGENT_WORKERS + node.config.settings.cleaner_threads {
            node.spawn(Arc::clone(&cleaner).work(Arc::clone(node), number < URGENT_WORKERS));
        }
        cleaner
    }

    /// Replaces the queues by what is due now.
    pub fn offer(&self, due: Vec<Due>) {
        let (mut compactions, mut urgent): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|(_, need)| need.kind == ChoreKind::Compact);
        compactions.sort_by(|(_, a), (_, b)| a.overdue.cmp(&b.overdue).then(a.dirty_ratio.total_cmp(&b.dirty_ratio)));
        // A split has a deadline, and is short.
        urgent.sort_by_key(|(_, need)| need.kind == ChoreKind::Split);
        self.compactions.replace(compactions);
        self.urgent.replace(urgent);
    }

    async fn work(self: Arc<Self>, node: Arc<Node>, is_urgent: bool) {
        loop {
            let partition = if is_urgent { &self.urgent } else { &self.compactions }.next().await;
            self.tend(&node, &partition, is_urgent).await;
        }
    }

    /// Does the chore that the partition needs by now, if it is one for this kind of worker.
    async fn tend(&self, node: &Node, partition: &Arc<Partition>, is_urgent: bool) -> Option<()> {
        let _turn = partition.chore_turn.try_lock().ok()?;
        let is_mine = |need: &Need| (need.kind != ChoreKind::Compact) == is_urgent;
        let need = partition.with(|replica, now| replica.need(now))?.filter(is_mine)?;
        let metrics = node.wiring.metrics.chores_of(need.kind);
        let Some(_space) = node.wiring.usage.reserve(need.reserve_bytes) else {
            let cause = format!("it needs {} free bytes on the disk of broker {}", need.reserve_bytes, node.id);
            metrics.failures.inc();
            return partition.with(|replica, now| replica.fail_chore(cause, now));
        };
        space::measure(node).await;
        let settings = &node.config.settings;
        let memory_bytes = settings.cleaner_memory_bytes / settings.cleaner_threads;
        let mut chore = partition.with(|replica, now| {
            replica.need(now).filter(|due| due.kind == need.kind)?;
            replica.begin_chore(now, memory_bytes)
        })??;
        loop {
            let moved;
            (chore, moved) = unblock(move || step(chore)).await;
            metrics.io_bytes.inc_by(moved);
            if let Some(rate) = settings.cleaner_bytes_per_second.filter(|_| !is_urgent) {
                sleep_until(self.pay(moved, rate)).await;
            }
            match partition.continue_chore(&mut chore).await {
                Turn::Step | Turn::Wait => continue,
                Turn::Done(tally) => metrics.count(tally),
                Turn::Dropped => {
                    let has_failed = partition.view(|replica| replica.chore_failure().is_some());
                    metrics.failures.inc_by(has_failed.unwrap_or_default().into());
                }
            }
            unblock(move || chore.discard()).await;
            return partition.with(|replica, now| replica.end_chore(now));
        }
    }

    /// When the next step may begin. The time that this one took counts, but idle time is not saved up for a burst.
    fn pay(&self, bytes: u64, rate: u64) -> Instant {
        let price = Duration::from_secs_f64(bytes as f64 / rate as f64);
        let (mut paid_until, now) = (self.paid_until.lock(), Instant::now());
        *paid_until = (*paid_until + price).max(now);
        *paid_until
    }
}

fn step(mut chore: Chore) -> (Chore, u64) {
    let moved = chore.step(STEP_BYTES);
    (chore, moved)
}
