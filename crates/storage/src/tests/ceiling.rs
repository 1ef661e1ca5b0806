//! `retention.max.ms`: finding the start offset by append time, and splitting the segment that it enters.

use skidway_model::{Offset, Timestamp};

use super::keyed::{AMPLE, TINY, millis};
use super::rig::Rig;
use crate::{ChoreKind, Next};

fn with_ceiling(mut rig: Rig, ceiling_millis: u64, grace_millis: u64) -> Rig {
    (rig.settings.maximum, rig.settings.grace) = (Some(millis(ceiling_millis)), millis(grace_millis));
    rig
}

/// Appends `count` records with keys of their own, 10 ms apart.
fn trickle(rig: &mut Rig, count: usize) {
    for _ in 0..count {
        rig.put(&format!("at{}=v", rig.now.0));
        rig.now.0 += 10;
    }
    rig.commit();
    rig.flush();
}

#[test]
fn the_first_frame_after_an_append_time_is_found_on_disk_and_in_memory() {
    let mut rig = Rig::with_three_segments();
    rig.fill(2, 2, 10);
    for batch in 0..14 {
        let expected = (Offset(2 * batch as u64), Some(Timestamp(1_001 + batch)));
        assert_eq!(rig.log.find_append_time(Timestamp(1_000 + batch)).run(), Ok(expected));
    }
    assert_eq!(rig.log.find_append_time(rig.now).run(), Ok((Offset(28), None)));
    // Only the index leads past a first frame that is damaged.
    rig.sim.flip_bit(&rig.segment(8), 8 * rig.log.segments().nth(1).unwrap().header_bytes);
    assert_eq!(rig.log.find_append_time(Timestamp(1_007)).run().unwrap().0, Offset(14));
}

#[test]
fn under_a_trickle_bytes_are_gone_within_half_the_grace_and_each_segment_is_split_once() {
    let mut rig = with_ceiling(Rig::new(0, 1 << 20), 500, 100);
    let mut splits = 0;
    for _ in 0..160 {
        trickle(&mut rig, 1);
        rig.apply_ceiling();
        rig.tick();
        rig.flush();
        if rig.need().is_some() {
            assert_eq!(rig.run(ChoreKind::Split, AMPLE, 1).removed_records, 0);
            splits += 1;
        }
        assert!(!rig.any_file_holds(&format!("at{}", rig.now.0 - 550)));
        let oldest = (rig.now.0 - 490).max(1_000);
        assert!(rig.log.oldest_append_time() == Some(Timestamp(oldest)) && rig.text().contains(&format!("at{oldest}")));
    }
    assert_eq!(splits, 3);
}

#[test]
fn a_trim_alone_causes_no_roll_and_no_split() {
    let mut rig = with_ceiling(Rig::new(0, 1 << 20), 5_000, 100);
    trickle(&mut rig, 20);
    rig.log.advance_start(Offset(3));
    assert!(!rig.log.roll_is_due(rig.now, &rig.settings));
    rig.seal();
    assert_eq!(rig.need(), None);
}

#[test]
fn a_split_makes_a_thousand_pieces_at_most_and_the_last_is_split_in_its_turn() {
    let mut rig = with_ceiling(Rig::new(0, 1 << 20), 10_100, 10);
    trickle(&mut rig, 1_010);
    rig.seal();
    for pieces in [1_000, 9] {
        while rig.need().is_none() {
            rig.apply_ceiling();
            rig.flush();
            rig.now.0 += 10;
        }
        rig.run(ChoreKind::Split, AMPLE, 1 << 20);
        assert_eq!((rig.log.spans().count(), rig.log.base_offset()), (pieces, rig.log.start_offset()));
    }
}

#[test]
fn compaction_gives_way_to_a_split_and_does_not_merge_its_pieces() {
    let mut rig = with_ceiling(Rig::compacted(0, 1 << 20), 300, 100);
    trickle(&mut rig, 30);
    rig.seal();
    let mut compaction = rig.begin(AMPLE).unwrap();
    rig.apply_ceiling();
    rig.flush();
    assert_eq!(rig.next(&mut compaction), Next::Step);
    rig.now.0 += 25;
    assert_eq!(rig.drive(compaction, 1), Next::Void);
    rig.run(ChoreKind::Split, AMPLE, 1);
    let pieces = rig.bases();
    rig.compact();
    assert_eq!((rig.bases(), pieces.len()), (pieces, 6));
}

#[test]
fn spill_files_do_not_keep_keys_past_the_grace() {
    let mut rig = with_ceiling(Rig::compacted(0, 1), 300, 100);
    trickle(&mut rig, 30);
    let mut compaction = rig.begin(TINY).unwrap();
    while rig.scratch_bytes().is_none() {
        compaction.step(1);
    }
    rig.now.0 += 50;
    rig.apply_ceiling();
    rig.flush();
    assert!(rig.any_file_holds("at1000"));
    assert_eq!(rig.drive(compaction, 1), Next::Void);
    assert!(!rig.any_file_holds("at1000"));
}
