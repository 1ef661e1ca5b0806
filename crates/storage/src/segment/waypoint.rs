//! The state of a log at one frame boundary, from which a scan can go on instead of starting at the segment's header.

use skidway_model::Offset;

use super::{Cursor, Segment, index};
use crate::error::Result;
use crate::format::{Malformed, Stored};
use crate::frame::Head;
use crate::history::History;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Waypoint {
    /// The summary of the frames up to here.
    pub segment: Segment,
    pub history: History,
}

impl Waypoint {
    pub fn add(&mut self, head: &Head) -> Option<index::Entry> {
        self.history.apply(head);
        self.segment.add(head)
    }

    /// Moves over the frames that end at or below `below`, checking every byte, and adds their index entries to
    /// `entries`. After an error it stands before the frame at fault.
    pub fn scan(&mut self, cursor: &mut Cursor<'_>, below: Offset, entries: &mut Vec<index::Entry>) -> Result<()> {
        while self.segment.end_offset < below
            && let Some(head) = cursor.peek()?.filter(|head| head.end_offset <= below)
        {
            cursor.take(&head)?;
            entries.extend(self.add(&head));
        }
        Ok(())
    }
}

impl Stored for Waypoint {
    fn put(&self, out: &mut Vec<u8>) {
        self.segment.put(out);
        self.history.put(out);
    }

    fn get(input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok(Self { segment: Segment::get(input)?, history: History::get(input)? })
    }
}
