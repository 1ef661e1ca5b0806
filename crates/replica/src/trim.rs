//! Carrying out trim orders. The leader moves its start offset, and followers copy it as they do for retention.

use skidway_model::OrderId;
use skidway_storage::RestartPoint;

use crate::Replica;

impl Replica {
    /// A trim is ordered only up to a committed offset, so it also vouches for a new leader's stale watermark. So does
    /// an upload.
    pub(crate) fn apply_trims(&mut self) {
        self.log.set_high_watermark(self.recorded_end());
        for trim in &self.assignment.trims {
            self.log.set_high_watermark(trim.before);
            self.log.advance_start(trim.before);
        }
    }

    /// After an unclean election the log may end before a trim. It then restarts there, or the order would take the
    /// next records too. Likewise at the end of the remote part. Returns whether it had to.
    pub(crate) fn skip_ahead(&mut self) -> bool {
        let furthest = self.assignment.trims.iter().map(|trim| trim.before).max();
        let missed_trim = furthest.filter(|before| *before > self.log.end_offset());
        let Some(before) = missed_trim.max(self.missed_upload()) else { return false };
        self.log.restart(RestartPoint::bare(before));
        true
    }

    pub(crate) fn trims_to_confirm(&self) -> impl Iterator<Item = OrderId> {
        let trims = self.assignment.trims.iter();
        trims.filter_map(|trim| trim.unconfirmed.filter(|_| trim.before <= self.log.durable_start()))
    }
}
