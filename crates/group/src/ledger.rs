//! What the committed records of one partition of the offsets topic say. Only replaying a record changes it.

use std::collections::BTreeMap;

use bytes::Bytes;
use skidway_model::{PartitionId, Result};

use crate::entry::{Activity, Change, Commit, Entry, Seat, StoredRecord};

/// What an offset, a member or a topic's name is charged besides its text.
const ITEM_BYTES: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ledger {
    pub(crate) groups: BTreeMap<String, Page>,
    /// Roughly what it takes in memory.
    pub(crate) size_bytes: usize,
}

/// What is stored of one group.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Page {
    pub activity: Option<Activity>,
    pub offsets: BTreeMap<PartitionId, Commit>,
    pub seats: BTreeMap<String, Seat>,
    pub classic: Option<Bytes>,
}

impl Ledger {
    /// Takes in the next record of the log.
    pub fn replay(&mut self, record: &StoredRecord) -> Result<()> {
        Entry::decode(record).map(|entry| self.apply(entry))
    }

    pub(crate) fn apply(&mut self, Entry { group, change }: Entry) {
        let page = self.groups.entry(group.clone()).or_default();
        let (before, after) = match change {
            Change::Pulse => (0, 0),
            Change::Activity(activity) => {
                page.activity = activity;
                (0, 0)
            }
            Change::Offset(id, commit) => {
                put(&mut page.offsets, id, commit, |commit| ITEM_BYTES + commit.position.metadata.len())
            }
            Change::Member(id, seat) => put(&mut page.seats, id, seat, seat_bytes),
            Change::Classic(record) => {
                let after = record.as_ref().map_or(0, Bytes::len);
                (std::mem::replace(&mut page.classic, record).map_or(0, |record| record.len()), after)
            }
        };
        self.size_bytes = self.size_bytes + after - before;
        if *page == Page::default() {
            self.groups.remove(&group);
        }
    }

    pub(crate) fn commit(&self, group: &str, id: PartitionId) -> Option<&Commit> {
        self.groups.get(group)?.offsets.get(&id)
    }

    pub(crate) fn offsets<'a>(&'a self, group: &str) -> impl Iterator<Item = (PartitionId, &'a Commit)> + use<'a> {
        self.groups.get(group).into_iter().flat_map(|page| &page.offsets).map(|(id, commit)| (*id, commit))
    }
}

/// Sets or removes a value, and gives its size before and after.
fn put<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>, size: fn(&V) -> usize) -> (usize, usize) {
    let after = value.as_ref().map_or(0, size);
    let old = match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
    (old.as_ref().map_or(0, size), after)
}

fn seat_bytes(seat: &Seat) -> usize {
    let topics: usize = seat.profile.topics.iter().map(|topic| ITEM_BYTES + topic.len()).sum();
    let partitions: usize = seat.owned.values().map(Vec::len).sum();
    ITEM_BYTES + seat.profile.client_name.len() + topics + partitions * ITEM_BYTES
}
