//! Taking records back: truncation (R11), and restarting at the leader's start (R14).
//!
//! Each raises the generation, so that a sync or a read still under way says nothing about the bytes that come next.

use skidway_model::Offset;

use super::Log;
use super::cache::Cache;
use crate::checkpoint::Checkpoint;
use crate::history::RestartPoint;
use crate::segment::{Header, Waypoint};
use crate::work::{Step, Truncation};

impl Log {
    /// Cuts the log at the last batch boundary at or below `to`. Below the first segment, it leaves an empty log at
    /// offset 0 with no history; at or above the end, it does nothing.
    pub fn truncate(&mut self, to: Offset) {
        if to >= self.end_offset() {
            return;
        }
        if to < self.base_offset() {
            return self.restart(RestartPoint::default());
        }
        if self.settled {
            // The scan starts from a waypoint, and counts on the entries before that being in the file.
            self.store_index();
        }
        // A segment that would be left empty goes too: whether one begins there is for the next leader to say.
        let mut removed = Vec::new();
        while self.tip.segment.base_offset >= to
            && let Some(earlier) = self.closed.pop_back()
        {
            self.closed_bytes -= earlier.size_bytes;
            removed.push(std::mem::replace(&mut self.tip.segment, earlier).base_offset);
        }
        let base_offset = self.active_base_offset();
        self.waypoints.retain(|waypoint| waypoint.segment.end_offset <= to);
        let from = self.waypoints.back().filter(|waypoint| waypoint.segment.base_offset == base_offset).cloned();
        self.queue.push(Step::Truncate(Truncation { to, base_offset, from, removed }));
        self.tip.segment.end_offset = to;
        self.tip.history.epochs.truncate(to);
        self.unsettle(to);
    }

    /// Atomically replaces the log by an empty one at `point`.
    pub fn restart(&mut self, point: RestartPoint) {
        let (segment, header) = Header::begin(self.home.partition, point.offset, &point.history);
        self.closed.clear();
        self.closed_bytes = 0;
        self.waypoints.clear();
        self.tip = Waypoint { segment, history: (*point.history).clone() };
        self.queue.replace_all(Step::Restart { base_offset: point.offset, header });
        self.unsettle(point.offset);
        self.marks = Checkpoint { start_offset: point.offset, high_watermark: point.offset, ..self.marks };
    }

    fn unsettle(&mut self, end: Offset) {
        self.generation += 1;
        self.settled = false;
        self.cache = Cache::default();
        self.recent_entries.clear();
        self.unstored_entries = 0;
        self.unwritten_headers.clear();
        self.start_time = self.start_time.filter(|&(offset, _)| offset < end);
        self.lower_marks(end);
    }

    /// Ends the wait for a cut. `tip` is the end that a truncation found.
    pub(super) fn settle(&mut self, tip: Option<Waypoint>) {
        if let Some(tip) = tip {
            self.tip = tip;
        }
        self.settled = true;
        self.lower_marks(self.end_offset());
        self.drop_below_start();
    }

    fn lower_marks(&mut self, end: Offset) {
        let synced_offset = self.marks.synced_offset.min(end);
        self.marks = Checkpoint { synced_offset, ..self.marks.up_to(end) };
        self.written_offset = self.written_offset.min(end);
        self.split_below = self.split_below.min(end);
        self.erasures.values_mut().for_each(|progress| progress.reach = progress.reach.min(end));
    }
}
