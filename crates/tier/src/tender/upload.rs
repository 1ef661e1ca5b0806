//! Copying closed, committed segments to the store. Two lanes each cut the next part and write it, so one part is read
//! from disk while another travels.

use std::collections::VecDeque;
use std::time::Duration;

use futures::future::join;
use futures::lock::Mutex;
use skidway_model::metadata::{Erasure, RemoteLog};
use skidway_model::{ErrorCode, LeaderEpoch, Offset, OrderId, Result};

use super::revise::{Revision, Writer, emptied};
use super::rewrite::without;
use super::{Chore, Job, Tender};
use crate::cutter::{Cutter, Draft};
use crate::manifest::Part;
use crate::name::Kind;
use crate::{Host, Name, Store};

/// The wait after an upload that events left with nothing to propose.
const OVERTAKEN: Duration = Duration::from_millis(100);

/// What the lanes share.
struct Feed<'a> {
    writer: &'a mut Writer,
    cutter: Cutter,
    /// Those known before the first read. An order that comes later is carried out on the stored parts.
    erasures: Vec<(OrderId, Erasure)>,
    segment_ends: VecDeque<Offset>,
    read_bytes: usize,
    parts_left: usize,
    parts: Vec<Part>,
    last_epoch: LeaderEpoch,
}

impl Feed<'_> {
    async fn next_draft(&mut self, host: &impl Host) -> Result<Option<Draft>> {
        while self.parts_left > 0 {
            if let Some(draft) = self.cutter.take() {
                self.parts_left -= 1;
                return Ok(Some(draft));
            }
            let (from, Some(&end)) = (self.cutter.end, self.segment_ends.front()) else { break };
            let frames = host.read(from, end, self.read_bytes).await?;
            // Frames that begin later follow either a gap that compaction left, or records that have just been deleted.
            let skips = frames.iter().next().map(|first| first.base_offset > from);
            if skips.is_none_or(|skips| host.view().is_none_or(|view| skips && view.local.start > from)) {
                self.segment_ends.clear();
                self.cutter.close(false);
                continue;
            }
            self.cutter.feed(&without(frames, &self.erasures)?.0);
            if self.cutter.end >= end {
                self.segment_ends.pop_front();
                self.cutter.close(true);
            }
        }
        Ok(None)
    }
}

/// A failure stops the other lane too, once its write has ended.
async fn lane(job: &Job<'_, impl Host, impl Store>, feed: &Mutex<Feed<'_>>) -> Result<()> {
    let outcome = write_parts(job, feed).await;
    feed.lock().await.parts_left = 0;
    outcome
}

async fn write_parts(job: &Job<'_, impl Host, impl Store>, feed: &Mutex<Feed<'_>>) -> Result<()> {
    loop {
        let (key, bytes) = {
            let mut feed = feed.lock().await;
            let Some(draft) = feed.next_draft(job.host).await? else { return Ok(()) };
            feed.last_epoch = draft.last_epoch;
            let (part, bytes) = draft.named(feed.writer.name(Kind::Part));
            let key = job.folder.key(part.name);
            feed.parts.push(part);
            (key, bytes)
        };
        job.folder.store.put(&key, bytes).await?;
    }
}

impl Tender {
    pub(super) async fn upload(&mut self, job: &Job<'_, impl Host, impl Store>, most_parts: usize) -> Result<()> {
        let Job { view, log, .. } = *job;
        job.folder.store.check().await?;
        let tail = self.open_tail(job).await?;
        let from = log.span.end_offset.max(view.local.start);
        let feed = Mutex::new(Feed {
            writer: &mut self.writer,
            cutter: Cutter::new(from, self.limits, &view.duty.settings),
            erasures: view.duty.erasures().collect(),
            segment_ends: view.local.backlog.iter().copied().collect(),
            read_bytes: self.limits.block_bytes,
            parts_left: most_parts,
            parts: Vec::new(),
            last_epoch: log.last_epoch,
        });
        let (first, second) = join(lane(job, &feed), lane(job, &feed)).await;
        first.and(second)?;
        let Feed { mut parts, last_epoch, .. } = feed.into_inner();

        // Retention or a trim may have passed the stored records meanwhile, and some of the new ones. They stay gone.
        let local_start = job.host.view().map_or(Offset(u64::MAX), |view| view.local.start);
        let continues = log.continues_into(local_start);
        let cut = parts.len();
        parts.retain(|part| continues || part.span.end_offset > local_start);
        let Some(first) = parts.first().map(|part| part.span.base_offset) else {
            self.pause(Chore::Upload, job.host, OVERTAKEN);
            return Ok(());
        };
        let dropped = (parts.len() == cut && (continues || log.is_empty())).then(Vec::new);
        let (earlier, revision) = if continues {
            let (replaced, mut listed) = tail.map_or((None, Vec::new()), |(name, parts)| (Some(name), parts));
            listed.append(&mut parts);
            (log.clone(), Revision { start: log.span.base_offset, replaced, parts: listed, dropped })
        } else {
            (emptied(log, first), Revision { start: first, replaced: None, parts, dropped })
        };
        let proposal = self.revise(job, &RemoteLog { last_epoch, ..earlier }, revision).await?;
        self.propose_if_leading(job, proposal);
        Ok(())
    }

    /// The last page and its live parts, if there is room in it.
    async fn open_tail(&mut self, job: &Job<'_, impl Host, impl Store>) -> Result<Option<(Name, Vec<Part>)>> {
        let log = job.log;
        if log.is_empty() {
            return Ok(None);
        }
        // What the new revision needs must be at hand before any part is written for it.
        self.index.load_manifest(&job.folder, log).await?;
        match self.index.load_page(&job.folder, log, Offset(log.span.end_offset.0 - 1)).await {
            Ok((_, page)) if self.limits.page_is_full(&page.parts) => Ok(None),
            Ok((name, page)) => Ok(Some((name, page.parts_from(log.span.base_offset).to_vec()))),
            // Readers and sweeps report it. It need not fill the brokers' disks as well.
            Err(error) if error.code == ErrorCode::RemoteDamaged => Ok(None),
            Err(error) => Err(error),
        }
    }
}
