//! The controller's metrics. Counters count what this process decided, and gauges are read when they are scraped.
//!
//! A standby's metadata may be old, so only the active controller gives values for the cluster as a whole.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeLabelValue};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use skidway_model::Timestamp;
use skidway_model::metadata::{BrokerState, Metadata, MoveStage};
use skidway_quorum::{QuorumStatus, Role};

use crate::journal::Tally;
use crate::node::Node;

pub(crate) struct Metrics {
    elections_won: Counter,
    fencings: Counter,
    leader_changes: Counter,
    unclean_elections: Counter,
    isr_changes: Counter,
    commit_seconds: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            elections_won: Counter::default(),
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
}

/// A controller that regains touch within its term is active again, but has won nothing.
pub(crate) async fn count_elections(node: Arc<Node>) {
    let (mut role, mut counted) = (node.quorum.role(), None);
    loop {
        let current = *role.borrow_and_update();
        if let Role::Active { term } = current
            && counted.replace(term) != Some(term)
        {
            node.metrics.elections_won.inc();
        }
        if role.changed().await.is_err() {
            return;
        }
    }
}

pub(crate) fn register(node: &Arc<Node>, registry: &mut Registry) {
    let m = &node.metrics;
    for (name, help, counter) in [
        ("skidway_quorum_elections_won", "Terms in which this controller became active", &m.elections_won),
        ("skidway_controller_fencings", "Brokers fenced as dead or silent", &m.fencings),
        ("skidway_controller_leader_changes", "Changes of a partition's leader", &m.leader_changes),
        ("skidway_controller_unclean_elections", "Elections that may have lost records", &m.unclean_elections),
        ("skidway_controller_isr_changes", "Changes of a partition's ISR", &m.isr_changes),
    ] {
        registry.register(name, help, counter.clone());
    }
    let help = "How long the quorum took to commit a change";
    registry.register("skidway_controller_commit_duration_seconds", help, m.commit_seconds.clone());
    registry.register_collector(Box::new(Gauges(Arc::clone(node))));
}

struct Gauges(Arc<Node>);

impl fmt::Debug for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the gauges of controller {}", self.0.id)
    }
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (active, status) = (self.0.active_metadata().ok(), self.0.quorum.status());
        let voters = status.controllers.iter().filter(|controller| controller.voter).count();
        for (name, help, value) in [
            ("skidway_controller_active", "1 on the active controller.", u64::from(active.is_some())),
            ("skidway_controller_metadata_version", "The version that it has applied.", self.0.metadata().version.0),
            ("skidway_quorum_term", "The latest term that it knows of.", status.term),
            ("skidway_quorum_voters", "Controllers that have a vote.", voters as u64),
        ] {
            encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)?;
        }
        let Some(metadata) = active else { return Ok(()) };
        write_totals(&mut encoder, &metadata)?;
        write_nodes(&mut encoder, &metadata, &status)
    }
}

fn write_totals(encoder: &mut DescriptorEncoder, metadata: &Metadata) -> fmt::Result {
    let offline = metadata.partitions().filter(|(_, state)| state.leader.is_none()).count();
    let audit_entries: usize = metadata.audit.lists().iter().map(|list| list.len()).sum();
    let (erasures, now) = (&metadata.audit.open_erasures, Timestamp(0).plus(UNIX_EPOCH.elapsed().unwrap_or_default()));
    let waited = erasures.values().next().map_or(0, |oldest| now.since(oldest.time).as_secs() as usize);
    for (name, help, value) in [
        ("skidway_controller_topics", "Topics in the cluster.", metadata.topics.len()),
        ("skidway_controller_partitions", "Partitions in the cluster.", metadata.partitions().count()),
        ("skidway_controller_offline_partitions", "Partitions without a leader.", offline),
        ("skidway_controller_leaving_brokers", "Brokers being decommissioned.", metadata.departures.len()),
        ("skidway_controller_pending_orders", "Orders that await a replica or the store.", metadata.orders.len()),
        ("skidway_controller_open_erasures", "Erasures that lack a receipt.", erasures.len()),
        ("skidway_controller_oldest_open_erasure_age_seconds", "Time since the oldest of them was ordered.", waited),
        ("skidway_controller_audit_entries", "Entries that the audit log holds.", audit_entries),
    ] {
        encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)?;
    }

    let states = metadata.moves().map(|(_, _, stage)| match stage {
        MoveStage::Queued | MoveStage::Deleting(_) => "queued",
        MoveStage::Copying | MoveStage::HandingOver => "running",
        MoveStage::NoLeader | MoveStage::BrokerDown(_) | MoveStage::TooFewInSync => "blocked",
    });
    let states: Vec<_> = states.collect();
    let moves =
        ["queued", "running", "blocked"].map(|it| (it, states.iter().filter(|state| **state == it).count() as u64));
    write_by(encoder, "skidway_controller_moves", "Partitions that are moving.", "state", moves)
}

fn write_nodes(encoder: &mut DescriptorEncoder, metadata: &Metadata, status: &QuorumStatus) -> fmt::Result {
    let states = [("up", BrokerState::Active), ("down", BrokerState::Fenced), ("stopped", BrokerState::Stopping)];
    let counts =
        states.map(|(label, state)| (label, metadata.brokers.values().filter(|it| it.state == state).count() as u64));
    write_by(encoder, "skidway_controller_brokers", "Registered brokers.", "state", counts)?;
    let brokers = metadata.brokers.keys().map(|id| (id.0, u64::from(metadata.is_active(*id))));
    write_by(encoder, "skidway_controller_broker_up", "1 while a broker may lead.", "broker", brokers)?;

    let members = status.controllers.iter().map(|it| (it.id.0, u64::from(it.is_up())));
    write_by(encoder, "skidway_quorum_member_up", "1 while a controller answers and votes.", "controller", members)?;
    let lags = status.controllers.iter().filter_map(|it| Some((it.id.0, it.entries_behind?)));
    write_by(encoder, "skidway_quorum_lag_entries", "Entries of the Raft log that it lacks.", "controller", lags)
}

fn write_by<L: EncodeLabelValue>(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    label: &str,
    samples: impl IntoIterator<Item = (L, u64)>,
) -> fmt::Result {
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
    for (key, value) in samples {
        family.encode_family(&[(label, key)])?.encode_gauge(&value)?;
    }
    Ok(())
}
