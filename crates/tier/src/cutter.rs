//! Cuts a run of frames into parts, and those into blocks. A part's object is its frames and nothing else.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use skidway_model::retention::Span;
use skidway_model::settings::TopicSettings;
use skidway_model::{LeaderEpoch, Offset, Timestamp};
use skidway_storage::{FRAME_OVERHEAD, Frame, Frames};

use crate::manifest::{Block, Part, join};
use crate::{Limits, Name};

/// A part that is not yet stored.
pub(crate) struct Draft {
    bytes: Vec<u8>,
    span: Span,
    blocks: Vec<Block>,
    ends_segment: bool,
    pub last_epoch: LeaderEpoch,
}

impl Draft {
    pub fn named(self, name: Name) -> (Part, Bytes) {
        let Self { bytes, span, mut blocks, ends_segment, .. } = self;
        let mut rest = &bytes[..];
        for block in &mut blocks {
            let (covered, later) = rest.split_at(block.size_bytes as usize);
            (block.crc, rest) = (crc32c::crc32c(covered), later);
        }
        (Part { name, span, ends_segment, blocks }, bytes.into())
    }
}

pub(crate) struct Cutter {
    limits: Limits,
    width: Option<Duration>,
    /// The end of what it has been fed.
    pub end: Offset,
    open: Option<Draft>,
    ready: VecDeque<Draft>,
}

/// Under a ceiling, the append times in one part span less than this. A part that is deleted when its last record
/// expires has then kept none for more than half the grace.
pub(crate) fn width(settings: &TopicSettings) -> Option<Duration> {
    settings.ceiling().map(|_| settings.grace / 2)
}

impl Cutter {
    pub fn new(from: Offset, limits: Limits, settings: &TopicSettings) -> Self {
        Self { limits, width: width(settings), end: from, open: None, ready: VecDeque::new() }
    }

    /// Takes the frames that end above what it has.
    pub fn feed(&mut self, frames: &Frames) {
        for (frame, bytes) in with_bytes(frames) {
            if frame.end_offset > self.end {
                self.push(&frame, bytes);
            }
        }
    }

    /// Ends the part that is being filled.
    pub fn close(&mut self, ends_segment: bool) {
        self.ready.extend(self.open.take().map(|draft| Draft { ends_segment, ..draft }));
    }

    pub fn take(&mut self) -> Option<Draft> {
        self.ready.pop_front()
    }

    fn push(&mut self, frame: &Frame, bytes: &[u8]) {
        let is_full = |draft: &Draft| {
            let age = frame.append_time.since(draft.span.first_append_time);
            draft.bytes.len() + bytes.len() > self.limits.part_bytes || self.width.is_some_and(|width| age >= width)
        };
        if self.open.as_ref().is_some_and(is_full) {
            self.close(false);
        }
        let max_timestamp = Timestamp(frame.header.max_timestamp);
        let span = Span {
            base_offset: std::mem::replace(&mut self.end, frame.end_offset),
            end_offset: frame.end_offset,
            size_bytes: bytes.len() as u64,
            records: frame.header.record_count.unsigned_abs().into(),
            first_append_time: frame.append_time,
            last_append_time: frame.append_time,
            retention_time: if max_timestamp.0 < 0 { frame.append_time } else { max_timestamp.min(frame.append_time) },
        };
        let draft = match self.open.take() {
            Some(draft) => Draft { span: join(draft.span, span), last_epoch: frame.epoch, ..draft },
            None => Draft { bytes: Vec::new(), span, blocks: Vec::new(), ends_segment: false, last_epoch: frame.epoch },
        };
        let draft = self.open.insert(draft);
        draft.bytes.extend_from_slice(bytes);

        let mut block = Block { end_offset: frame.end_offset, max_timestamp, size_bytes: bytes.len() as u32, crc: 0 };
        if let Some(open) =
            draft.blocks.pop_if(|open| open.size_bytes as usize + bytes.len() <= self.limits.block_bytes)
        {
            block.size_bytes += open.size_bytes;
            block.max_timestamp = max_timestamp.max(open.max_timestamp);
        }
        draft.blocks.push(block);
    }
}

/// Each frame with its stored bytes.
pub(crate) fn with_bytes(frames: &Frames) -> impl Iterator<Item = (Frame, &[u8])> {
    let mut chunks = frames.chunks().iter();
    let mut rest: &[u8] = &[];
    frames.iter().map_while(move |frame| {
        if rest.is_empty() {
            rest = chunks.next()?;
        }
        let bytes = rest.split_off(..FRAME_OVERHEAD + frame.batch.len())?;
        Some((frame, bytes))
    })
}
