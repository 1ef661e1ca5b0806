//! Agreement with Kafka's clients.

use bytes::Bytes;
use skidway_record::{Codec, HEADER_SIZE, decode, partition_for_key, stamp, validate};

use crate::{PRODUCER, build, known_records};

fn foreign_batches() -> Vec<(&'static str, Bytes)> {
    let byte = |hex: &str, at: usize| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
    let lines = include_str!("kafka-python.txt").lines().filter(|line| !line.starts_with('#'));
    let named = lines.map(|line| line.split_once(' ').unwrap());
    named.map(|(name, hex)| (name, (0..hex.len()).step_by(2).map(|at| byte(hex, at)).collect())).collect()
}

#[test]
fn reads_another_clients_batches_in_every_codec() {
    let batches = foreign_batches();
    assert_eq!(batches.len(), 6);
    for (name, batch) in batches {
        let summary = validate(&batch).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(summary.header.codec, name.trim_end_matches("-raw").parse().unwrap());
        assert_eq!(summary.header.producer(), Some(PRODUCER));
        assert_eq!(decode(&batch).unwrap(), known_records(), "{name}");
    }
}

#[test]
fn writes_the_same_bytes_as_another_client() {
    let mut theirs = foreign_batches()[0].1.to_vec();
    stamp(&mut theirs, 0, -1);
    assert_eq!(build(Codec::None, &known_records()), theirs);
}

#[test]
fn frames_snappy_and_lz4_as_java_needs() {
    let snappy = build(Codec::Snappy, &known_records());
    assert!(snappy[HEADER_SIZE..].starts_with(b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01"));
    // The frame's magic, version 1 with independent blocks, and blocks of 64 KiB.
    let lz4 = build(Codec::Lz4, &known_records());
    assert!(lz4[HEADER_SIZE..].starts_with(&[0x04, 0x22, 0x4d, 0x18, 0x60, 0x40]));
}

#[test]
fn keys_hash_as_in_javas_client() {
    let hashes: [(&str, i32); 5] = [
        ("21", -973_932_308),
        ("abc", 479_470_107),
        ("foobar", -790_332_482),
        ("a-little-bit-long-string", -985_981_536),
        ("a-little-bit-longer-string", -1_486_304_829),
    ];
    for (key, hash) in hashes {
        for partitions in [1, 12, 1 << 31] {
            assert_eq!(partition_for_key(key.as_bytes(), partitions), (hash & i32::MAX) as u32 % partitions, "{key}");
        }
    }
}

#[test]
fn codecs_are_named_as_in_kafka() {
    assert_eq!(Codec::ALL.map(|codec| codec.to_string()), ["none", "gzip", "snappy", "lz4", "zstd"]);
    assert_eq!(" ZSTD ".parse(), Ok(Codec::Zstd));
    assert!("brotli".parse::<Codec>().unwrap_err().to_string().contains("\"brotli\"; use none, lz4"));
}
