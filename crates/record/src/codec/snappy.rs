//! Snappy's two framings.
//!
//! Java's client writes xerial's: a 16-byte header, then blocks that each stand behind a big-endian length.
//! librdkafka writes one bare block. Both are read here, and xerial's is written.

use std::io::{self, Read};

use crate::BatchError;

const XERIAL_MAGIC: &[u8; 8] = b"\x82SNAPPY\0";
/// The format's version, and the oldest version that can read it.
const XERIAL_VERSIONS: [u8; 8] = [0, 0, 0, 1, 0, 0, 0, 1];
const BLOCK_SIZE: usize = 32 << 10;
/// Snappy's densest element turns three bytes into 64.
const MAX_RATIO: usize = 22;

pub(super) fn compress(records: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
    output.extend_from_slice(XERIAL_MAGIC);
    output.extend_from_slice(&XERIAL_VERSIONS);
    let mut encoder = snap::raw::Encoder::new();
    let mut block = vec![0; snap::raw::max_compress_len(BLOCK_SIZE.min(records.len()))];
    for chunk in records.chunks(BLOCK_SIZE) {
        let size = encoder.compress(chunk, &mut block)?;
        output.extend_from_slice(&(size as u32).to_be_bytes());
        output.extend_from_slice(&block[..size]);
    }
    Ok(())
}

pub(super) struct Decoder<'a> {
    input: &'a [u8],
    framed: bool,
    limit: usize,
    block: io::Cursor<Vec<u8>>,
}

impl<'a> Decoder<'a> {
    pub fn new(input: &'a [u8], limit: usize) -> Self {
        let blocks = input.strip_prefix(XERIAL_MAGIC).and_then(|rest| rest.get(XERIAL_VERSIONS.len()..));
        Self { input: blocks.unwrap_or(input), framed: blocks.is_some(), limit, block: io::Cursor::default() }
    }

    fn next_compressed(&mut self) -> Option<&'a [u8]> {
        if !self.framed {
            return Some(std::mem::take(&mut self.input));
        }
        let (size, rest) = self.input.split_first_chunk()?;
        let (compressed, rest) = rest.split_at_checked(u32::from_be_bytes(*size) as usize)?;
        self.input = rest;
        Some(compressed)
    }

    fn inflate_block(&mut self) -> io::Result<()> {
        let compressed = self.next_compressed().ok_or_else(|| io::Error::other("a block is cut short"))?;
        // A block is inflated whole, so its claim is checked before anything is allocated for it.
        let size = snap::raw::decompress_len(compressed)?;
        if size > self.limit {
            return Err(io::Error::other(BatchError::InflatesTooFar { limit: self.limit }));
        }
        if size > compressed.len() * MAX_RATIO {
            return Err(io::Error::other(format!("a block of {} bytes claims to hold {size}", compressed.len())));
        }
        self.block.set_position(0);
        self.block.get_mut().resize(size, 0);
        snap::raw::Decoder::new().decompress(compressed, self.block.get_mut())?;
        Ok(())
    }
}

impl Read for Decoder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.block.position() == self.block.get_ref().len() as u64 && !self.input.is_empty() {
            self.inflate_block()?;
        }
        self.block.read(buffer)
    }
}
