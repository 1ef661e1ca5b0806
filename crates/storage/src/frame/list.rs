//! Runs of checked frames, as they travel from a log to a follower or a consumer.

use std::path::Path;

use bytes::Bytes;
use skidway_model::Offset;

use super::{Flaw, Frame, Head, heads};
use crate::error::{Result, StorageError};

/// Consecutive frames whose checksums hold, in chunks of whole frames. Cloning copies no records.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frames {
    chunks: Vec<Bytes>,
    size_bytes: usize,
    end_offset: Option<Offset>,
}

impl Frames {
    /// Checks every checksum in bytes that came from another replica.
    pub fn verify(chunks: Vec<Bytes>) -> Result<Self> {
        let mut frames = Self::default();
        for chunk in chunks {
            let mut rest = &chunk[..];
            let mut end = frames.end_offset;
            while !rest.is_empty() {
                let head = Head::parse(rest)?;
                head.check_records(rest)?;
                head.check_follows(end.unwrap_or(head.base_offset))?;
                end = Some(head.end_offset);
                rest = &rest[head.size()..];
            }
            if let Some(end) = end {
                frames.push(chunk, end);
            }
        }
        Ok(frames)
    }

    /// Adds checked frames that end at `end_offset`.
    pub(crate) fn push(&mut self, chunk: Bytes, end_offset: Offset) {
        if !chunk.is_empty() {
            self.size_bytes += chunk.len();
            self.end_offset = Some(end_offset);
            self.chunks.push(chunk);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    pub fn end_offset(&self) -> Option<Offset> {
        self.end_offset
    }

    pub fn chunks(&self) -> &[Bytes] {
        &self.chunks
    }

    pub fn into_chunks(self) -> Vec<Bytes> {
        self.chunks
    }

    pub fn iter(&self) -> impl Iterator<Item = Frame> + '_ {
        self.chunks
            .iter()
            .flat_map(|chunk| heads(chunk).map(|(position, head)| head.with_batch(&chunk.slice(position..))))
    }
}

/// A flaw without a file is in what another replica sent.
impl From<Flaw> for StorageError {
    fn from(flaw: Flaw) -> Self {
        match flaw {
            Flaw::Damaged(problem) => Self::Refused { problem },
            newer => newer.at(Path::new("a frame from another replica"), 0),
        }
    }
}
