//! What holds for any records, and for any damage to them.

use bytes::Bytes;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use skidway_record::*;

use crate::{PRODUCER, build, builder_of, known_records, resealed};

fn field() -> impl Strategy<Value = Option<Bytes>> {
    proptest::option::of(vec(any::<u8>(), 0..150).prop_map(Bytes::from))
}

fn any_records() -> impl Strategy<Value = Vec<Record>> {
    let timestamp = prop_oneof![Just(NO_TIMESTAMP), 0..1000i64, 0..=i64::MAX];
    let header =
        (vec(any::<char>(), 0..5), field()).prop_map(|(key, value)| Header { key: String::from_iter(key), value });
    vec((timestamp, field(), field(), vec(header, 0..3)), 1..8).prop_map(|parts| {
        let record = |((timestamp, key, value, headers), offset)| Record { offset, timestamp, key, value, headers };
        parts.into_iter().zip(0..).map(record).collect()
    })
}

fn any_codec() -> impl Strategy<Value = Codec> {
    select(&Codec::ALL[..])
}

proptest! {
    #[test]
    fn records_come_back_as_they_went_in(codec in any_codec(), records in any_records()) {
        let batch = build(codec, &records);
        let summary = validate(&batch)?;
        let timestamps = || records.iter().map(|record| record.timestamp).filter(|&time| time >= 0);
        prop_assert_eq!(summary.min_timestamp, timestamps().min().unwrap_or(-1));
        prop_assert_eq!(summary.max_timestamp, timestamps().max().unwrap_or(-1));
        prop_assert_eq!(summary.has_null_key, records.iter().any(|record| record.key.is_none()));
        prop_assert_eq!((summary.header.size, summary.header.codec), (batch.len(), codec));
        prop_assert_eq!(decode(&batch)?, records);
    }

    #[test]
    fn sizes_are_known_exactly_beforehand(records in any_records()) {
        let (last, earlier) = records.split_last().unwrap();
        let (key, value) = (last.key.as_deref(), last.value.as_deref());
        let alone = build(Codec::None, std::slice::from_ref(last));
        prop_assert_eq!(BatchBuilder::size_of_single(key, value, &last.headers), alone.len());

        let whole = build(Codec::None, &records);
        let mut builder = builder_of(Codec::None, earlier);
        prop_assert!(!builder.push_within(whole.len() - 1, last.timestamp, key, value, &last.headers));
        prop_assert!(builder.push_within(whole.len(), last.timestamp, key, value, &last.headers));
        prop_assert_eq!((builder.size_bytes(), builder.record_count()), (whole.len(), records.len()));
        prop_assert_eq!(builder.finish(Some(PRODUCER)), whole);
    }

    #[test]
    fn filtering_keeps_the_offset_range_and_the_producer(codec in any_codec(), mut records in any_records(), mask: u8) {
        let mut batch = build(codec, &records).to_vec();
        stamp(&mut batch, 800, 3);
        records.iter_mut().for_each(|record| record.offset += 800);
        let end = 800 + records.len() as i64;
        let keep = |offset: i64| mask >> (offset % 8) & 1 == 1;

        let filtered = retain(&batch.into(), |record| keep(record.offset))?;
        records.retain(|record| keep(record.offset));
        verify_crc(&filtered)?;
        let header = BatchHeader::parse(&filtered)?;
        prop_assert_eq!((header.base_offset, header.next_offset(), header.leader_epoch), (800, end, 3));
        prop_assert_eq!(header.producer(), Some(PRODUCER));
        if let Some(newest) = records.iter().map(|record| record.timestamp).max() {
            prop_assert_eq!((header.max_timestamp, header.codec), (newest, codec));
        }
        prop_assert_eq!(decode(&filtered)?, records);
    }

    #[test]
    fn any_flipped_bit_under_the_crc_is_noticed(codec in any_codec(), at: Index, bit in 0..8u8) {
        let mut batch = build(codec, &known_records()).to_vec();
        let position = 17 + at.index(batch.len() - 17);
        batch[position] ^= 1u8 << bit;
        prop_assert!(verify_crc(&batch).is_err());
        prop_assert!(validate(&batch).is_err());
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(4000))]

    #[test]
    fn damage_never_panics_and_what_is_accepted_can_be_read(codec in any_codec(), edits in vec(any::<(Index, u8)>(), 1..4)) {
        let mut batch = build(codec, &known_records()).to_vec();
        for (at, byte) in edits {
            *at.get_mut(&mut batch[21..]) = byte;
        }
        let batch = resealed(batch);
        let decoded = decode(&batch);
        prop_assert_eq!(retain(&batch, |record| record.offset == 1).is_ok(), decoded.is_ok());
        if let Ok(summary) = validate(&batch) {
            prop_assert_eq!(decoded?.len(), summary.header.record_count as usize);
        }
    }
}

#[test]
fn records_may_straddle_a_decompressors_blocks() {
    let headers = vec![Header::new("é".repeat(700), "v")];
    let record = |offset| Record { offset, headers: headers.clone(), ..known_records().remove(0) };
    let records: Vec<Record> = (0..200).map(record).collect();
    for codec in Codec::ALL {
        let batch = build(codec, &records);
        assert_eq!(validate(&batch).unwrap().header.record_count, 200);
        assert_eq!(decode(&batch).unwrap(), records);
    }
}

#[test]
fn decoding_does_not_copy_values() {
    let batch = build(Codec::None, &known_records());
    let value = decode(&batch).unwrap().remove(0).value.unwrap();
    assert!(batch.as_ptr_range().contains(&value.as_ptr()));
}

#[test]
fn rewritten_fields_leave_a_valid_crc() {
    let mut batch = build(Codec::Lz4, &known_records()).to_vec();
    set_producer(&mut batch, 9, 2, 5);
    let producer = validate(&batch).unwrap().header.producer();
    assert_eq!(producer, Some(ProducerSequence { id: 9, epoch: 2, base_sequence: 5 }));

    set_log_append_time(&mut batch, 1234);
    stamp(&mut batch, 50, 6);
    verify_crc(&batch).unwrap();
    let filtered = retain(&batch.into(), |record| record.offset > 50).unwrap();
    let places: Vec<_> = decode(&filtered).unwrap().iter().map(|record| (record.offset, record.timestamp)).collect();
    assert_eq!(places, [(51, 1234), (52, 1234)]);
}
