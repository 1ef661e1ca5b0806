//! Handing a log's queued file operations to a disk thread, and taking back the outcome.

use bytes::Bytes;
use skidway_model::Offset;

use super::Log;
use crate::error::Result;
use crate::work::{Done, Ending, Step, Work, Writer};

/// A routine checkpoint also notes the log's end once it has grown by this, so that a crash costs a short scan. The
/// tests' logs are small, and must meet crashes and cuts around it too.
const UNNOTED_BYTES: u64 = if cfg!(test) { 16 << 10 } else { 64 << 20 };

#[derive(Debug)]
pub(super) struct Queue {
    files: Files,
    steps: Vec<Step>,
    /// Segments to unlink once the start offset is stored.
    doomed: Vec<Offset>,
    checkpoint: bool,
    close: bool,
    /// What the work that is out does, or the work that failed.
    work_swaps: bool,
    work_unlinks: bool,
}

/// Whoever has the writer may touch the log's files, so there is never more than one piece of work.
#[derive(Debug)]
enum Files {
    Idle(Box<Writer>),
    Busy,
    Failed,
}

impl Queue {
    pub fn new(writer: Writer) -> Self {
        let files = Files::Idle(Box::new(writer));
        Self {
            files,
            steps: Vec::new(),
            doomed: Vec::new(),
            checkpoint: false,
            close: false,
            work_swaps: false,
            work_unlinks: false,
        }
    }

    pub fn push(&mut self, step: Step) {
        self.steps.push(step);
    }

    pub fn push_frames(&mut self, bytes: Bytes, end: Offset) {
        match self.steps.last_mut() {
            Some(Step::Write { chunks, end_offset }) => {
                chunks.push(bytes);
                *end_offset = end;
            }
            _ => self.push(Step::Write { chunks: vec![bytes], end_offset: end }),
        }
    }

    /// Queues a step that makes all earlier ones pointless.
    pub fn replace_all(&mut self, step: Step) {
        self.steps.clear();
        self.doomed.clear();
        self.push(step);
    }

    /// Gives up the files for good.
    pub fn shut(&mut self) {
        self.files = Files::Failed;
    }

    pub fn doom(&mut self, base_offset: Offset) {
        self.doomed.push(base_offset);
    }

    /// Whether the log has segments in memory that are not yet in their places on disk.
    pub fn is_swapping(&self) -> bool {
        self.work_swaps || self.steps.iter().any(|step| matches!(step, Step::Swap(_)))
    }

    /// Whether segments below the start offset are still to be unlinked.
    pub fn is_unlinking(&self) -> bool {
        self.work_unlinks || !self.doomed.is_empty()
    }
}

impl Log {
    /// Whether [`Self::take_work`] would return any.
    pub fn has_work(&self) -> bool {
        let Files::Idle(_) = self.queue.files else { return false };
        if !self.queue.steps.is_empty() {
            return true;
        }
        let must_sync = !self.write_caching && self.marks.synced_offset < self.written_offset;
        let must_store = self.marks.must_replace(&self.stored);
        let is_asked = self.queue.checkpoint || self.queue.close || !self.queue.doomed.is_empty();
        must_sync || must_store || is_asked
    }

    /// Whether work has been taken and not yet finished.
    pub fn is_busy(&self) -> bool {
        matches!(self.queue.files, Files::Busy)
    }

    /// Whether work has failed. The log then stores nothing more, and has to be opened again.
    pub fn has_failed(&self) -> bool {
        matches!(self.queue.files, Files::Failed)
    }

    /// Everything that is queued, unless there is nothing or earlier work is not yet finished.
    pub fn take_work(&mut self) -> Option<Work> {
        if !self.has_work() {
            return None;
        }
        let Files::Idle(writer) = std::mem::replace(&mut self.queue.files, Files::Busy) else { return None };
        // A log that is being cut does not know its end yet, and closes with the next work.
        let closes = self.settled && std::mem::take(&mut self.queue.close);
        let is_routine = self.settled && self.queue.checkpoint && !self.write_caching;
        let must_save = closes && !writer.has_waypoint_at(self.tip.segment.end())
            || is_routine && writer.bytes_since_waypoint(&self.tip.segment) >= UNNOTED_BYTES;
        if must_save {
            self.store_index();
        }
        (self.queue.work_swaps, self.queue.work_unlinks) = (self.queue.is_swapping(), self.queue.is_unlinking());
        let moves_start = self.marks.start_offset != self.stored.start_offset || self.queue.work_swaps;
        let ending = Ending {
            marks: self.marks,
            sync: !self.write_caching || closes,
            checkpoint: std::mem::take(&mut self.queue.checkpoint),
            close: closes,
            has_readers: self.has_readers,
            waypoint: must_save.then(|| self.tip.clone()),
            doomed: std::mem::take(&mut self.queue.doomed),
            probe: moves_start.then(|| self.start_probe()).flatten(),
        };
        Some(Work::new(writer, self.generation, std::mem::take(&mut self.queue.steps), ending))
    }

    /// Takes in the outcome of this log's work. After an error the log has failed for good: what the disk holds is
    /// unknown, and a second sync would not tell (R16).
    pub fn finish(&mut self, done: Done) -> Result<()> {
        assert!(self.is_busy(), "only work that was taken from this log can be finished");
        self.queue.files = Files::Failed;
        let outcome = *done.outcome?;
        let writer = outcome.writer;
        let (written, synced, active_base) = (writer.written_offset(), writer.synced_offset(), writer.active_base());
        self.stored = writer.stored();
        self.queue.files = Files::Idle(writer);
        (self.queue.work_swaps, self.queue.work_unlinks) = (false, false);
        // Since this work began the log was cut, so its offsets are those of other bytes (R11).
        if done.generation != self.generation {
            return Ok(());
        }
        (self.written_offset, self.marks.synced_offset) = (written, synced);
        self.cache.mark_written(written);
        self.unwritten_headers.retain(|header| Some(header.segment.base_offset) > active_base);
        self.start_time = outcome.start_time.or(self.start_time);
        if !self.settled {
            self.settle(outcome.tip);
        }
        Ok(())
    }

    /// Queues a checkpoint, if the watermark or the synced bound has moved since the last.
    pub fn checkpoint(&mut self) {
        self.queue.checkpoint |= self.marks.up_to(self.marks.synced_offset) != self.stored;
    }

    /// Queues a last sync and checkpoint, and a note of the log's end that spares the next open a scan.
    pub fn close(&mut self) {
        let has_files = !matches!(&self.queue.files, Files::Idle(writer) if writer.active_base().is_none());
        self.queue.close = has_files || self.has_work();
    }
}
