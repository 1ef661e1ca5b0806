//! Each way in which a batch is refused, and the error that names it.

use bytes::Bytes;
use skidway_record::*;

use crate::{build, known_records, resealed, with_body};

#[track_caller]
fn assert_refused(batch: &[u8], cause: &str) {
    let message = validate(batch).unwrap_err().to_string();
    assert!(message.contains(cause), "{message:?} does not mention {cause:?}");
}

fn one_value_of_zeros(codec: Codec, size: usize) -> BatchBuilder {
    let mut builder = BatchBuilder::new(codec);
    builder.push(0, None, Some(&vec![0; size]), &[]);
    builder
}

#[test]
fn only_exactly_one_batch_is_accepted() {
    let batch = build(Codec::None, &known_records());
    for size in 0..batch.len() {
        assert_refused(&batch[..size], "cut short");
        assert!(decode(&batch.slice(..size)).is_err());
    }
    assert_refused(&batch.repeat(2), "exactly one batch");
    assert_refused(&BatchBuilder::new(Codec::None).finish(None), "no records");
}

#[test]
fn a_wrong_header_field_is_named() {
    let cases: [(usize, &[u8], &str); 16] = [
        (16, &[1], "version (magic) 1"),
        (22, &[5], "codec: 5"),
        (22, &[1 << 3], "LogAppendTime"),
        (22, &[1 << 4], "transaction"),
        (22, &[1 << 5], "control"),
        (22, &[1 << 6], "delete horizon"),
        (21, &[1], "undefined attribute"),
        (23, &[0xff], "last offset delta"),
        (26, &[7], "last offset delta"),
        (27, &[0xff], "timestamp is negative"),
        (42, &[0], "greatest timestamp"),
        (43, &[0xff], "producer id"),
        (51, &[0xff], "producer epoch"),
        (53, &[0xff], "base sequence"),
        (57, &[0xff], "record count"),
        (60, &[2], "record count"),
    ];
    for (position, bytes, cause) in cases {
        let mut batch = build(Codec::None, &known_records()).to_vec();
        batch[position..position + bytes.len()].copy_from_slice(bytes);
        assert_refused(&resealed(batch), cause);
    }
}

#[test]
fn an_impossible_length_is_refused_from_the_header_alone() {
    let with_length = |length: i32| {
        let mut header = build(Codec::None, &known_records())[..HEADER_SIZE].to_vec();
        header[8..12].copy_from_slice(&length.to_be_bytes());
        BatchHeader::parse(&header)
    };
    let largest = MAX_BATCH_SIZE as i32 - 12;
    assert_eq!(with_length(largest).unwrap().size, MAX_BATCH_SIZE);
    assert!(with_length(largest + 1).unwrap_err().is_too_large());
    for length in [48, -1, i32::MIN] {
        assert_eq!(with_length(length), Err(BatchError::InvalidHeader { field: "length", value: length.into() }));
    }
}

#[test]
fn a_malformed_record_is_named() {
    // Length, attributes, timestamp delta, offset delta, key, value and header count, in zigzag: 1 is -1 and 12 is 6.
    assert!(validate(&with_body(Codec::None, &[12, 0, 0, 0, 1, 1, 0])).is_ok());
    let cases: [(&[u8], &str); 11] = [
        (&[12, 0, 0, 0, 1, 1], "ends before"),
        (&[12, 0, 0, 0, 1, 1, 0, 0], "more than the 1 records"),
        (&[14, 0, 0, 0, 1, 1, 0, 0], "do not fill"),
        (&[10, 0, 0, 0, 1, 1, 0], "run past"),
        (&[12, 0, 0, 0, 100, 1, 0], "run past"),
        (&[12, 0, 0, 2, 1, 1, 0], "out of sequence"),
        (&[12, 0, 0, 0, 3, 1, 0], "negative"),
        (&[16, 0, 0, 0, 1, 1, 2, 1, 1], "negative"),
        (&[18, 0, 0, 0, 1, 1, 2, 2, 0xff, 1], "not UTF-8"),
        (&[0xff, 0xff, 0xff, 0xff, 0x1f], "varint is too long"),
        (&[20, 0, 0, 0, 1, 1, 0xfe, 0xff, 0xff, 0xff, 0x0f], "2147483647 headers"),
    ];
    for (body, cause) in cases {
        let batch = with_body(Codec::None, body);
        assert_refused(&batch, cause);
        assert!(records(&batch).unwrap().last().unwrap().is_err(), "{cause}");
    }
}

#[test]
fn headers_are_limited_in_number_and_key_size() {
    let check = |count: usize, key_size: usize| {
        let mut builder = BatchBuilder::new(Codec::None);
        builder.push(0, None, None, &vec![Header::new("k".repeat(key_size), ""); count]);
        validate(&builder.finish(None))
    };
    assert!(check(MAX_HEADERS, 0).is_ok() && check(1, MAX_HEADER_KEY_SIZE).is_ok());
    assert!(check(MAX_HEADERS + 1, 0).unwrap_err().is_too_large());
    assert!(check(1, MAX_HEADER_KEY_SIZE + 1).unwrap_err().is_too_large());
}

#[test]
fn a_compressed_stream_must_be_whole_and_alone() {
    for codec in [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd] {
        let batch = build(codec, &known_records());
        let cause = format!("{codec} data cannot be decompressed");
        for missing in [1, 4, 9] {
            assert_refused(&resealed(batch[..batch.len() - missing].to_vec()), &cause);
        }
        assert_refused(&resealed([&batch[..], b"more"].concat()), &cause);
    }
}

#[test]
fn a_batch_that_inflates_too_far_is_refused() {
    const LIMIT: usize = 16 << 20;
    for codec in [Codec::Gzip, Codec::Lz4, Codec::Zstd] {
        let bomb = one_value_of_zeros(codec, LIMIT).finish(None);
        assert_eq!(validate(&bomb), Err(BatchError::InflatesTooFar { limit: LIMIT }), "{codec}");
    }
    assert!(validate(&one_value_of_zeros(Codec::Zstd, LIMIT - 100).finish(None)).is_ok());
    assert_eq!([1 << 20, 64 << 20].map(inflation_limit), [64 << 20, MAX_INFLATED_SIZE]);
}

#[test]
fn a_bomb_is_named_as_one_even_if_it_holds_no_records() {
    let frame = zstd::bulk::compress(&vec![0; 1 << 20], 1).unwrap();
    let bomb = with_body(Codec::Zstd, &frame.repeat(1000));
    assert_eq!(validate(&bomb), Err(BatchError::InflatesTooFar { limit: 16 << 20 }));
    assert_eq!(decode(&bomb), Err(BatchError::InflatesTooFar { limit: MAX_INFLATED_SIZE }));
}

#[test]
fn memory_is_not_allocated_on_a_streams_say_so() {
    assert_refused(&with_body(Codec::Snappy, &[0xff, 0xff, 0xff, 0xff, 0x0f, 0]), "inflates to more than");
    assert_refused(&with_body(Codec::Snappy, &[0x80, 0x80, 0x80, 0x04, 0]), "claims to hold 8388608");
    // A zstd frame with the given window, and one raw block that holds a valid record.
    let with_window = |log: u8| {
        with_body(Codec::Zstd, &[0x28, 0xb5, 0x2f, 0xfd, 0, (log - 10) << 3, 7 << 3 | 1, 0, 0, 12, 0, 0, 0, 1, 1, 0])
    };
    assert!(validate(&with_window(24)).is_ok());
    assert_refused(&with_window(25), "too much memory");
}

#[test]
fn compression_is_dropped_where_it_would_have_the_batch_refused() {
    let codec_of = |batch: Bytes| validate(&batch).unwrap().header.codec;
    assert_eq!(codec_of(one_value_of_zeros(Codec::Zstd, 1000).finish_within(2000, None)), Codec::Zstd);
    assert_eq!(codec_of(one_value_of_zeros(Codec::Zstd, 17 << 20).finish_within(usize::MAX, None)), Codec::None);
    let tiny = one_value_of_zeros(Codec::Gzip, 1);
    let plain_size = tiny.size_bytes();
    assert_eq!(codec_of(tiny.finish_within(plain_size, None)), Codec::None);
}
