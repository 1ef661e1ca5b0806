//! The one parser of encoded records.
//!
//! It reads from a slice or from a decompressor alike, and reports where keys and values lie instead of copying
//! them. Validation throws those positions away, and decoding slices the batch with them.

use std::io::BufRead;
use std::ops::Range;

use crate::{BatchError, Codec, MAX_HEADER_KEY_SIZE, MAX_HEADERS, varint};

const CUT_SHORT: &str = "the batch ends before it does";
const OVERRUN: &str = "its fields run past its length";

/// Where a field lies in the uncompressed records; `None` for a null.
pub(crate) type Span = Option<Range<usize>>;

pub(crate) struct RawRecord {
    pub timestamp_delta: i64,
    pub offset_delta: i32,
    pub key: Span,
    pub value: Span,
}

/// A position among a batch's uncompressed records.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cursor {
    /// How many bytes lie behind it.
    pub position: usize,
    /// How many records lie behind it.
    pub index: i32,
}

pub(crate) struct Parser<R> {
    input: R,
    codec: Codec,
    pub cursor: Cursor,
    record_end: usize,
}

impl<R: BufRead> Parser<R> {
    /// `input` yields the uncompressed records from `cursor` on. `codec` is only for naming its errors.
    #[inline]
    pub fn new(input: R, codec: Codec, cursor: Cursor) -> Self {
        Self { input, codec, cursor, record_end: 0 }
    }

    /// Reads one record, and shows each header's key and value to `on_header`.
    #[inline]
    pub fn record(&mut self, mut on_header: impl FnMut(Range<usize>, Span)) -> Result<RawRecord, BatchError> {
        let length = self.length()?;
        self.record_end = self.cursor.position + length;
        self.byte()?; // The record's attributes, of which none is defined.
        let timestamp_delta = self.varint(64)?;
        let offset_delta = self.varint(32)? as i32;
        let key = self.field()?;
        let value = self.field()?;
        let count = self.length()?;
        if count > MAX_HEADERS {
            return Err(BatchError::TooManyHeaders { index: self.cursor.index, count });
        }
        for _ in 0..count {
            let (key, value) = self.header()?;
            on_header(key, value);
        }
        if self.cursor.position != self.record_end {
            let overrun = self.cursor.position > self.record_end;
            return Err(self.malformed(if overrun { OVERRUN } else { "its fields do not fill its length" }));
        }
        self.cursor.index += 1;
        Ok(RawRecord { timestamp_delta, offset_delta, key, value })
    }

    /// Checks that nothing follows the records read so far.
    pub fn expect_end(&mut self) -> Result<(), BatchError> {
        match self.input.fill_buf() {
            Ok([]) => Ok(()),
            Ok(_) => Err(BatchError::UncountedRecords { count: self.cursor.index }),
            Err(error) => Err(self.codec.read_error(error)),
        }
    }

    fn header(&mut self) -> Result<(Range<usize>, Span), BatchError> {
        let size = self.length()?;
        if size > MAX_HEADER_KEY_SIZE {
            return Err(BatchError::HeaderKeyTooLong { index: self.cursor.index, size });
        }
        let mut pieces = Vec::new();
        let mut is_text = true;
        self.advance(size, |piece| {
            // Only a decompressor hands a key over in pieces, so an uncompressed batch allocates nothing.
            if piece.len() == size {
                is_text = str::from_utf8(piece).is_ok();
            } else {
                pieces.extend_from_slice(piece);
            }
        })?;
        if !is_text || str::from_utf8(&pieces).is_err() {
            return Err(self.malformed("a header's key is not UTF-8"));
        }
        let key = self.cursor.position - size..self.cursor.position;
        Ok((key, self.field()?))
    }

    #[inline]
    fn field(&mut self) -> Result<Span, BatchError> {
        let size = match self.varint(32)? {
            -1 => return Ok(None),
            size => usize::try_from(size).map_err(|_| self.malformed("a length is negative"))?,
        };
        let start = self.cursor.position;
        self.advance(size, |_| ())?;
        Ok(Some(start..start + size))
    }

    #[inline]
    fn length(&mut self) -> Result<usize, BatchError> {
        usize::try_from(self.varint(32)?).map_err(|_| self.malformed("a length is negative"))
    }

    /// Reads a varint of at most `width` bits.
    #[inline]
    fn varint(&mut self, width: u32) -> Result<i64, BatchError> {
        let mut bits = 0;
        let mut shift = 0;
        loop {
            let byte = self.byte()?;
            if shift + 7 > width && byte >> (width - shift) != 0 {
                return Err(self.malformed("a varint is too long"));
            }
            bits |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(varint::unzigzag(bits));
            }
            shift += 7;
        }
    }

    #[inline]
    fn byte(&mut self) -> Result<u8, BatchError> {
        let byte = self.available()?[0];
        self.input.consume(1);
        self.cursor.position += 1;
        Ok(byte)
    }

    /// Passes over `size` bytes of the current record, showing them to `on_piece`.
    #[inline]
    fn advance(&mut self, mut size: usize, mut on_piece: impl FnMut(&[u8])) -> Result<(), BatchError> {
        if self.cursor.position + size > self.record_end {
            return Err(self.malformed(OVERRUN));
        }
        self.cursor.position += size;
        while size > 0 {
            let available = self.available()?;
            let step = size.min(available.len());
            on_piece(&available[..step]);
            self.input.consume(step);
            size -= step;
        }
        Ok(())
    }

    /// The next bytes of the input: at least one.
    #[inline]
    fn available(&mut self) -> Result<&[u8], BatchError> {
        match self.input.fill_buf() {
            Ok([]) => Err(BatchError::MalformedRecord { index: self.cursor.index, problem: CUT_SHORT }),
            Ok(bytes) => Ok(bytes),
            Err(error) => Err(self.codec.read_error(error)),
        }
    }

    #[cold]
    fn malformed(&self, problem: &'static str) -> BatchError {
        BatchError::MalformedRecord { index: self.cursor.index, problem }
    }
}
