//! Small files that are replaced whole: checksummed, versioned, and either old or new after a crash.
//!
//! The envelope is a magic (4 bytes), a version (u16), the payload's length (u64), the payload, and a CRC-32C of all
//! that (u32), big-endian. The envelope itself never changes, so the checksum is tested before the version: a flipped
//! bit is damage, and never passes for a newer format.

use std::path::{Path, PathBuf};

use crate::disk::{Disk, parent_of};
use crate::error::{Result, StorageError, if_present};

/// The bytes before the payload.
const HEAD_SIZE: usize = 14;
const CRC_SIZE: usize = 4;
/// What a file is called, after its own name, until it is complete.
pub const TEMPORARY_SUFFIX: &str = ".tmp";

/// Durably replaces the file at `path`.
pub fn write(disk: &dyn Disk, path: &Path, magic: [u8; 4], version: u16, payload: &[u8]) -> Result<()> {
    replace(disk, path, &seal(magic, version, payload))
}

/// The version and payload of the file at `path`, or `None` if there is no such file.
pub fn read(disk: &dyn Disk, path: &Path, magic: [u8; 4], newest_version: u16) -> Result<Option<(u16, Vec<u8>)>> {
    let Some(bytes) = if_present(disk.read_all(path))? else { return Ok(None) };
    let (version, payload) = unseal(&bytes, path, 0, magic, newest_version)?;
    Ok(Some((version, payload.to_vec())))
}

pub(crate) fn replace(disk: &dyn Disk, path: &Path, contents: &[u8]) -> Result<()> {
    let temporary = with_suffix(path, TEMPORARY_SUFFIX);
    let file = disk.create(&temporary)?;
    file.write_at(0, &[contents])?;
    file.sync()?;
    disk.rename(&temporary, path)?;
    disk.sync_dir(parent_of(path))
}

pub(crate) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Puts `payload` in an envelope.
pub fn seal(magic: [u8; 4], version: u16, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u64).to_be_bytes();
    let mut bytes = Vec::with_capacity(HEAD_SIZE + payload.len() + CRC_SIZE);
    for part in [&magic[..], &version.to_be_bytes(), &length, payload] {
        bytes.extend_from_slice(part);
    }
    bytes.extend_from_slice(&crc32c::crc32c(&bytes).to_be_bytes());
    bytes
}

/// The size of the whole envelope that `head` claims to begin.
/// Puts `payload` in an envelope.
pub fn sealed_size(head: &[u8]) -> Option<u64> {
    let length = head.get(6..HEAD_SIZE)?.try_into().ok()?;
    u64::from_be_bytes(length).checked_add((HEAD_SIZE + CRC_SIZE) as u64)
}

/// Opens the envelope at the start of `bytes`, which come from `position` in the file at `path`.
pub fn unseal<'a>(bytes: &'a [u8], path: &Path, position: u64, magic: [u8; 4], newest: u16) -> Result<(u16, &'a [u8])> {
    let damaged = |problem| StorageError::damaged(path, position, problem);
    if bytes.len() >= magic.len() && !bytes.starts_with(&magic) {
        return Err(damaged("it does not begin as this kind of file does"));
    }
    let (covered, crc) = sealed_size(bytes)
        .and_then(|size| bytes.get(..usize::try_from(size).ok()?)?.split_last_chunk::<CRC_SIZE>())
        .ok_or_else(|| damaged("the file ends too early"))?;
    if crc32c::crc32c(covered) != u32::from_be_bytes(*crc) {
        return Err(damaged("the checksum does not match"));
    }
    let found = u16::from_be_bytes([covered[4], covered[5]]);
    if found > newest {
        return Err(StorageError::NewerFormat { path: path.to_owned(), found, newest });
    }
    Ok((found, &covered[HEAD_SIZE..]))
}
