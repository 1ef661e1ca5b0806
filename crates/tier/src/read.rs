//! Reading what a committed `RemoteLog` reaches.
//!
//! A later revision may have deleted it, which looks like damage. So a caller believes `RemoteDamaged` only from a
//! `RemoteLog` that was still current after the failure.

use std::collections::BTreeSet;
use std::sync::Arc;

use skidway_model::metadata::RemoteLog;
use skidway_model::retention::Span;
use skidway_model::{Error, ErrorCode, Offset, Result, Timestamp};
use skidway_record::BatchError;
use skidway_storage::{Frames, TimeMatch};

use crate::cutter::with_bytes;
use crate::{Extent, Manifest, Name, Page};

/// A partition's checked objects: a [`crate::Folder`], or a cache in front of one.
pub trait Source {
    fn manifest(&self, name: Name) -> impl Future<Output = Result<Arc<Manifest>>>;

    fn page(&self, name: Name) -> impl Future<Output = Result<Arc<Page>>>;

    /// A reader that carries on will ask for `following` next.
    fn block(&self, extent: Extent, following: &[Extent]) -> impl Future<Output = Result<Frames>>;

    /// The error that names an object, which `problem` completes as a sentence.
    fn damaged(&self, name: Name, problem: &str) -> Error;
}

/// Whole frames, from the one that holds `from`, that fit in `max_bytes`. The first is returned whatever its size, and
/// none if `from` is outside the log.
pub async fn read(source: &impl Source, log: &RemoteLog, from: Offset, max_bytes: usize) -> Result<Frames> {
    if !(log.span.base_offset..log.span.end_offset).contains(&from) {
        return Ok(Frames::default());
    }
    let name = manifest_name(log)?;
    let unlisted = |name| source.damaged(name, &format!("does not list offset {from}"));
    let manifest = source.manifest(name).await?;
    let page = manifest.pages_from(from).first().ok_or_else(|| unlisted(name))?.name;
    let extents = source.page(page).await?.extents_from(from);
    let (extent, following) = extents.split_first().ok_or_else(|| unlisted(page))?;
    let frames = source.block(*extent, following).await?;
    select(frames, from, max_bytes).map_err(|error| source.damaged(extent.part, &error.to_string()))
}

fn select(block: Frames, from: Offset, max_bytes: usize) -> skidway_storage::Result<Frames> {
    let (mut start, mut size) = (0, 0);
    for (frame, bytes) in with_bytes(&block) {
        if frame.end_offset <= from {
            start += bytes.len();
        } else if size == 0 || size + bytes.len() <= max_bytes {
            size += bytes.len();
        } else {
            break;
        }
    }
    if size == block.size_bytes() {
        return Ok(block);
    }
    // A copy, so that a small answer which waits for its reader does not keep the whole block in memory.
    Frames::verify(block.chunks().iter().map(|chunk| chunk[start..start + size].to_vec().into()).collect())
}

/// The first record from `from` on whose timestamp is at least `target`.
pub async fn find_time(
    source: &impl Source,
    log: &RemoteLog,
    target: Timestamp,
    from: Offset,
) -> Result<Option<TimeMatch>> {
    let from = from.max(log.span.base_offset);
    let manifest = manifest_of(source, log).await?;
    for entry in manifest.pages_from(from) {
        if entry.max_timestamp < target {
            continue;
        }
        let mut extents = source.page(entry.name).await?.extents_from(from);
        extents.retain(|extent| extent.block.max_timestamp >= target);
        for extent in extents {
            let found = search(&source.block(extent, &[]).await?, target, from);
            let found = found.map_err(|error| source.damaged(extent.part, &format!("cannot be decoded: {error}")))?;
            if found.is_some() {
                return Ok(found);
            }
        }
    }
    Ok(None)
}

fn search(frames: &Frames, target: Timestamp, from: Offset) -> std::result::Result<Option<TimeMatch>, BatchError> {
    for frame in frames.iter().filter(|frame| frame.end_offset > from && frame.header.max_timestamp >= target.0) {
        for record in skidway_record::records(&frame.batch)? {
            let record = record?;
            let (offset, timestamp) = (Offset(record.offset.cast_unsigned()), Timestamp(record.timestamp));
            if offset >= from && timestamp >= target {
                return Ok(Some(TimeMatch { offset, timestamp, epoch: frame.epoch }));
            }
        }
    }
    Ok(None)
}

/// The segments, oldest first, as retention judges them.
pub async fn spans(source: &impl Source, log: &RemoteLog) -> Result<Vec<Span>> {
    let (start, manifest) = (log.span.base_offset, manifest_of(source, log).await?);
    let mut spans = Vec::new();
    for entry in manifest.pages_from(start) {
        spans.extend(source.page(entry.name).await?.segments_from(start));
    }
    Ok(spans)
}

/// Every object that the log counts on.
pub async fn reached(source: &impl Source, log: &RemoteLog) -> Result<BTreeSet<Name>> {
    let (start, manifest) = (log.span.base_offset, manifest_of(source, log).await?);
    let mut names = BTreeSet::from_iter(Name::parse(&log.manifest));
    for entry in manifest.pages_from(start) {
        let page = source.page(entry.name).await?;
        names.insert(entry.name);
        names.extend(page.parts_from(start).iter().map(|part| part.name));
    }
    Ok(names)
}

pub(crate) async fn manifest_of(source: &impl Source, log: &RemoteLog) -> Result<Arc<Manifest>> {
    if log.is_empty() { Ok(Arc::default()) } else { source.manifest(manifest_name(log)?).await }
}

fn manifest_name(log: &RemoteLog) -> Result<Name> {
    Name::parse(&log.manifest).ok_or_else(|| {
        let message = format!("this Skidway cannot read a manifest named {:?}: run a newer Skidway", log.manifest);
        Error::new(ErrorCode::RemoteDamaged, message)
    })
}
