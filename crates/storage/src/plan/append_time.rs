//! Looking frames up by append time, which only rises along a log.

use skidway_model::{Offset, Timestamp};

use super::Source;
use crate::error::Result;

#[derive(Clone, Debug)]
pub struct AppendTimePlan {
    /// The first segment that has a late enough frame, if any of that is on disk.
    pub(crate) source: Option<Source>,
    pub(crate) after: Timestamp,
    /// The answer if the disk has none.
    pub(crate) otherwise: (Offset, Option<Timestamp>),
}

impl AppendTimePlan {
    /// The base offset and the append time of the frame, or else the log's end and `None`.
    pub fn run(self) -> Result<(Offset, Option<Timestamp>)> {
        let Some(source) = &self.source else { return Ok(self.otherwise) };
        let file = source.open()?;
        let mut cursor = source.cursor_at(&*file, source.search(|entry| entry.append_time <= self.after))?;
        while let Some(head) = cursor.peek()? {
            if head.append_time > self.after {
                return Ok((head.base_offset, Some(head.append_time)));
            }
            cursor.skip(&head);
        }
        Ok(self.otherwise)
    }
}
