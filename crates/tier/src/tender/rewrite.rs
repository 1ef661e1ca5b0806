//! Replacing stored parts by ones without some of their records, for a trim, the ceiling or an erasure.

use skidway_model::metadata::{Erasure, RemoteLog};
use skidway_model::retention::Rule;
use skidway_model::{Error, ErrorCode, Offset, OrderId, Result, Timestamp};
use skidway_storage::Frames;

use super::expire::removal;
use super::revise::{Revision, unlisted};
use super::{Job, Tender};
use crate::cutter::{Cutter, width};
use crate::manifest::Part;
use crate::name::Kind;
use crate::{Host, Source, Store, View};

/// How far an erasure has got. A new leader begins again.
#[derive(Clone, Copy)]
pub(super) struct Search {
    pub erasure: Erasure,
    pub next: Offset,
    /// Later parts are out of its reach, or were filtered as they were uploaded.
    pub until: Offset,
    pub records: u64,
}

impl Search {
    fn place(&self, log: &RemoteLog) -> Offset {
        self.next.max(log.span.base_offset)
    }

    pub fn is_over(&self, log: &RemoteLog) -> bool {
        self.place(log) >= self.until.min(log.span.end_offset)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Shortening {
    Trim(Offset),
    /// With the latest append time that it has passed.
    Ceiling(Timestamp),
}

/// The ceiling waits for the end of a part that was cut for it. It enters only one from before it was set.
pub(super) fn plan_shortening(view: &View, log: &RemoteLog, now: Timestamp) -> Option<Shortening> {
    let (settings, before) = (&view.duty.settings, view.duty.trimmed_before());
    if log.is_empty() || before >= log.span.end_offset {
        return None;
    } else if before > log.span.base_offset {
        return Some(Shortening::Trim(before));
    }
    let through = settings.expired_through(now)?;
    (log.span.first_append_time.plus(width(settings)?) <= through).then_some(Shortening::Ceiling(through))
}

impl Tender {
    pub(super) async fn shorten(&mut self, job: &Job<'_, impl Host, impl Store>) -> Result<()> {
        let log = job.log;
        let Some(shortening) = plan_shortening(job.view, log, job.host.now().wall) else { return Ok(()) };
        let mut start = if let Shortening::Trim(before) = shortening { before } else { log.span.base_offset };
        job.folder.store.check().await?;
        let (page_name, page) = self.index.load_page(&job.folder, log, start).await?;
        let (entered, later) = page.parts_from(start).split_first().ok_or_else(|| unlisted(log, start))?;

        let mut parts = vec![entered.clone()];
        let mut dropped = None;
        if let Shortening::Ceiling(through) = shortening {
            let blocks = fetch(job, entered, start).await?;
            start = end_of_expired(&blocks, through).ok_or_else(|| unlisted(log, start))?;
            parts = self.store_again(job, entered, start, blocks).await?;
            dropped = Some(vec![entered.name]);
        } else if entered.span.base_offset < start {
            let blocks = fetch(job, entered, start).await?;
            parts = self.store_again(job, entered, start, blocks).await?;
        }
        parts.extend_from_slice(later);
        let mut proposal = self.revise(job, log, Revision { start, replaced: Some(page_name), parts, dropped }).await?;
        if matches!(shortening, Shortening::Ceiling(_)) {
            proposal.removal = Some(removal(Rule::Ceiling, &log.span, &proposal.log.span));
        }
        self.propose_if_leading(job, proposal);
        Ok(())
    }

    /// Carries on with the oldest erasure, and with all that have got equally far.
    pub(super) async fn erase(&mut self, job: &Job<'_, impl Host, impl Store>) -> Result<()> {
        let log = job.log;
        let Some((from, mut searches)) = self.leading_searches(log) else { return Ok(()) };
        job.folder.store.check().await?;
        let (page_name, page) = self.index.load_page(&job.folder, log, from).await?;

        let (mut parts, mut dropped, mut parts_left) = (Vec::new(), Vec::new(), self.limits.chore_parts);
        for part in page.parts_from(log.span.base_offset) {
            if part.span.end_offset <= from || parts_left == 0 || all_over(&searches, log) {
                parts.push(part.clone());
                continue;
            }
            parts_left -= 1;
            let (mut blocks, mut changed) = (Vec::new(), false);
            for extent in part.extents() {
                let (kept, erased) = filter(job.folder.block(extent, &[]).await?, &mut searches)?;
                blocks.push(kept);
                changed |= erased;
            }
            if changed {
                parts.extend(self.store_again(job, part, part.span.base_offset, blocks).await?);
                dropped.push(part.name);
            } else {
                parts.push(part.clone());
            }
            for (_, search) in &mut searches {
                search.next = part.span.end_offset;
            }
        }
        if !dropped.is_empty() {
            let revision =
                Revision { start: log.span.base_offset, replaced: Some(page_name), parts, dropped: Some(dropped) };
            let proposal = self.revise(job, log, revision).await?;
            if !self.propose_if_leading(job, proposal) {
                return Ok(());
            }
        }
        self.searches.extend(searches);
        Ok(())
    }

    fn leading_searches(&self, log: &RemoteLog) -> Option<(Offset, Vec<(OrderId, Search)>)> {
        let open = self.searches.iter().map(|(id, search)| (*id, *search)).filter(|(_, search)| !search.is_over(log));
        let from = open.clone().next()?.1.place(log);
        Some((from, open.filter(|(_, search)| search.place(log) == from).collect()))
    }

    /// Stores what is left of a part from `start` on.
    async fn store_again(
        &mut self,
        job: &Job<'_, impl Host, impl Store>,
        old: &Part,
        start: Offset,
        blocks: Vec<Frames>,
    ) -> Result<Vec<Part>> {
        let mut cutter = Cutter::new(start, self.limits, &job.view.duty.settings);
        for block in blocks {
            cutter.feed(&block);
        }
        cutter.close(old.ends_segment);
        let mut parts = Vec::new();
        while let Some(draft) = cutter.take() {
            let (part, bytes) = draft.named(self.writer.name(Kind::Part));
            job.folder.store.put(&job.folder.key(part.name), bytes).await?;
            parts.push(part);
        }
        Ok(parts)
    }
}

/// The blocks of a part that end above `from`.
async fn fetch(job: &Job<'_, impl Host, impl Store>, part: &Part, from: Offset) -> Result<Vec<Frames>> {
    let mut blocks = Vec::new();
    for extent in part.extents() {
        if extent.block.end_offset > from {
            blocks.push(job.folder.block(extent, &[]).await?);
        }
    }
    Ok(blocks)
}

fn end_of_expired(blocks: &[Frames], through: Timestamp) -> Option<Offset> {
    let expired = blocks.iter().flat_map(Frames::iter).take_while(|frame| frame.append_time <= through);
    expired.last().map(|frame| frame.end_offset)
}

fn all_over(searches: &[(OrderId, Search)], log: &RemoteLog) -> bool {
    searches.iter().all(|(_, search)| search.is_over(log))
}

/// Applies the erasures and counts for each, and says whether any found a record. Most blocks are decoded only once.
fn filter(mut frames: Frames, searches: &mut [(OrderId, Search)]) -> Result<(Frames, bool)> {
    let erasures: Vec<_> = searches.iter().map(|(id, search)| (*id, search.erasure)).collect();
    if without(frames.clone(), &erasures)?.1 == 0 {
        return Ok((frames, false));
    }
    for (id, search) in searches {
        let (kept, records) = without(frames, &[(*id, search.erasure)])?;
        frames = kept;
        search.records += records;
    }
    Ok((frames, true))
}

/// The same offsets without the erased records, and how many those were.
pub(super) fn without(frames: Frames, erasures: &[(OrderId, Erasure)]) -> Result<(Frames, u64)> {
    frames.without(erasures).map_err(|error| Error::new(ErrorCode::StorageFailed, error.to_string()))
}
