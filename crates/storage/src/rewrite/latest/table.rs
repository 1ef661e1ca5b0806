//! Keys with their latest offsets, in memory.
//!
//! The entries lie end to end in one buffer, and the hash table holds only their positions. Its hash is seeded against
//! chosen keys, and nothing is ever read out in its order.

use std::hash::BuildHasher;

use bytes::Buf;
use hashbrown::{DefaultHashBuilder, HashTable};
use skidway_model::Offset;

/// An entry is the offset, the key's length, and the key.
const ENTRY_OVERHEAD: usize = size_of::<u64>() + size_of::<u32>();
/// What the hash table takes for each entry at its worst, which is while it grows.
const SLOT_BYTES: usize = 18;

#[derive(Debug, Default)]
pub(super) struct Table {
    entries: Vec<u8>,
    positions: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

#[inline]
fn entry_at(entries: &[u8], position: usize) -> (&[u8], Offset) {
    let mut entry = &entries[position..];
    let (offset, size) = (entry.get_u64_ne(), entry.get_u32_ne());
    (&entry[..size as usize], Offset(offset))
}

impl Table {
    /// False if the key is new and would take the table above `limit_bytes`. The first key always fits.
    #[inline]
    pub fn insert(&mut self, key: &[u8], offset: Offset, limit_bytes: usize) -> bool {
        let Self { entries, positions, hasher } = self;
        let hash = hasher.hash_one(key);
        if let Some(&position) = positions.find(hash, |&position| entry_at(entries, position as usize).0 == key) {
            entries[position as usize..][..size_of::<u64>()].copy_from_slice(&offset.0.to_ne_bytes());
            return true;
        }
        let position = entries.len();
        if position > 0 && position + ENTRY_OVERHEAD + key.len() + (positions.len() + 1) * SLOT_BYTES > limit_bytes {
            return false;
        }
        entries.extend_from_slice(&offset.0.to_ne_bytes());
        entries.extend_from_slice(&(key.len() as u32).to_ne_bytes());
        entries.extend_from_slice(key);
        positions.insert_unique(hash, position as u32, |&at| hasher.hash_one(entry_at(entries, at as usize).0));
        true
    }

    /// In the order in which the keys first came.
    pub fn entries(&self) -> impl Iterator<Item = (&[u8], Offset)> {
        let mut position = 0;
        (0..self.positions.len()).map(move |_| {
            let entry = entry_at(&self.entries, position);
            position += ENTRY_OVERHEAD + entry.0.len();
            entry
        })
    }

    pub fn into_sorted_offsets(self) -> Vec<Offset> {
        let mut offsets: Vec<_> = self.entries().map(|(_, offset)| offset).collect();
        offsets.sort_unstable();
        offsets
    }
}
