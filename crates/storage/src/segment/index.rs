//! A segment's sparse index by offset and by time, behind the segment's summary.
//!
//! The index is never the only copy of anything, so it is not synced as it grows. Each entry has a checksum of its
//! own: a look-up reads only the entries that a binary search visits, and one that finds a bad entry makes do with the
//! last good one. Only a cut index is synced, lest entries for frames that are gone come back.

use std::path::Path;

use bytes::{Buf, BufMut};
use skidway_model::{Offset, Timestamp};

use super::{Place, Segment};
use crate::disk::{Disk, DiskFile};
use crate::error::{Result, StorageError, if_present};
use crate::{format, layout};

/// The least distance between indexed frames, and so the most that a look-up has to skip.
pub(crate) const INTERVAL_BYTES: u64 = 32 << 10;
/// The size of the envelope around the summary.
const ENTRIES_POSITION: u64 = 126;
const ENTRY_SIZE: usize = 36;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub place: Place,
    /// The greatest timestamp in the segment's earlier frames.
    pub max_timestamp_before: Timestamp,
    /// That of the frame at `place`.
    pub append_time: Timestamp,
}

/// Ties an entry to its segment.
fn checksum(segment: &Segment, fields: &[u8]) -> u32 {
    let base = crc32c::crc32c(&segment.base_offset.0.to_be_bytes());
    crc32c::crc32c_append(crc32c::crc32c_append(base, &segment.rewrite_generation.to_be_bytes()), fields)
}

impl Entry {
    fn put(&self, segment: &Segment, out: &mut Vec<u8>) {
        let from = out.len();
        out.put_u64(self.place.offset.0);
        out.put_u64(self.place.position);
        out.put_i64(self.max_timestamp_before.0);
        out.put_i64(self.append_time.0);
        out.put_u32(checksum(segment, &out[from..]));
    }

    fn parse(segment: &Segment, bytes: &[u8]) -> Option<Self> {
        let (mut fields, crc) = bytes.get(..ENTRY_SIZE)?.split_last_chunk()?;
        (checksum(segment, fields) == u32::from_be_bytes(*crc)).then(|| Self {
            place: Place { offset: Offset(fields.get_u64()), position: fields.get_u64() },
            max_timestamp_before: Timestamp(fields.get_i64()),
            append_time: Timestamp(fields.get_i64()),
        })
    }
}

pub(crate) fn position_of(number: u64) -> u64 {
    ENTRIES_POSITION.saturating_add(number.saturating_mul(ENTRY_SIZE as u64))
}

/// Writes the summary of `segment`, and the last of its entries. Those before them are in the file already.
pub(crate) fn store(disk: &dyn Disk, dir: &Path, segment: &Segment, entries: &[Entry]) -> Result<Box<dyn DiskFile>> {
    let path = layout::index_path(dir, segment.base_offset);
    let file = if_present(disk.open(&path))?.map_or_else(|| disk.create(&path), Ok)?;
    write(&*file, segment, entries)?;
    Ok(file)
}

/// As [`store`], into an open file.
pub(crate) fn write(file: &dyn DiskFile, segment: &Segment, entries: &[Entry]) -> Result<()> {
    let mut bytes = Vec::with_capacity(entries.len() * ENTRY_SIZE);
    entries.iter().for_each(|entry| entry.put(segment, &mut bytes));
    if !bytes.is_empty() {
        file.write_at(position_of(segment.index_entries - entries.len() as u64), &[&bytes])?;
    }
    file.write_at(0, &[&format::INDEX.seal(segment)])
}

/// As [`store`], and durably drops whatever the file held beyond that.
pub(crate) fn cut(disk: &dyn Disk, dir: &Path, segment: &Segment, entries: &[Entry]) -> Result<()> {
    let file = store(disk, dir, segment, entries)?;
    file.set_len(position_of(segment.index_entries))?;
    file.sync()
}

/// As [`cut`], but a full disk is no failure. Returns the entries that are then still to be stored.
pub(crate) fn cut_if_room(disk: &dyn Disk, dir: &Path, segment: &Segment, entries: &[Entry]) -> Result<Vec<Entry>> {
    match cut(disk, dir, segment, entries) {
        Err(error) if error.is_full() => {}
        result => return result.map(|()| Vec::new()),
    }
    if let Some(file) = if_present(disk.open(&layout::index_path(dir, segment.base_offset)))? {
        file.set_len(file.size()?.min(position_of(segment.index_entries - entries.len() as u64)))?;
        file.sync()?;
    }
    Ok(entries.to_vec())
}

/// The summary and all the entries that it counts.
pub(crate) fn load(disk: &dyn Disk, dir: &Path, base_offset: Offset) -> Result<(Segment, Vec<Entry>)> {
    let path = layout::index_path(dir, base_offset);
    let bytes = if_present(disk.read_all(&path))?.ok_or_else(|| StorageError::missing(&path))?;
    let segment: Segment = format::INDEX.unseal(&bytes, &path, 0)?;
    let entries = (0..segment.index_entries).map(position_of).map(|position| {
        let entry = bytes.get(position as usize..).and_then(|bytes| Entry::parse(&segment, bytes));
        entry.ok_or_else(|| StorageError::damaged(&path, position, "an index entry is missing or corrupt"))
    });
    Ok((segment, entries.collect::<Result<_>>()?))
}

/// The last readable entry for which `is_early` holds. It must hold for a prefix of the entries.
pub(crate) fn search(
    disk: &dyn Disk,
    dir: &Path,
    segment: &Segment,
    is_early: impl Fn(&Entry) -> bool,
) -> Option<Entry> {
    let (mut low, mut high) = (0, segment.index_entries);
    if high == 0 {
        return None;
    }
    let file = disk.open_read_only(&layout::index_path(dir, segment.base_offset)).ok()?;
    let mut found = None;
    while low < high {
        let middle = low + (high - low) / 2;
        let bytes = file.read_up_to(position_of(middle), ENTRY_SIZE).ok();
        match bytes.and_then(|bytes| Entry::parse(segment, &bytes)).filter(&is_early) {
            Some(entry) => (found, low) = (Some(entry), middle + 1),
            None => high = middle,
        }
    }
    found
}
