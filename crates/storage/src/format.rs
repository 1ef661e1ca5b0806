//! The stored formats, each a magic and a version around fields in the envelope of [`crate::versioned`].

use std::path::Path;

use bytes::{Buf, BufMut, TryGetError};
use skidway_model::{PartitionId, TopicId};

use crate::disk::{Disk, DiskFile};
use crate::error::{Result, StorageError, if_present};
use crate::versioned;

pub(crate) const SEGMENT: Format = Format { magic: *b"SKSG", version: 1 };
pub(crate) const HISTORY: Format = Format { magic: *b"SKHI", version: 1 };
pub(crate) const INDEX: Format = Format { magic: *b"SKIX", version: 1 };
pub(crate) const CHECKPOINT: Format = Format { magic: *b"SKCP", version: 1 };
pub(crate) const WAYPOINT: Format = Format { magic: *b"SKWP", version: 1 };
pub(crate) const RESTART_POINT: Format = Format { magic: *b"SKRP", version: 1 };
pub(crate) const SWAP: Format = Format { magic: *b"SKSW", version: 1 };
pub(crate) const CLEAN_MARKER: Format = Format { magic: *b"SKCL", version: 1 };

/// Far above the largest history, so that a damaged length cannot make a reader allocate a whole segment.
const MAX_ENVELOPE_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Format {
    pub magic: [u8; 4],
    pub version: u16,
}

/// Fields that end early or contradict each other, although their checksum holds.
#[derive(Debug)]
pub(crate) struct Malformed;

impl From<TryGetError> for Malformed {
    fn from(_: TryGetError) -> Self {
        Self
    }
}

/// A value with a stored form.
pub(crate) trait Stored: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn get(input: &mut &[u8]) -> Result<Self, Malformed>;
}

impl Format {
    pub fn seal(self, value: &impl Stored) -> Vec<u8> {
        let mut payload = Vec::new();
        value.put(&mut payload);
        versioned::seal(self.magic, self.version, &payload)
    }

    /// The value in the envelope that `bytes` begin with. They come from `position` in the file at `path`.
    pub fn unseal<T: Stored>(self, bytes: &[u8], path: &Path, position: u64) -> Result<T> {
        let (_, mut payload) = versioned::unseal(bytes, path, position, self.magic, self.version)?;
        T::get(&mut payload).map_err(|Malformed| StorageError::damaged(path, position, "its fields are malformed"))
    }

    /// The value in the envelope at `position`, and the envelope's size.
    pub fn read_at<T: Stored>(self, file: &dyn DiskFile, position: u64) -> Result<(T, u64)> {
        const USUALLY_ENOUGH: usize = 256;
        let mut bytes = file.read_up_to(position, USUALLY_ENOUGH)?;
        let size = versioned::sealed_size(&bytes).filter(|&size| size <= MAX_ENVELOPE_BYTES).unwrap_or(0);
        if size > bytes.len() as u64 && size <= file.size()? {
            bytes = file.read_up_to(position, size as usize)?;
        }
        Ok((self.unseal(&bytes, file.path(), position)?, size))
    }

    /// The value in a file of its own, or `None` if there is no such file.
    pub fn read<T: Stored>(self, disk: &dyn Disk, path: &Path) -> Result<Option<T>> {
        if_present(disk.read_all(path))?.map(|bytes| self.unseal(&bytes, path, 0)).transpose()
    }

    pub fn write(self, disk: &dyn Disk, path: &Path, value: &impl Stored) -> Result<()> {
        versioned::replace(disk, path, &self.seal(value))
    }
}

impl Stored for PartitionId {
    fn put(&self, out: &mut Vec<u8>) {
        out.put_slice(self.topic.as_bytes());
        out.put_u32(self.index);
    }

    fn get(input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok(Self { topic: TopicId::from_u128(input.try_get_u128()?), index: input.try_get_u32()? })
    }
}
