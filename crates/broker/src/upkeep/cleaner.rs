//! Runs the replicas' chores: compaction, erasures, and splitting segments for the ceiling.
//!
//! Each tick says what is due. Compaction has `log.cleaner.threads` workers, which share one rate so that producers keep
//! the disk. Erasures and splits have promises to keep, so each has a worker of its own, and no throttle.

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

const STEP_BYTES: u64 = 1 << 20;
/// Under a low rate steps get smaller rather than rarer, since a chore gives way only between them.
const STEPS_PER_SECOND: u64 = 10;

pub type Due = (Arc<Partition>, Need);

pub struct Cleaner {
    lanes: [Lane<Arc<Partition>>; 3],
    throttle: Throttle,
}

/// The logs that wait for one kind of chore.
struct Lane<T> {
    kind: ChoreKind,
    /// The last goes first.
    due: Mutex<Vec<T>>,
    added: Notify,
}

impl<T: Clone> Lane<T> {
    fn new(kind: ChoreKind) -> Self {
        Self { kind, due: Mutex::default(), added: Notify::new() }
    }

    /// Replaces the queue by its part of what is due now: the overdue first, and then the dirtiest.
    fn offer(&self, due: &[(T, Need)]) {
        let mut own: Vec<_> = due.iter().filter(|(_, need)| need.kind == self.kind).collect();
        own.sort_by(|(_, a), (_, b)| a.overdue.cmp(&b.overdue).then(a.dirty_ratio.total_cmp(&b.dirty_ratio)));
        *self.due.lock() = own.into_iter().map(|(log, _)| log.clone()).collect();
        if !due.is_empty() {
            self.added.notify_waiters();
        }
    }

    async fn next(&self) -> T {
        loop {
            let added = self.added.notified();
            if let Some(log) = self.due.lock().pop() {
                return log;
            }
            added.await;
        }
    }
}

/// When the bytes that compaction has moved so far are paid for.
struct Throttle(Mutex<Instant>);

impl Throttle {
    /// When the next step may begin. The time that this one took counts, but idle time is not saved up for a burst.
    fn pay(&self, bytes: u64, rate: u64, now: Instant) -> Instant {
        let mut paid_until = self.0.lock();
        *paid_until = (*paid_until + Duration::from_secs_f64(bytes as f64 / rate as f64)).max(now);
        *paid_until
    }
}

impl Cleaner {
    pub fn start(node: &Arc<Node>) -> Arc<Self> {
        let lanes = [ChoreKind::Split, ChoreKind::Erase, ChoreKind::Compact].map(Lane::new);
        let cleaner = Arc::new(Self { lanes, throttle: Throttle(Mutex::new(Instant::now())) });
        for (lane, workers) in [1, 1, node.config.settings.cleaner_threads].into_iter().enumerate() {
            (0..workers).for_each(|_| node.spawn(Arc::clone(&cleaner).work(Arc::clone(node), lane)));
        }
        cleaner
    }

    pub fn offer(&self, due: &[Due]) {
        self.lanes.iter().for_each(|lane| lane.offer(due));
    }

    async fn work(self: Arc<Self>, node: Arc<Node>, lane: usize) {
        let lane = &self.lanes[lane];
        loop {
            self.tend(&node, &lane.next().await, lane.kind).await;
        }
    }

    /// Does the chore that the partition needs by now, if it is still of that kind.
    async fn tend(&self, node: &Node, partition: &Arc<Partition>, kind: ChoreKind) -> Option<()> {
        let _turn = partition.chore_turn.try_lock().ok()?;
        let need = partition.with(|replica, now| replica.need(now))?.filter(|need| need.kind == kind)?;
        let (settings, usage, metrics) =
            (&node.config.settings, &node.wiring.usage, node.wiring.metrics.chores_of(kind));
        let lack_of_room = |what: String| {
            let cause = format!("the disk of broker {} has no room for {what}", node.id);
            partition.with(|replica, now| replica.fail_chore(kind, cause, now))
        };
        let Some(_space) = usage.reserve(need.reserve_bytes) else {
            metrics.failures.inc();
            return lack_of_room(format!("{} bytes of new segments", need.reserve_bytes));
        };
        space::measure(node).await;
        let memory_bytes = settings.cleaner_memory_bytes / settings.cleaner_threads;
        let mut chore = partition.with(|replica, now| {
            replica.need(now).filter(|need| need.kind == kind)?;
            replica.begin_chore(now, memory_bytes)
        })??;
        let rate = settings.cleaner_bytes_per_second.filter(|_| kind == ChoreKind::Compact);
        let share = |rate: u64| rate / STEPS_PER_SECOND / settings.cleaner_threads as u64;
        let step_bytes = rate.map_or(STEP_BYTES, share).min(STEP_BYTES) as usize;
        let outcome = loop {
            let moved;
            (chore, moved) = unblock(move || step(chore, step_bytes)).await;
            metrics.io_bytes.inc_by(moved);
            if let Some(rate) = rate {
                sleep_until(self.throttle.pay(moved, rate, Instant::now())).await;
            }
            if chore.is_spilling() && !usage.covers_reservations() {
                lack_of_room("the keys that do not fit log.cleaner.dedupe.buffer.size".to_owned());
                break None;
            }
            match partition.continue_chore(&mut chore).await {
                Turn::Step | Turn::Wait => {}
                Turn::Done(tally) => break Some(tally),
                Turn::Dropped => break None,
            }
        };
        match outcome {
            Some(tally) => metrics.count(tally),
            None => {
                let has_failed = partition.view(|replica| replica.chore_failure().is_some());
                metrics.failures.inc_by(has_failed.unwrap_or_default().into());
            }
        }
        unblock(move || chore.discard()).await;
        partition.with(|replica, now| replica.end_chore(now))
    }
}

fn step(mut chore: Chore, max_bytes: usize) -> (Chore, u64) {
    let moved = chore.step(max_bytes);
    (chore, moved)
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn the_dirtiest_log_goes_first_but_an_overdue_one_before_it() {
        let need = |kind, overdue, dirty_ratio| Need { kind, overdue, dirty_ratio, reserve_bytes: 0 };
        let lane = Lane::new(ChoreKind::Compact);
        lane.offer(&[
            ("dirty", need(ChoreKind::Compact, false, 0.6)),
            ("overdue", need(ChoreKind::Compact, true, 0.1)),
            ("erasure", need(ChoreKind::Erase, true, 0.0)),
            ("dirtiest", need(ChoreKind::Compact, false, 0.9)),
        ]);
        let order: Vec<_> = std::iter::from_fn(|| lane.next().now_or_never()).collect();
        assert_eq!(order, ["overdue", "dirtiest", "dirty"]);
    }

    #[test]
    fn workers_share_one_rate_and_save_nothing_up_while_idle() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let throttle = Throttle(Mutex::new(start));
        assert_eq!([throttle.pay(200, 100, start), throttle.pay(100, 100, start)], [at(2), at(3)]);
        assert_eq!([throttle.pay(100, 100, at(60)), throttle.pay(100, 100, at(60))], [at(60), at(61)]);
    }
}
