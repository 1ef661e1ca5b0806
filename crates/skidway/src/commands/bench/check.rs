//! Reads the benchmark's records back, and compares each with what was acknowledged at its offset.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail};
use serde::Serialize;
use skidway_client::{Client, Event, Start};

use super::load::Run;
use super::payload::Payload;
use crate::commands::terminal::progress;

const COMMIT_POLL_INTERVAL: Duration = Duration::from_millis(20);
const RECORDS_PER_PROGRESS: u64 = 256;

/// What became of the acknowledged records. Each is in one of the first four counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub intact: u64,
    pub changed: u64,
    pub missing: u64,
    /// Deleted by retention before they could be read.
    pub expired: u64,
    /// Records at offsets that no acknowledgement named: duplicates, or another producer's.
    pub unexpected: u64,
}

pub struct ReadBack {
    pub tally: Tally,
    pub elapsed: Duration,
    pub started_at: SystemTime,
}

struct Checker<'a> {
    payload: &'a Payload,
    /// For each partition, in the order of their offsets.
    runs: BTreeMap<u32, Vec<Run>>,
    tally: Tally,
}

impl<'a> Checker<'a> {
    fn new(written: &[Run], payload: &'a Payload) -> Self {
        let mut runs: BTreeMap<u32, Vec<Run>> = BTreeMap::new();
        for &run in written {
            runs.entry(run.partition).or_default().push(run);
        }
        runs.values_mut().for_each(|runs| runs.sort_by_key(|run| run.offset));
        let missing = written.iter().map(|run| run.records).sum();
        Self { payload, runs, tally: Tally { missing, ..Tally::default() } }
    }

    /// The runs of a partition that end after `offset`.
    fn runs_from(&self, partition: u32, offset: u64) -> &[Run] {
        let runs = self.runs.get(&partition).map_or(&[][..], Vec::as_slice);
        &runs[runs.partition_point(|run| run.offset + run.records <= offset)..]
    }

    fn record(&mut self, partition: u32, offset: u64, value: Option<&[u8]>) {
        let Some(run) = self.runs_from(partition, offset).first().filter(|run| run.offset <= offset) else {
            self.tally.unexpected += 1;
            return;
        };
        let is_intact = value == Some(self.payload.value(run.number + offset - run.offset));
        *if is_intact { &mut self.tally.intact } else { &mut self.tally.changed } += 1;
        self.tally.missing = self.tally.missing.saturating_sub(1);
    }

    fn gap(&mut self, partition: u32, gap: Range<u64>) {
        let runs = self.runs_from(partition, gap.start).iter().take_while(|run| run.offset < gap.end);
        let expired: u64 = runs.map(|run| (run.offset + run.records).min(gap.end) - run.offset.max(gap.start)).sum();
        self.tally.expired += expired;
        self.tally.missing = self.tally.missing.saturating_sub(expired);
    }
}

pub async fn read_back(client: &Client, topic: &str, written: &[Run], payload: &Payload) -> Result<ReadBack> {
    let mut checker = Checker::new(written, payload);
    await_commit(client, topic, &checker).await?;
    let record_bytes = payload.record_bytes as u64;
    let bar = progress("reading back", Some(checker.tally.missing * record_bytes));
    let (started, started_at) = (Instant::now(), SystemTime::now());
    let mut builder = client.consumer(topic).stop_at_end(true);
    for (&partition, runs) in &checker.runs {
        builder = builder.partition_from(partition, Start::Offset(runs[0].offset));
    }
    let mut consumer = builder.build().await?;
    while let Some(event) = consumer.next().await? {
        match event {
            Event::Record(record) => checker.record(record.partition, record.offset, record.value.as_deref()),
            Event::Gap(gap) => checker.gap(gap.partition, gap.from_offset..gap.to_offset),
            _ => bail!("the consumer gave an event that the benchmark cannot account for"),
        }
        if checker.tally.intact.is_multiple_of(RECORDS_PER_PROGRESS) {
            bar.set_position(checker.tally.intact * record_bytes);
        }
    }
    Ok(ReadBack { tally: checker.tally, elapsed: started.elapsed(), started_at })
}

/// Below `acks=all` a record is acknowledged before it can be read. One that never can is then counted as missing.
async fn await_commit(client: &Client, topic: &str, checker: &Checker<'_>) -> Result<()> {
    let deadline = Instant::now() + client.timeout();
    while Instant::now() < deadline {
        let ends = client.list_offsets(topic, &[]).await?;
        if ends.iter().all(|end| checker.runs_from(end.partition, end.high_watermark).is_empty()) {
            break;
        }
        tokio::time::sleep(COMMIT_POLL_INTERVAL).await;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_every_fate_apart() {
        let payload = Payload::new(16);
        let runs = [
            Run { partition: 0, offset: 14, number: 6, records: 3 },
            Run { partition: 0, offset: 10, number: 0, records: 3 },
            Run { partition: 1, offset: 0, number: 3, records: 3 },
        ];
        let mut checker = Checker::new(&runs, &payload);
        checker.gap(0, 5..12);
        for (partition, offset, number) in [(0, 12, 2), (0, 13, 2), (0, 14, 6), (0, 15, 8), (0, 16, 7), (1, 0, 3)] {
            checker.record(partition, offset, Some(payload.value(number)));
        }
        assert_eq!(checker.tally, Tally { intact: 3, changed: 2, missing: 2, expired: 2, unexpected: 1 });
    }
}
