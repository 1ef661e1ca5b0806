//! What the store holds of a partition: a manifest of pages, each a list of parts, each a run of blocks.
//!
//! The parts are contiguous. The committed start offset is always the base of one, and whatever is listed below it is
//! dead: it may have been deleted, and is left out when its list is next written. So expiry writes no object.

use skidway_model::retention::Span;
use skidway_model::{Offset, Timestamp};

use crate::Name;

/// The sizes of objects. Only tests and the simulation depart from the defaults.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most in one ranged read, unless a single frame is larger.
    pub block_bytes: usize,
    /// The most in one object, unless a single frame is larger.
    pub part_bytes: usize,
    /// A page with this many parts ends with its segment, and one with four times as many ends at once.
    pub page_parts: usize,
    /// The most parts that one chore uploads or searches.
    pub chore_parts: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { block_bytes: 1 << 20, part_bytes: 8 << 20, page_parts: 128, chore_parts: 16 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Manifest {
    pub(crate) pages: Vec<PageEntry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PageEntry {
    pub name: Name,
    pub span: Span,
    pub max_timestamp: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page {
    pub(crate) parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    pub name: Name,
    /// After a trim, its base may lie inside the first batch.
    pub span: Span,
    pub ends_segment: bool,
    pub blocks: Vec<Block>,
}

/// Whole frames that are fetched and checked as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Block {
    pub end_offset: Offset,
    pub max_timestamp: Timestamp,
    pub size_bytes: u32,
    pub crc: u32,
}

/// A block, and where it lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub part: Name,
    pub position: u64,
    pub(crate) block: Block,
}

impl Extent {
    pub fn size_bytes(&self) -> usize {
        self.block.size_bytes as usize
    }
}

impl Manifest {
    /// The pages that end above an offset.
    pub(crate) fn pages_from(&self, offset: Offset) -> &[PageEntry] {
        &self.pages[self.pages.partition_point(|page| page.span.end_offset <= offset)..]
    }

    /// About what it takes in memory.
    pub fn size_bytes(&self) -> usize {
        size_of_val(&self.pages[..])
    }
}

impl Page {
    /// The parts that end above an offset.
    pub(crate) fn parts_from(&self, offset: Offset) -> &[Part] {
        &self.parts[self.parts.partition_point(|part| part.span.end_offset <= offset)..]
    }

    /// The blocks that end above an offset.
    pub(crate) fn extents_from(&self, offset: Offset) -> Vec<Extent> {
        let extents = self.parts_from(offset).iter().flat_map(Part::extents);
        extents.filter(|extent| extent.block.end_offset > offset).collect()
    }

    /// The segments that end above an offset. A page's end counts as a segment's.
    pub(crate) fn segments_from(&self, offset: Offset) -> impl Iterator<Item = Span> {
        let segments = self.parts_from(offset).split_inclusive(|part| part.ends_segment);
        segments.filter_map(span_of)
    }

    /// About what it takes in memory.
    pub fn size_bytes(&self) -> usize {
        self.parts.iter().map(|part| size_of_val(part) + size_of_val(&part.blocks[..])).sum()
    }
}

impl Part {
    pub fn extents(&self) -> Vec<Extent> {
        let mut position = 0;
        let place = |block: &Block| {
            let extent = Extent { part: self.name, position, block: *block };
            position += u64::from(block.size_bytes);
            extent
        };
        self.blocks.iter().map(place).collect()
    }
}

impl PageEntry {
    /// `None` for an empty page.
    pub fn of(name: Name, page: &Page) -> Option<Self> {
        let max_timestamp = page.parts.iter().flat_map(|part| &part.blocks).map(|block| block.max_timestamp).max()?;
        Some(Self { name, span: span_of(&page.parts)?, max_timestamp })
    }
}

impl Limits {
    pub(crate) fn page_is_full(&self, parts: &[Part]) -> bool {
        let at_segment_end = parts.last().is_some_and(|part| part.ends_segment);
        parts.len() >= self.page_parts * if at_segment_end { 1 } else { 4 }
    }
}

pub(crate) fn span_of(parts: &[Part]) -> Option<Span> {
    parts.iter().map(|part| part.span).reduce(join)
}

/// A span and the next as one.
pub(crate) fn join(first: Span, next: Span) -> Span {
    Span {
        end_offset: next.end_offset,
        size_bytes: first.size_bytes.saturating_add(next.size_bytes),
        records: first.records.saturating_add(next.records),
        last_append_time: next.last_append_time,
        retention_time: first.retention_time.max(next.retention_time),
        ..first
    }
}

pub(crate) fn empty_span(at: Offset) -> Span {
    Span {
        base_offset: at,
        end_offset: at,
        size_bytes: 0,
        records: 0,
        first_append_time: Timestamp(0),
        last_append_time: Timestamp(0),
        retention_time: Timestamp(0),
    }
}
