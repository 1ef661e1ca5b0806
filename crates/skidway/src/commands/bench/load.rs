//! Writes the benchmark's records and times each to its acknowledgement.
//!
//! A thread sends, since it can sleep more finely than the runtime's timers. At a fixed rate a record's latency counts
//! from when it was due, so a stall is charged to every record that it held up.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use hdrhistogram::Histogram;
use skidway_client::{Delivery, Producer, Record};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::payload::Payload;
use crate::commands::terminal::progress;

const QUEUED_GROUPS: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub extent: Extent,
    /// Records a second.
    pub rate: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub enum Extent {
    Records(u64),
    Time(Duration),
}

impl Plan {
    /// When the record with this number is to be sent, counted from the start, or `None` if the run is over.
    pub fn due(self, number: u64, elapsed: Duration) -> Option<Duration> {
        let due = self.rate.map_or(elapsed, |rate| Duration::from_secs(number) / rate);
        match self.extent {
            Extent::Records(count) => number < count,
            Extent::Time(duration) => number == 0 || due.max(elapsed) < duration,
        }
        .then_some(due)
    }
}

/// Records with consecutive numbers that were acknowledged at consecutive offsets.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub partition: u32,
    pub offset: u64,
    pub number: u64,
    pub records: u64,
}

pub struct Written {
    pub runs: Vec<Run>,
    pub latencies_us: Histogram<u64>,
    /// From the first record to the last acknowledgement.
    pub elapsed: Duration,
    pub started_at: SystemTime,
}

impl Written {
    pub fn begin() -> Result<Self> {
        let latencies_us = Histogram::new(3)?;
        Ok(Self { runs: Vec::new(), latencies_us, elapsed: Duration::ZERO, started_at: SystemTime::now() })
    }
}

/// Consecutive records in one batch.
struct Group {
    delivery: Delivery,
    number: u64,
    due: Vec<Duration>,
}

pub async fn write(producer: Producer, plan: Plan, payload: Arc<Payload>, stop: CancellationToken) -> Result<Written> {
    let record_bytes = payload.record_bytes as u64;
    let total = if let Extent::Records(count) = plan.extent { Some(count.saturating_mul(record_bytes)) } else { None };
    let bar = progress("writing", total);
    let mut written = Written::begin()?;
    let (queue, mut groups) = mpsc::channel(QUEUED_GROUPS);
    let started = Instant::now();
    let sender = Sender { producer, queue, open: None, started };
    let sending = tokio::task::spawn_blocking(move || sender.send_all(plan, &payload, &stop));

    let mut in_flight = FuturesUnordered::new();
    loop {
        tokio::select! {
            Some(Group { delivery, number, due }) = groups.recv() => {
                in_flight.push(async move { (delivery.await, number, due) });
            }
            Some((ack, number, due)) = in_flight.next() => {
                written.elapsed = started.elapsed();
                let ack = ack.context("a write failed")?;
                for &due in &due {
                    written.latencies_us.record(written.elapsed.saturating_sub(due).as_micros() as u64)?;
                }
                let records = due.len() as u64;
                written.runs.push(Run { partition: ack.partition, offset: ack.offset, number, records });
                bar.inc(records * record_bytes);
            }
            else => break,
        }
    }
    sending.await??;
    Ok(written)
}

struct Sender {
    producer: Producer,
    queue: mpsc::Sender<Group>,
    open: Option<Group>,
    started: Instant,
}

impl Sender {
    fn send_all(mut self, plan: Plan, payload: &Payload, stop: &CancellationToken) -> Result<()> {
        for number in 0.. {
            let elapsed = self.started.elapsed();
            let Some(due) = plan.due(number, elapsed) else { break };
            if due > elapsed {
                self.hand_over();
                std::thread::sleep(due.saturating_sub(self.started.elapsed()));
            }
            let record = Record::new(payload.value(number));
            let delivery = match self.producer.try_send(record)? {
                Some(delivery) => delivery,
                None => {
                    self.hand_over();
                    self.producer.blocking_send(record)?
                }
            };
            match &mut self.open {
                Some(group) if group.delivery.same_batch(&delivery) => group.due.push(due),
                _ if stop.is_cancelled() => break,
                _ => {
                    self.hand_over();
                    self.open = Some(Group { delivery, number, due: vec![due] });
                }
            }
        }
        self.hand_over();
        Ok(())
    }

    /// Called before every wait, so that no acknowledgement is noticed late.
    fn hand_over(&mut self) {
        if let Some(group) = self.open.take() {
            // The other end goes away only after a failure or a signal, and either stops the sender too.
            let _ = self.queue.blocking_send(group);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_record_keeps_the_time_at_which_it_was_due() {
        let ms = Duration::from_millis;
        let paced = Plan { extent: Extent::Time(ms(1000)), rate: Some(100) };
        assert_eq!(paced.due(5, ms(700)), Some(ms(50)));
        assert_eq!(paced.due(100, ms(991)), None);
        let flat_out = Plan { extent: Extent::Records(2), rate: None };
        assert_eq!([flat_out.due(1, ms(7)), flat_out.due(2, ms(7))], [Some(ms(7)), None]);
    }
}
