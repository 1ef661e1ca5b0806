//! The ceiling's part on disk. It is a moving start offset, and files go only whole. So a segment that it enters is
//! closed, and split into pieces that it passes within half the grace.

use skidway_model::Timestamp;
use skidway_model::settings::TopicSettings;

use super::Log;
use crate::rewrite::{ChoreKind, Need, Pass, Shape, Sieve};
use crate::segment::Segment;

impl Log {
    /// A trim alone is not enough: what it hides may stay on disk until the ceiling has passed it too.
    pub(super) fn ceiling_has_entered(&self, segment: &Segment, now: Timestamp, settings: &TopicSettings) -> bool {
        self.start_offset() > segment.base_offset && settings.expired_through(now) >= Some(segment.first_append_time)
    }

    pub(super) fn split_need(&self, now: Timestamp, settings: &TopicSettings) -> Option<Need> {
        let first = self.closed.front().filter(|first| self.ceiling_has_entered(first, now, settings))?;
        let is_long = first.last_append_time.since(first.first_append_time) > settings.grace / 2;
        (is_long && first.end_offset <= self.rewritable_end())
            .then(|| Need::urgent(ChoreKind::Split, [first].into_iter()))
    }

    pub(super) fn split_pass(&self, settings: &TopicSettings) -> Pass {
        let (shape, segments) = (Shape::Pieces(settings.grace / 2), vec![*self.first_segment()]);
        Pass { kind: ChoreKind::Split, sieve: Sieve::default(), shape, segments }
    }
}
