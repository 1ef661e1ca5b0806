//! Carries the replicas' reports to the controller, many in one call. Replicas repeat what has had no effect, so a call
//! that fails is simply dropped.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use skidway_model::control::{Report, ReportKind};
use skidway_model::{OrderId, PartitionId, metadata};
use skidway_proto::cluster::ReportRequest;
use tokio::sync::Notify;

use crate::node::Node;

const MAX_REPORTS_PER_CALL: usize = 5000;

/// Holds only the latest report on each subject, so it stays small while no controller is active.
#[derive(Default)]
pub struct ReportQueue {
    waiting: Mutex<BTreeMap<(PartitionId, Option<OrderId>), Report>>,
    added: Notify,
}

impl ReportQueue {
    pub fn extend(&self, reports: impl IntoIterator<Item = Report>) {
        for report in reports {
            let order = if let ReportKind::OrderDone(order) = report.kind { Some(order) } else { None };
            self.waiting.lock().insert((report.partition, order), report);
            self.added.notify_one();
        }
    }

    fn take(&self) -> Vec<Report> {
        std::mem::take(&mut *self.waiting.lock()).into_values().collect()
    }
}

pub async fn run(node: Arc<Node>) {
    loop {
        node.wiring.reports.added.notified().await;
        for reports in node.wiring.reports.take().chunks(MAX_REPORTS_PER_CALL) {
            let request =
                ReportRequest { sender: node.sender().ok(), reports: Bytes::from(metadata::encode(&reports)) };
            let sent = node.controller.call(Duration::from_secs(1), |mut controller| {
                let request = request.clone();
                async move { controller.report(request).await }
            });
            if let Err(error) = sent.await {
                tracing::debug!("the controller did not take the replicas' reports: {error}");
            }
        }
    }
}
