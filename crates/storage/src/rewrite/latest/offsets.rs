//! Sorted lists of offsets, read back as one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use skidway_model::Offset;

use super::blocks::{Blocks, put_number, take_number};
use crate::error::Result;

/// One block of every list is in memory at a time.
const OFFSETS_PER_BLOCK: usize = 256;

#[derive(Debug)]
pub(super) struct Offsets {
    file: Blocks,
    lists: Vec<List>,
    /// The next offset of each list that has one, and the list's number.
    next: BinaryHeap<Reverse<(Offset, usize)>>,
    has_begun: bool,
    found: Vec<Offset>,
}

#[derive(Debug, Default)]
struct List {
    /// Its part of the file. Empty if the whole list is in `block`.
    stored: Range<u64>,
    position: u64,
    block: Vec<Offset>,
    taken: usize,
}

impl List {
    fn take(&mut self, file: &mut Blocks) -> Result<Option<Offset>> {
        if self.taken == self.block.len() && self.position < self.stored.end {
            let bytes = file.read(&mut self.position)?;
            let mut rest = &bytes[..];
            self.block = std::iter::from_fn(|| (!rest.is_empty()).then(|| Offset(take_number(&mut rest)))).collect();
            self.taken = 0;
        }
        Ok(self.block.get(self.taken).copied().inspect(|_| self.taken += 1))
    }
}

impl Offsets {
    pub fn new(file: Blocks) -> Self {
        Self { file, lists: Vec::new(), next: BinaryHeap::new(), has_begun: false, found: Vec::new() }
    }

    /// Adds a list that stays in memory.
    pub fn hold(&mut self, sorted: Vec<Offset>) {
        self.lists.push(List { block: sorted, ..List::default() });
    }

    /// Adds a list to the file. Returns the bytes written.
    pub fn store(&mut self, sorted: &[Offset]) -> Result<u64> {
        let (from, mut block) = (self.file.size_bytes(), Vec::new());
        for offsets in sorted.chunks(OFFSETS_PER_BLOCK) {
            block.clear();
            offsets.iter().for_each(|offset| put_number(&mut block, offset.0));
            self.file.append(&block)?;
        }
        if !sorted.is_empty() {
            self.lists.push(List { stored: from..self.file.size_bytes(), ..List::default() });
        }
        Ok(self.file.size_bytes() - from)
    }

    /// Must come before the first range.
    pub fn rewind(&mut self) {
        self.next.clear();
        self.has_begun = false;
        for list in &mut self.lists {
            (list.position, list.taken) = (list.stored.start, 0);
            if !list.stored.is_empty() {
                list.block.clear();
            }
        }
    }

    pub fn within(&mut self, range: Range<Offset>) -> Result<&[Offset]> {
        if !std::mem::replace(&mut self.has_begun, true) {
            (0..self.lists.len()).try_for_each(|number| self.advance(number))?;
        }
        self.found.clear();
        while let Some(&Reverse((offset, number))) = self.next.peek().filter(|next| next.0.0 < range.end) {
            self.next.pop();
            self.advance(number)?;
            if offset >= range.start {
                self.found.push(offset);
            }
        }
        Ok(&self.found)
    }

    pub fn close(&mut self) {
        self.file.close();
    }

    fn advance(&mut self, number: usize) -> Result<()> {
        self.next.extend(self.lists[number].take(&mut self.file)?.map(|offset| Reverse((offset, number))));
        Ok(())
    }
}
