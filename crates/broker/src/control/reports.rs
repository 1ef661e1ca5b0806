//! Carries the replicas' reports to the controller, many in one call. Replicas repeat what has had no effect, so a call
//! that fails is simply dropped. Removals are the exception: they are gathered for a moment, and kept until delivered.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use skidway_model::control::{Report, ReportKind};
use skidway_model::retention::{Removal, Rule};
use skidway_model::{OrderId, PartitionId, Result, metadata};
use skidway_proto::cluster::ReportRequest;
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::metrics::Removals;
use crate::node::Node;

const MAX_REPORTS_PER_CALL: usize = 5000;
/// Each delivery of removals is a change to the metadata, so there is at most one in this time.
const REMOVALS_INTERVAL: Duration = Duration::from_secs(1);

/// Holds only one report on each subject, so it stays small while no controller is active.
#[derive(Default)]
pub struct ReportQueue {
    waiting: Mutex<BTreeMap<(PartitionId, Subject), Report>>,
    added: Notify,
    removals: Mutex<BTreeMap<(PartitionId, Rule), Report>>,
    removal_added: Notify,
    pub removed: Removals,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Standing,
    Manifest,
    Cleaning,
    Order(OrderId),
    RemoteOrder(OrderId),
}

impl ReportQueue {
    pub fn extend(&self, reports: impl IntoIterator<Item = Report>) {
        for report in reports {
            let subject = match report.kind {
                ReportKind::Removed(removal) => {
                    self.add_removal(report, removal);
                    continue;
                }
                ReportKind::OrderDone(order) | ReportKind::Erased { order, .. } => Subject::Order(order),
                ReportKind::RemoteOrderDone { order, .. } => Subject::RemoteOrder(order),
                ReportKind::Remote { .. } => Subject::Manifest,
                ReportKind::Cleaned { .. } => Subject::Cleaning,
                _ => Subject::Standing,
            };
            self.waiting.lock().insert((report.partition, subject), report);
            self.added.notify_one();
        }
    }

    fn add_removal(&self, report: Report, more: Removal) {
        self.removed.count(&more);
        let mut removals = self.removals.lock();
        let merge = |waiting: &mut Report| {
            if let ReportKind::Removed(sum) = &mut waiting.kind {
                (sum.from, sum.to) = (sum.from.min(more.from), sum.to.max(more.to));
                (sum.records, sum.bytes) = (sum.records + more.records, sum.bytes + more.bytes);
            }
        };
        removals.entry((report.partition, more.rule)).and_modify(merge).or_insert(report);
        self.removal_added.notify_one();
    }
}

pub async fn run(node: Arc<Node>) {
    let queue = &node.wiring.reports;
    loop {
        queue.added.notified().await;
        for reports in take(&queue.waiting).chunks(MAX_REPORTS_PER_CALL) {
            if let Err(error) = deliver(&node, reports).await {
                tracing::debug!("the controller did not take the replicas' reports: {error}");
            }
        }
    }
}

pub async fn run_removals(node: Arc<Node>) {
    let queue = &node.wiring.reports;
    loop {
        queue.removal_added.notified().await;
        for reports in take(&queue.removals).chunks(MAX_REPORTS_PER_CALL) {
            // The very same reports, so that the controller recognizes those that it has had.
            while deliver(&node, reports).await.is_err() {
                sleep(REMOVALS_INTERVAL).await;
            }
        }
        sleep(REMOVALS_INTERVAL).await;
    }
}

fn take<K>(waiting: &Mutex<BTreeMap<K, Report>>) -> Vec<Report> {
    std::mem::take(&mut *waiting.lock()).into_values().collect()
}

async fn deliver(node: &Node, reports: &[Report]) -> Result<()> {
    let request = ReportRequest { sender: node.sender().ok(), reports: Bytes::from(metadata::encode(&reports)) };
    let sent = node.controller.call(Duration::from_secs(1), |mut controller| {
        let request = request.clone();
        async move { controller.report(request).await }
    });
    sent.await.map(drop)
}
