//! A producer's batch never panics a broker, and whatever passes validation can be read and filtered.
//!
//! A fuzzer cannot guess a length or a checksum, so most inputs edit a real batch, which is then sealed again.

use arbitrary::{Arbitrary, Unstructured};
use bytes::Bytes;
use skidway_record::{BatchBuilder, Codec, HEADER_SIZE, Header, decode, retain, validate};

/// A timestamp, a key, a value and a header's name.
type Record<'a> = (u32, Option<&'a [u8]>, Option<&'a [u8]>, Option<&'a str>);

struct Input<'a> {
    codec: u8,
    records: Vec<Record<'a>>,
    edits: Vec<(u16, u8)>,
    /// Replaces everything after the header.
    body: Option<&'a [u8]>,
    unsealed: bool,
}

impl<'a> Arbitrary<'a> for Input<'a> {
    fn arbitrary(data: &mut Unstructured<'a>) -> arbitrary::Result<Self> {
        let (codec, records, edits, body, unsealed) = data.arbitrary()?;
        Ok(Self { codec, records, edits, body, unsealed })
    }
}

fn build(input: Input<'_>) -> Vec<u8> {
    let codecs = [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];
    let mut builder = BatchBuilder::new(codecs[usize::from(input.codec) % codecs.len()]);
    builder.push(0, None, None, &[]);
    for (timestamp, key, value, header) in input.records {
        let headers: Vec<_> = header.map(|key| Header { key: key.to_owned(), value: None }).into_iter().collect();
        builder.push(timestamp.into(), key, value, &headers);
    }
    let mut batch = builder.finish(None).to_vec();
    if let Some(body) = input.body {
        batch.splice(HEADER_SIZE.., body.iter().copied());
    }
    let size = batch.len();
    for (position, byte) in input.edits {
        batch[usize::from(position) % size] = byte;
    }
    if !input.unsealed {
        batch[8..12].copy_from_slice(&(size as u32 - 12).to_be_bytes());
        let crc = crc32c::crc32c(&batch[21..]);
        batch[17..21].copy_from_slice(&crc.to_be_bytes());
    }
    batch
}

/// Returns whether the batch was valid.
pub fn batch(data: &[u8]) -> bool {
    let Ok(mut batch) = Unstructured::new(data).arbitrary().map(build) else { return false };
    let Ok(summary) = validate(&batch) else {
        // A consumer may be sent anything by something that is not a broker.
        decode(&batch.into()).ok();
        return false;
    };
    skidway_record::stamp(&mut batch, 0, 0);
    let stamped = Bytes::from(batch);
    let records = decode(&stamped).expect("a valid batch decodes");
    assert_eq!(records.len(), summary.header.record_count as usize);
    let odd = retain(&stamped, |record| record.offset % 2 == 1).expect("a valid batch can be filtered");
    assert_eq!(decode(&odd).unwrap(), records.into_iter().skip(1).step_by(2).collect::<Vec<_>>());
    true
}
