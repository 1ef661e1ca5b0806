//! The benchmark's figures. Bytes are those of the values, counted once however many replicas hold them.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::Serialize;
use skidway_client::admin::TopicSummary;

use super::Flags;
use super::check::{ReadBack, Tally};
use super::load::Written;
use crate::commands::output::{counted, size};

#[derive(Serialize)]
pub struct Report {
    topic: String,
    partitions: u32,
    replicas: u32,
    acks: String,
    compression: String,
    record_size_bytes: u64,
    rate: Option<u32>,
    one_by_one: bool,
    records: u64,
    pub bytes: u64,
    produce: Speed,
    latency_ms: Latency,
    consume: Speed,
    check: Tally,
    pub verified: bool,
    disk: Option<Disk>,
}

#[derive(Serialize)]
struct Speed {
    started_at_ms: u128,
    seconds: f64,
    mb_per_second: f64,
    records_per_second: f64,
}

#[derive(Serialize)]
struct Latency {
    mean: f64,
    p50: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

#[derive(Serialize)]
struct Disk {
    writers: u32,
    seconds: f64,
    mb_per_second: f64,
    /// The producer's speed over the disk's.
    ratio: f64,
}

impl Speed {
    fn new(records: u64, record_bytes: u64, started_at: SystemTime, elapsed: Duration) -> Self {
        let seconds = elapsed.as_secs_f64();
        let records_per_second = records as f64 / seconds;
        let started_at_ms = started_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        Self {
            started_at_ms,
            seconds,
            mb_per_second: records_per_second * record_bytes as f64 / 1e6,
            records_per_second,
        }
    }
}

impl Report {
    pub fn new(topic: &TopicSummary, flags: &Flags, written: &Written, read: &ReadBack) -> Self {
        let (records, record_bytes) = (written.latencies_us.len(), flags.record_size as u64);
        let quantile = |quantile| written.latencies_us.value_at_quantile(quantile) as f64 / 1e3;
        let Tally { intact, changed, missing, unexpected, .. } = read.tally;
        Self {
            topic: topic.name.clone(),
            partitions: topic.partitions,
            replicas: topic.replicas,
            acks: flags.acks.to_string(),
            compression: flags.compression.to_string(),
            record_size_bytes: record_bytes,
            rate: flags.rate,
            one_by_one: flags.one_by_one,
            records,
            bytes: records * record_bytes,
            produce: Speed::new(records, record_bytes, written.started_at, written.elapsed),
            latency_ms: Latency {
                mean: written.latencies_us.mean() / 1e3,
                p50: quantile(0.5),
                p99: quantile(0.99),
                p999: quantile(0.999),
                max: quantile(1.0),
            },
            consume: Speed::new(intact + changed + unexpected, record_bytes, read.started_at, read.elapsed),
            check: read.tally,
            // Others may be writing to a topic that is not the benchmark's own.
            verified: changed == 0 && missing == 0 && (unexpected == 0 || flags.topic.is_some()),
            disk: None,
        }
    }

    pub fn add_disk(&mut self, writers: u32, elapsed: Duration) {
        let seconds = elapsed.as_secs_f64();
        let mb_per_second = self.bytes as f64 / seconds / 1e6;
        self.disk = Some(Disk { writers, seconds, mb_per_second, ratio: self.produce.mb_per_second / mb_per_second });
    }
}

impl fmt::Display for Speed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1} MB/s, {:.0} records/s ({:.2} s)", self.mb_per_second, self.records_per_second, self.seconds)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (partitions, replicas) = (counted(self.partitions, "partition"), counted(self.replicas, "replica"));
        let (records, each) = (counted(self.records, "record"), size(self.record_size_bytes));
        writeln!(f, "topic    {partitions} of {replicas}")?;
        writeln!(f, "load     {records} of {each}, acks={}, compression={}", self.acks, self.compression)?;
        writeln!(f, "produce  {}", self.produce)?;
        let Latency { p50, p99, p999, max, .. } = self.latency_ms;
        let pace = match self.rate {
            Some(rate) => format!("at {rate} records/s"),
            None if self.one_by_one => "one by one, to the consumer".to_owned(),
            None => "flat out, queueing included".to_owned(),
        };
        writeln!(f, "latency  p50 {p50:.2} ms, p99 {p99:.2} ms, p99.9 {p999:.2} ms, max {max:.2} ms ({pace})")?;
        writeln!(f, "consume  {}", self.consume)?;
        if let Some(Disk { writers, seconds, mb_per_second, ratio }) = self.disk {
            let writers = counted(writers, "plain writer");
            writeln!(f, "disk     {mb_per_second:.1} MB/s each with {writers} ({seconds:.2} s)")?;
            writeln!(f, "ratio    {ratio:.2} of the disk's limit")?;
        }
        let Tally { intact, changed, missing, expired, unexpected } = self.check;
        write!(f, "check    {intact} intact, {changed} changed, {missing} missing, {unexpected} unexpected")?;
        if expired > 0 {
            write!(f, ", {expired} deleted by retention before they were read")?;
        }
        Ok(())
    }
}
