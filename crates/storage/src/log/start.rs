//! Moving the start offset up, by retention or a trim, and deleting the segments below it.

use skidway_model::{Offset, Timestamp};

use super::Log;
use crate::plan::StartProbe;

impl Log {
    /// Raises the start offset, at most to the watermark. It is stored first, and then the segments wholly below it
    /// are unlinked.
    pub fn advance_start(&mut self, offset: Offset) {
        let offset = offset.min(self.high_watermark());
        if offset > self.start_offset() {
            self.marks.start_offset = offset;
            self.drop_below_start();
        }
    }

    /// When the oldest readable record was appended. Just after a trim into a segment, until that is stored, it is an
    /// earlier record's time.
    pub fn oldest_append_time(&self) -> Option<Timestamp> {
        let first = self.segments().find(|segment| segment.records > 0)?;
        let probed = self.start_time.filter(|&(offset, _)| (first.base_offset..=self.start_offset()).contains(&offset));
        (self.start_offset() < self.end_offset()).then(|| probed.map_or(first.first_append_time, |(_, time)| time))
    }

    /// The look-up that makes [`Self::oldest_append_time`] exact, if it needs one.
    pub(super) fn start_probe(&self) -> Option<StartProbe> {
        let (first, start) = (self.first_segment(), self.start_offset());
        let is_known = start == first.base_offset || self.start_time.is_some_and(|(offset, _)| offset == start);
        (self.settled && !is_known)
            .then(|| StartProbe { source: self.source(first, first.end().position), offset: start })
    }

    /// While a cut is under way the segments are provisional, and this waits for [`Self::settle`].
    pub(super) fn drop_below_start(&mut self) {
        if !self.settled {
            return;
        }
        let start = self.start_offset();
        if self.end_offset() <= start {
            self.roll();
        }
        while let Some(segment) = self.closed.pop_front_if(|segment| segment.end_offset <= start) {
            self.closed_bytes -= segment.size_bytes;
            self.queue.doom(segment.base_offset);
        }
        let base = self.base_offset();
        self.cache.forget(base);
        self.waypoints.retain(|waypoint| waypoint.segment.base_offset >= base);
        self.tip.history.epochs.prune(base);
    }
}
