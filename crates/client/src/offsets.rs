//! Looking up where partitions start and end, and finding offsets by time.
//!
//! The client sends the highest leader epoch that it has seen for each partition. A deposed leader then refuses to
//! answer, so an end offset that is not provisional never goes down.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use skidway_proto::to_status;
use skidway_proto::v1::list_offsets_result::Result as Answer;
use skidway_proto::v1::{self, ListOffsetsRequest};
use tokio::time::{Instant, sleep, timeout};

use crate::retry::{Backoff, gave_up};
use crate::routing::{Effect, Link, Routes};
use crate::{Client, Error, ErrorCode, Result};

/// A broker that forwards to a frozen leader waits with it, so a question is put again after this long, and then after
/// twice as long each time.
const FIRST_PATIENCE: Duration = Duration::from_secs(1);
pub(crate) const DEFAULT_PROVISIONAL_WAIT: Duration = Duration::from_secs(3);

/// The readable range of a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionOffsets {
    /// Which partition.
    pub partition: u32,
    /// The first offset that it still holds.
    pub start_offset: u64,
    /// The offset after its last committed record.
    pub high_watermark: u64,
    /// The leader is new, and more may be committed than `high_watermark` says.
    pub provisional: bool,
    /// The epoch of the leader that answered.
    pub leader_epoch: u32,
    /// For [`Client::offsets_for_time`], the first committed record that is at least that late, if there is one.
    pub time_match: Option<TimeMatch>,
}

/// The first record at or after a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimeMatch {
    /// The record's offset.
    pub offset: u64,
    /// Its timestamp, in milliseconds since 1970.
    pub timestamp: i64,
}

impl Client {
    /// The start and end of some `partitions` of a topic, or of all if none is named, in the order of the partitions.
    ///
    /// Through one client and its clones, a high watermark that is not provisional never goes down, unless an unclean
    /// election has lost records.
    pub async fn list_offsets(&self, topic: &str, partitions: &[u32]) -> Result<Vec<PartitionOffsets>> {
        self.look_up(topic, partitions, None).await
    }

    /// Like [`list_offsets`](Self::list_offsets), and also finds in each partition the first record whose timestamp is
    /// `timestamp` or later, in milliseconds since 1970.
    pub async fn offsets_for_time(
        &self,
        topic: &str,
        partitions: &[u32],
        timestamp: i64,
    ) -> Result<Vec<PartitionOffsets>> {
        self.look_up(topic, partitions, Some(timestamp)).await
    }

    async fn look_up(&self, topic: &str, partitions: &[u32], timestamp: Option<i64>) -> Result<Vec<PartitionOffsets>> {
        let deadline = Instant::now() + self.timeout;
        let routes = self.routes(deadline, topic, false).await?;
        self.offsets(deadline, &routes, routes.select(partitions)?, timestamp).await
    }

    /// The offsets of `partitions`, asked for again for a while where they are provisional.
    pub(crate) async fn firm_offsets(
        &self,
        deadline: Instant,
        routes: &Routes,
        mut partitions: Vec<u32>,
        time: Option<i64>,
        provisional_wait: Duration,
    ) -> Result<BTreeMap<u32, PartitionOffsets>> {
        let mut found = BTreeMap::new();
        let mut backoff = Backoff::quick();
        let mut wait_until = None;
        loop {
            let answers = self.offsets(deadline, routes, partitions, time).await?;
            partitions = answers.iter().filter(|answer| answer.provisional).map(|answer| answer.partition).collect();
            found.extend(answers.into_iter().map(|answer| (answer.partition, answer)));
            let now = Instant::now();
            let wait_until = *wait_until.get_or_insert(now + provisional_wait.min((deadline - now) / 2));
            if partitions.is_empty() || now >= wait_until {
                return Ok(found);
            }
            sleep(backoff.pause().min(wait_until - now)).await;
        }
    }

    /// Asks until every one of the `missing` partitions has answered.
    pub(crate) async fn offsets(
        &self,
        deadline: Instant,
        routes: &Routes,
        mut missing: Vec<u32>,
        timestamp: Option<i64>,
    ) -> Result<Vec<PartitionOffsets>> {
        let mut found = BTreeMap::new();
        let mut backoff = Backoff::quick();
        let mut patience = Backoff::new(FIRST_PATIENCE, self.timeout.max(FIRST_PATIENCE));
        loop {
            let leader_epochs = missing.iter().map(|&index| (index, self.epochs.get(routes, index))).collect();
            let request = ListOffsetsRequest {
                topic: routes.name.clone(),
                partitions: missing.clone(),
                timestamp,
                leader_epochs,
            };
            let attempt = |link| ask(link, request.clone(), patience.pause());
            let response = self.call_until(deadline, Effect::None, attempt).await?;

            let mut cause =
                Error::new(ErrorCode::Unavailable, format!("a partition of {} did not answer", routes.name));
            for result in response.results {
                let partition = result.partition();
                match result.result {
                    Some(Answer::Offsets(offsets)) => {
                        self.epochs.raise(routes, partition, offsets.leader_epoch);
                        found.insert(partition, PartitionOffsets::from_wire(partition, offsets));
                    }
                    Some(Answer::Error(error)) => {
                        cause = error.into();
                        cause.outcome_unknown = false;
                        if !cause.is_retriable() {
                            return Err(cause);
                        }
                    }
                    None => {}
                }
            }
            missing.retain(|partition| !found.contains_key(partition));
            if missing.is_empty() {
                return Ok(found.into_values().collect());
            }
            let pause = backoff.pause();
            if Instant::now() + pause * 2 >= deadline {
                return Err(gave_up(cause, self.timeout));
            }
            sleep(pause).await;
        }
    }
}

async fn ask(
    link: Arc<Link>,
    request: ListOffsetsRequest,
    patience: Duration,
) -> std::result::Result<tonic::Response<v1::ListOffsetsResponse>, tonic::Status> {
    let message = format!("a leader of {} did not answer; see `skidway cluster health`", request.topic);
    let answer = timeout(patience, link.records().list_offsets(request)).await;
    answer.unwrap_or_else(|_| Err(to_status(Error::new(ErrorCode::Timeout, message))))
}

impl PartitionOffsets {
    fn from_wire(partition: u32, wire: v1::PartitionOffsets) -> Self {
        Self {
            partition,
            start_offset: wire.start_offset,
            high_watermark: wire.high_watermark,
            provisional: wire.provisional,
            leader_epoch: wire.leader_epoch,
            time_match: wire.time_match.map(|found| TimeMatch { offset: found.offset, timestamp: found.timestamp }),
        }
    }
}

/// The highest leader epoch that has answered for each partition, by topic id.
#[derive(Default)]
pub(crate) struct SeenEpochs(Mutex<HashMap<String, HashMap<u32, u32>>>);

impl SeenEpochs {
    pub fn get(&self, routes: &Routes, partition: u32) -> u32 {
        self.0.lock().get(&routes.id).and_then(|epochs| epochs.get(&partition).copied()).unwrap_or(0)
    }

    pub fn raise(&self, routes: &Routes, partition: u32, epoch: u32) {
        let mut topics = self.0.lock();
        let seen = topics.entry(routes.id.clone()).or_default().entry(partition).or_default();
        *seen = epoch.max(*seen);
    }
}
