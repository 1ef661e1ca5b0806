//! The members of the group, which note in the history what they are assigned, handed and acknowledged.
//!
//! Each lives for a few seconds, and another takes its seat. Most are killed: dropped wherever they are, with their
//! connections. The rest commit and leave.

use std::collections::BTreeMap;
use std::iter::successors;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use skidway_client::{Client, Commits, ErrorCode, GroupConsumer, GroupEvent, GroupOffset};
use tokio::time::{Instant, sleep, timeout_at};

use super::value::Codec;
use super::{Rate, Shared};
use crate::chaos::history::{Answer, Stride, Tenure};

const LIFE_MS: Range<u64> = 1000..8000;
const VACANCY_MS: Range<u64> = 50..500;
const CLEAN_EXIT_CHANCE: f64 = 0.25;
/// Long enough for a member to have uncommitted records when it dies.
const COMMIT_INTERVAL: Duration = Duration::from_millis(200);

/// A place in the group.
pub struct Seat {
    pub id: u64,
    pub bootstrap: Vec<String>,
    /// The group has this name too.
    pub topic: String,
    pub rate: Rate,
    pub shared: Arc<Shared>,
}

impl Seat {
    /// Runs one member after another for ever, through any outage.
    pub async fn keep_filled(self, seed: u64) {
        let mut dice = Xoshiro256PlusPlus::seed_from_u64(seed.wrapping_add(1 + self.id));
        loop {
            let life = Duration::from_millis(dice.random_range(LIFE_MS));
            if let Err(error) = self.live(life, dice.random_bool(CLEAN_EXIT_CHANCE)).await
                && !error.downcast_ref().is_some_and(may_pass)
            {
                return self.shared.problem(format!("member {} of the group failed: {error}", self.id));
            }
            sleep(Duration::from_millis(dice.random_range(VACANCY_MS))).await;
        }
    }

    async fn live(&self, life: Duration, exits_cleanly: bool) -> Result<()> {
        let joined = self.shared.now();
        let builder = Client::connect(&self.bootstrap).await?.group_consumer(&self.topic, [&self.topic]);
        let consumer = builder.name(format!("chaos-{}", self.id)).commits(Commits::Manual).build().await?;
        let codec = Codec::new(self.rate.record_bytes());
        let mut member = Member { shared: &self.shared, consumer, codec, joined, owned: BTreeMap::new() };

        if let Ok(ended) = timeout_at(Instant::now() + life, member.work()).await {
            return ended;
        }
        if !exits_cleanly {
            self.shared.ledger.lock().progress.consumers_killed += 1;
            return Ok(());
        }
        member.commit().await?;
        Ok(member.consumer.close().await?)
    }
}

fn may_pass(error: &skidway_client::Error) -> bool {
    error.is_retriable() || error.code == ErrorCode::MemberFenced
}

struct Owned {
    /// Its place in the partition's history.
    tenure: usize,
    uncommitted: Option<GroupOffset>,
}

struct Member<'a> {
    shared: &'a Shared,
    consumer: GroupConsumer,
    codec: Codec,
    joined: u64,
    owned: BTreeMap<u32, Owned>,
}

impl Member<'_> {
    /// Ends only with an error.
    async fn work(&mut self) -> Result<()> {
        loop {
            let commit_at = Instant::now() + COMMIT_INTERVAL;
            while Instant::now() < commit_at
                && let Ok(event) = timeout_at(commit_at, self.consumer.next()).await
            {
                let Some(event) = event? else { bail!("it came to an end that it was not given") };
                self.handle(event).await?;
            }
            self.commit().await?;
        }
    }

    async fn handle(&mut self, event: GroupEvent) -> Result<()> {
        match event {
            GroupEvent::Record(first) => {
                let mut places = BTreeMap::new();
                // The consumer keeps an error, and gives it again on the next call.
                let records = successors(Some(first), |_| self.consumer.next_buffered().unwrap_or_default());
                let runs =
                    self.codec.runs(records.inspect(|one| drop(places.insert(one.partition, GroupOffset::after(one)))));
                for (partition, run) in runs {
                    let tenure = self.owned(partition)?.tenure;
                    self.shared.ledger.lock().history.partitions[partition as usize].read_in_group(tenure, run);
                }
                for (partition, place) in places {
                    self.owned(partition)?.uncommitted = Some(place);
                }
            }
            GroupEvent::Gap(gap) => {
                let tenure = self.owned(gap.partition)?.tenure;
                let history = &mut self.shared.ledger.lock().history.partitions[gap.partition as usize];
                history.group.tenures[tenure].path.push(Stride::Gap(gap.from_offset..gap.to_offset));
            }
            GroupEvent::Assigned(starts) => {
                let history = &mut self.shared.ledger.lock().history;
                for start in starts {
                    let tenures = &mut history.partitions[start.partition as usize].group.tenures;
                    self.owned.insert(start.partition, Owned { tenure: tenures.len(), uncommitted: None });
                    tenures.push(Tenure {
                        joined: self.joined,
                        start: start.offset,
                        path: Vec::new(),
                        commits: Vec::new(),
                    });
                }
            }
            GroupEvent::Revoked(partitions) => {
                self.commit().await?;
                self.owned.retain(|index, _| partitions.iter().all(|gone| gone.partition != *index));
            }
            GroupEvent::Lost(partitions) => {
                self.owned.retain(|index, _| partitions.iter().all(|gone| gone.partition != *index));
            }
            GroupEvent::Rewind(rewind) => bail!(rewind.cause),
            _ => {}
        }
        Ok(())
    }

    fn owned(&mut self, partition: u32) -> Result<&mut Owned> {
        let Some(owned) = self.owned.get_mut(&partition) else {
            bail!("it was handed records of partition {partition}, which it does not own");
        };
        Ok(owned)
    }

    /// A commit that fails for a reason that can pass is left to the next.
    async fn commit(&mut self) -> Result<()> {
        let offsets: Vec<_> = self.owned.values().filter_map(|owned| owned.uncommitted.clone()).collect();
        let asked = self.shared.now();
        if let Err(error) = self.consumer.commit_offsets(offsets).await {
            return if may_pass(&error) { Ok(()) } else { Err(error.into()) };
        }
        let answered = self.shared.now();
        let history = &mut self.shared.ledger.lock().history;
        for (partition, owned) in &mut self.owned {
            let tenure = &mut history.partitions[*partition as usize].group.tenures[owned.tenure];
            tenure.commits.extend(owned.uncommitted.take().map(|place| Answer {
                offset: place.offset,
                asked,
                answered,
            }));
        }
        Ok(())
    }
}
