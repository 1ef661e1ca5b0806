//! A group consumer's options.

use std::collections::BTreeMap;
use std::time::Duration;

use skidway_proto::v1::{self, Edge, Join, RecordFormat};
use tokio::time::Instant;

use super::member::{Member, Rules};
use super::{GroupConsumer, TopicPartition};
use crate::offsets::DEFAULT_PROVISIONAL_WAIT;
use crate::retry::bounded;
use crate::{Client, End, Result};

const DEFAULT_COMMIT_INTERVAL: Duration = Duration::from_secs(1);
const DEFAULT_STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// How many signs of life fit in one stall timeout.
const BEATS_PER_TIMEOUT: u32 = 10;

/// Who decides when to commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Commits {
    /// The consumer commits what the application has finished with: at most this often, and also before it gives a
    /// partition up and when it closes. A record is finished once `next` or `close` is called after it was handed out.
    Automatic(Duration),
    /// Only [`GroupConsumer::commit`] and [`GroupConsumer::commit_offsets`] do.
    Manual,
}

/// Where to begin in a partition for which the group has no offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum GroupStart {
    /// At the first record that the partition still holds.
    #[default]
    Beginning,
    /// After the last record that is committed when the partition is first assigned.
    End,
}

/// What follows a [`GroupGap`](crate::GroupGap) or a [`GroupRewind`](crate::GroupRewind).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum GapPolicy {
    /// Go on from the first record that remains, or from where the log was cut.
    #[default]
    Earliest,
    /// Go on from the end.
    Latest,
    /// Fail with [`OffsetDeleted`](crate::ErrorCode::OffsetDeleted) or the cause of the rewind, and leave the group's
    /// offset where it is.
    Fail,
}

/// The options of a [`GroupConsumer`], from [`Client::group_consumer`].
#[derive(Clone, Debug)]
#[must_use]
pub struct GroupConsumerBuilder {
    client: Client,
    join: Join,
    commits: Commits,
    stall_timeout: Duration,
    stop_at_end: bool,
}

impl GroupConsumerBuilder {
    pub(crate) fn new(client: Client, group: String, topics: Vec<String>) -> Self {
        Self {
            client,
            join: Join { group, topics, format: RecordFormat::Batches.into(), ..Default::default() },
            commits: Commits::Automatic(DEFAULT_COMMIT_INTERVAL),
            stall_timeout: DEFAULT_STALL_TIMEOUT,
            stop_at_end: false,
        }
    }

    /// What the group's description calls this member.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.join.client_name = name.into();
        self
    }

    /// The default is [`Commits::Automatic`], once a second.
    pub fn commits(mut self, commits: Commits) -> Self {
        self.commits = commits;
        self
    }

    /// The default is [`GroupStart::Beginning`].
    pub fn start(mut self, start: GroupStart) -> Self {
        self.join.set_start_at(match start {
            GroupStart::Beginning => Edge::Start,
            GroupStart::End => Edge::End,
        });
        self
    }

    /// The default is [`GapPolicy::Earliest`].
    pub fn on_gap(mut self, policy: GapPolicy) -> Self {
        self.join.set_on_gap(match policy {
            GapPolicy::Earliest => v1::GapPolicy::Earliest,
            GapPolicy::Latest => v1::GapPolicy::Latest,
            GapPolicy::Fail => v1::GapPolicy::Fail,
        });
        self
    }

    /// How long the application may go without asking for a record before the member loses its partitions. It is from
    /// 100 ms to an hour, and the default is 30 seconds.
    pub fn stall_timeout(mut self, timeout: Duration) -> Self {
        self.stall_timeout = timeout;
        self
    }

    /// Whether to stop once the member has its whole share of the partitions, and has read each up to the end that it
    /// had when the consumer was built. The default is false: it waits for new records for ever.
    pub fn stop_at_end(mut self, stop: bool) -> Self {
        self.stop_at_end = stop;
        self
    }

    /// Joins the group, which is created at its first use.
    pub async fn build(mut self) -> Result<GroupConsumer> {
        let deadline = Instant::now() + self.client.timeout;
        let ends = if self.stop_at_end { Some(self.ends(deadline).await?) } else { None };
        // 0 would ask for the broker's default, which is the opposite of what was meant.
        self.join.stall_timeout_ms = u32::try_from(self.stall_timeout.as_millis()).unwrap_or(u32::MAX).max(1);
        let commit_interval = match self.commits {
            Commits::Automatic(interval) => Some(bounded(interval)),
            Commits::Manual => None,
        };
        let rules = Rules { commit_interval, heartbeat: bounded(self.stall_timeout) / BEATS_PER_TIMEOUT, ends };
        GroupConsumer::join(self.client, self.join, Member::new(rules, Instant::now()), deadline).await
    }

    async fn ends(&self, deadline: Instant) -> Result<BTreeMap<TopicPartition, End>> {
        let mut ends = BTreeMap::new();
        for topic in &self.join.topics {
            let routes = self.client.routes(deadline, topic, false).await?;
            let found =
                self.client.firm_offsets(deadline, &routes, routes.select(&[])?, None, DEFAULT_PROVISIONAL_WAIT);
            for (partition, known) in found.await? {
                let end = End { partition, offset: known.high_watermark, provisional: known.provisional };
                ends.insert(TopicPartition::new(topic.as_str(), partition), end);
            }
        }
        Ok(ends)
    }
}
