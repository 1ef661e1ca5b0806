//! Which partitions have something for which peer, so that a stream never looks at the idle ones.

use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use parking_lot::{Mutex, RwLock};
use skidway_model::{NodeId, PartitionId};
use tokio::sync::Notify;

/// A queue that holds each partition once. Serving it in order gives every partition its turn.
#[derive(Default)]
pub struct ReadyQueue {
    entries: Mutex<(VecDeque<PartitionId>, HashSet<PartitionId>)>,
    added: Notify,
}

impl ReadyQueue {
    pub fn push(&self, id: PartitionId) {
        let (order, members) = &mut *self.entries.lock();
        if members.insert(id) {
            order.push_back(id);
            self.added.notify_one();
        }
    }

    pub fn pop(&self) -> Option<PartitionId> {
        let (order, members) = &mut *self.entries.lock();
        let id = order.pop_front()?;
        members.remove(&id);
        Some(id)
    }

    /// Returns when the queue is not empty. Only one task may wait.
    pub async fn wait(&self) {
        while self.entries.lock().0.is_empty() {
            self.added.notified().await;
        }
    }
}

#[derive(Default)]
pub struct ReadyQueues(RwLock<HashMap<NodeId, Arc<ReadyQueue>>>);

impl ReadyQueues {
    pub fn of(&self, peer: NodeId) -> Arc<ReadyQueue> {
        let known = self.0.read().get(&peer).cloned();
        known.unwrap_or_else(|| Arc::clone(self.0.write().entry(peer).or_default()))
    }
}
