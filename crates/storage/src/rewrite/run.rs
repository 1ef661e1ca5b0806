//! Copying one run of segments into the new ones that will replace it.
//!
//! A run takes in one segment after another for as long as they may be merged. Its frames all pass through the
//! history, kept or not, so that each new segment begins with the right one.

use bytes::Bytes;
use skidway_model::{Offset, Timestamp};

use super::input::Input;
use super::output::Output;
use super::sieve::Removed;
use super::{Shape, Sieve};
use crate::error::{Result, StorageError};
use crate::frame::{Frame, Head};
use crate::history::History;
use crate::layout::Home;
use crate::segment::{Header, Segment};
use crate::work::Swap;

/// A swap renames each segment while the log's appends wait.
const MAX_INPUTS: usize = 256;
/// The last piece takes all the rest, and is split in its turn.
const MAX_PIECES: usize = 1000;
/// A segment of this size is always worth copying, to be rid of a file.
const SMALL_BYTES: u64 = 1 << 20;

/// What a run needs of its chore.
pub(super) struct Context<'a> {
    pub home: &'a Home,
    pub sieve: &'a mut Sieve,
    pub shape: Shape,
    /// As of the end of the pass.
    pub last_history: &'a History,
    pub rewrite_generation: u32,
}

/// A run whose new segments are ready for the swap.
#[derive(Debug)]
pub(crate) struct Rewritten {
    pub old: Vec<Segment>,
    pub new: Vec<Segment>,
    pub removed: Removed,
}

impl Rewritten {
    pub fn swap(&self) -> Swap {
        let bases = |segments: &[Segment]| segments.iter().map(|segment| segment.base_offset).collect();
        Swap { old: bases(&self.old), new: bases(&self.new) }
    }
}

#[derive(Debug, Default)]
pub(super) struct Run {
    old: Vec<Segment>,
    new: Vec<Segment>,
    removed: Removed,
    output: Option<Output>,
    /// The end of the frames seen so far, and the history as of there.
    reached: Offset,
    history: History,
    /// The last frame seen, if it was dropped. Should the segment end here, it needs the husk.
    dropped: Option<Frame>,
    has_greatest_expired: bool,
}

impl Shape {
    /// Whether `next` may join the segments `earlier`, of which `size_bytes` stay.
    fn joins(self, earlier: &[Segment], size_bytes: u64, next: &Input) -> bool {
        let Self::Merged { from, max_bytes, max_span } = self else { return false };
        let all = || earlier.iter().chain([&next.segment]);
        let within_span = |low: fn(&Segment) -> Timestamp, high: fn(&Segment) -> Timestamp| {
            all().map(high).max().zip(all().map(low).min()).is_some_and(|(high, low)| high.since(low) <= max_span)
        };
        earlier.len() < MAX_INPUTS
            && earlier[0].base_offset >= from
            && size_bytes + next.expected_bytes() <= max_bytes
            && is_worth_copying(next, size_bytes)
            && within_span(|segment| segment.first_append_time, |segment| segment.last_append_time)
            && within_span(|segment| segment.retention_time, |segment| segment.retention_time)
    }

    /// Whether a run begins with `input`.
    pub(super) fn rewrites(self, input: &Input, next: Option<&Input>) -> bool {
        let merges = |next: &Input| {
            is_worth_copying(input, next.expected_bytes())
                && self.joins(&[input.segment], input.segment.size_bytes, next)
        };
        input.changes() || next.is_some_and(merges)
    }
}

/// A segment from which nothing goes is merged only with something of about its own size. So each byte is copied a few
/// times in all, and not in every pass.
fn is_worth_copying(input: &Input, neighbour_bytes: u64) -> bool {
    input.changes() || input.segment.size_bytes <= SMALL_BYTES.max(2 * neighbour_bytes)
}

impl Run {
    pub fn base_offset(&self) -> Option<Offset> {
        self.old.first().map(|first| first.base_offset)
    }

    pub fn takes(&self, shape: Shape, next: &Input) -> bool {
        let size_bytes = self.output.as_ref().map_or(0, |output| output.segment.size_bytes);
        self.new.is_empty() && shape.joins(&self.old, size_bytes, next)
    }

    /// Goes on to the next segment, whose header holds `history`.
    pub fn enter(&mut self, segment: Segment, history: History) {
        (self.reached, self.history) = (segment.base_offset, history);
        self.old.push(segment);
    }

    /// Takes in the next frame of `input`. Returns the bytes that it has written.
    pub fn copy(&mut self, context: &mut Context<'_>, input: &Input, head: &Head, bytes: &Bytes) -> Result<u64> {
        // What lies wholly below the start offset needs no husks: the first new segment begins after it.
        let written = if head.end_offset > context.sieve.start { self.place(context, input, head, bytes)? } else { 0 };
        self.reached = head.end_offset;
        self.history.apply(head);
        Ok(written)
    }

    fn place(&mut self, context: &mut Context<'_>, input: &Input, head: &Head, bytes: &Bytes) -> Result<u64> {
        let (home, mut frame) = (context.home, head.with_batch(bytes));
        let has_records = context.sieve.sift(home, input, &mut frame, &mut self.removed)?;
        let is_full = self.output.as_ref().is_some_and(|output| match context.shape {
            Shape::Same => false,
            Shape::Pieces(span) => head.append_time.since(output.since) > span && self.new.len() + 1 < MAX_PIECES,
            // Only a merge is ever cut, where more has stayed than was expected.
            Shape::Merged { max_bytes, .. } => {
                let size_bytes = output.segment.size_bytes;
                has_records && self.old.len() > 1 && size_bytes > 0 && size_bytes + frame.size_bytes() > max_bytes
            }
        });
        if is_full {
            self.close_output(home)?;
        }
        let output = match &mut self.output {
            Some(output) => output,
            none => {
                let (partition, rewrite_generation) = (home.partition, context.rewrite_generation);
                let header = Header { partition, base_offset: self.reached, rewrite_generation };
                none.insert(Output::create(home, header, &self.history, head.append_time)?)
            }
        };
        let is_greatest_expired = context.last_history.producers.is_greatest_expired(head);
        let is_needed = context.last_history.needs(head) || is_greatest_expired && !self.has_greatest_expired;
        self.has_greatest_expired |= is_greatest_expired;
        if !has_records && !is_needed {
            self.dropped = Some(frame);
            return Ok(0);
        }
        self.dropped = None;
        output.add(if has_records { frame } else { husk(home, frame)? })
    }

    fn close_output(&mut self, home: &Home) -> Result<()> {
        let Some(mut output) = self.output.take() else { return Ok(()) };
        if let Some(last) = self.dropped.take() {
            output.add(husk(home, last)?)?;
        }
        self.new.push(output.finish(home)?);
        Ok(())
    }

    /// Makes everything durable that the swap needs.
    pub fn finish(mut self, home: &Home) -> Result<Rewritten> {
        self.close_output(home)?;
        let rewritten = Rewritten { old: self.old, new: self.new, removed: self.removed };
        rewritten.swap().stage(home)?;
        Ok(rewritten)
    }
}

fn husk(home: &Home, mut frame: Frame) -> Result<Frame> {
    frame.retain(|_| false).map_err(|error| StorageError::undecodable(&home.dir, frame.base_offset, error))?;
    Ok(frame)
}
