//! What a log remembers of its batches after they are gone: epochs, producers and the last append time.
//!
//! A history is a pure function of the frames applied to it, so every replica has the same one at the same offset.
//! Each segment begins with the history as of its base, and any later one is found by applying frames to that.

mod epochs;
mod producers;
mod restart_point;

use bytes::{Buf, BufMut};
use skidway_model::Timestamp;

pub use producers::{Appended, MAX_PRODUCERS, PRODUCER_EXPIRY, Sequence};
pub use restart_point::RestartPoint;

use crate::format::{Malformed, Stored};
use crate::frame::Head;
use epochs::Epochs;
use producers::Producers;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct History {
    pub last_append_time: Timestamp,
    pub epochs: Epochs,
    pub producers: Producers,
}

impl History {
    pub fn apply(&mut self, head: &Head) {
        self.last_append_time = self.last_append_time.max(head.append_time);
        self.epochs.apply(head.epoch, head.base_offset);
        self.producers.apply(head);
    }

    /// Whether a replica needs this earlier frame, if only as a husk, to arrive at this history.
    pub fn needs(&self, head: &Head) -> bool {
        self.epochs.starts().binary_search(&(head.epoch, head.base_offset)).is_ok() || self.producers.remembers(head)
    }
}

impl Stored for History {
    fn put(&self, out: &mut Vec<u8>) {
        out.put_i64(self.last_append_time.0);
        self.epochs.put(out);
        self.producers.put(out);
    }

    fn get(input: &mut &[u8]) -> Result<Self, Malformed> {
        let last_append_time = Timestamp(input.try_get_i64()?);
        Ok(Self { last_append_time, epochs: Epochs::get(input)?, producers: Producers::get(input)? })
    }
}
