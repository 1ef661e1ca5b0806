//! What compaction keeps, and how it lays that out.

use std::collections::BTreeMap;

use skidway_model::{LeaderEpoch, Offset, Timestamp};
use skidway_record::{BatchHeader, Codec, ProducerSequence};

use super::keyed::{AMPLE, TINY, millis};
use super::retention::enforce;
use super::rig::{END, Rig, batch_of, read};
use crate::{ChoreKind, PRODUCER_EXPIRY, Sequence};

fn producer(id: i64, base_sequence: i32) -> Option<ProducerSequence> {
    Some(ProducerSequence { id, epoch: 0, base_sequence })
}

fn sequence(rig: &Rig, id: i64, base_sequence: i32) -> Sequence {
    rig.log.check_sequence(&BatchHeader::parse(&batch_of(&[0], 0, producer(id, base_sequence))).unwrap(), rig.now)
}

fn copy_of(leader: &Rig) -> Rig {
    let mut follower = Rig::compacted(1, leader.settings.segment_bytes);
    follower.now = leader.now;
    follower.follow(&leader.log);
    follower.seal();
    follower
}

fn batch_bases(rig: &Rig) -> Vec<u64> {
    rig.frames().iter().map(|frame| frame.base_offset.0).collect()
}

#[test]
fn the_latest_record_of_each_key_stays_at_its_offset_in_any_memory() {
    for (memory_bytes, step_bytes) in [(AMPLE, 1 << 20), (AMPLE, 1), (TINY, 1), (2_000, 500), (0, 1 << 20)] {
        let mut rig = Rig::compacted(0, 2_000);
        for batch in 0..100_usize {
            let records = (0..=batch % 7).map(|record| format!("k{}={batch} ", (batch * batch + record * 13) % 90));
            rig.put_as(&records.collect::<String>(), Codec::ALL[batch % Codec::ALL.len()], None);
        }
        rig.seal();
        let (before, end, size_bytes) = (rig.records(), rig.log.end_offset(), rig.log.size_bytes());
        let latest: BTreeMap<_, _> = before.iter().map(|record| (&record.key, record.offset)).collect();
        let expected: Vec<_> = before.iter().filter(|record| latest[&record.key] == record.offset).cloned().collect();

        let tally = rig.run(ChoreKind::Compact, memory_bytes, step_bytes);
        assert_eq!(
            (tally.from, tally.to, tally.removed_records),
            (Offset(0), end, (before.len() - latest.len()) as u64)
        );
        assert_eq!(tally.removed_bytes, size_bytes - rig.log.size_bytes());
        for _ in ["before a restart", "after it"] {
            assert_eq!((rig.records(), rig.log.end_offset(), rig.log.cleaned_offset()), (expected.clone(), end, end));
            assert_eq!(rig.log.spans().map(|span| span.records).sum::<u64>(), expected.len() as u64);
            assert!(rig.log.spans().all(|span| span.size_bytes <= 2_000 + 200) && rig.need().is_none());
            rig.power_cycle();
        }
    }
}

#[test]
fn keys_are_compared_in_full_even_if_one_is_larger_than_the_memory() {
    let stem = "x".repeat(5_000);
    let mut rig = Rig::compacted(0, 1 << 20);
    rig.put_segments(&[&format!("{stem}a=1 {stem}b=2 {stem}=3 a{stem}=4 {stem}a=5")]);
    rig.run(ChoreKind::Compact, TINY, 1);
    assert_eq!(rig.text().replace(&stem, "~"), "1:~b=2 2:~=3 3:a~=4 4:~a=5");
}

#[test]
fn records_without_a_key_stay() {
    let mut rig = Rig::compacted(0, 1 << 20);
    rig.put_segments(&["=1 a=2", "=3", "a=4"]);
    rig.compact();
    assert_eq!(rig.text(), "0:=1 2:=3 3:a=4");
}

#[test]
fn a_read_inside_a_gap_returns_the_next_record_and_every_reader_reaches_the_end() {
    let mut rig = Rig::compacted(0, 1 << 20);
    for batch in ["a=0", "a=1", "a=2", "b=3", "a=4", "a=5"] {
        rig.now.0 += 1;
        rig.put(batch);
    }
    rig.seal();
    rig.compact();
    assert_eq!(batch_bases(&rig), [0, 3, 5]);
    for (from, next) in [(1, 3), (2, 3), (3, 3), (4, 5)] {
        let frames = read(&rig.log, Offset(from), END, 1 << 20).unwrap();
        assert_eq!((frames.iter().next().unwrap().base_offset, frames.end_offset()), (Offset(next), Some(Offset(6))));
    }
    assert_eq!(rig.log.find_time(Timestamp(0), END).run().unwrap().unwrap().offset, Offset(3));
    assert_eq!(rig.log.find_append_time(Timestamp(1_001)).run(), Ok((Offset(3), Some(Timestamp(1_004)))));
    assert_eq!(rig.log.scrub(Offset(1), usize::MAX).unwrap().run(), Ok(Offset(6)));
    assert_eq!(rig.log.oldest_append_time(), Some(Timestamp(1_004)));
}

#[test]
fn r14_a_follower_restarts_at_a_start_offset_inside_a_gap() {
    let mut leader = Rig::compacted(0, 1 << 20);
    leader.put_segments(&["a=0", "a=1", "a=2", "a=3"]);
    leader.compact();
    leader.log.advance_start(Offset(2));
    leader.flush();
    assert_eq!(leader.log.oldest_append_time(), Some(leader.now));
    let mut follower = Rig::new(1, 1 << 20);
    follower.log.restart(leader.log.restart_point().run().unwrap());
    follower.flush();
    follower.follow(&leader.log);
    assert_eq!((follower.text(), follower.log.end()), ("3:a=3".to_owned(), leader.log.end()));
}

#[test]
fn r2_r13_a_copy_of_a_compacted_log_has_its_epochs_and_producers() {
    let mut leader = Rig::compacted(0, 400);
    let mut appended = Vec::new();
    for number in 0..24 {
        leader.epoch = LeaderEpoch(1 + number as u32 / 5);
        appended.push(leader.put_as("k=v", Codec::None, producer(number.min(12).into(), (number - 12).max(0))));
    }
    leader.put_segments(&["k=last"]);
    leader.compact();
    assert_eq!(leader.text(), "24:k=last");
    assert!(!batch_bases(&leader).contains(&13));

    let mut follower = copy_of(&leader);
    // The compacted segment becomes the active one again, and its history is worked out from its frames.
    leader.put("k=uncommitted");
    leader.log.truncate(Offset(25));
    for rig in [&mut leader, &mut follower] {
        rig.flush();
        rig.power_cycle();
        for epoch in 1..=5 {
            assert_eq!(rig.log.epoch_end(LeaderEpoch(epoch)), Some((LeaderEpoch(epoch), Offset(u64::from(epoch) * 5))));
        }
        assert_eq!(sequence(rig, 3, 0), Sequence::Duplicate(appended[3]));
        assert!((7..12).all(|base| sequence(rig, 12, base) == Sequence::Duplicate(appended[12 + base as usize])));
        assert_eq!(sequence(rig, 12, 6), Sequence::OutOfOrder { expected: 12 });
        assert_eq!(rig.faults(), []);
    }
}

#[test]
fn r13_husks_go_once_their_producers_expire_and_a_copy_still_knows_that_they_did() {
    let mut rig = Rig::compacted(0, 1 << 20);
    for id in 0..6 {
        rig.put_as("k=v", Codec::None, producer(id, 0));
    }
    rig.put_segments(&["k=v other=v"]);
    rig.compact();
    assert_eq!(batch_bases(&rig), [0, 1, 2, 3, 4, 5, 6]);
    rig.now = rig.now.plus(PRODUCER_EXPIRY + millis(1));
    rig.settings.segment_bytes = 1;
    rig.put_segments(&["new=v"]);
    rig.compact();
    assert_eq!(batch_bases(&rig), [0, 5, 6, 8]);
    let follower = copy_of(&rig);
    assert_eq!([4, 6].map(|id| sequence(&follower, id, 9)), [Sequence::Next, Sequence::OutOfOrder { expected: 0 }]);
}

#[test]
fn a_follower_with_other_boundaries_follows_into_a_gap_and_compacts_to_the_same_records() {
    let mut leader = Rig::compacted(0, 1 << 20);
    leader.put_segments(&["a=0 b=1", "c=2"]);
    let mut follower = copy_of(&leader);
    leader.put_segments(&["a=3", "c=4", "a=5", "c"]);
    leader.compact();
    follower.follow(&leader.log);
    follower.seal();
    follower.power_cycle();
    assert_eq!((follower.bases(), follower.text()), (vec![0, 2, 3, 7], "0:a=0 1:b=1 2:c=2 5:a=5 6:c".to_owned()));
    follower.commit();
    follower.compact();
    assert_eq!(follower.text(), leader.text());
}

#[test]
fn small_segments_merge_up_to_the_segment_size_and_a_full_one_that_loses_nothing_is_left_alone() {
    let mut rig = Rig::compacted(0, 1_000);
    rig.put_segments(&[&format!("big={}", "v".repeat(880))]);
    (0..15).for_each(|key| rig.put_segments(&[&format!("k{key:x}=value")]));
    assert_eq!(rig.compact().removed_records, 0);
    assert_eq!((rig.bases(), rig.generations()), (vec![0, 1, 11, 16], vec![0, 1, 1, 0]));
    let on_disk: u64 =
        rig.bases()[..3].iter().map(|&base| rig.size_of(&rig.segment(base)) + rig.size_of(&rig.index(base))).sum();
    assert_eq!(rig.log.disk_bytes() - rig.log.segments().last().unwrap().disk_bytes(), on_disk);
}

#[test]
fn a_merge_is_cut_where_more_stays_than_was_expected() {
    let mut rig = Rig::compacted(0, 1_000);
    for key in ["a", "b", "c"] {
        rig.put_segments(&[&format!("{} {key}={}", "hot=v ".repeat(20), "v".repeat(600))]);
    }
    rig.compact();
    assert_eq!((rig.records().len(), rig.bases()), (4, vec![0, 21, 42, 63]));
}

#[test]
fn a_large_clean_segment_is_not_copied_to_take_in_a_small_one() {
    let mut rig = Rig::compacted(0, 100 << 20);
    rig.put_segments(&[&format!("big={}", "v".repeat(2 << 20)), "a=1", "a=2"]);
    rig.compact();
    assert_eq!((rig.bases(), rig.generations()), (vec![0, 1, 3], vec![0, 1, 0]));
}

#[test]
fn under_compact_and_delete_a_cold_key_expires_beside_a_hot_one() {
    let mut rig = Rig::compacted(0, 1 << 20);
    (rig.settings.retention, rig.settings.segment_age) = (Some(millis(1_000)), millis(100));
    rig.put("cold=v");
    let expires = rig.now.0 + 1_001;
    while rig.now.0 < expires + 100 {
        rig.now.0 += 25;
        rig.put("hot=v");
        rig.commit();
        enforce(&mut rig);
        if rig.need().is_some() {
            rig.compact();
        }
        // The hot records that shared its segment are gone, and their timestamps with them.
        assert_eq!(rig.text().contains("cold"), rig.now.0 < expires, "at {:?}", rig.now);
    }
}
