//! The broker's metrics. Those of partitions are read when they are scraped, so they cost nothing in between.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use skidway_model::Error;
use skidway_model::metadata::PartitionState;
use skidway_model::settings::Minimum;
use skidway_proto::v1;
use skidway_replica::Replica;
use skidway_storage::{ChoreKind, Space, Tally};

use crate::clock;
use crate::node::Node;

type ByKind = Family<[(&'static str, &'static str); 1], Counter>;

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
    failed_writes: Family<[(&'static str, String); 1], Counter>,
    rewrites: ByKind,
    rewrite_failures: ByKind,
    rewrite_io_bytes: ByKind,
    rewrite_removed_records: ByKind,
    leaderships: Counter,
    isr_shrinks: Counter,
    isr_growths: Counter,
    disk_available_bytes: Gauge,
    disk_capacity_bytes: Gauge,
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
            failed_writes: Family::default(),
            rewrites: Family::default(),
            rewrite_failures: Family::default(),
            rewrite_io_bytes: Family::default(),
            rewrite_removed_records: Family::default(),
            leaderships: Counter::default(),
            isr_shrinks: Counter::default(),
            isr_growths: Counter::default(),
            disk_available_bytes: Gauge::default(),
            disk_capacity_bytes: Gauge::default(),
        }
    }
}

impl Metrics {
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
        let of = |family: &ByKind| family.get_or_create_owned(&[("kind", kind)]);
        ChoreMetrics {
            failures: of(&self.rewrite_failures),
            io_bytes: of(&self.rewrite_io_bytes),
            finished: of(&self.rewrites),
            removed_records: of(&self.rewrite_removed_records),
        }
    }

    pub fn record_space(&self, space: Space) {
        self.disk_available_bytes.set(i64::try_from(space.available_bytes).unwrap_or(i64::MAX));
        self.disk_capacity_bytes.set(i64::try_from(space.total_bytes).unwrap_or(i64::MAX));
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
    add(registry, "disk_capacity_bytes", &m.disk_capacity_bytes, "Size of the data volume");
    registry.register_collector(Box::new(Partitions(Arc::clone(node))));
}

/// A gauge's name, its help, and its value for one replica.
type Reading = (&'static str, &'static str, fn(&Replica) -> Option<f64>);

const OF_EACH_REPLICA: [Reading; 9] = [
    ("skidway_partition_size_bytes", "Size of this broker's copy.", |r| Some(r.log().size_bytes() as f64)),
    ("skidway_partition_start_offset", "First offset held.", |r| Some(r.start_offset().0 as f64)),
    ("skidway_partition_end_offset", "Next offset to be written.", |r| Some(r.log().end_offset().0 as f64)),
    ("skidway_partition_high_watermark", "End of the committed records.", |r| Some(r.log().high_watermark().0 as f64)),
    ("skidway_partition_isr_size", "Replicas in sync.", |r| Some(r.assignment().state.isr.len() as f64)),
    ("skidway_partition_is_leader", "1 if this broker leads.", |r| one_if(r.is_leader())),
    ("skidway_partition_oldest_record_age_seconds", "Time since the oldest record was appended.", |r| {
        r.oldest_append_time().map(|oldest| clock::now().wall.since(oldest).as_secs_f64())
    }),
    ("skidway_partition_dirty_ratio", "Share of a compacted log that waits for compaction.", |r| {
        r.assignment().settings.compaction.map(|_| r.compaction(clock::now()).dirty_ratio)
    }),
    ("skidway_partition_legal_hold", "1 under retention.min.ms=forever.", |r| {
        (r.assignment().settings.minimum == Minimum::Forever).then_some(1.0)
    }),
];

const SUMMED: [Reading; 8] = [
    ("skidway_under_replicated_partitions", "Partitions led here whose ISR is not whole.", |r| {
        one_if(r.is_leader() && !r.assignment().state.is_whole())
    }),
    ("skidway_under_min_isr_partitions", "Partitions led here that refuse acks=all.", |r| {
        one_if(r.is_leader() && !r.assignment().state.has_min_isr())
    }),
    ("skidway_move_remaining_bytes", "What the partitions led here have yet to send to new replicas.", |r| {
        Some(r.copies().map(|copy| copy.left_bytes).sum::<u64>() as f64)
    }),
    ("skidway_faulty_replicas", "Copies here that are out of service.", |r| one_if(r.fault().is_some())),
    ("skidway_overdue_ceilings", "Copies here with bytes past retention.max.ms and the grace.", |r| {
        one_if(r.overdue(clock::now()).ceiling)
    }),
    ("skidway_overdue_erasures", "Copies here whose erasure is held up.", |r| one_if(r.overdue(clock::now()).erasure)),
    ("skidway_erasing_replicas", "Copies here that have an erasure to confirm.", |r| {
        one_if(!r.assignment().unconfirmed_erasures.is_empty())
    }),
    ("skidway_unrewritable_replicas", "Copies here whose last rewrite failed.", |r| {
        one_if(r.chore_failure().is_some())
    }),
];

fn one_if(condition: bool) -> Option<f64> {
    Some(f64::from(u8::from(condition)))
}

struct Partitions(Arc<Node>);

impl fmt::Debug for Partitions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the partitions of broker {}", self.0.id)
    }
}

impl Collector for Partitions {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        // Until the metadata is applied nobody's login can be checked, so no topic is named.
        let mut partitions = if self.0.gate.has_metadata() { self.0.all_partitions() } else { Vec::new() };
        partitions.sort_by(|a, b| (&a.topic, a.id.index).cmp(&(&b.topic, b.id.index)));
        for (name, help, read) in OF_EACH_REPLICA {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for partition in &partitions {
                if let Some(value) = partition.view(read).flatten() {
                    // Topic names have an alphabet that needs no escaping.
                    let labels = [("topic", partition.topic.clone()), ("partition", partition.id.index.to_string())];
                    family.encode_family(&labels)?.encode_gauge(&value)?;
                }
            }
        }
        for (name, help, read) in SUMMED {
            let sum: f64 = partitions.iter().filter_map(|partition| partition.view(read).flatten()).sum();
            encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&(sum as i64))?;
        }
        let (name, help) = ("skidway_storage_full", "1 while the broker refuses records for lack of space.");
        let full = i64::from(self.0.wiring.usage.is_full());
        encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&full)
    }
}
