//! Walking a request's fields without decoding them, to see that every count and length is backed by bytes.

use bytes::Buf;

use super::Api;

/// What older versions allow. Longer text could not be quoted in their replies.
const MAX_TEXT_BYTES: usize = i16::MAX as usize;

/// A tagged field is kept in a map, whose smallest node is as large as this many elements.
const TAG_WEIGHT: usize = 2;

/// As much of a field's type as is needed to step over it.
#[derive(Clone, Copy)]
pub enum Field {
    Fixed(usize),
    Text,
    Blob,
    /// An array of structures with these fields.
    Rows(&'static [Field]),
    /// An array of plain values.
    List(&'static Field),
    Since(i16, &'static Field),
    Until(i16, &'static Field),
}

/// Completes "the request ...".
type Fault = &'static str;

const CUT_SHORT: Fault = "is cut short";

pub struct Walk<'a> {
    rest: &'a [u8],
    version: i16,
    /// Lengths are varints, and each structure ends with tagged fields.
    is_flexible: bool,
    elements_left: usize,
}

impl<'a> Walk<'a> {
    pub fn new(frame: &'a [u8]) -> Self {
        Self { rest: frame, version: 0, is_flexible: false, elements_left: 0 }
    }

    /// The API's key, its version, the correlation id and the client's id.
    pub fn header(&mut self) -> Result<(i16, i16, i32, &'a [u8]), Fault> {
        let mut fixed = self.take(8)?;
        Ok((fixed.get_i16(), fixed.get_i16(), fixed.get_i32(), self.text()?))
    }

    /// What follows the header, and how many elements its arrays have. Like Kafka, it ignores bytes after the end.
    pub fn body(&mut self, api: &Api, version: i16) -> Result<(&'a [u8], usize), Fault> {
        (self.version, self.is_flexible, self.elements_left) = (version, api.is_flexible(version), api.max_elements);
        self.tags()?;
        let body = self.rest;
        self.row(api.shape)?;
        Ok((&body[..body.len() - self.rest.len()], api.max_elements - self.elements_left))
    }

    fn row(&mut self, fields: &[Field]) -> Result<(), Fault> {
        fields.iter().try_for_each(|field| self.field(field))?;
        self.tags()
    }

    fn field(&mut self, field: &Field) -> Result<(), Fault> {
        match *field {
            Field::Fixed(size) => self.take(size).map(drop),
            Field::Text => self.text().map(drop),
            Field::Blob => self.length(4).and_then(|size| self.take(size)).map(drop),
            Field::Rows(fields) => (0..self.count()?).try_for_each(|_| self.row(fields)),
            Field::List(item) => (0..self.count()?).try_for_each(|_| self.field(item)),
            Field::Since(first, field) if self.version >= first => self.field(field),
            Field::Until(last, field) if self.version <= last => self.field(field),
            Field::Since(..) | Field::Until(..) => Ok(()),
        }
    }

    fn tags(&mut self) -> Result<(), Fault> {
        let count = if self.is_flexible { self.varint()? } else { 0 };
        self.spend(count.saturating_mul(TAG_WEIGHT))?;
        (0..count).try_for_each(|_| {
            let (_tag, size) = (self.varint()?, self.varint()?);
            self.take(size).map(drop)
        })
    }

    fn text(&mut self) -> Result<&'a [u8], Fault> {
        let size = self.length(2)?;
        if size > MAX_TEXT_BYTES { Err("has a string that is too long") } else { self.take(size) }
    }

    fn count(&mut self) -> Result<usize, Fault> {
        let count = self.length(4)?;
        self.spend(count).map(|()| count)
    }

    fn spend(&mut self, elements: usize) -> Result<(), Fault> {
        self.elements_left = self.elements_left.checked_sub(elements).ok_or("lists more than one request may")?;
        Ok(())
    }

    /// Null counts as empty.
    fn length(&mut self, width: usize) -> Result<usize, Fault> {
        if self.is_flexible {
            return Ok(self.varint()?.saturating_sub(1));
        }
        match self.take(width)?.get_int(width) {
            -1 => Ok(0),
            length => usize::try_from(length).map_err(|_| "has a negative length"),
        }
    }

    fn varint(&mut self) -> Result<usize, Fault> {
        let mut value = 0_u64;
        for shift in (0..35).step_by(7) {
            let byte = self.take(1)?[0];
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 && value <= u64::from(u32::MAX) {
                return Ok(value as usize);
            }
        }
        Err("has a number that is too large")
    }

    fn take(&mut self, size: usize) -> Result<&'a [u8], Fault> {
        self.rest.split_off(..size).ok_or(CUT_SHORT)
    }
}
