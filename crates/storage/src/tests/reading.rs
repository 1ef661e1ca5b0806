//! Appending, following and reading.

use skidway_model::{LeaderEpoch, Offset, Timestamp};

use super::rig::{END, Rig, batch_of, read};
use crate::{Read, TimeMatch};

#[test]
fn a_follower_rolls_where_the_leader_did_and_stores_the_same_bytes() {
    let (mut leader, mut follower) = (Rig::new(0, 100_000), Rig::new(1, 1));
    leader.fill(6, 2, 12_000);
    leader.log.roll();
    leader.fill(3, 1, 10);
    follower.follow(&leader.log);
    leader.close();
    follower.close();
    assert_eq!((follower.bases(), follower.contents()), (vec![0, 8, 12], leader.contents()));
}

#[test]
fn frames_that_do_not_continue_the_log_change_nothing() {
    let (mut leader, mut follower) = (Rig::new(0, 1 << 20), Rig::new(0, 1 << 20));
    leader.fill(3, 1, 10);
    follower.epoch = LeaderEpoch(2);
    follower.fill(1, 1, 10);
    let before = follower.frames();
    for (from, problem) in [(0, "where 1 is due"), (2, "where 1 is due"), (1, "has epoch 1, after epoch 2")] {
        let error = follower.log.append_frames(read(&leader.log, Offset(from), END, 1000).unwrap()).unwrap_err();
        assert!(error.to_string().contains(problem) && !error.is_damage(), "{error}");
    }
    assert_eq!(follower.frames(), before);
}

#[test]
fn append_time_never_goes_back_and_can_stand_for_the_timestamps() {
    let mut rig = Rig::new(0, 1 << 20);
    rig.fill(1, 1, 10);
    let first = rig.now;
    rig.commit();
    rig.log.advance_start(END);
    rig.flush();
    rig.power_cycle();
    (rig.now, rig.settings.log_append_time) = (Timestamp(5), true);
    assert_eq!(rig.append(&batch_of(&[1, 2], 1, None)).append_time, first);
    let records = skidway_record::decode(&rig.frames()[0].batch).unwrap();
    assert_eq!(
        records.iter().map(|record| (record.offset, record.timestamp)).collect::<Vec<_>>(),
        [(1, first.0), (2, first.0)]
    );
}

#[test]
fn frames_stay_in_memory_until_written_and_then_until_forgotten() {
    let mut rig = Rig::new(0, 1 << 20);
    rig.fill(4, 1, 10);
    let size = rig.log.size_bytes() as usize;
    rig.log.forget_cached(END);
    assert_eq!((rig.log.unwritten_bytes(), rig.log.cached_bytes()), (size, 0));
    rig.flush();
    rig.log.forget_cached(Offset(2));
    assert_eq!((rig.log.unwritten_bytes(), rig.log.cached_bytes()), (0, size / 2));
    assert!(matches!(rig.log.read(Offset(1), END, size), Read::Disk(_)));
    assert!(matches!(rig.log.read(Offset(2), END, size), Read::Ready(frames) if frames.size_bytes() == size / 2));
}

#[test]
fn reads_from_memory_and_from_disk_have_the_same_bounds() {
    let (mut leader, mut rig) = (Rig::new(0, 1 << 20), Rig::new(0, 1 << 20));
    leader.fill(5, 2, 10);
    rig.follow(&leader.log);
    let size = rig.log.size_bytes() as usize / 5;
    let check = |rig: &Rig| {
        for (from, below, max_bytes, bases) in [
            (3, 10, 2 * size, &[2, 4][..]),
            (3, 10, 2 * size - 1, &[2]),
            (3, 10, 0, &[2]),
            (0, 5, usize::MAX, &[0, 2]),
            (4, 5, usize::MAX, &[]),
            (10, 99, usize::MAX, &[]),
        ] {
            let frames = read(&rig.log, Offset(from), Offset(below), max_bytes).unwrap();
            assert_eq!(frames.iter().map(|frame| frame.base_offset.0).collect::<Vec<_>>(), bases);
            assert_eq!(frames.end_offset(), bases.last().map(|base| Offset(base + 2)));
        }
    };
    check(&leader);
    check(&rig);
    rig.flush();
    rig.log.forget_cached(END);
    check(&rig);
}

#[test]
fn look_ups_in_a_long_segment_go_by_the_index() {
    let mut rig = Rig::new(0, 1 << 30);
    rig.fill(500, 1, 20_000);
    rig.flush();
    rig.log.forget_cached(END);
    // A look-up that began at the first frame would stop here.
    let header_bytes = rig.size_of(&rig.segment(0)) - rig.log.size_bytes();
    rig.sim.flip_bit(&rig.segment(0), header_bytes * 8);
    for offset in (3..500).step_by(7) {
        assert_eq!(read(&rig.log, Offset(offset), END, 0).unwrap().end_offset(), Some(Offset(offset + 1)));
        let found = rig.log.find_time(Timestamp(1_001 + offset as i64), END).run().unwrap();
        assert_eq!(found.unwrap().offset, Offset(offset));
    }
}

#[test]
fn a_time_look_up_finds_the_first_readable_record_that_is_late_enough() {
    let mut rig = Rig::new(0, 250);
    for timestamps in [[10, 90, 20], [30, 25, 40], [35, 60, 50], [70, 5, 80]] {
        rig.append(&batch_of(&timestamps, 1, None));
    }
    rig.commit();
    rig.log.advance_start(Offset(2));
    for _ in ["in memory", "on disk"] {
        let find = |target, below| rig.log.find_time(Timestamp(target), Offset(below)).run().unwrap();
        let at =
            |offset, time| Some(TimeMatch { offset: Offset(offset), timestamp: Timestamp(time), epoch: rig.epoch });
        assert_eq!(
            [find(0, 12), find(26, 12), find(55, 12), find(75, 12)],
            [at(2, 20), at(3, 30), at(7, 60), at(11, 80)]
        );
        assert_eq!([find(75, 11), find(85, 12)], [None, None]);
        rig.flush();
    }
}
