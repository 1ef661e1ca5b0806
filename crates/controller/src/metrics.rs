//! The controller's metrics. Counters count what this process decided; gauges are read from its metadata when scraped.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use skidway_model::metadata::{BrokerState, Metadata, MoveStage};
use skidway_quorum::{Quorum, Role};
use tokio::sync::watch;

use crate::journal::Tally;

pub(crate) struct Metrics {
    fencings: Counter,
    leader_changes: Counter,
    unclean_elections: Counter,
    isr_changes: Counter,
    commit_seconds: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            fencings: Counter::default(),
            leader_changes: Counter::default(),
            unclean_elections: Counter::default(),
            isr_changes: Counter::default(),
            commit_seconds: Histogram::new(exponential_buckets(0.001, 2.0, 13)),
        }
    }
}

impl Metrics {
    pub fn count(&self, tally: &Tally, commit: Duration) {
        self.fencings.inc_by(tally.fencings);
        self.leader_changes.inc_by(tally.leader_changes);
        self.unclean_elections.inc_by(tally.unclean_elections);
        self.isr_changes.inc_by(tally.isr_changes);
        self.commit_seconds.observe(commit.as_secs_f64());
    }

    pub fn register(&self, registry: &mut Registry, quorum: &Quorum) {
        for (name, help, counter) in [
            ("skidway_controller_fencings", "Brokers fenced as dead or silent", &self.fencings),
            ("skidway_controller_leader_changes", "Changes of a partition's leader", &self.leader_changes),
            ("skidway_controller_unclean_elections", "Elections that may have lost records", &self.unclean_elections),
            ("skidway_controller_isr_changes", "Changes of a partition's ISR", &self.isr_changes),
        ] {
            registry.register(name, help, counter.clone());
        }
        let help = "How long the quorum took to commit a change";
        registry.register("skidway_controller_commit_duration_seconds", help, self.commit_seconds.clone());
        registry.register_collector(Box::new(Gauges { metadata: quorum.metadata(), role: quorum.role() }));
    }
}

#[derive(Debug)]
struct Gauges {
    metadata: watch::Receiver<Arc<Metadata>>,
    role: watch::Receiver<Role>,
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let metadata = self.metadata.borrow().clone();
        let active = usize::from(matches!(*self.role.borrow(), Role::Active { .. }));
        let version = metadata.version.0 as usize;
        let offline = metadata.partitions().filter(|(_, state)| state.leader.is_none()).count();
        let audit_entries = metadata.audit.lists().iter().map(|list| list.len()).sum();
        for (name, help, value) in [
            ("skidway_controller_active", "1 on the active controller, and 0 on a standby.", active),
            ("skidway_controller_metadata_version", "The version of the metadata that it has applied.", version),
            ("skidway_controller_topics", "Topics in the cluster.", metadata.topics.len()),
            ("skidway_controller_partitions", "Partitions in the cluster.", metadata.partitions().count()),
            ("skidway_controller_offline_partitions", "Partitions without a leader.", offline),
            ("skidway_controller_leaving_brokers", "Brokers being decommissioned.", metadata.departures.len()),
            ("skidway_controller_pending_orders", "Orders that await a replica or the store.", metadata.orders.len()),
            ("skidway_controller_open_erasures", "Erasures that lack a receipt.", metadata.audit.open_erasures.len()),
            ("skidway_controller_audit_entries", "Entries that the audit log holds.", audit_entries),
        ] {
            encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&(value as i64))?;
        }

        let states = metadata.moves().map(|(_, _, stage)| match stage {
            MoveStage::Queued | MoveStage::Deleting(_) => "queued",
            MoveStage::Copying | MoveStage::HandingOver => "running",
            MoveStage::NoLeader | MoveStage::BrokerDown(_) | MoveStage::TooFewInSync => "blocked",
        });
        let (states, help) = (states.collect::<Vec<_>>(), "Partitions that are moving, by state.");
        let mut moves = encoder.encode_descriptor("skidway_controller_moves", help, None, MetricType::Gauge)?;
        for label in ["queued", "running", "blocked"] {
            let count = states.iter().filter(|state| **state == label).count();
            moves.encode_family(&[("state", label)])?.encode_gauge(&(count as i64))?;
        }

        let help = "Registered brokers, by state.";
        let mut brokers = encoder.encode_descriptor("skidway_controller_brokers", help, None, MetricType::Gauge)?;
        for (label, state) in
            [("up", BrokerState::Active), ("down", BrokerState::Fenced), ("stopped", BrokerState::Stopping)]
        {
            let count = metadata.brokers.values().filter(|broker| broker.state == state).count();
            brokers.encode_family(&[("state", label)])?.encode_gauge(&(count as i64))?;
        }
        Ok(())
    }
}
