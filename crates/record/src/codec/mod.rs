//! The compression codecs, framed as Kafka's clients frame them.
//!
//! Compression takes a whole batch. Decompression is a stream that fails once it has yielded more than its limit.

mod inflate;
mod snappy;

use std::fmt;
use std::io::{self, Write};
use std::str::FromStr;

use bytes::Bytes;
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

use crate::HEADER_SIZE;
use crate::header::seal;

/// How a batch's records are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Codec {
    /// Not compressed.
    #[default]
    None = 0,
    /// Compact, but slow.
    Gzip = 1,
    /// Fast.
    Snappy = 2,
    /// Fast.
    Lz4 = 3,
    /// As compact as gzip, and several times faster.
    Zstd = 4,
}

/// A name that is not a [`Codec`]'s.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown compression {0:?}; use none, lz4, zstd, gzip or snappy")]
pub struct UnknownCodec(String);

impl Codec {
    /// Every codec.
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    /// Its name in Kafka's settings.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }

    pub(crate) fn id(self) -> u16 {
        self as u16
    }

    pub(crate) fn from_id(id: u16) -> Option<Self> {
        Self::ALL.into_iter().find(|codec| codec.id() == id)
    }

    /// Finishes `plain`, a header followed by uncompressed records, as a batch in this codec.
    pub(crate) fn pack(self, mut plain: Vec<u8>) -> Bytes {
        if self != Self::None {
            return self.compress_batch(&plain);
        }
        seal(&mut plain, self);
        plain.into()
    }

    /// Like [`pack`](Self::pack), but always into a new buffer.
    pub(crate) fn compress_batch(self, plain: &[u8]) -> Bytes {
        let (header, records) = plain.split_at(HEADER_SIZE);
        let mut batch = Vec::with_capacity(HEADER_SIZE + records.len() / 2);
        batch.extend_from_slice(header);
        self.compress(records, &mut batch).expect("compressing into memory cannot fail");
        seal(&mut batch, self);
        batch.into()
    }

    fn compress(self, records: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::None => output.extend_from_slice(records),
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(output, flate2::Compression::default());
                encoder.write_all(records)?;
                encoder.finish()?;
            }
            Self::Snappy => snappy::compress(records, output)?,
            Self::Lz4 => {
                // Java reads only independent blocks.
                let frame = FrameInfo::new().block_size(BlockSize::Max64KB).block_mode(BlockMode::Independent);
                let mut encoder = FrameEncoder::with_frame_info(frame, output);
                encoder.write_all(records)?;
                encoder.finish()?;
            }
            Self::Zstd => output.extend_from_slice(&zstd::bulk::compress(records, zstd::DEFAULT_COMPRESSION_LEVEL)?),
        }
        Ok(())
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Codec {
    type Err = UnknownCodec;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let named = |codec: &Self| codec.name().eq_ignore_ascii_case(text.trim());
        Self::ALL.into_iter().find(named).ok_or_else(|| UnknownCodec(text.to_owned()))
    }
}
