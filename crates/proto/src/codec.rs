//! Protobuf for gRPC, with a count of a client's list entries before any is decoded.
//!
//! An empty record is two bytes on the wire and over a hundred in memory, so a limit on a request's size alone would let
//! one request take gigabytes.

use std::any::TypeId;
use std::marker::PhantomData;

use bytes::{Buf, Bytes};
use prost::encoding::{WireType, decode_key, decode_varint};
use prost::{DecodeError, Message};
use skidway_model::{Error, ErrorCode};
use tonic::Status;
use tonic::codec::DecodeBuf;
use tonic_prost::ProstEncoder;

use crate::{to_status, v1};

const MAX_ENTRIES: usize = 250_000;
const SLACK_BYTES: usize = 1 << 10;

pub struct Codec<T, U>(PhantomData<(T, U)>);

impl<T, U> Default for Codec<T, U> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<T: Message + 'static, U: Message + Default + 'static> tonic::codec::Codec for Codec<T, U> {
    type Encode = T;
    type Decode = U;
    type Encoder = ProstEncoder<T>;
    type Decoder = Decoder<U>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::default()
    }

    fn decoder(&mut self) -> Self::Decoder {
        Decoder(PhantomData)
    }
}

pub struct Decoder<U>(PhantomData<U>);

impl<U: Message + Default + 'static> tonic::codec::Decoder for Decoder<U> {
    type Item = U;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<U>, Status> {
        check_entries::<U>(buffer.chunk()).map_err(to_status)?;
        decode(buffer).map(Some).map_err(|error| Status::internal(error.to_string()))
    }
}

/// A field of bytes keeps the whole buffer alive. A `Produce` call that waits is charged for its fields alone, so it gets
/// a buffer of its own if it came with much else, such as unknown fields.
fn decode<U: Message + Default + 'static>(buffer: impl Buf) -> Result<U, DecodeError> {
    let wire_bytes = buffer.remaining();
    let message = U::decode(buffer)?;
    if TypeId::of::<U>() == TypeId::of::<v1::ProduceRequest>() && wire_bytes > message.encoded_len() + SLACK_BYTES {
        return U::decode(Bytes::from(message.encode_to_vec()));
    }
    Ok(message)
}

/// The numbers of the fields that lead to a request's nested lists. Requests with a small limit on their size, and
/// messages from other nodes, need no count.
fn list_paths<U: 'static>() -> impl Iterator<Item = &'static [u32]> {
    let paths: [(TypeId, &[u32]); 8] = [
        (TypeId::of::<v1::ProduceRequest>(), &[3, 3]),
        (TypeId::of::<v1::ProduceStreamRequest>(), &[2, 3, 3]),
        (TypeId::of::<v1::ConsumeRequest>(), &[2]),
        (TypeId::of::<v1::ListOffsetsRequest>(), &[4]),
        (TypeId::of::<v1::SubscribeRequest>(), &[1, 2]),
        (TypeId::of::<v1::SubscribeRequest>(), &[3, 2]),
        (TypeId::of::<v1::CommitOffsetsRequest>(), &[2]),
        (TypeId::of::<v1::GetCommittedOffsetsRequest>(), &[2]),
    ];
    paths.into_iter().filter(|(id, _)| *id == TypeId::of::<U>()).map(|(_, path)| path)
}

fn check_entries<U: 'static>(message: &[u8]) -> Result<(), Error> {
    list_paths::<U>().try_for_each(|path| check_list(message, path))
}

fn check_list(message: &[u8], path: &[u32]) -> Result<(), Error> {
    // Only the way down to a stream's request is no entry.
    let mut room = MAX_ENTRIES + path.len().saturating_sub(2);
    let (code, message) = match count(message, path, &mut room) {
        Ok(()) => return Ok(()),
        Err(Stop::Malformed) => (ErrorCode::InvalidRequest, "the request is not valid protobuf".to_owned()),
        Err(Stop::TooMany) => {
            let message =
                format!("the request has over {MAX_ENTRIES} records, headers, topics or partitions; split it");
            (ErrorCode::LimitReached, message)
        }
    };
    Err(Error::new(code, message))
}

enum Stop {
    Malformed,
    TooMany,
}

fn count(mut message: &[u8], path: &[u32], room: &mut usize) -> Result<(), Stop> {
    let Some((wanted, deeper)) = path.split_first() else { return Ok(()) };
    while !message.is_empty() {
        let (field, wire_type) = decode_key(&mut message).map_err(|_| Stop::Malformed)?;
        let mut varint = || decode_varint(&mut message).map_err(|_| Stop::Malformed);
        let length = match wire_type {
            WireType::Varint => varint().map(|_| 0)?,
            WireType::LengthDelimited => usize::try_from(varint()?).map_err(|_| Stop::Malformed)?,
            WireType::ThirtyTwoBit => 4,
            WireType::SixtyFourBit => 8,
            WireType::StartGroup | WireType::EndGroup => return Err(Stop::Malformed),
        };
        let (value, rest) = message.split_at_checked(length).ok_or(Stop::Malformed)?;
        if field == *wanted && wire_type == WireType::LengthDelimited {
            *room = room.checked_sub(1).ok_or(Stop::TooMany)?;
            count(value, deeper, room)?;
        }
        message = rest;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(records: usize, headers: usize) -> v1::ProduceRequest {
        let record = v1::Record { headers: vec![v1::Header::default(); headers], ..Default::default() };
        v1::ProduceRequest { topic: "t".to_owned(), records: vec![record; records], ..Default::default() }
    }

    fn check<U: Message + 'static>(message: &U) -> Option<ErrorCode> {
        check_entries::<U>(&message.encode_to_vec()).err().map(|error| error.code)
    }

    #[test]
    fn records_and_headers_count_together_on_both_calls() {
        for (request, verdict) in [
            (request(MAX_ENTRIES, 0), None),
            (request(MAX_ENTRIES + 1, 0), Some(ErrorCode::LimitReached)),
            (request(1, MAX_ENTRIES), Some(ErrorCode::LimitReached)),
        ] {
            assert_eq!(check(&request), verdict);
            assert_eq!(check(&v1::ProduceStreamRequest { id: 7, request: Some(request) }), verdict);
        }
    }

    #[test]
    fn both_lists_of_a_member_are_counted() {
        use v1::subscribe_request::Request;
        let join = v1::Join { topics: vec![String::new(); MAX_ENTRIES], ..Default::default() };
        let commit = v1::Commit { id: 1, offsets: vec![v1::GroupOffset::default(); MAX_ENTRIES] };
        for request in [Request::Join(join), Request::Commit(commit)] {
            assert_eq!(check(&v1::SubscribeRequest { request: Some(request) }), Some(ErrorCode::LimitReached));
        }
    }

    #[test]
    fn a_write_shares_its_buffer_only_if_it_fills_it() {
        let write = |bytes: usize| v1::ProduceRequest { batch: vec![7; bytes].into(), ..Default::default() };
        // Of a field that is given twice, the last counts.
        for (overwritten_bytes, is_shared) in [(0, true), (1 << 20, false)] {
            let wire = Bytes::from([write(overwritten_bytes).encode_to_vec(), write(9).encode_to_vec()].concat());
            let decoded = decode::<v1::ProduceRequest>(wire.clone()).unwrap();
            assert_eq!((&decoded, !wire.is_unique()), (&write(9), is_shared));
        }
    }

    #[test]
    fn a_length_past_the_end_is_refused() {
        let error = check_entries::<v1::ProduceRequest>(&[0x1a, 0xff, 0x01]).unwrap_err();
        assert_eq!(error.code, ErrorCode::InvalidRequest);
    }
}
