//! The partitions that a member owns, and how far each has got: received, handed out, finished, committed.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::{GroupOffset, TopicPartition};

/// A place between two records.
#[derive(Clone, Copy)]
pub struct Mark {
    pub offset: u64,
    pub last_epoch: Option<u32>,
}

struct Holding {
    received: u64,
    /// Where to stop receiving.
    end: u64,
    finished: Mark,
    committed: u64,
}

#[derive(Default)]
pub struct Holdings {
    owned: BTreeMap<TopicPartition, Holding>,
    /// What has been handed out since the last [`Self::finish`], in order.
    handed: Vec<(TopicPartition, Mark)>,
}

impl Holdings {
    pub fn gain(&mut self, start: &GroupOffset, end: u64) {
        let finished = Mark { offset: start.offset, last_epoch: start.last_epoch };
        self.owned.insert(start.key(), Holding { received: start.offset, end, finished, committed: start.offset });
    }

    /// Returns whether anything had been handed out that is not committed.
    pub fn give_up(&mut self, key: &TopicPartition) -> bool {
        let was_in_hand = self.handed.extract_if(.., |(other, _)| other == key).count() > 0;
        self.owned.remove(key).is_some_and(|held| was_in_hand || held.finished.offset != held.committed)
    }

    pub fn keys(&self) -> impl Iterator<Item = &TopicPartition> {
        self.owned.keys()
    }

    pub fn owns(&self, key: &TopicPartition) -> bool {
        self.owned.contains_key(key)
    }

    /// Moves on to `next_offset`. Returns the offsets up to there that are to be handed out, if there are any.
    pub fn receive(&mut self, key: &TopicPartition, next_offset: u64) -> Option<Range<u64>> {
        let held = self.owned.get_mut(key)?;
        let offsets = Some(held.received..next_offset.min(held.end)).filter(|offsets| !offsets.is_empty())?;
        held.received = offsets.end;
        Some(offsets)
    }

    pub fn jump(&mut self, key: &TopicPartition, offset: u64) {
        self.owned.entry(key.clone()).and_modify(|held| held.received = offset);
    }

    pub fn wants_more(&self, key: &TopicPartition) -> bool {
        self.owned.get(key).is_some_and(|held| held.received < held.end)
    }

    pub fn has_received_all(&self) -> bool {
        self.owned.values().all(|held| held.received >= held.end)
    }

    #[inline]
    pub fn hand_out(&mut self, key: &TopicPartition, mark: Mark) {
        match self.handed.last_mut() {
            Some((last, known)) if last == key => *known = mark,
            _ => self.handed.push((key.clone(), mark)),
        }
    }

    /// Takes all that has been handed out as finished. Returns whether there was any.
    #[inline]
    pub fn finish(&mut self) -> bool {
        let any = !self.handed.is_empty();
        for (key, mark) in self.handed.drain(..) {
            self.owned.entry(key).and_modify(|held| held.finished = mark);
        }
        any
    }

    /// Takes it that what has been handed out since the last [`Self::finish`] will never be finished.
    pub fn abandon(&mut self) {
        self.handed.clear();
    }

    /// Where each partition is finished, if that is not what is known to be committed.
    pub fn uncommitted(&self) -> Vec<GroupOffset> {
        let ahead = self.owned.iter().filter(|(_, held)| held.finished.offset != held.committed);
        let place = |(key, held): (&TopicPartition, &Holding)| GroupOffset {
            last_epoch: held.finished.last_epoch,
            ..GroupOffset::new(key.topic.clone(), key.partition, held.finished.offset)
        };
        ahead.map(place).collect()
    }

    pub fn note_committed(&mut self, place: &GroupOffset) {
        self.owned.entry(place.key()).and_modify(|held| held.committed = place.offset);
    }
}
