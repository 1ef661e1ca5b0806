//! Moving the start offset past whole parts, which takes a change to the metadata and nothing from the store.
//!
//! Retention judges the segments of the first page one by one, and later pages as one segment each. What is not in
//! memory is judged as one segment too, which can only put its removal off.

use skidway_model::metadata::RemoteLog;
use skidway_model::retention::{Judge, Removal, Rule, Span};
use skidway_model::{Offset, Timestamp};

use super::revise::emptied;
use super::{Proposal, Tender};
use crate::View;
use crate::manifest::{join, span_of};

impl Tender {
    pub(super) fn plan_expiry(&self, view: &View, log: &RemoteLog, now: Timestamp) -> Option<Proposal> {
        if log.is_empty() {
            return None;
        }
        let (end, local_start) = (log.span.end_offset, view.local.start);
        if !log.continues_into(local_start) || view.duty.trimmed_before() >= end {
            return Some(Proposal { log: emptied(log, end), dropped: None, removal: None });
        }
        if view.duty.settings.drops_remote {
            let minimum = view.duty.settings.minimum;
            let free = self.segments(log).take_while(|span| !minimum.protects(span.last_append_time, now));
            let to = free.last().map_or(log.span.base_offset, |span| span.end_offset);
            if to >= local_start {
                return Some(abandon(log, local_start));
            } else if to > log.span.base_offset {
                return self.cut(log, to, Rule::TieringOff);
            }
        }
        let (to, rule) = self.by_retention(view, log, now).or_else(|| self.by_ceiling(view, log, now))?;
        self.cut(log, to, rule)
    }

    /// The end of the segments that are due by one rule.
    fn by_retention(&self, view: &View, log: &RemoteLog, now: Timestamp) -> Option<(Offset, Rule)> {
        // All of it was committed, whatever a new leader's watermark says.
        let judge = Judge { settings: &view.duty.settings, high_watermark: log.span.end_offset, now };
        let fates = judge.fates(self.segments(log), log.span.size_bytes + view.local.later_bytes);
        let mut due = fates.map_while(|(span, fate)| Some((span.end_offset, fate.due(now)?)));
        let first = due.next()?;
        due.take_while(|(_, rule)| *rule == first.1).last().or(Some(first))
    }

    /// The ceiling does not wait for a whole segment.
    fn by_ceiling(&self, view: &View, log: &RemoteLog, now: Timestamp) -> Option<(Offset, Rule)> {
        let through = view.duty.settings.expired_through(now)?;
        let parts = self.index.front(log)?.parts_from(log.span.base_offset);
        let last = parts.iter().take_while(|part| part.span.last_append_time <= through).last()?;
        Some((last.span.end_offset, Rule::Ceiling))
    }

    fn segments(&self, log: &RemoteLog) -> impl Iterator<Item = Span> {
        let (start, manifest, front) = (log.span.base_offset, self.index.manifest(log), self.index.front(log));
        let pages = manifest.map_or(&[][..], |manifest| manifest.pages_from(start));
        let pages = pages.iter().skip(front.is_some().into()).map(|entry| entry.span);
        let first = front.into_iter().flat_map(move |page| page.segments_from(start));
        first.chain(pages).chain(manifest.is_none().then_some(log.span))
    }

    /// `to` is the end of a part in the first page, or of a page.
    fn cut(&self, log: &RemoteLog, to: Offset, rule: Rule) -> Option<Proposal> {
        if to >= log.span.end_offset {
            let next = emptied(log, log.span.end_offset);
            return Some(Proposal { removal: Some(removal(rule, &log.span, &next.span)), log: next, dropped: None });
        }
        let pages = self.index.manifest(log)?.pages_from(log.span.base_offset);
        let first = pages.first()?;
        let front = self.index.front(log).filter(|_| to <= first.span.end_offset);
        let kept = front.and_then(|page| span_of(page.parts_from(to)));
        let later = pages.iter().map(|entry| entry.span).filter(|span| span.base_offset >= to);
        let span = kept.into_iter().chain(later).reduce(join)?;
        let dropped = front.map(|page| {
            let parts = page.parts_from(log.span.base_offset).iter().take_while(|part| part.span.end_offset <= to);
            parts.map(|part| part.name).chain(kept.is_none().then_some(first.name)).collect()
        });
        Some(Proposal {
            log: RemoteLog { span, ..log.clone() },
            dropped,
            removal: Some(removal(rule, &log.span, &span)),
        })
    }
}

/// Gives the store's copy up. The log goes back to offset 0, since the brokers' records are to stay, and are to be
/// uploaded again if tiering is turned back on.
fn abandon(log: &RemoteLog, local_start: Offset) -> Proposal {
    let (from, to, bytes) = (log.span.base_offset, local_start, log.span.size_bytes);
    let records = to.0.saturating_sub(from.0).min(log.span.records);
    let removal = (from < to).then_some(Removal { rule: Rule::TieringOff, from, to, records, bytes });
    Proposal { log: emptied(log, Offset(0)), dropped: None, removal }
}

/// What has gone between two states of a log.
pub(super) fn removal(rule: Rule, before: &Span, after: &Span) -> Removal {
    Removal {
        rule,
        from: before.base_offset,
        to: after.base_offset,
        records: before.records.saturating_sub(after.records),
        bytes: before.size_bytes.saturating_sub(after.size_bytes),
    }
}
