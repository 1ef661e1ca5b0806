//! The stored form of manifests and pages: big-endian fields in the envelope of `skidway_storage::versioned`.
//!
//! Each begins with its own key, so that an object in another's place is found out.

use std::path::Path;

use bytes::{Buf, BufMut, Bytes, TryGetError};
use skidway_model::retention::Span;
use skidway_model::{LeaderEpoch, Offset, PartitionId, Timestamp};
use skidway_storage::{StorageError, versioned};

use crate::manifest::{Block, PageEntry, Part};
use crate::name::Kind;
use crate::{Manifest, Name, Page};

const VERSION: u16 = 1;
const ENDS_SEGMENT: u8 = 1;

/// Fields that end early or contradict each other, although their checksum holds.
pub(crate) struct Malformed;

impl From<TryGetError> for Malformed {
    fn from(_: TryGetError) -> Self {
        Self
    }
}

pub(crate) trait Listing: Sized {
    const KIND: Kind;
    const MAGIC: [u8; 4];

    fn put(&self, out: &mut Vec<u8>);
    fn get(input: &mut &[u8]) -> Result<Self, Malformed>;

    fn encode(&self, partition: PartitionId, name: Name) -> Bytes {
        let mut payload = identity(partition, name);
        self.put(&mut payload);
        versioned::seal(Self::MAGIC, VERSION, &payload).into()
    }

    fn decode(bytes: &[u8], partition: PartitionId, name: Name) -> Result<Self, StorageError> {
        let path = Path::new("");
        let (_, payload) = versioned::unseal(bytes, path, 0, Self::MAGIC, VERSION)?;
        let fields = payload.strip_prefix(&identity(partition, name)[..]);
        let mut fields = fields.ok_or_else(|| StorageError::damaged(path, 0, "it was written under another name"))?;
        Self::get(&mut fields).map_err(|Malformed| StorageError::damaged(path, 0, "its fields are malformed"))
    }
}

impl Listing for Manifest {
    const KIND: Kind = Kind::Manifest;
    const MAGIC: [u8; 4] = *b"SKTM";

    fn put(&self, out: &mut Vec<u8>) {
        put_list(out, &self.pages, |out, page| {
            put_name(out, page.name);
            put_span(out, &page.span);
            out.put_i64(page.max_timestamp.0);
        });
    }

    fn get(input: &mut &[u8]) -> Result<Self, Malformed> {
        let pages = get_list(input, |input| {
            let (name, span) = (get_name(input, Kind::Page)?, get_span(input)?);
            Ok(PageEntry { name, span, max_timestamp: Timestamp(input.try_get_i64()?) })
        })?;
        let contiguous = pages.windows(2).all(|pair| pair[0].span.end_offset == pair[1].span.base_offset);
        if contiguous { Ok(Self { pages }) } else { Err(Malformed) }
    }
}

impl Listing for Page {
    const KIND: Kind = Kind::Page;
    const MAGIC: [u8; 4] = *b"SKTP";

    fn put(&self, out: &mut Vec<u8>) {
        put_list(out, &self.parts, |out, part| {
            put_name(out, part.name);
            put_span(out, &part.span);
            out.put_u8(if part.ends_segment { ENDS_SEGMENT } else { 0 });
            put_list(out, &part.blocks, |out, block| {
                out.put_u64(block.end_offset.0);
                out.put_i64(block.max_timestamp.0);
                out.put_u32(block.size_bytes);
                out.put_u32(block.crc);
            });
        });
    }

    fn get(input: &mut &[u8]) -> Result<Self, Malformed> {
        let parts = get_list(input, get_part)?;
        let contiguous = parts.windows(2).all(|pair| pair[0].span.end_offset == pair[1].span.base_offset);
        if contiguous { Ok(Self { parts }) } else { Err(Malformed) }
    }
}

fn get_part(input: &mut &[u8]) -> Result<Part, Malformed> {
    let (name, span, flags) = (get_name(input, Kind::Part)?, get_span(input)?, input.try_get_u8()?);
    let blocks = get_list(input, |input| {
        Ok(Block {
            end_offset: Offset(input.try_get_u64()?),
            max_timestamp: Timestamp(input.try_get_i64()?),
            size_bytes: input.try_get_u32()?,
            crc: input.try_get_u32()?,
        })
    })?;
    if blocks.last().is_none_or(|block| block.end_offset != span.end_offset) {
        return Err(Malformed);
    }
    Ok(Part { name, span, ends_segment: flags & ENDS_SEGMENT != 0, blocks })
}

fn identity(partition: PartitionId, name: Name) -> Vec<u8> {
    let mut out = partition.topic.as_bytes().to_vec();
    out.put_u32(partition.index);
    put_name(&mut out, name);
    out
}

fn put_list<T>(out: &mut Vec<u8>, items: &[T], put: impl Fn(&mut Vec<u8>, &T)) {
    out.put_u32(items.len() as u32);
    items.iter().for_each(|item| put(out, item));
}

/// No list is empty. It grows as its items are read, so a false count allocates nothing.
fn get_list<T>(input: &mut &[u8], get: impl Fn(&mut &[u8]) -> Result<T, Malformed>) -> Result<Vec<T>, Malformed> {
    match input.try_get_u32()? {
        0 => Err(Malformed),
        count => (0..count).map(|_| get(input)).collect(),
    }
}

fn put_name(out: &mut Vec<u8>, name: Name) {
    out.put_u32(name.epoch.0);
    out.put_u64(name.number);
}

fn get_name(input: &mut &[u8], kind: Kind) -> Result<Name, Malformed> {
    Ok(Name { epoch: LeaderEpoch(input.try_get_u32()?), number: input.try_get_u64()?, kind })
}

fn put_span(out: &mut Vec<u8>, span: &Span) {
    for number in [span.base_offset.0, span.end_offset.0, span.size_bytes, span.records] {
        out.put_u64(number);
    }
    for time in [span.first_append_time, span.last_append_time, span.retention_time] {
        out.put_i64(time.0);
    }
}

fn get_span(input: &mut &[u8]) -> Result<Span, Malformed> {
    let span = Span {
        base_offset: Offset(input.try_get_u64()?),
        end_offset: Offset(input.try_get_u64()?),
        size_bytes: input.try_get_u64()?,
        records: input.try_get_u64()?,
        first_append_time: Timestamp(input.try_get_i64()?),
        last_append_time: Timestamp(input.try_get_i64()?),
        retention_time: Timestamp(input.try_get_i64()?),
    };
    if span.base_offset < span.end_offset { Ok(span) } else { Err(Malformed) }
}
