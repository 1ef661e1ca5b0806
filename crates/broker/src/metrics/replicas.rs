//! Each replica's gauges, and the sums over them. One look under a replica's lock yields all of them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use skidway_model::Now;
use skidway_model::settings::Minimum;
use skidway_replica::{Lag, Replica};
use skidway_storage::CompactionState;

use super::page::{Page, labels_of};
use crate::clock;
use crate::partition::Partition;

/// A gauge's name, its help, and its value for one replica.
type Reading<T> = (&'static str, &'static str, fn(&Replica, Now) -> T);

const OF_EACH: [Reading<Option<f64>>; 9] = [
    ("skidway_partition_size_bytes", "Size of this broker's copy.", |r, _| Some(r.log().size_bytes() as f64)),
    ("skidway_partition_start_offset", "First offset held.", |r, _| Some(r.start_offset().0 as f64)),
    ("skidway_partition_end_offset", "Next offset to be written.", |r, _| Some(r.log().end_offset().0 as f64)),
    ("skidway_partition_high_watermark", "End of the committed records.", |r, _| {
        Some(r.log().high_watermark().0 as f64)
    }),
    ("skidway_partition_isr_size", "Replicas in sync.", |r, _| Some(r.assignment().state.isr.len() as f64)),
    ("skidway_partition_is_leader", "1 if this broker leads.", |r, _| Some(f64::from(u8::from(r.is_leader())))),
    ("skidway_partition_oldest_record_age_seconds", "Time since the oldest record was appended.", |r, now| {
        r.oldest_append_time().map(|oldest| now.wall.since(oldest).as_secs_f64())
    }),
    ("skidway_partition_dirty_ratio", "Share of a compacted log that waits for compaction.", |r, now| {
        compaction(r, now).map(|state| state.dirty_ratio)
    }),
    ("skidway_partition_legal_hold", "1 under retention.min.ms=forever.", |r, _| {
        (r.assignment().settings.minimum == Minimum::Forever).then_some(1.0)
    }),
];

const SUMMED: [Reading<u64>; 10] = [
    ("skidway_under_replicated_partitions", "Partitions led here whose ISR is not whole.", |r, _| {
        u64::from(r.is_leader() && !r.assignment().state.is_whole())
    }),
    ("skidway_under_min_isr_partitions", "Partitions led here that refuse acks=all.", |r, _| {
        u64::from(r.is_leader() && !r.assignment().state.has_min_isr())
    }),
    ("skidway_move_remaining_bytes", "What the partitions led here have yet to send to new replicas.", |r, _| {
        r.copies().map(|copy| copy.left_bytes).sum()
    }),
    ("skidway_faulty_replicas", "Copies here that are out of service.", |r, _| u64::from(r.fault().is_some())),
    ("skidway_overdue_ceilings", "Copies here with bytes past retention.max.ms and the grace.", |r, now| {
        u64::from(r.overdue(now).ceiling)
    }),
    ("skidway_overdue_erasures", "Copies here whose erasure is held up.", |r, now| u64::from(r.overdue(now).erasure)),
    ("skidway_erasing_replicas", "Copies here that have an erasure to confirm.", |r, _| {
        u64::from(!r.assignment().unconfirmed_erasures.is_empty())
    }),
    ("skidway_unrewritable_replicas", "Copies here whose last rewrite failed.", |r, _| {
        u64::from(r.chore_failure().is_some())
    }),
    ("skidway_compaction_due_replicas", "Copies here that are due for compaction.", |r, now| {
        u64::from(due_compaction(r, now).is_some())
    }),
    ("skidway_compaction_backlog_bytes", "Dirty bytes in the copies that are due for compaction.", |r, now| {
        due_compaction(r, now).map_or(0, |state| state.dirty_bytes)
    }),
];

fn compaction(replica: &Replica, now: Now) -> Option<CompactionState> {
    replica.assignment().settings.compaction.map(|_| replica.compaction(now))
}

fn due_compaction(replica: &Replica, now: Now) -> Option<CompactionState> {
    compaction(replica, now).filter(|state| state.due.is_some_and(|due| due <= now.wall))
}

pub fn write(partitions: &[Arc<Partition>], page: &mut Page<'_>) -> fmt::Result {
    let (mut rows, mut sums) = (Vec::with_capacity(partitions.len()), [0; SUMMED.len()]);
    let mut lags = BTreeMap::<u32, Lag>::new();
    for partition in partitions {
        partition.view(|replica| {
            let now = clock::now();
            rows.push((partition, OF_EACH.map(|(_, _, read)| read(replica, now))));
            for (sum, (_, _, read)) in sums.iter_mut().zip(SUMMED) {
                *sum += read(replica, now);
            }
            for (follower, lag) in replica.lags(now.moment) {
                let total = lags.entry(follower.0).or_default();
                *total = Lag { offsets: total.offsets + lag.offsets, time: total.time.max(lag.time) };
            }
        });
    }

    for (column, (name, help, _)) in OF_EACH.into_iter().enumerate() {
        page.gauges(name, help, rows.iter().filter_map(|(partition, row)| Some((labels_of(partition), row[column]?))))?;
    }
    for ((name, help, _), sum) in SUMMED.into_iter().zip(sums) {
        page.gauge(name, help, sum)?;
    }
    let lags = || lags.iter().map(|(follower, lag)| ([("follower", *follower)], lag));
    let help = "Offsets that a follower has yet to sync, summed over the partitions led here.";
    page.gauges("skidway_replication_lag_records", help, lags().map(|(labels, lag)| (labels, lag.offsets)))?;
    let help = "The longest time since a follower was caught up on a partition led here.";
    page.gauges("skidway_replication_lag_seconds", help, lags().map(|(labels, lag)| (labels, lag.time.as_secs_f64())))
}
