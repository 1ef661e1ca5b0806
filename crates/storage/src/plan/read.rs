//! Reading frames by offset.

use skidway_model::Offset;

use super::Source;
use crate::error::Result;
use crate::frame::Frames;

/// However much is asked for, a read holds no more than this, or one frame.
const MAX_READ_BYTES: usize = 64 << 20;

#[derive(Clone, Debug)]
pub struct ReadPlan {
    pub(crate) source: Box<Source>,
    pub(crate) from: Offset,
    pub(crate) below: Offset,
    pub(crate) max_bytes: usize,
}

impl ReadPlan {
    /// Reads and checks the frames. It fails only if the first is damaged, and otherwise stops short of the damage.
    pub fn run(self) -> Result<Frames> {
        let file = self.source.open()?;
        let mut cursor = self.source.seek(&*file, self.from)?;
        let mut frames = Frames::default();
        if let Some(first) = cursor.peek()?.filter(|head| head.end_offset <= self.below) {
            let run = cursor.take_run(&first, self.below, self.max_bytes.min(MAX_READ_BYTES))?;
            frames.push(run, cursor.place().offset);
        }
        Ok(frames)
    }
}
