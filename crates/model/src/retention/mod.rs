//! When a segment goes, and why. The leader deletes by these functions and `retention explain` prints them, so the two
//! cannot differ.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::metadata::RemoteLog;
use crate::settings::{Minimum, TopicSettings};
use crate::{Offset, Timestamp};

/// What retention knows of a segment that is not empty, on a broker or in the object store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub base_offset: Offset,
    pub end_offset: Offset,
    pub size_bytes: u64,
    pub records: u64,
    pub first_append_time: Timestamp,
    pub last_append_time: Timestamp,
    /// Its greatest timestamp, where a missing or future one counts as the append time.
    pub retention_time: Timestamp,
}

impl Span {
    /// The part of its `amount`, of records or bytes, that lies between two offsets. It is in proportion to the offsets,
    /// and so exact for records unless the range ends inside a segment that has gaps.
    pub fn share_within(&self, amount: u64, from: Offset, to: Offset) -> u64 {
        let within = to.min(self.end_offset).0.saturating_sub(from.max(self.base_offset).0);
        let all = self.end_offset.0.saturating_sub(self.base_offset.0).max(1);
        (u128::from(amount) * u128::from(within) / u128::from(all)) as u64
    }
}

/// The grounds on which records go without an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// `retention.ms`.
    Time,
    /// `retention.bytes`.
    Size,
    /// `retention.max.ms`.
    Ceiling,
    Compaction,
    /// `local.retention.ms`. The records stay in the object store.
    LocalTime,
    /// `local.retention.bytes`. The records stay in the object store.
    LocalSize,
    /// `remote.log.delete.on.disable`.
    TieringOff,
}

/// What keeps a segment beyond the time of its rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Block {
    /// A legal hold.
    Hold,
    /// `retention.min.ms`.
    Minimum,
    /// Only a prefix is deleted, and an earlier segment stays longer.
    Earlier,
    /// It reaches above the high watermark.
    Uncommitted,
    /// It is not yet in the object store.
    Upload,
}

/// What becomes of a segment if nothing more is appended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fate {
    /// The rule that removes it, and when that rule by itself falls due.
    pub rule: Option<(Rule, Timestamp)>,
    pub block: Option<Block>,
    /// When it goes. `None` if nothing removes it, or if it waits for something other than time.
    pub goes: Option<Timestamp>,
}

impl Fate {
    /// The rule by which it goes now, if it does.
    pub fn due(&self, now: Timestamp) -> Option<Rule> {
        self.rule.filter(|_| self.goes.is_some_and(|goes| goes <= now)).map(|(rule, _)| rule)
    }

    /// Puts it off until `until`, or for good.
    fn delay(self, until: Option<Timestamp>, block: Block) -> Self {
        match self.goes {
            Some(goes) if until.is_none_or(|until| until > goes) => Self { goes: until, block: Some(block), ..self },
            _ => self,
        }
    }
}

/// Records that retention has removed, for the audit log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Removal {
    pub rule: Rule,
    pub from: Offset,
    pub to: Offset,
    /// Every record of the range, unless compaction left some or has made gaps in it.
    pub records: u64,
    /// The size of the files that went with it, on one replica.
    pub bytes: u64,
}

/// A partition at one instant.
#[derive(Clone, Copy, Debug)]
pub struct Judge<'a> {
    pub settings: &'a TopicSettings,
    pub high_watermark: Offset,
    pub now: Timestamp,
}

impl Judge<'_> {
    /// The fates of a partition's segments from the oldest on, whose sizes add up to `total_bytes`.
    pub fn fates(self, spans: impl Iterator<Item = Span>, total_bytes: u64) -> impl Iterator<Item = (Span, Fate)> {
        self.in_turn(spans, total_bytes, move |span, later_bytes, earlier| {
            let settings = self.settings;
            let limits = [Rule::Time, Rule::Size];
            let mut fate = self.by_limits(span, later_bytes, settings.retention, settings.retention_bytes, limits);
            fate = match settings.minimum {
                Minimum::Off => fate,
                Minimum::For(age) => fate.delay(Some(span.last_append_time.plus(age)), Block::Minimum),
                Minimum::Forever => fate.delay(None, Block::Hold),
            };
            fate = fate.delay(earlier, Block::Earlier);
            // Append times only rise, so the ceiling takes the earlier segments first.
            let ceiling = settings.ceiling().map(|age| span.last_append_time.plus(age));
            if let Some(at) = ceiling.filter(|at| fate.goes.is_none_or(|goes| *at < goes)) {
                fate = Fate { rule: Some((Rule::Ceiling, at)), block: None, goes: Some(at) };
            }
            if span.end_offset > self.high_watermark && fate.due(self.now).is_some() {
                fate = fate.delay(None, Block::Uncommitted);
            }
            fate
        })
    }

    /// The fates of a broker's own copies, whose sizes add up to `local_bytes`, under the local limits of a tiered topic.
    pub fn local_fates(
        self,
        spans: impl Iterator<Item = Span>,
        local_bytes: u64,
        remote: Option<&RemoteLog>,
    ) -> impl Iterator<Item = (Span, Fate)> {
        let uploaded = remote.map_or(Offset(0), |remote| remote.span.end_offset).min(self.high_watermark);
        self.in_turn(spans, local_bytes, move |span, later_bytes, earlier| {
            let Some(local) = self.settings.tiering else { return Fate::default() };
            let limits = [Rule::LocalTime, Rule::LocalSize];
            let fate = self.by_limits(span, later_bytes, local.retention, local.retention_bytes, limits);
            if span.end_offset > uploaded && fate.due(self.now).is_some() {
                return fate.delay(None, Block::Upload);
            }
            fate.delay(earlier, Block::Earlier)
        })
    }

    /// Gives `judge` each segment, the bytes after it, and when the one before it goes.
    fn in_turn(
        self,
        spans: impl Iterator<Item = Span>,
        mut later_bytes: u64,
        judge: impl Fn(&Span, u64, Option<Timestamp>) -> Fate,
    ) -> impl Iterator<Item = (Span, Fate)> {
        let mut earlier = Some(Timestamp(i64::MIN));
        spans.map(move |span| {
            later_bytes = later_bytes.saturating_sub(span.size_bytes);
            let fate = judge(&span, later_bytes, earlier);
            // One that has gone by now holds nothing up.
            earlier = fate.goes.map(|goes| if goes <= self.now { Timestamp(i64::MIN) } else { goes });
            (span, fate)
        })
    }

    fn by_limits(
        self,
        span: &Span,
        later_bytes: u64,
        age: Option<Duration>,
        bytes: Option<u64>,
        [time, size]: [Rule; 2],
    ) -> Fate {
        let by_time = age.map(|age| (time, span.retention_time.plus(age + Duration::from_millis(1))));
        let by_size = bytes.filter(|limit| later_bytes >= *limit).map(|_| (size, self.now));
        let rule = by_time.into_iter().chain(by_size).min_by_key(|(_, at)| *at);
        Fate { rule, block: None, goes: rule.map(|(_, at)| at) }
    }
}

#[cfg(test)]
mod tests;
