//! How a sender learns what became of a record: a share of its batch's outcome, and its place in that batch.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

use crate::Result;

/// Where a record was stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ack {
    /// Its partition.
    pub partition: u32,
    /// Its offset there.
    pub offset: u64,
}

/// What became of one batch: the offset of its first record, or why it has none.
#[derive(Debug)]
pub(super) struct Outcome {
    pub partition: u32,
    result: OnceLock<Result<u64>>,
    waiters: Mutex<Vec<Waker>>,
}

impl Outcome {
    pub fn new(partition: u32) -> Arc<Self> {
        Arc::new(Self { partition, result: OnceLock::new(), waiters: Mutex::default() })
    }

    pub fn settle(&self, result: Result<u64>) {
        self.result.get_or_init(|| result);
        let waiters = std::mem::take(&mut *self.waiters.lock());
        waiters.into_iter().for_each(Waker::wake);
    }
}

/// A future for what becomes of one record. Dropping it does not withdraw the record.
///
/// The deliveries of one partition complete in the order in which their records were sent.
#[derive(Debug)]
pub struct Delivery {
    outcome: Arc<Outcome>,
    index: u32,
    /// Its place among the outcome's waiters, once it has been polled.
    waiter: Option<u32>,
}

impl Delivery {
    #[inline]
    pub(super) fn new(outcome: Arc<Outcome>, index: u32) -> Self {
        Self { outcome, index, waiter: None }
    }

    /// The partition that the record is going to.
    #[inline]
    pub fn partition(&self) -> u32 {
        self.outcome.partition
    }

    /// The result, if there is one yet.
    #[inline]
    pub fn try_result(&self) -> Option<Result<Ack>> {
        let ack = |base_offset: u64| Ack { partition: self.partition(), offset: base_offset + u64::from(self.index) };
        self.outcome.result.get().map(|result| result.clone().map(ack))
    }

    /// Whether two records are in one batch. They then succeed or fail together, and the batch's records have
    /// consecutive offsets, so a caller can keep one delivery and a count for each batch.
    #[inline]
    pub fn same_batch(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.outcome, &other.outcome)
    }
}

impl Future for Delivery {
    type Output = Result<Ack>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        if let Some(result) = this.try_result() {
            return Poll::Ready(result);
        }
        let mut waiters = this.outcome.waiters.lock();
        // The result is set before the waiters are taken, so under the lock either it is here or they still are.
        if let Some(result) = this.try_result() {
            return Poll::Ready(result);
        }
        match this.waiter {
            Some(place) => waiters[place as usize].clone_from(context.waker()),
            None => {
                this.waiter = Some(waiters.len() as u32);
                waiters.push(context.waker().clone());
            }
        }
        Poll::Pending
    }
}
