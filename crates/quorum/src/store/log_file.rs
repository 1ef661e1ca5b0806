//! The file `raft.log`: a member's identity, vote and entries, as one sequence of checksummed records.
//!
//! Keeping all three in one file means that none can be lost without the others.
//!
//! A torn tail must be cut, yet an entry that was acknowledged must never be mistaken for one. So a sync has two steps:
//! the records, and then the *bound*, which says where they end. Nothing is acknowledged before the second. Whatever
//! fails to read below the bound is damage, and whatever fails above it was never promised to anybody (R15). The bound
//! alternates between two slots, so that tearing one leaves the one before.

use std::path::Path;

use bytes::{Buf, BufMut, Bytes};
use prost::Message;
use skidway_proto::cluster::RaftLogRecord;
use skidway_proto::cluster::raft_log_record::Event;
use skidway_storage::{Disk, DiskFile, Result, StorageError, if_present};

pub const NAME: &str = "raft.log";
const TEMPORARY_NAME: &str = "raft.log.tmp";
const MAGIC: [u8; 4] = *b"SKRL";
const VERSION: u16 = 1;
/// The header, each slot and the records lie in blocks of their own, so that a torn write harms only its target.
const BLOCK_BYTES: usize = 4096;
const SLOTS: [usize; 2] = [BLOCK_BYTES, 2 * BLOCK_BYTES];
pub const FIRST_RECORD: usize = 3 * BLOCK_BYTES;

pub struct LogFile {
    file: Box<dyn DiskFile>,
    end: u64,
    next_slot: usize,
}

impl LogFile {
    /// Durably replaces the log in `dir` with one that holds `events`.
    pub fn create(disk: &dyn Disk, dir: &Path, events: Vec<Event>) -> Result<Self> {
        let records = frame(events);
        let end = (FIRST_RECORD + records.len()) as u64;
        let mut head = with_checksum(&[&MAGIC[..], &VERSION.to_be_bytes()].concat());
        for slot in SLOTS {
            head.resize(slot, 0);
            head.extend(with_checksum(&end.to_be_bytes()));
        }
        head.resize(FIRST_RECORD, 0);

        let (temporary, path) = (dir.join(TEMPORARY_NAME), dir.join(NAME));
        let file = disk.create(&temporary)?;
        file.write_at(0, &[&head, &records])?;
        file.sync()?;
        disk.rename(&temporary, &path)?;
        disk.sync_dir(dir)?;
        Ok(Self { file: disk.open(&path)?, end, next_slot: 0 })
    }

    /// The events of the log in `dir`, without a torn tail, or `None` if there is no log.
    pub fn read(disk: &dyn Disk, dir: &Path) -> Result<Option<Vec<Event>>> {
        let path = dir.join(NAME);
        let Some(bytes) = if_present(disk.read_all(&path))? else { return Ok(None) };
        let damaged = |position: usize, problem| StorageError::damaged(&path, position as u64, problem);

        let header = checked(&bytes, 0, MAGIC.len() + 2).and_then(|header| header.strip_prefix(&MAGIC));
        let found = header.ok_or_else(|| damaged(0, "the header is wrong"))?.get_u16();
        if found > VERSION {
            return Err(StorageError::NewerFormat { path, found, newest: VERSION });
        }
        let bounds = SLOTS.iter().filter_map(|&slot| Some(checked(&bytes, slot, 8)?.get_u64()));
        let bound = bounds.max().ok_or_else(|| damaged(SLOTS[0], "the length that was synced is unreadable"))?;

        let mut events = Vec::new();
        let mut position = FIRST_RECORD;
        while let Some((body, next)) = record_at(&bytes, position) {
            let event = RaftLogRecord::decode(Bytes::copy_from_slice(body)).ok().and_then(|record| record.event);
            events.push(event.ok_or_else(|| damaged(position, "a record is malformed"))?);
            position = next;
        }
        if (position as u64) < bound {
            return Err(damaged(position, "a record that was synced is corrupt or missing"));
        }
        Ok(Some(events))
    }

    pub fn append(&mut self, events: Vec<Event>) -> Result<()> {
        let records = frame(events);
        self.file.write_at(self.end, &[&records])?;
        self.end += records.len() as u64;
        Ok(())
    }

    pub fn sync(&mut self) -> Result<()> {
        self.file.sync()?;
        self.file.write_at(SLOTS[self.next_slot] as u64, &[&with_checksum(&self.end.to_be_bytes())])?;
        self.next_slot ^= 1;
        self.file.sync()
    }
}

fn frame(events: Vec<Event>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for event in events {
        let body = RaftLogRecord { event: Some(event) }.encode_to_vec();
        let start = bytes.len();
        bytes.put_u32(u32::try_from(body.len()).expect("entries are limited to the size of a message"));
        bytes.put_slice(&body);
        bytes.put_u32(crc32c::crc32c(&bytes[start..]));
    }
    bytes
}

/// The body of an intact record at `position`, and where the next one starts.
fn record_at(bytes: &[u8], position: usize) -> Option<(&[u8], usize)> {
    let length = bytes.get(position..)?.try_get_u32().ok()? as usize;
    let covered = checked(bytes, position, length.checked_add(4)?)?;
    Some((&covered[4..], position + covered.len() + 4))
}

fn with_checksum(bytes: &[u8]) -> Vec<u8> {
    [bytes, &crc32c::crc32c(bytes).to_be_bytes()].concat()
}

/// The `length` bytes at `position`, if their checksum follows them.
fn checked(bytes: &[u8], position: usize, length: usize) -> Option<&[u8]> {
    let (covered, mut rest) = bytes.get(position..)?.split_at_checked(length)?;
    (rest.try_get_u32().ok()? == crc32c::crc32c(covered)).then_some(covered)
}
