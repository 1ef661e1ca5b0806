//! The broker's metrics. The counters here are kept as things happen, and the gauges are read at each scrape.

mod outlook;
mod page;
mod removals;
mod replicas;
mod syncs;

use std::fmt;
use std::sync::Arc;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use skidway_model::Error;
use skidway_model::metadata::PartitionState;
use skidway_proto::v1;
use skidway_storage::{ChoreKind, Disk, OsDisk, Space, Tally};

pub use self::page::{Page, at_each_scrape, labels_of};
pub use self::removals::Removals;
use crate::node::Node;

type ByName = Family<[(&'static str, &'static str); 1], Counter>;

/// The counters of one kind of chore.
pub struct ChoreMetrics {
    pub failures: Counter,
    pub io_bytes: Counter,
    finished: Counter,
    removed_records: Counter,
}

impl ChoreMetrics {
    pub fn count(&self, tally: Tally) {
        self.finished.inc();
        self.removed_records.inc_by(tally.removed_records);
    }
}

pub struct Metrics {
    pub produced_records: Counter,
    pub produced_bytes: Counter,
    pub consumed_bytes: Counter,
    pub replicated_bytes: Counter,
    pub forwarded_batches: Counter,
    pub log_reopens: Counter,
    pub scrub_passes: Counter,
    pub produce_seconds: Histogram,
    pub disk_work_seconds: Histogram,
    sync_seconds: Histogram,
    failed_writes: Family<[(&'static str, String); 1], Counter>,
    rewrites: ByName,
    rewrite_failures: ByName,
    rewrite_io_bytes: ByName,
    rewrite_removed_records: ByName,
    leaderships: Counter,
    isr_shrinks: Counter,
    isr_growths: Counter,
    disk_available_bytes: Gauge,
    disk_size_bytes: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let latencies = || Histogram::new(exponential_buckets(0.000_125, 2.0, 18));
        Self {
            produced_records: Counter::default(),
            produced_bytes: Counter::default(),
            consumed_bytes: Counter::default(),
            replicated_bytes: Counter::default(),
            forwarded_batches: Counter::default(),
            log_reopens: Counter::default(),
            scrub_passes: Counter::default(),
            produce_seconds: latencies(),
            disk_work_seconds: latencies(),
            sync_seconds: latencies(),
            failed_writes: Family::default(),
            rewrites: Family::default(),
            rewrite_failures: Family::default(),
            rewrite_io_bytes: Family::default(),
            rewrite_removed_records: Family::default(),
            leaderships: Counter::default(),
            isr_shrinks: Counter::default(),
            isr_growths: Counter::default(),
            disk_available_bytes: Gauge::default(),
            disk_size_bytes: Gauge::default(),
        }
    }
}

impl Metrics {
    /// The real disk, with its syncs timed.
    pub fn timed_disk(&self) -> Arc<dyn Disk> {
        Arc::new(syncs::Timed { real: OsDisk, syncs: self.sync_seconds.clone() })
    }

    pub fn count_failed_write(&self, error: &Error) {
        let code = v1::Error::from(error.clone()).code().as_str_name().trim_start_matches("ERROR_CODE_");
        self.failed_writes.get_or_create(&[("code", code.to_lowercase())]).inc();
    }

    /// Counts a change to a partition that this broker now leads.
    pub fn count_state_change(&self, before: &PartitionState, after: &PartitionState) {
        self.leaderships.inc_by((before.leader != after.leader).into());
        self.isr_shrinks.inc_by(before.isr.difference(&after.isr).count() as u64);
        self.isr_growths.inc_by(after.isr.difference(&before.isr).count() as u64);
    }

    pub fn chores_of(&self, kind: ChoreKind) -> ChoreMetrics {
        let kind = match kind {
            ChoreKind::Erase => "erasure",
            ChoreKind::Split => "ceiling",
            ChoreKind::Compact => "compaction",
        };
        let of = |family: &ByName| family.get_or_create_owned(&[("kind", kind)]);
        ChoreMetrics {
            failures: of(&self.rewrite_failures),
            io_bytes: of(&self.rewrite_io_bytes),
            finished: of(&self.rewrites),
            removed_records: of(&self.rewrite_removed_records),
        }
    }

    pub fn record_space(&self, space: Space) {
        self.disk_available_bytes.set(i64::try_from(space.available_bytes).unwrap_or(i64::MAX));
        self.disk_size_bytes.set(i64::try_from(space.total_bytes).unwrap_or(i64::MAX));
    }
}

pub fn register(node: &Arc<Node>, registry: &mut Registry) {
    fn add(registry: &mut Registry, name: &str, metric: &(impl Metric + Clone), help: &str) {
        registry.register(format!("skidway_{name}"), help, metric.clone());
    }
    let m = &node.wiring.metrics;
    add(registry, "produced_records", &m.produced_records, "Records taken as a leader, retries included");
    add(registry, "produced_bytes", &m.produced_bytes, "Bytes of batches taken as a leader, retries included");
    add(registry, "consumed_bytes", &m.consumed_bytes, "Bytes read for consumers as a leader");
    add(registry, "replicated_bytes", &m.replicated_bytes, "Bytes sent to followers");
    add(registry, "forwarded_batches", &m.forwarded_batches, "Batches passed on to their leader");
    add(registry, "failed_writes", &m.failed_writes, "Batches that a leader refused or could not confirm");
    add(registry, "produce_duration_seconds", &m.produce_seconds, "From a batch's arrival to its acknowledgement");
    add(
        registry,
        "disk_write_duration_seconds",
        &m.disk_work_seconds,
        "One group commit: queueing, writing and syncing",
    );
    add(registry, "disk_sync_duration_seconds", &m.sync_seconds, "One sync of a log's file or directory");
    add(registry, "leaderships_gained", &m.leaderships, "Elections won");
    add(registry, "isr_shrinks", &m.isr_shrinks, "Replicas that left the ISR of a partition led here");
    add(registry, "isr_growths", &m.isr_growths, "Replicas that joined the ISR of a partition led here");
    add(registry, "log_reopens", &m.log_reopens, "Logs opened afresh after damage or a disk failure");
    add(registry, "scrub_passes", &m.scrub_passes, "Completed checks of all logs");
    add(registry, "rewrites", &m.rewrites, "Finished compactions, erasures and splits for the ceiling");
    add(registry, "rewrite_failures", &m.rewrite_failures, "Rewrites that failed or found no room");
    add(registry, "rewrite_io_bytes", &m.rewrite_io_bytes, "Bytes that rewrites read and wrote");
    add(registry, "rewrite_removed_records", &m.rewrite_removed_records, "Records that rewrites removed");
    add(registry, "disk_available_bytes", &m.disk_available_bytes, "Free space on the data volume");
    add(registry, "disk_size_bytes", &m.disk_size_bytes, "Size of the data volume");
    // A counter that began with its first event would hide that from `rate`.
    for kind in [ChoreKind::Erase, ChoreKind::Split, ChoreKind::Compact] {
        m.chores_of(kind);
    }
    node.wiring.reports.removed.register(registry);
    at_each_scrape(node, registry, write_gauges);
}

fn write_gauges(node: &Node, page: &mut Page<'_>) -> fmt::Result {
    // Until the metadata is applied nobody's login can be checked, so no topic is named.
    let mut partitions = if node.gate.has_metadata() { node.all_partitions() } else { Vec::new() };
    partitions.sort_by(|a, b| (&a.topic, a.id.index).cmp(&(&b.topic, b.id.index)));
    replicas::write(&partitions, page)?;
    outlook::write(node, &partitions, page)
}
