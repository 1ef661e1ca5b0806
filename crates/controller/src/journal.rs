//! Says in the log what a committed change did, and counts it for the metrics.

use std::collections::BTreeMap;

use skidway_model::PartitionId;
use skidway_model::metadata::{
    AuditEdit, AuditEntry, BrokerState, Change, Event, Metadata, OrderKind, PartitionState, Record,
};
use tracing::{debug, info, warn};

#[derive(Default)]
pub(crate) struct Tally {
    pub fencings: u64,
    pub leader_changes: u64,
    pub unclean_elections: u64,
    pub isr_changes: u64,
    leaders_lost: u64,
}

pub(crate) fn write(before: &Metadata, change: &Change) -> Tally {
    let mut tally = Tally::default();
    // Only a partition's last state in a change is ever in force.
    let mut partitions = BTreeMap::new();
    for record in &change.records {
        match record {
            Record::Partition { partition, state } => drop(partitions.insert(*partition, state)),
            Record::BrokerState { node, state: BrokerState::Fenced } => {
                tally.fencings += 1;
                warn!(broker = %node, "fenced a broker that is dead or silent");
            }
            other => describe(before, other),
        }
    }
    for (id, state) in partitions {
        tally.compare(before, id, state);
    }
    let Tally { leader_changes, isr_changes, leaders_lost, .. } = tally;
    if leader_changes + isr_changes > 0 {
        info!(version = %change.version, leader_changes, isr_changes, "partitions changed");
    }
    if leaders_lost > 0 {
        warn!(partitions = leaders_lost, "partitions are left without a leader; see `skidway cluster health`");
    }
    tally
}

impl Tally {
    fn compare(&mut self, before: &Metadata, id: PartitionId, new: &PartitionState) {
        let (Some(topic), Some(old)) = (before.topics.get(&id.topic), before.partition(id)) else { return };
        debug!(topic = topic.name, partition = id.index, state = ?new, "a partition changed");
        self.leader_changes += u64::from(new.leader_epoch != old.leader_epoch);
        self.isr_changes += u64::from(new.isr != old.isr);
        self.leaders_lost += u64::from(old.leader.is_some() && new.leader.is_none());
        if new.unclean_epoch != old.unclean_epoch {
            self.unclean_elections += 1;
            let leader = new.leader.map(|leader| leader.0);
            warn!(topic = topic.name, partition = id.index, leader, "elected a leader that may lack committed records");
        }
    }
}

fn describe(before: &Metadata, record: &Record) {
    let name = |topic| before.topics.get(topic).map(|topic| topic.name.as_str());
    match record {
        Record::Broker(broker) => {
            info!(broker = %broker.id, epoch = %broker.epoch, address = broker.client_address, "a broker registered");
        }
        Record::BrokerState { node, state: BrokerState::Active } => info!(broker = %node, "a broker is up"),
        Record::BrokerState { node, state: BrokerState::Stopping } => info!(broker = %node, "a broker is stopping"),
        Record::BrokerRemoved { node } => info!(broker = %node, "removed a decommissioned broker"),
        Record::TopicCreated(topic) => {
            info!(topic = topic.name, partitions = topic.partitions.len(), "created a topic");
        }
        Record::TopicSettings { topic, settings } => info!(topic = name(topic), ?settings, "altered a topic"),
        Record::PartitionsAdded { topic, partitions } => {
            info!(topic = name(topic), added = partitions.len(), "added partitions");
        }
        Record::TopicDeleted { topic } => info!(topic = name(topic), "deleted a topic"),
        Record::ControllerChange(Some(change)) => info!(?change, "the controllers are to change"),
        Record::Format(level) => info!(%level, "finalized a format level"),
        Record::Configured(settings) => info!(?settings, "the controllers agree on a new configuration"),
        Record::Overrides(settings) => info!(?settings, "the cluster's settings changed"),
        Record::LoginsRequired(true) => info!("logins are on"),
        Record::LoginsRequired(false) => warn!("logins are off: anybody who reaches a broker may do anything"),
        Record::Audit(AuditEdit::Entry(AuditEntry { event: Event::UserChanged { user, action, .. }, .. })) => {
            info!(user, ?action, "a user changed");
        }
        Record::Order(order) => {
            if let OrderKind::Trim { before } = order.kind {
                info!(topic = name(&order.partition.topic), partition = order.partition.index, %before, "ordered a trim");
            }
        }
        Record::Audit(AuditEdit::Entry(entry)) if entry.receipts().is_some() => {
            info!(topic = entry.topic.as_ref().map(|topic| &topic.name), erasure = entry.number, "ordered an erasure");
        }
        _ => {}
    }
}
