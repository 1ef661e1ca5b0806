//! The frames at the end of a log that are in memory: all that are unwritten, and the written ones not yet forgotten.

use std::collections::VecDeque;

use bytes::Bytes;
use skidway_model::Offset;

use crate::frame::{Frames, heads};
use crate::segment::Place;

/// Consecutive frames of one segment.
#[derive(Clone, Debug)]
pub(super) struct Chunk {
    pub start: Place,
    pub end_offset: Offset,
    pub bytes: Bytes,
}

#[derive(Debug, Default)]
pub(super) struct Cache {
    /// Oldest first, without holes, up to the log's end.
    chunks: VecDeque<Chunk>,
    written_chunks: usize,
    pub written_bytes: usize,
    pub unwritten_bytes: usize,
}

impl Cache {
    pub fn push(&mut self, chunk: Chunk) {
        self.unwritten_bytes += chunk.bytes.len();
        self.chunks.push_back(chunk);
    }

    pub fn unwritten(&self) -> impl Iterator<Item = &Chunk> {
        self.chunks.range(self.written_chunks..)
    }

    pub fn mark_written(&mut self, below: Offset) {
        while let Some(chunk) = self.chunks.get(self.written_chunks).filter(|chunk| chunk.end_offset <= below) {
            self.unwritten_bytes -= chunk.bytes.len();
            self.written_bytes += chunk.bytes.len();
            self.written_chunks += 1;
        }
    }

    pub fn forget(&mut self, below: Offset) {
        while self.written_chunks > 0
            && let Some(chunk) = self.chunks.pop_front_if(|chunk| chunk.end_offset <= below)
        {
            self.written_bytes -= chunk.bytes.len();
            self.written_chunks -= 1;
        }
        // A burst must not leave an idle log holding a large, empty queue.
        const IDLE_CAPACITY: usize = 64;
        if self.chunks.is_empty() {
            self.chunks.shrink_to(IDLE_CAPACITY);
        }
    }

    /// As [`crate::Log::read`], unless `from` lies before the cached frames.
    pub fn read(&self, from: Offset, below: Offset, max_bytes: usize) -> Option<Frames> {
        self.chunks.front().filter(|first| first.start.offset <= from)?;
        let mut frames = Frames::default();
        for chunk in self.chunks.range(self.chunks.partition_point(|chunk| chunk.end_offset <= from)..) {
            let room = max_bytes.saturating_sub(frames.size_bytes());
            if chunk.start.offset >= from && chunk.end_offset <= below && chunk.bytes.len() <= room {
                frames.push(chunk.bytes.clone(), chunk.end_offset);
                continue;
            }
            let mut wanted = heads(&chunk.bytes).skip_while(|(_, head)| head.end_offset <= from).peekable();
            let first = wanted.peek().map_or(0, |&(position, _)| position);
            let last = wanted.take_while(|(position, head)| {
                let is_very_first = frames.is_empty() && *position == first;
                head.end_offset <= below && (is_very_first || position + head.size() - first <= room)
            });
            let Some((position, last)) = last.last() else { break };
            frames.push(chunk.bytes.slice(first..position + last.size()), last.end_offset);
            if last.end_offset < chunk.end_offset {
                break;
            }
        }
        Some(frames)
    }
}
