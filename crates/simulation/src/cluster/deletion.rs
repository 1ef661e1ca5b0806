//! Deleting the logs of replicas that have moved away, as the broker's task for that does.

use skidway_model::control::{Report, ReportKind};
use skidway_model::{NodeId, OrderId, PartitionEpoch, PartitionId};
use skidway_storage::remove_log;

use super::process::dir_of;
use super::{Answer, CONTROLLER, Cluster, Job, Message};
use crate::counters::Counter;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Deletion {
    Begun,
    Done,
}

impl Cluster {
    /// Takes the replicas that are ordered deleted out of service, each once its disk work is over, and deletes them.
    pub(super) fn begin_deletions(&mut self, node: NodeId) {
        for (order, id) in self.deletion_orders(node) {
            let Some(process) = self.process(node).filter(|process| !process.deletions.contains_key(&order)) else {
                continue;
            };
            if let Some(slot) = process.slots.get_mut(&id).filter(|slot| slot.on_disk) {
                slot.is_retiring = true;
                continue;
            }
            process.deletions.insert(order, Deletion::Begun);
            process.unclaimed.forget(id);
            if let Some(mut slot) = process.slots.remove(&id) {
                for ack in slot.replica.into_log().1 {
                    let attempt = slot.waiting.remove(&ack.ticket).expect("a write is answered once");
                    self.answers.push(Answer::Write(attempt, ack.result));
                }
            }
            self.submit(node, id, Job::Delete(order));
        }
    }

    pub(super) fn delete(&mut self, node: NodeId, id: PartitionId, order: OrderId) {
        let removed = remove_log(&self.machine(node).disk, &dir_of(id));
        self.died_on_disk(node);
        let Some(process) = self.process(node) else { return };
        if removed.is_err() {
            // The next tick tries again.
            process.deletions.remove(&order);
            return;
        }
        process.deletions.insert(order, Deletion::Done);
        self.counters.count(Counter::LogDropped);
        self.report_deletions(node);
    }

    /// Confirms what is deleted, and asks for orders for the logs that should be.
    pub(super) fn report_deletions(&mut self, node: NodeId) {
        let orders = self.deletion_orders(node);
        let Some(process) = self.process(node).filter(|process| process.is_serving()) else { return };
        let done = orders.into_iter().filter(|(order, _)| process.deletions.get(order) == Some(&Deletion::Done));
        let strays = process.unclaimed.ids().filter(|id| process.received.disowns(*id, node));
        let kinds =
            done.map(|(order, id)| (id, ReportKind::OrderDone(order))).chain(strays.map(|id| (id, ReportKind::Stray)));
        let report = |(partition, kind)| Report { partition, partition_epoch: PartitionEpoch::default(), kind };
        let reports: Vec<_> = kinds.map(report).collect();
        let (pid, Some((epoch, _))) = (process.pid, process.membership) else { return };
        self.counters.count_if(Counter::Stray, reports.iter().any(|report| report.kind == ReportKind::Stray));
        if !reports.is_empty() {
            self.send(node, CONTROLLER, pid, Message::Reports(epoch, reports));
        }
    }

    fn deletion_orders(&mut self, node: NodeId) -> Vec<(OrderId, PartitionId)> {
        let Some(process) = self.process(node).filter(|process| process.is_serving()) else { return Vec::new() };
        let orders = process.received.orders.values();
        let orders = orders.filter(|order| order.kind.deletes_log() && order.pending.contains(&node));
        orders.map(|order| (order.id, order.partition)).collect()
    }
}
