//! The last batches of each idempotent producer, by which a retry is recognized (R13).
//!
//! Producers expire by the append times of later frames, never by a clock, so replicas forget them at the same offset.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use bytes::{Buf, BufMut};
use skidway_model::{Offset, Timestamp};
use skidway_record::BatchHeader;

use crate::format::{Malformed, Stored};
use crate::frame::Head;

/// How long a silent producer is remembered.
pub const PRODUCER_EXPIRY: Duration = Duration::from_secs(24 * 60 * 60);
/// How many producers one partition remembers. A further one is refused until another expires.
pub const MAX_PRODUCERS: usize = 100_000;
const BATCHES_KEPT: usize = 5;

/// Where and when a batch was stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appended {
    pub base_offset: Offset,
    pub end_offset: Offset,
    pub append_time: Timestamp,
}

/// How a batch relates to what its producer has sent before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sequence {
    /// It may be appended.
    Next,
    /// It is a retry of this batch.
    Duplicate(Appended),
    OutOfOrder {
        expected: i32,
    },
    /// The producer has since used a higher epoch.
    Fenced,
    TooManyProducers,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Producers {
    by_id: BTreeMap<i64, Producer>,
    by_last_append: BTreeSet<(Timestamp, i64)>,
    /// A producer above this that is not in the table has certainly never written here.
    greatest_expired: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Producer {
    epoch: i16,
    /// Oldest first, and never empty.
    batches: VecDeque<Batch>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Batch {
    base_sequence: i32,
    next_sequence: i32,
    appended: Appended,
}

/// Sequences wrap from `i32::MAX` to 0.
fn next_sequence(header: &BatchHeader) -> i32 {
    header.base_sequence.wrapping_add(header.last_offset_delta).wrapping_add(1) & i32::MAX
}

fn has_expired(last_append: Timestamp, now: Timestamp) -> bool {
    now.since(last_append) > PRODUCER_EXPIRY
}

impl Producer {
    fn last(&self) -> &Batch {
        &self.batches[self.batches.len() - 1]
    }
}

impl Producers {
    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    pub fn remembers(&self, head: &Head) -> bool {
        let mut batches = self.by_id.get(&head.batch.producer_id).into_iter().flat_map(|producer| &producer.batches);
        batches.any(|batch| batch.appended.base_offset == head.base_offset)
    }

    /// Whether the frame is from the greatest producer that has expired. A replica must see one such, to know of that.
    pub fn is_greatest_expired(&self, head: &Head) -> bool {
        self.greatest_expired == Some(head.batch.producer_id) && !self.by_id.contains_key(&head.batch.producer_id)
    }

    /// Judges a batch that would be appended at `append_time`.
    pub fn check(&self, header: &BatchHeader, append_time: Timestamp) -> Sequence {
        if header.producer_id < 0 {
            return Sequence::Next;
        }
        let must_be = |expected| {
            if header.base_sequence == expected { Sequence::Next } else { Sequence::OutOfOrder { expected } }
        };
        let Some(producer) = self.by_id.get(&header.producer_id) else {
            let makes_room = self.by_last_append.first().is_some_and(|&(time, _)| has_expired(time, append_time));
            if self.by_id.len() >= MAX_PRODUCERS && !makes_room {
                return Sequence::TooManyProducers;
            }
            return if Some(header.producer_id) <= self.greatest_expired { Sequence::Next } else { must_be(0) };
        };
        if header.producer_epoch < producer.epoch {
            return Sequence::Fenced;
        }
        if header.producer_epoch > producer.epoch {
            return must_be(0);
        }
        let range = (header.base_sequence, next_sequence(header));
        match producer.batches.iter().find(|batch| (batch.base_sequence, batch.next_sequence) == range) {
            Some(batch) => Sequence::Duplicate(batch.appended),
            None => must_be(producer.last().next_sequence),
        }
    }

    pub fn apply(&mut self, head: &Head) {
        if head.batch.producer_id >= 0 {
            self.remember(head);
        }
        while let Some(&(time, id)) = self.by_last_append.first()
            && has_expired(time, head.append_time)
        {
            self.by_last_append.pop_first();
            self.by_id.remove(&id);
            self.greatest_expired = self.greatest_expired.max(Some(id));
        }
    }

    fn remember(&mut self, head: &Head) {
        let (id, epoch) = (head.batch.producer_id, head.batch.producer_epoch);
        let producer = self.by_id.entry(id).or_insert_with(|| Producer { epoch, batches: VecDeque::with_capacity(1) });
        if let Some(last) = producer.batches.back() {
            self.by_last_append.remove(&(last.appended.append_time, id));
        }
        self.by_last_append.insert((head.append_time, id));
        if producer.epoch != epoch {
            producer.epoch = epoch;
            producer.batches.clear();
        }
        if producer.batches.len() == BATCHES_KEPT {
            producer.batches.pop_front();
        }
        producer.batches.push_back(Batch {
            base_sequence: head.batch.base_sequence,
            next_sequence: next_sequence(&head.batch),
            appended: Appended {
                base_offset: head.base_offset,
                end_offset: head.end_offset,
                append_time: head.append_time,
            },
        });
    }
}

impl Stored for Producers {
    fn put(&self, out: &mut Vec<u8>) {
        out.put_i64(self.greatest_expired.unwrap_or(-1));
        out.put_u32(self.by_id.len() as u32);
        for (&id, producer) in &self.by_id {
            out.put_i64(id);
            out.put_i16(producer.epoch);
            out.put_u8(producer.batches.len() as u8);
            producer.batches.iter().for_each(|batch| batch.put(out));
        }
    }

    fn get(input: &mut &[u8]) -> Result<Self, Malformed> {
        let greatest_expired = Some(input.try_get_i64()?).filter(|&id| id >= 0);
        let mut producers = Self { greatest_expired, ..Self::default() };
        for _ in 0..input.try_get_u32()? {
            let (id, epoch, count) = (input.try_get_i64()?, input.try_get_i16()?, input.try_get_u8()?);
            if !(1..=BATCHES_KEPT).contains(&count.into()) || producers.by_id.contains_key(&id) {
                return Err(Malformed);
            }
            let producer =
                Producer { epoch, batches: (0..count).map(|_| Batch::get(input)).collect::<Result<_, _>>()? };
            producers.by_last_append.insert((producer.last().appended.append_time, id));
            producers.by_id.insert(id, producer);
        }
        Ok(producers)
    }
}

impl Stored for Batch {
    fn put(&self, out: &mut Vec<u8>) {
        out.put_i32(self.base_sequence);
        out.put_i32(self.next_sequence);
        out.put_u64(self.appended.base_offset.0);
        out.put_u64(self.appended.end_offset.0);
        out.put_i64(self.appended.append_time.0);
    }

    fn get(input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok(Self {
            base_sequence: input.try_get_i32()?,
            next_sequence: input.try_get_i32()?,
            appended: Appended {
                base_offset: Offset(input.try_get_u64()?),
                end_offset: Offset(input.try_get_u64()?),
                append_time: Timestamp(input.try_get_i64()?),
            },
        })
    }
}
