//! One file's bytes: what reads see, what the device holds, and the changes between the two.

use super::dice::Dice;

const SECTOR_SIZE: usize = 512;

#[derive(Debug, Default)]
pub(super) struct Contents {
    pub cached: Vec<u8>,
    pub durable: Vec<u8>,
    unsynced: Vec<Change>,
}

#[derive(Debug)]
enum Change {
    Write { position: usize, bytes: Vec<u8> },
    SetLen(usize),
}

fn overwrite(file: &mut Vec<u8>, position: usize, bytes: &[u8]) {
    if file.len() < position {
        file.resize(position, 0);
    }
    let (inside, beyond) = bytes.split_at(bytes.len().min(file.len() - position));
    file[position..position + inside.len()].copy_from_slice(inside);
    file.extend_from_slice(beyond);
}

impl Change {
    fn apply(&self, file: &mut Vec<u8>) {
        match self {
            Self::Write { position, bytes } => overwrite(file, *position, bytes),
            Self::SetLen(size) => file.resize(*size, 0),
        }
    }
}

impl Contents {
    pub fn write(&mut self, position: usize, bytes: Vec<u8>) {
        self.change(Change::Write { position, bytes });
    }

    pub fn set_len(&mut self, size: usize) {
        self.change(Change::SetLen(size));
    }

    fn change(&mut self, change: Change) {
        change.apply(&mut self.cached);
        self.unsynced.push(change);
    }

    pub fn sync(&mut self) {
        for change in self.unsynced.drain(..) {
            change.apply(&mut self.durable);
        }
    }

    /// The unsynced changes will never reach the device, but reads see them until the cache is dropped.
    pub fn fail_sync(&mut self) {
        self.unsynced.clear();
    }

    pub fn drop_cache(&mut self) {
        self.cached.clone_from(&self.durable);
        for change in &self.unsynced {
            change.apply(&mut self.cached);
        }
    }

    pub fn power_cut(&mut self, dice: &mut Dice) {
        let fate = dice.below(4);
        for change in std::mem::take(&mut self.unsynced) {
            match (fate, &change) {
                (0, _) => {}
                (1, _) => change.apply(&mut self.durable),
                (_, Change::Write { position, bytes }) if dice.below(3) == 0 => self.tear(*position, bytes, dice),
                _ if dice.coin() => change.apply(&mut self.durable),
                _ => {}
            }
        }
        self.drop_cache();
    }

    /// Keeps a prefix of a write, or some of its sectors.
    fn tear(&mut self, mut position: usize, mut bytes: &[u8], dice: &mut Dice) {
        if dice.coin() {
            let kept = dice.below(bytes.len() as u64 + 1) as usize;
            return overwrite(&mut self.durable, position, &bytes[..kept]);
        }
        while !bytes.is_empty() {
            let (sector, rest) = bytes.split_at(bytes.len().min(SECTOR_SIZE - position % SECTOR_SIZE));
            if dice.coin() {
                overwrite(&mut self.durable, position, sector);
            }
            position += sector.len();
            bytes = rest;
        }
    }
}
