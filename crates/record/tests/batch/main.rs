//! The batch format, through the crate's public functions.

mod compatibility;
mod properties;
mod refusals;

use bytes::Bytes;
use skidway_record::{BatchBuilder, Codec, HEADER_SIZE, Header, ProducerSequence, Record};

const PRODUCER: ProducerSequence = ProducerSequence { id: 7, epoch: 1, base_sequence: 40 };

fn known_records() -> Vec<Record> {
    let headers = vec![Header::new("h", "v"), Header { key: "n".into(), value: None }];
    let value = Some("value ".repeat(30).into());
    vec![
        Record { offset: 0, timestamp: 1_767_225_600_000, key: Some("k".into()), value, headers },
        Record { offset: 1, timestamp: 1_767_225_599_000, key: None, value: Some(Bytes::new()), headers: vec![] },
        Record { offset: 2, timestamp: 1_767_225_600_500, key: Some(Bytes::new()), value: None, headers: vec![] },
    ]
}

fn builder_of(codec: Codec, records: &[Record]) -> BatchBuilder {
    let mut builder = BatchBuilder::new(codec);
    for record in records {
        builder.push(record.timestamp, record.key.as_deref(), record.value.as_deref(), &record.headers);
    }
    builder
}

fn build(codec: Codec, records: &[Record]) -> Bytes {
    builder_of(codec, records).finish(Some(PRODUCER))
}

/// Puts the length and the CRC right, so that a test's damage reaches the checks behind them.
fn resealed(mut batch: Vec<u8>) -> Bytes {
    let length = batch.len() as u32 - 12;
    batch[8..12].copy_from_slice(&length.to_be_bytes());
    let crc = crc32c::crc32c(&batch[21..]);
    batch[17..21].copy_from_slice(&crc.to_be_bytes());
    batch.into()
}

/// A batch whose header announces one record at time 0 in `codec`, followed by `body`.
fn with_body(codec: Codec, body: &[u8]) -> Bytes {
    let mut builder = BatchBuilder::new(codec);
    builder.push(0, None, None, &[]);
    resealed([&builder.finish(None)[..HEADER_SIZE], body].concat())
}
