//! Working out the history as of a log's start offset (R14).

use std::sync::Arc;

use skidway_model::Offset;

use super::Source;
use crate::error::Result;
use crate::frame::{Frames, heads};
use crate::history::RestartPoint;
use crate::segment::{Cursor, Header, Waypoint};

#[derive(Clone, Debug)]
pub struct RestartPlan {
    /// The first segment.
    pub(crate) source: Source,
    /// A state in that segment, at or below `start`, that the log had in memory.
    pub(crate) known: Option<Arc<Waypoint>>,
    pub(crate) unwritten: Frames,
    pub(crate) start: Offset,
}

impl RestartPlan {
    /// The point before the batch that holds the start offset, or the end of an empty log.
    pub fn run(self) -> Result<RestartPoint> {
        let mut at = match self.known {
            Some(known) => Arc::unwrap_or_clone(known),
            None => Header::read_with_history(&*self.source.open()?)?.1,
        };
        if at.segment.end_offset < self.start && at.segment.end().position < self.source.limit {
            let file = self.source.open()?;
            at.scan(&mut Cursor::new(&*file, at.segment.end(), self.source.limit), self.start, &mut Vec::new())?;
        }
        let reached = at.segment.end_offset;
        let unwritten = self.unwritten.chunks().iter().flat_map(|chunk| heads(chunk)).map(|(_, head)| head);
        for head in
            unwritten.skip_while(|head| head.end_offset <= reached).take_while(|head| head.end_offset <= self.start)
        {
            at.add(&head);
        }
        Ok(RestartPoint { offset: at.segment.end_offset, history: Arc::new(at.history) })
    }
}
