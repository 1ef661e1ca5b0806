//! Replacing a run of closed segments by their rewrites, atomically.
//!
//! The new segments, and a file that lists the old and the new, wait complete and synced under staging names. Giving
//! the list its proper name is the commit point: from then on, whoever finds it completes the swap. Nothing here writes
//! a byte, so a full disk cannot stop it.

use bytes::{Buf, BufMut};
use skidway_model::Offset;

use crate::error::{Result, if_present};
use crate::format::{self, Malformed, Stored};
use crate::layout::{self, Home};
use crate::versioned::with_suffix;

/// Base offsets, rising.
#[derive(Clone, Debug, Default)]
pub(crate) struct Swap {
    pub old: Vec<Offset>,
    pub new: Vec<Offset>,
}

impl Swap {
    /// Durably stores the list under its staging name, and with it the names of the new segments.
    pub fn stage(&self, home: &Home) -> Result<()> {
        let file = home.disk.create(&layout::staged(&home.dir.join(layout::SWAP_FILE)))?;
        file.write_at(0, &[&format::SWAP.seal(self)])?;
        file.sync()?;
        home.sync_dir()
    }

    pub(super) fn commit(&self, home: &Home) -> Result<()> {
        let list = home.dir.join(layout::SWAP_FILE);
        home.disk.rename(&layout::staged(&list), &list)?;
        home.sync_dir()?;
        // Unlinking a large file is slow, and appends wait behind this. So that is left to the chore.
        for path in self.old.iter().map(|&base| layout::segment_path(&home.dir, base)) {
            home.disk.rename(&path, &with_suffix(&path, layout::OLD_SUFFIX))?;
        }
        self.complete(home)
    }

    /// Can be repeated after a crash at any point.
    pub fn complete(&self, home: &Home) -> Result<()> {
        let mut merged = self.old.iter().filter(|base| self.new.binary_search(base).is_err());
        merged.try_for_each(|&base| home.remove_segment(base))?;
        for &base in &self.new {
            for path in [layout::index_path(&home.dir, base), layout::segment_path(&home.dir, base)] {
                if_present(home.disk.rename(&layout::staged(&path), &path))?;
            }
        }
        home.sync_dir()?;
        home.disk.remove(&home.dir.join(layout::SWAP_FILE))?;
        home.sync_dir()
    }
}

impl Stored for Swap {
    fn put(&self, out: &mut Vec<u8>) {
        for bases in [&self.old, &self.new] {
            out.put_u32(bases.len() as u32);
            bases.iter().for_each(|base| out.put_u64(base.0));
        }
    }

    fn get(input: &mut &[u8]) -> Result<Self, Malformed> {
        let mut bases = || -> Result<Vec<Offset>, Malformed> {
            (0..input.try_get_u32()?).map(|_| Ok(Offset(input.try_get_u64()?))).collect()
        };
        Ok(Self { old: bases()?, new: bases()? })
    }
}
