//! A spill file: blocks of bytes, each behind its length and checksum, since a flipped bit here would drop a live
//! record. The file lasts only as long as its chore, so it is never synced and has no version.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Buf;

use crate::disk::{Disk, DiskFile};
use crate::error::{Result, StorageError};
use crate::layout::{self, Home};

const HEAD_SIZE: usize = 8;

#[derive(Debug)]
pub(super) struct Blocks {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    file: Option<Box<dyn DiskFile>>,
    size_bytes: u64,
}

impl Blocks {
    /// The file is made with its first block.
    pub fn new(home: &Home, name: &str) -> Self {
        let path = home.dir.join(format!("{name}{}", layout::SPILL_SUFFIX));
        Self { disk: home.disk.clone(), path, file: None, size_bytes: 0 }
    }

    pub fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    /// Returns the bytes written.
    pub fn append(&mut self, block: &[u8]) -> Result<u64> {
        let (size, crc) = ((block.len() as u32).to_be_bytes(), crc32c::crc32c(block).to_be_bytes());
        let (position, written) = (self.size_bytes, (HEAD_SIZE + block.len()) as u64);
        self.file()?.write_at(position, &[&size, &crc, block])?;
        self.size_bytes += written;
        Ok(written)
    }

    /// The block at `position`, which moves on to the next.
    pub fn read(&mut self, position: &mut u64) -> Result<Vec<u8>> {
        let mut head = [0; HEAD_SIZE];
        self.file()?.read_at(*position, &mut head)?;
        let (mut head, from) = (&head[..], *position + HEAD_SIZE as u64);
        let (size, crc) = (u64::from(head.get_u32()).min(self.size_bytes.saturating_sub(from)), head.get_u32());
        let block = self.file()?.read_up_to(from, size as usize)?;
        if block.is_empty() || crc32c::crc32c(&block) != crc {
            // The log itself is sound, so this is no damage in the sense of R15.
            let cause = io::Error::new(io::ErrorKind::InvalidData, "it does not hold what was written");
            return Err(StorageError::io("read", &self.path, cause));
        }
        *position = from + size;
        Ok(block)
    }

    /// It is opened again when it is next used.
    pub fn close(&mut self) {
        self.file = None;
    }

    pub fn remove(self) -> Result<()> {
        if self.size_bytes > 0 { self.disk.remove(&self.path) } else { Ok(()) }
    }

    fn file(&mut self) -> Result<&dyn DiskFile> {
        let file = match self.file.take() {
            Some(file) => file,
            None if self.size_bytes == 0 => self.disk.create(&self.path)?,
            None => self.disk.open(&self.path)?,
        };
        Ok(&**self.file.insert(file))
    }
}

/// Seven bits to a byte, the lowest first.
#[inline]
pub(super) fn put_number(block: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        block.push(number as u8 | 0x80);
        number >>= 7;
    }
    block.push(number as u8);
}

/// Reads what [`put_number`] wrote, from a block whose checksum held.
#[inline]
pub(super) fn take_number(block: &mut &[u8]) -> u64 {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = block.get_u8();
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return number;
        }
        shift += 7;
    }
}
