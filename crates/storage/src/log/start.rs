//! Moving the start offset up, by retention or a trim, and deleting the segments below it.

use skidway_model::settings::TopicSettings;
use skidway_model::{Offset, Timestamp};

use super::Log;
use crate::plan::StartProbe;
use crate::retention::{self, Verdict};
use crate::segment::Segment;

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

    /// Where retention by time and size puts the start offset at `now`.
    pub fn retention_start(&self, now: Timestamp, settings: &TopicSettings) -> Offset {
        let expired = self.verdicts(now, settings).take_while(|(_, verdict)| matches!(verdict, Verdict::Delete(_)));
        expired.last().map_or(self.start_offset(), |(segment, _)| segment.end_offset.max(self.start_offset()))
    }

    /// Each segment with its own verdict. Only a prefix is ever deleted.
    pub fn verdicts(&self, now: Timestamp, settings: &TopicSettings) -> impl Iterator<Item = (&Segment, Verdict)> {
        let mut later_bytes = self.size_bytes();
        self.segments().map(move |segment| {
            later_bytes -= segment.size_bytes;
            (segment, retention::judge(segment, later_bytes, self.high_watermark(), now, settings))
        })
    }

    /// When the oldest readable record was appended. Just after a trim into a segment, until that is stored, it is an
    /// earlier record's time.
    pub fn oldest_append_time(&self) -> Option<Timestamp> {
        let first = self.first_segment();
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
