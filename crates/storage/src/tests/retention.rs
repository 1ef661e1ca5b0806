//! Deletion by time and size, and trims.

use std::time::Duration;

use skidway_model::retention::{Block, Fate, Judge, Span};
use skidway_model::{LeaderEpoch, Offset, Timestamp};
use skidway_record::NO_TIMESTAMP;

use super::rig::{END, Rig, batch_of};

const MIB: u64 = 1 << 20;

fn fates(rig: &Rig, now: Timestamp) -> Vec<(Span, Fate)> {
    let judge = Judge { settings: &rig.settings, high_watermark: rig.log.high_watermark(), now };
    judge.fates(rig.log.spans(), rig.log.size_bytes()).collect()
}

fn retention_start(rig: &Rig, now: Timestamp) -> Offset {
    let due = fates(rig, now).into_iter().take_while(|(_, fate)| fate.due(now).is_some());
    due.last().map_or(rig.log.start_offset(), |(span, _)| span.end_offset)
}

pub fn enforce(rig: &mut Rig) {
    rig.log.advance_start(retention_start(rig, rig.now));
    rig.flush();
}

fn with_retention(millis: u64) -> Rig {
    let mut rig = Rig::new(0, MIB);
    rig.settings.retention = Some(Duration::from_millis(millis));
    rig
}

#[test]
fn with_2_mib_nothing_goes_at_2_7_mib_and_one_segment_at_3_2() {
    let mut rig = Rig::new(0, MIB);
    rig.settings.retention_bytes = Some(2 * MIB);
    for (tenths, segments, has_deleted) in [(27, 3, false), (32, 3, true)] {
        while rig.log.size_bytes() < tenths * MIB / 10 {
            rig.fill(1, 1, 10_000);
        }
        rig.commit();
        enforce(&mut rig);
        assert_eq!((rig.bases().len(), rig.log.start_offset() > Offset(0)), (segments, has_deleted));
    }
    assert!(rig.log.size_bytes() >= 2 * MIB);
    assert!(rig.sim.files().iter().all(|(path, _)| ![rig.segment(0), rig.index(0)].contains(path)));
}

#[test]
fn an_idle_topic_expires_wholly_and_its_offsets_carry_on() {
    let mut rig = with_retention(500);
    rig.fill(3, 2, 10);
    rig.commit();
    rig.now.0 += 500;
    enforce(&mut rig);
    assert_eq!(rig.log.oldest_append_time(), Some(Timestamp(1_001)));
    rig.now.0 += 1;
    enforce(&mut rig);
    rig.power_cycle();
    assert_eq!((rig.bases(), rig.log.size_bytes(), rig.log.oldest_append_time()), (vec![6], 0, None));
    assert_eq!(rig.log.end().last_epoch, Some(LeaderEpoch(1)));
    assert_eq!(rig.append(&batch_of(&[1], 1, None)).base_offset, Offset(6));
}

#[test]
fn a_future_or_missing_timestamp_counts_as_the_append_time_and_an_old_one_as_itself() {
    for (timestamp, expires) in [(i64::MAX, 1_501), (NO_TIMESTAMP, 1_501), (700, 1_201)] {
        let mut rig = with_retention(500);
        rig.append(&batch_of(&[timestamp], 1, None));
        rig.commit();
        let start_at = |now| retention_start(&rig, Timestamp(now));
        assert_eq!((start_at(expires - 1), start_at(expires)), (Offset(0), Offset(1)));
        assert_eq!(fates(&rig, rig.now)[0].1.goes, Some(Timestamp(expires)));
    }
}

#[test]
fn only_a_committed_prefix_of_whole_segments_goes() {
    let mut rig = with_retention(500);
    for timestamp in [100, 100, 900, 100] {
        rig.append(&batch_of(&[timestamp; 2], 1, None));
        rig.log.roll();
    }
    rig.log.set_high_watermark(Offset(3));
    assert_eq!(retention_start(&rig, rig.now), Offset(2));
    assert_eq!(fates(&rig, rig.now)[1].1.block, Some(Block::Uncommitted));
    rig.commit();
    assert_eq!(retention_start(&rig, rig.now), Offset(4));
}

#[test]
fn a_segment_rolls_by_age_with_or_without_appends() {
    let mut rig = Rig::new(0, MIB);
    rig.settings.segment_age = Duration::from_secs(1);
    assert!(!rig.log.roll_is_due(Timestamp(i64::MAX), &rig.settings));
    rig.append(&batch_of(&[1], 1, None));
    let is_due = |now| rig.log.roll_is_due(Timestamp(now), &rig.settings);
    assert_eq!((is_due(1_999), is_due(2_000)), (false, true));
    rig.now = Timestamp(2_000);
    rig.append(&batch_of(&[1], 1, None));
    rig.log.roll();
    rig.log.roll();
    rig.fill(2, 1, 1);
    assert_eq!(rig.bases(), [0, 1, 2]);
    assert_eq!(rig.frames().iter().map(|frame| frame.starts_segment).collect::<Vec<_>>(), [true, true, true, false]);
}

#[test]
fn a_trim_inside_a_batch_is_durable_and_moves_the_oldest_time() {
    let mut rig = Rig::with_three_segments();
    rig.log.advance_start(Offset(13));
    rig.flush();
    for _ in ["before a restart", "after it"] {
        assert_eq!((rig.log.start_offset(), rig.bases()), (Offset(13), vec![8, 16]));
        assert_eq!(rig.log.oldest_append_time(), Some(Timestamp(1_007)));
        assert_eq!(rig.log.restart_point().run().unwrap().offset(), Offset(12));
        rig.power_cycle();
    }
}

#[test]
fn the_epoch_table_keeps_a_bounded_number_of_deleted_epochs() {
    let mut rig = Rig::new(0, MIB);
    for epoch in 1..=300 {
        rig.epoch = LeaderEpoch(epoch);
        rig.fill(1, 1, 1);
    }
    rig.commit();
    rig.log.advance_start(END);
    assert_eq!(rig.log.epoch_end(LeaderEpoch(45)), Some((LeaderEpoch(45), Offset(45))));
    assert_eq!(rig.log.epoch_end(LeaderEpoch(44)), None);
}
