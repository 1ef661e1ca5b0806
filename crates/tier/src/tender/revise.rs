//! Writing objects, and the lists that make them the next revision.

use std::sync::Arc;

use skidway_model::metadata::RemoteLog;
use skidway_model::{Error, ErrorCode, LeaderEpoch, Offset, Result};

use super::{Job, Proposal, Tender};
use crate::encoding::Listing;
use crate::manifest::{PageEntry, Part, empty_span, join, span_of};
use crate::name::Kind;
use crate::{Folder, Host, Manifest, Name, Page, Store};

/// Gives out names, and remembers those that are not yet proposed.
pub(super) struct Writer {
    pub epoch: LeaderEpoch,
    last_number: u64,
    written: Vec<Name>,
}

impl Writer {
    pub fn new(epoch: LeaderEpoch) -> Self {
        Self { epoch, last_number: 0, written: Vec::new() }
    }

    /// The name of an object that is about to be written.
    pub fn name(&mut self, kind: Kind) -> Name {
        self.last_number += 1;
        let name = Name { epoch: self.epoch, number: self.last_number, kind };
        self.written.push(name);
        name
    }

    pub fn take_written(&mut self) -> Vec<Name> {
        std::mem::take(&mut self.written)
    }

    async fn write<T: Listing>(&mut self, folder: &Folder<'_, impl Store>, listing: &T) -> Result<Name> {
        let name = self.name(T::KIND);
        folder.store.put(&folder.key(name), listing.encode(folder.partition, name)).await?;
        Ok(name)
    }
}

/// A change to a run of pages.
pub(super) struct Revision {
    /// The new start offset. Pages that end by it are left out.
    pub start: Offset,
    /// The page that `parts` replace. Without one, they follow the last.
    pub replaced: Option<Name>,
    pub parts: Vec<Part>,
    /// The parts that it drops, or `None` if only a sweep can tell.
    pub dropped: Option<Vec<Name>>,
}

impl Tender {
    /// Stores the pages and the manifest that follow from a change to `log`.
    pub(super) async fn revise(
        &mut self,
        job: &Job<'_, impl Host, impl Store>,
        log: &RemoteLog,
        Revision { start, replaced, parts, mut dropped }: Revision,
    ) -> Result<Proposal> {
        let mut entries = self.index.load_manifest(&job.folder, log).await?.pages_from(start).to_vec();
        entries.retain(|entry| Some(entry.name) != replaced);

        let mut pages = Vec::new();
        for page in self.paginate(parts) {
            let name = self.writer.write(&job.folder, &page).await?;
            entries.extend(PageEntry::of(name, &page));
            pages.push((name, Arc::new(page)));
        }
        entries.sort_by_key(|entry| entry.span.base_offset);
        let Some((first, later)) = entries.split_first() else {
            return Ok(Proposal { log: emptied(log, log.span.end_offset), dropped: None, removal: None });
        };
        // A first page that stays as it is may list dead parts.
        let first = if first.span.base_offset < start {
            let (_, page) = self.index.load_page(&job.folder, log, start).await?;
            span_of(page.parts_from(start)).ok_or_else(|| unlisted(log, start))?
        } else {
            first.span
        };
        let span = later.iter().map(|entry| entry.span).fold(first, join);

        let manifest = Manifest { pages: entries };
        let name = self.writer.write(&job.folder, &manifest).await?;
        // A mount that went away meanwhile would have taken the objects too.
        job.folder.store.check().await?;
        self.index.replace(name, manifest, pages);
        if let Some(dropped) = &mut dropped {
            dropped.extend(replaced.into_iter().chain(Name::parse(&log.manifest)));
        }
        Ok(Proposal { log: RemoteLog { manifest: name.to_string(), span, ..log.clone() }, dropped, removal: None })
    }

    /// Proposes new objects, unless the tender is known to be deposed: then they can still be deleted.
    pub(super) fn propose_if_leading(&mut self, job: &Job<'_, impl Host, impl Store>, proposal: Proposal) -> bool {
        let leads = job.host.view().is_some();
        if leads {
            self.propose(job.host, job.log, proposal);
        }
        leads
    }

    fn paginate(&self, parts: Vec<Part>) -> Vec<Page> {
        let mut pages: Vec<Page> = Vec::new();
        for part in parts {
            match pages.last_mut().filter(|page| !self.limits.page_is_full(&page.parts)) {
                Some(page) => page.parts.push(part),
                None => pages.push(Page { parts: vec![part] }),
            }
        }
        pages
    }
}

/// `log` without any record. An upload carries on at `end`, or at the local start if that is later.
pub(super) fn emptied(log: &RemoteLog, end: Offset) -> RemoteLog {
    let last_epoch = if end == log.span.end_offset { log.last_epoch } else { LeaderEpoch::default() };
    RemoteLog { revision: log.revision, manifest: String::new(), span: empty_span(end), last_epoch }
}

pub(super) fn unlisted(log: &RemoteLog, offset: Offset) -> Error {
    Error::new(ErrorCode::RemoteDamaged, format!("manifest {} does not list offset {offset}", log.manifest))
}
