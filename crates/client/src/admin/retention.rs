//! The calls that say why records stay and what has removed them, and the one that erases a key.
//!
//! The API answers these in pages, which the calls here join.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use skidway_proto::v1;
pub use skidway_proto::v1::audit_entry::Event as AuditEvent;
pub use skidway_proto::v1::{
    Actor, AuditEntry, BrokerRetention, CompactionState, Erasure, ErasureReceipt,
    ExplainRetentionResponse as Explanation, LeaderForced, ListAuditResponse as AuditLog, LoginsChanged,
    PartitionErasure, PartitionRetention, PartitionTrimmed, PartitionsAdded, ReceiptState, RecordsRemoved,
    ReplicaRetention, ReportRetentionResponse as RetentionReport, RetentionBlock, RetentionPolicy, RetentionRule,
    SegmentFate, SegmentRetention, SettingsChanged, Tier, TopicCreated, TopicDeleted, TopicRetention, Unbounded,
    UserAction, UserChanged, WorstCase,
};

use super::{Admin, TopicRef};
use crate::Result;
use crate::routing::{Effect, Link};

/// The longest that a broker waits for an erasure in one call.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const AUDIT_PAGE: usize = 1000;

/// What [`Admin::explain_retention`] is asked about. A topic's name converts into one.
#[derive(Clone, Debug)]
#[must_use]
pub struct ExplainQuery(v1::ExplainRetentionRequest);

impl ExplainQuery {
    /// All partitions of a topic.
    pub fn new(topic: impl Into<String>) -> Self {
        Self(v1::ExplainRetentionRequest { topic: topic.into(), ..Default::default() })
    }

    /// Only these partitions, or all if it is empty.
    pub fn partitions(mut self, partitions: impl IntoIterator<Item = u32>) -> Self {
        self.0.partitions = partitions.into_iter().collect();
        self
    }

    /// The most segments to list for each partition, from 3 to 10,000. Neighbours are joined to fit. The default is 200.
    pub fn max_segments(mut self, segments: u32) -> Self {
        self.0.max_segments = segments;
        self
    }
}

impl<T: Into<String>> From<T> for ExplainQuery {
    fn from(topic: T) -> Self {
        Self::new(topic)
    }
}

/// What [`Admin::erase_key`] is to erase.
#[derive(Clone)]
#[must_use]
pub struct KeyToErase {
    topic: TopicRef,
    key: Bytes,
    partitions: Vec<u32>,
}

impl KeyToErase {
    /// A key, in all partitions of a topic.
    pub fn new(topic: impl Into<TopicRef>, key: impl Into<Bytes>) -> Self {
        Self { topic: topic.into(), key: key.into(), partitions: Vec::new() }
    }

    /// Only in these partitions, or in all if it is empty.
    pub fn partitions(mut self, partitions: impl IntoIterator<Item = u32>) -> Self {
        self.partitions = partitions.into_iter().collect();
        self
    }
}

/// Leaves the key out, so that it reaches no log.
impl fmt::Debug for KeyToErase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("KeyToErase").field("topic", &self.topic).field("partitions", &self.partitions))
            .finish_non_exhaustive()
    }
}

/// Which entries [`Admin::audit`] gives.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AuditQuery {
    request: v1::ListAuditRequest,
    limit: Option<usize>,
}

impl AuditQuery {
    /// All entries.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only those about topics of this name, deleted ones included.
    pub fn topic(mut self, name: impl Into<String>) -> Self {
        self.request.topic = name.into();
        self
    }

    /// Whether to leave out what retention removed by itself. The default is false.
    pub fn skip_removals(mut self, skip: bool) -> Self {
        self.request.skip_removals = skip;
        self
    }

    /// Only so many, the newest.
    pub fn limit(mut self, entries: impl Into<Option<usize>>) -> Self {
        self.limit = entries.into();
        self
    }
}

impl Admin {
    /// When each segment of a topic goes if nothing more is appended, and why.
    pub async fn explain_retention(&self, query: impl Into<ExplainQuery>) -> Result<Explanation> {
        let mut request = query.into().0;
        let mut all = call!(self, Effect::None, explain_retention(request))?;
        while !all.next_page_token.is_empty() {
            request.page_token = all.next_page_token;
            let page = call!(self, Effect::None, explain_retention(request))?;
            all.partitions.extend(page.partitions);
            all.next_page_token = page.next_page_token;
        }
        Ok(all)
    }

    /// The window and the worst case of each of `topics`, or of all if it is empty, and each broker's room.
    pub async fn report_retention(&self, topics: &[&str]) -> Result<RetentionReport> {
        let mut request = v1::ReportRetentionRequest { topics: super::owned(topics), ..Default::default() };
        let mut all = call!(self, Effect::None, report_retention(request))?;
        while !all.next_page_token.is_empty() {
            request.page_token = all.next_page_token;
            let page = call!(self, Effect::None, report_retention(request))?;
            all.topics.extend(page.topics);
            all.warnings.extend(page.warnings);
            all.next_page_token = page.next_page_token;
        }
        Ok(all)
    }

    /// Orders the removal of every committed record with a key, and returns once the order is stored. Follow it with
    /// [`erasure`](Self::erasure).
    ///
    /// This call is not sent again after an unknown outcome, as a second order would reach later records too. The
    /// [audit log](Self::audit) shows whether the first was stored.
    pub async fn erase_key(&self, erase: KeyToErase) -> Result<Erasure> {
        let deadline = self.deadline();
        let KeyToErase { topic, key, partitions } = erase;
        let (topic, topic_id) = self.pin(deadline, topic).await?;
        let request = v1::EraseKeyRequest { topic, key: Some(key), partitions, topic_id, max_wait_ms: Some(0) };
        Ok(call!(self, deadline, Effect::Once, erase_key(request))?.erasure.unwrap_or_default())
    }

    /// An erasure's receipts, as soon as the running replicas and the object store are done, or else after `wait`,
    /// which counts as at most five minutes.
    pub async fn erasure(&self, number: u64, wait: Duration) -> Result<Erasure> {
        let wait = wait.min(LONGEST_WAIT);
        let request = v1::GetErasureRequest { number, max_wait_ms: wait.as_millis() as u32 };
        Ok(call!(self, self.deadline() + wait, Effect::None, get_erasure(request))?.erasure.unwrap_or_default())
    }

    /// What has been done to records and settings, newest first.
    pub async fn audit(&self, query: AuditQuery) -> Result<AuditLog> {
        let (mut request, limit) = (query.request, query.limit.unwrap_or(usize::MAX));
        request.page_size = limit.min(AUDIT_PAGE) as u32;
        let mut all = call!(self, Effect::None, list_audit(request))?;
        while !all.next_page_token.is_empty() && all.entries.len() < limit {
            request.page_token = all.next_page_token;
            let page = call!(self, Effect::None, list_audit(request))?;
            all.entries.extend(page.entries);
            all.next_page_token = page.next_page_token;
        }
        all.entries.truncate(limit);
        all.next_page_token.clear();
        Ok(all)
    }
}
