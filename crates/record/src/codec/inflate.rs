//! Bounded, streaming decompression.
//!
//! A decoder holds only its window: 32 KiB for gzip, at most two 4 MiB blocks for lz4, one block for snappy, and for
//! zstd what the frame asks for, up to the limit rounded up to a power of two.

use std::io::{self, Read};

use super::snappy;
use crate::{BatchError, Codec};

enum Decoder<'a> {
    None(&'a [u8]),
    Gzip(Box<flate2::bufread::GzDecoder<&'a [u8]>>),
    Snappy(snappy::Decoder<'a>),
    Lz4(Box<lz4_flex::frame::FrameDecoder<Lz4Input<'a>>>),
    Zstd(zstd::Decoder<'static, &'a [u8]>),
}

/// The uncompressed records of one batch.
pub(crate) struct Inflater<'a> {
    decoder: Decoder<'a>,
    limit: usize,
    yielded: usize,
    finished: bool,
}

impl Codec {
    /// A reader of what `compressed` holds, which fails rather than yield more than `limit` bytes.
    pub(crate) fn inflater(self, compressed: &[u8], limit: usize) -> Result<Inflater<'_>, BatchError> {
        let decoder = match self {
            Self::None => Decoder::None(compressed),
            Self::Gzip => Decoder::Gzip(Box::new(flate2::bufread::GzDecoder::new(compressed))),
            Self::Snappy => Decoder::Snappy(snappy::Decoder::new(compressed, limit)),
            Self::Lz4 => Decoder::Lz4(Box::new(lz4_flex::frame::FrameDecoder::new(Lz4Input(compressed)))),
            Self::Zstd => Decoder::Zstd(zstd_decoder(compressed, limit).map_err(|error| self.read_error(error))?),
        };
        Ok(Inflater { decoder, limit, yielded: 0, finished: false })
    }

    /// What a failed read of an [`Inflater`] means for the batch.
    #[cold]
    pub(crate) fn read_error(self, error: io::Error) -> BatchError {
        error.downcast().unwrap_or_else(|error| BatchError::Decompression { codec: self, cause: error.to_string() })
    }
}

fn zstd_decoder(compressed: &[u8], limit: usize) -> io::Result<zstd::Decoder<'static, &[u8]>> {
    let mut decoder = zstd::Decoder::with_buffer(compressed)?;
    decoder.window_log_max(limit.next_power_of_two().ilog2())?;
    Ok(decoder)
}

impl Read for Inflater<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.finished || buffer.is_empty() {
            return Ok(0);
        }
        let (size, unread) = match &mut self.decoder {
            Decoder::None(bytes) => (bytes.read(buffer)?, 0),
            Decoder::Gzip(decoder) => (decoder.read(buffer)?, decoder.get_ref().len()),
            Decoder::Snappy(decoder) => (decoder.read(buffer)?, 0),
            Decoder::Lz4(decoder) => (decoder.read(buffer)?, decoder.get_ref().0.len()),
            Decoder::Zstd(decoder) => (decoder.read(buffer)?, 0),
        };
        self.yielded += size;
        if self.yielded > self.limit {
            return Err(io::Error::other(BatchError::InflatesTooFar { limit: self.limit }));
        }
        self.finished = size == 0;
        // Clients disagree on whether to read a second gzip or lz4 frame, so they would see different records.
        if self.finished && unread > 0 {
            return Err(io::Error::other(format!("{unread} bytes follow the end of the frame")));
        }
        Ok(size)
    }
}

/// lz4_flex takes the end of its input for the end of the frame, which other readers do not. This makes it an error.
struct Lz4Input<'a>(&'a [u8]);

impl Read for Lz4Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.is_empty() && !buffer.is_empty() {
            return Err(io::Error::other("the frame has no end mark"));
        }
        self.0.read(buffer)
    }
}
