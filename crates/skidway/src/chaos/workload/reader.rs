//! One consumer, which notes in the history all that it is handed.

use std::iter::successors;
use std::sync::Arc;

use skidway_client::{Consumer, Event, Result};

use super::Shared;
use super::value::Codec;
use crate::chaos::history::Run;

pub struct Reader {
    pub id: u32,
    pub consumer: Consumer,
    pub codec: Codec,
    pub shared: Arc<Shared>,
}

impl Reader {
    /// Reads for ever, through any outage.
    pub async fn follow(mut self) {
        loop {
            match self.step(|_, _| {}).await {
                Err(error) if !error.is_retriable() => {
                    return self.shared.problem(format!("consumer {} failed: {error}", self.id));
                }
                _ => {}
            }
        }
    }

    /// Reads to the end, and gives the records of each partition.
    pub async fn read_all(mut self, partitions: u32) -> Result<Vec<Vec<Run>>> {
        let mut logs = vec![Vec::new(); partitions as usize];
        while self.step(|partition, run| run.push_onto(&mut logs[partition as usize])).await? {}
        Ok(logs)
    }

    /// Takes the next event and the records that came with it. Gives false at the end.
    async fn step(&mut self, mut observe: impl FnMut(u32, Run)) -> Result<bool> {
        let first = match self.consumer.next().await? {
            Some(Event::Record(record)) => record,
            Some(Event::Gap(gap)) => {
                let history = &mut self.shared.ledger.lock().history;
                history.partitions[gap.partition as usize].gap(self.id, gap.from_offset..gap.to_offset);
                return Ok(true);
            }
            Some(_) => return Ok(true),
            None => return Ok(false),
        };
        // The consumer keeps an error, and gives it again on the next step.
        let runs = self.codec.runs(successors(Some(first), |_| self.consumer.next_buffered().unwrap_or_default()));
        let mut ledger = self.shared.ledger.lock();
        for (partition, run) in runs {
            ledger.history.partitions[partition as usize].read(self.id, run);
            observe(partition, run);
        }
        Ok(true)
    }
}
