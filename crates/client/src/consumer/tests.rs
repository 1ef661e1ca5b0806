//! The cursor and the run: what is handed out of what a broker sends.

use bytes::Bytes;
use skidway_proto::v1::{self, PartitionPosition, RecordSet};
use skidway_record::{BatchBuilder, Codec, retain, stamp};

use super::cursor::Cursor;
use super::run::Run;
use crate::{ErrorCode, PartitionOffsets};

fn set(next_offset: u64, high_watermark: u64, leader_epoch: u32) -> RecordSet {
    RecordSet { next_offset, high_watermark, leader_epoch, last_epoch: Some(leader_epoch), ..Default::default() }
}

fn stopping_at(position: u64, high_watermark: u64, provisional: bool) -> Cursor {
    let end = PartitionOffsets {
        partition: 0,
        start_offset: 0,
        high_watermark,
        provisional,
        leader_epoch: 1,
        time_match: None,
    };
    Cursor::new(0, Some(position), 1, Some(&end))
}

fn batch(base_offset: i64, records: usize) -> Vec<u8> {
    let mut builder = BatchBuilder::new(Codec::Lz4);
    (0..records).for_each(|_| builder.push(0, None, Some(b"value"), &[]));
    let mut batch = builder.finish(None).to_vec();
    stamp(&mut batch, base_offset, 1);
    batch
}

#[test]
fn a_new_stream_resumes_from_the_cursor_with_the_epochs_it_has_seen() {
    let mut cursor = Cursor::new(2, None, 0, None);
    assert_eq!(cursor.accept("t", &set(10, 30, 3)), Ok(0..10));
    assert_eq!(cursor.accept("t", &RecordSet { last_epoch: None, ..set(10, 10, 5) }), Ok(10..10));
    let resumed = PartitionPosition { partition: 2, offset: Some(10), leader_epoch: 5, last_epoch: Some(3) };
    assert_eq!(cursor.to_wire(4), resumed);
    assert_eq!(cursor.to_wire(6).leader_epoch, 6);
    assert!(!cursor.is_finished());
}

#[test]
fn nothing_past_the_end_is_handed_out() {
    let mut cursor = stopping_at(5, 12, false);
    assert_eq!(cursor.accept("t", &set(20, 20, 1)), Ok(5..12));
    assert!(cursor.is_finished());
}

#[test]
fn a_position_at_or_past_the_end_is_still_put_to_the_leader() {
    let mut cursor = stopping_at(15, 12, false);
    assert!(!cursor.is_finished());
    assert_eq!(cursor.accept("t", &set(15, 12, 1)), Ok(15..15));
    assert!(cursor.is_finished());
}

#[test]
fn r12_a_provisional_end_moves_once_when_the_leader_can_vouch() {
    let mut cursor = stopping_at(0, 10, true);
    cursor.accept("t", &RecordSet { provisional: true, ..set(5, 10, 1) }).unwrap();
    assert!(cursor.end.unwrap().provisional);
    cursor.accept("t", &set(10, 14, 1)).unwrap();
    assert_eq!(cursor.accept("t", &set(20, 20, 1)), Ok(10..14));
    assert!(cursor.is_finished() && !cursor.end.unwrap().provisional);
}

#[test]
fn r19_an_end_that_an_unclean_election_took_away_is_an_error() {
    let mut cursor = stopping_at(0, 10, false);
    assert_eq!(cursor.accept("t", &RecordSet { provisional: true, ..set(4, 4, 2) }), Ok(0..4));
    let error = cursor.accept("t", &set(6, 6, 2)).unwrap_err();
    assert_eq!((error.code, error.offset), (ErrorCode::LogTruncated, Some(6)));
}

#[test]
fn a_gap_counts_only_the_offsets_that_would_have_been_read() {
    let mut cursor = stopping_at(3, 10, false);
    assert_eq!(cursor.skip(&v1::Gap { from_offset: 3, to_offset: 7 }).unwrap().missed(), 4);
    assert_eq!(cursor.skip(&v1::Gap { from_offset: 3, to_offset: 7 }), None);
    assert_eq!(cursor.skip(&v1::Gap { from_offset: 7, to_offset: 50 }).unwrap().missed(), 3);
    assert!(cursor.is_finished());
}

#[test]
fn batches_are_cut_to_the_offsets_wanted() {
    let mut run = Run::new("t".into(), 0, 12..21, [batch(10, 4), batch(20, 3)].map(Bytes::from).into());
    let offsets: Vec<u64> = std::iter::from_fn(|| run.next().unwrap()).map(|record| record.offset).collect();
    assert_eq!(offsets, [12, 13, 20]);
}

#[test]
fn a_compacted_log_is_read_through_its_holes_and_its_batches_without_records() {
    let thinned = |base, kept: &[i64]| retain(&batch(base, 4).into(), |record| kept.contains(&record.offset)).unwrap();
    let mut cursor = stopping_at(1, 30, false);
    let offsets = cursor.accept("t", &set(24, 40, 1)).unwrap();
    let mut run = Run::new("t".into(), 0, offsets, vec![thinned(0, &[0, 2]), thinned(4, &[]), thinned(20, &[21])]);
    let offsets: Vec<u64> = std::iter::from_fn(|| run.next().unwrap()).map(|record| record.offset).collect();
    assert_eq!(offsets, [2, 21]);

    // The end lies in a hole.
    let offsets = cursor.accept("t", &set(40, 40, 1)).unwrap();
    assert_eq!(Run::new("t".into(), 0, offsets, vec![thinned(36, &[36])]).next(), Ok(None));
    assert!(cursor.is_finished());
}

#[test]
fn a_damaged_batch_is_an_error_after_the_records_before_it() {
    let mut damaged = batch(1, 1);
    damaged[30] ^= 1;
    let mut run = Run::new("orders".into(), 3, 0..2, [batch(0, 1), damaged].map(Bytes::from).into());
    assert_eq!(run.next().unwrap().unwrap().offset, 0);
    let message = run.next().unwrap_err().message;
    assert!(message.starts_with("orders/3 cannot be read at offset 1: the batch is corrupt"), "{message}");
}
