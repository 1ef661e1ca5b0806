//! Finding the latest offset of every key, comparing keys in full and in bounded memory.
//!
//! Keys go into a table for as long as they fit. Once they do not, they and all that follow are dealt by their hash into
//! spill files, so that all copies of a key meet in one file. Each file is then treated as the log was, with another
//! hash. Every table that takes in all of its source yields a sorted list of offsets, and the copy reads those merged.

mod blocks;
mod offsets;
mod table;

use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

use skidway_model::Offset;

use crate::error::Result;
use crate::layout::Home;
use blocks::{Blocks, put_number, take_number};
use offsets::Offsets;
use table::Table;

const MOST_FILES: usize = 64;
const LARGEST_BLOCK_BYTES: usize = 128 << 10;
/// The table addresses its keys with 32 bits.
const MOST_MEMORY_BYTES: usize = 2 << 30;

#[derive(Debug)]
pub(crate) struct Latest {
    home: Home,
    memory_bytes: usize,
    table: Table,
    /// How often the keys now arriving have been dealt before.
    depth: u32,
    /// The files that they are being dealt into, if they did not fit, each with its next block.
    hands: Vec<(Blocks, Vec<u8>)>,
    /// The file that they come from and the position in it, unless that is the log.
    source: Option<(Blocks, u64)>,
    /// Files still to be read, with their depths.
    waiting: Vec<(Blocks, u32)>,
    files_made: u64,
    offsets: Offsets,
}

impl Latest {
    pub fn new(home: &Home, memory_bytes: usize) -> Self {
        Self {
            home: home.clone(),
            memory_bytes: memory_bytes.min(MOST_MEMORY_BYTES),
            table: Table::default(),
            depth: 0,
            hands: Vec::new(),
            source: None,
            waiting: Vec::new(),
            files_made: 0,
            offsets: Offsets::new(Blocks::new(home, "offsets")),
        }
    }

    /// Whether there are keys in files.
    pub fn has_keys_on_disk(&self) -> bool {
        !self.hands.is_empty() || self.source.is_some() || !self.waiting.is_empty()
    }

    /// Notes a record. Those of one key must come in order. Returns the bytes written.
    #[inline]
    pub(super) fn add(&mut self, key: &[u8], offset: Offset) -> Result<u64> {
        if !self.hands.is_empty() {
            return self.deal(key, offset);
        }
        // The last quarter is for blocks.
        if self.table.insert(key, offset, self.memory_bytes / 4 * 3) { Ok(0) } else { self.overflow(key, offset) }
    }

    #[cold]
    fn overflow(&mut self, key: &[u8], offset: Offset) -> Result<u64> {
        for _ in 0..(self.memory_bytes / 4 / LARGEST_BLOCK_BYTES).clamp(4, MOST_FILES) {
            self.files_made += 1;
            self.hands.push((Blocks::new(&self.home, &format!("keys-{}", self.files_made)), Vec::new()));
        }
        let table = std::mem::take(&mut self.table);
        table.entries().chain([(key, offset)]).map(|(key, offset)| self.deal(key, offset)).sum()
    }

    fn deal(&mut self, key: &[u8], offset: Offset) -> Result<u64> {
        // A fixed hash, so that a simulation replays. A bad deal costs another round, and changes no result.
        let mut hasher = DefaultHasher::new();
        hasher.write_u32(self.depth);
        hasher.write(key);
        let hands = self.hands.len();
        let (file, block) = &mut self.hands[hasher.finish() as usize % hands];
        put_number(block, offset.0);
        put_number(block, key.len() as u64);
        block.extend_from_slice(key);
        let is_full = block.len() >= LARGEST_BLOCK_BYTES || block.len() * hands >= self.memory_bytes / 8;
        if is_full { file.append(&std::mem::take(block)) } else { Ok(0) }
    }

    /// Once all records are added: does a piece of what remains, and returns the bytes moved, or `None` if that was the
    /// last. `found` sees each of the latest offsets once, in sorted lists.
    pub(super) fn resolve(&mut self, found: impl FnOnce(&[Offset])) -> Result<Option<u64>> {
        if let Some((file, position)) = &mut self.source
            && *position < file.size_bytes()
        {
            let block = file.read(position)?;
            let (mut rest, mut moved) = (&block[..], block.len() as u64);
            while !rest.is_empty() {
                let (offset, size) = (Offset(take_number(&mut rest)), take_number(&mut rest) as usize);
                let key;
                (key, rest) = rest.split_at(size);
                moved += self.add(key, offset)?;
            }
            return Ok(Some(moved));
        }
        let mut moved = 0;
        for (mut file, block) in std::mem::take(&mut self.hands) {
            if !block.is_empty() {
                moved += file.append(&block)?;
            }
            file.close();
            self.waiting.push((file, self.depth + 1));
        }
        let latest = std::mem::take(&mut self.table).into_sorted_offsets();
        found(&latest);
        match self.source.take() {
            Some((file, _)) => {
                file.remove()?;
                moved += self.offsets.store(&latest)?;
            }
            None => self.offsets.hold(latest),
        }
        let Some((file, depth)) = self.waiting.pop() else {
            self.rewind();
            return Ok(None);
        };
        (self.source, self.depth) = (Some((file, 0)), depth);
        Ok(Some(moved))
    }

    /// Once resolved: the offsets in `range` that are the latest of their keys. Ranges must rise.
    pub(super) fn within(&mut self, range: Range<Offset>) -> Result<&[Offset]> {
        self.offsets.within(range)
    }

    /// Lets the ranges begin again.
    pub(super) fn rewind(&mut self) {
        self.offsets.rewind();
    }

    /// Lets go of the last file, whose space is not free while it is open.
    pub(super) fn close(&mut self) {
        self.offsets.close();
    }
}
