//! One consumer, which notes in the history all that it is handed.

use std::sync::Arc;

use skidway_client::{Consumer, Event, Result, StoredRecord};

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
        let mut next = match self.consumer.next().await? {
            Some(Event::Record(record)) => Some(record),
            Some(Event::Gap(gap)) => {
                let history = &mut self.shared.ledger.lock().history;
                history.partitions[gap.partition as usize].gap(self.id, gap.from_offset..gap.to_offset);
                None
            }
            Some(_) => None,
            None => return Ok(false),
        };
        let mut runs: Vec<(u32, Run)> = Vec::new();
        while let Some(StoredRecord { partition, offset, value, .. }) = next {
            let run = self.codec.decode(partition, offset, value.as_deref().unwrap_or_default());
            // A record that is handed out again must not vanish into the run before it.
            let continues = |last: &&mut (u32, Run)| last.0 == partition && last.1.offsets().end == offset;
            if !runs.last_mut().filter(continues).is_some_and(|(_, last)| last.absorb(&run)) {
                runs.push((partition, run));
            }
            // The consumer keeps an error, and gives it again on the next step.
            next = self.consumer.next_buffered().unwrap_or_default();
        }
        let mut ledger = self.shared.ledger.lock();
        for (partition, run) in runs {
            ledger.history.partitions[partition as usize].read(self.id, run);
            observe(partition, run);
        }
        Ok(true)
    }
}
