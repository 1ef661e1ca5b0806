//! One producer. It sends bursts to each partition in turn, and a task for each partition records their outcomes.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use skidway_client::{Delivery, Producer, Record, Result};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::value::Codec;
use super::{PRODUCERS, Rate, Shared};
use crate::chaos::history::{Run, Values};

/// Of all producers together. Higher rates make the bursts longer, so the history grows no faster.
const MAX_BURSTS_PER_SECOND: u32 = 1000;
const FULL_SPEED_BURST: u32 = 256;
/// A producer that was held up makes up for no more than this.
const MAX_BACKLOG: Duration = Duration::from_millis(100);

pub struct Writer {
    pub id: u32,
    pub producer: Producer,
    /// Whether its pauses and errors count. Those of the producer that gives up early on purpose do not.
    pub is_measured: bool,
    pub shared: Arc<Shared>,
}

/// Records that share one outcome.
struct Sent {
    at: Instant,
    sequences: Range<u64>,
    /// That of the first of them.
    delivery: Result<Delivery>,
}

impl Writer {
    /// Writes until `stop`, and returns when every write has an outcome in the history.
    pub async fn run(self, partitions: u32, rate: Rate, stop: CancellationToken) {
        let writer = Arc::new(self);
        let mut recorders = JoinSet::new();
        // The producer's buffer bounds these queues.
        let lane = |partition| {
            let (queue, sent) = unbounded_channel();
            recorders.spawn(writer.clone().record(partition, sent));
            (queue, 0)
        };
        let mut lanes: Vec<_> = (0..partitions).map(lane).collect();

        let (burst, interval) = pace(rate);
        let mut codec = Codec::new(rate.record_bytes());
        let mut due = Instant::now() + interval * writer.id / PRODUCERS;
        for partition in (0..partitions).cycle().skip((writer.id * partitions / PRODUCERS) as usize) {
            if due > Instant::now() {
                stop.run_until_cancelled(tokio::time::sleep_until(due.into())).await;
            }
            if stop.is_cancelled() {
                break;
            }
            due = due.max(Instant::now() - MAX_BACKLOG) + interval;
            let (queue, next) = &mut lanes[partition as usize];
            let bursts = writer.send(&mut codec, partition, *next..*next + u64::from(burst)).await;
            *next += u64::from(burst);
            // `send` fails only for a producer that has stopped for good.
            let has_stopped = bursts.iter().any(|sent| sent.delivery.is_err());
            bursts.into_iter().for_each(|sent| drop(queue.send(sent)));
            if has_stopped {
                writer.shared.problem(format!("producer {} has stopped taking records", writer.id));
                break;
            }
        }
        drop(lanes);
        recorders.join_all().await;
    }

    async fn send(&self, codec: &mut Codec, partition: u32, sequences: Range<u64>) -> Vec<Sent> {
        let mut sent: Vec<Sent> = Vec::new();
        for sequence in sequences {
            let record = Record::new(codec.encode(self.id, partition, sequence)).partition(partition);
            match (self.producer.send(record).await, sent.last_mut()) {
                (Ok(new), Some(Sent { delivery: Ok(first), sequences, .. })) if first.same_batch(&new) => {
                    sequences.end += 1;
                }
                (delivery, _) => sent.push(Sent { at: Instant::now(), sequences: sequence..sequence + 1, delivery }),
            }
        }
        sent
    }

    async fn record(self: Arc<Self>, partition: u32, mut queue: UnboundedReceiver<Sent>) {
        let mut stopwatch = Stopwatch::new(Instant::now());
        while let Some(Sent { at, sequences, delivery }) = queue.recv().await {
            let outcome = async { delivery?.await }.await;
            let pause = stopwatch.settle(at, Instant::now(), outcome.is_ok());
            let count = sequences.end - sequences.start;

            let mut ledger = self.shared.ledger.lock();
            let ledger = &mut *ledger;
            let history = &mut ledger.history.partitions[partition as usize];
            if self.is_measured {
                ledger.impact.pause = ledger.impact.pause.max(pause);
            }
            match outcome {
                Ok(ack) => {
                    let run =
                        Run { producer: self.id, sequence: sequences.start, offset: ack.offset, count: count as u32 };
                    run.push_onto(&mut history.acknowledged);
                    ledger.progress.acknowledged += count;
                }
                Err(error) => {
                    let failed = if error.outcome_unknown { &mut history.unknown } else { &mut history.refused };
                    failed.push(Values { producer: self.id, sequences });
                    ledger.progress.failed += count;
                    if self.is_measured {
                        ledger.impact.errors += count;
                        ledger.impact.first_error.get_or_insert(error.message);
                    }
                }
            }
        }
    }
}

/// The records in a burst, and the time between one producer's bursts.
fn pace(rate: Rate) -> (u32, Duration) {
    match rate {
        Rate::Max => (FULL_SPEED_BURST, Duration::ZERO),
        Rate::PerSecond(records) => {
            let burst = records.div_ceil(MAX_BURSTS_PER_SECOND);
            (burst, Duration::from_secs(1) * burst * PRODUCERS / records)
        }
    }
}

/// Times how long one producer has had a write waiting for one partition without an acknowledgement.
struct Stopwatch {
    last_outcome: Instant,
    /// When the pause began that the last outcome, a failure, did not end.
    unended: Option<Instant>,
}

impl Stopwatch {
    fn new(now: Instant) -> Self {
        Self { last_outcome: now, unended: None }
    }

    /// Takes the outcomes in the order of their writes, and gives the length of the pause up to each.
    fn settle(&mut self, sent: Instant, now: Instant, is_acknowledged: bool) -> Duration {
        let since = if sent > self.last_outcome { sent } else { self.unended.unwrap_or(self.last_outcome) };
        *self = Self { last_outcome: now, unended: (!is_acknowledged).then_some(since) };
        now - since
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_runs_while_a_write_waits_and_none_is_acknowledged() {
        let start = Instant::now();
        let mut stopwatch = Stopwatch::new(start);
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut settle = |sent, now, is_acknowledged| stopwatch.settle(at(sent), at(now), is_acknowledged).as_secs();
        assert_eq!(settle(10, 13, true), 3, "idle time is no pause");
        assert_eq!(settle(11, 14, true), 1, "an acknowledgement ends it, although others wait");
        assert_eq!(settle(15, 45, false), 30);
        assert_eq!(settle(40, 50, false), 35, "a failure does not end it");
        assert_eq!(settle(60, 62, true), 2, "unless nothing else was waiting");
    }

    #[test]
    fn the_producers_together_keep_the_rate() {
        for records in [1, 999, 1500, 10_000_000] {
            let (burst, interval) = pace(Rate::PerSecond(records));
            let rate = f64::from(burst * PRODUCERS) / interval.as_secs_f64();
            assert!((rate / f64::from(records) - 1.0).abs() < 0.001, "{records}: {rate}");
        }
    }
}
