//! Telling a torn tail from damage, and what is left after each (R15, R16).

use skidway_model::control::LogEnd;
use skidway_model::{LeaderEpoch, Offset, OrderId};

use super::rig::{END, Rig, read, read_until_error};
use crate::{Log, Opening, Result, layout};

fn scrub(rig: &Rig) -> Result<Offset> {
    let mut from = Offset(0);
    while let Some(plan) = rig.log.scrub(from, 30_000) {
        from = plan.run()?;
    }
    Ok(from)
}

/// Harms a closed log, and returns where it ends after it has reported damage and then gone on working.
fn end_after(harm: impl FnOnce(&Rig) -> bool) -> Offset {
    let mut rig = Rig::with_three_segments();
    let written = rig.frames();
    assert!(harm(&rig));
    assert_ne!(rig.faults(), []);
    let damage = rig.reopen().damage.expect("the loss must be reported");
    assert!(damage.contains("/data/logs/orders-3."), "{damage}");
    assert!(written.starts_with(&rig.frames()));
    let end = rig.log.end_offset();
    rig.fill(1, 1, 10);
    rig.flush();
    rig.power_cycle();
    assert_eq!((rig.log.end_offset(), rig.faults()), (end.next(), vec![]));
    end
}

#[test]
fn r15_a_fault_above_the_bound_is_a_torn_tail_and_below_it_damage() {
    for has_checkpoint in [false, true] {
        let mut rig = Rig::new(0, 1 << 20);
        rig.fill(3, 1, 100);
        rig.flush();
        if has_checkpoint {
            rig.log.checkpoint();
            rig.flush();
        }
        rig.sim.shorten(&rig.segment(0), rig.size_of(&rig.segment(0)) - 1);
        let recovery = rig.reopen();
        assert_eq!((recovery.damage.is_some(), rig.log.end_offset()), (has_checkpoint, Offset(2)));
        assert_eq!(recovery.cut_bytes, rig.log.size_bytes() / 2 - 1);
    }
}

#[test]
fn r15_a_lost_or_short_segment_leaves_the_prefix_before_it() {
    assert_eq!(end_after(|rig| rig.sim.lose(&rig.segment(0))), Offset(0));
    assert_eq!(end_after(|rig| rig.sim.lose(&rig.segment(8))), Offset(8));
    assert_eq!(end_after(|rig| rig.sim.lose(&rig.segment(16))), Offset(16));
    assert_eq!(end_after(|rig| rig.sim.shorten(&rig.segment(8), 30_000)), Offset(10));
    assert_eq!(end_after(|rig| rig.sim.shorten(&rig.segment(16), 30_000)), Offset(18));
    assert_eq!(end_after(|rig| rig.sim.flip_bit(&rig.segment(8), 200)), Offset(8));
    assert_eq!(end_after(|rig| rig.sim.flip_bit(&rig.segment(0), 200)), Offset(0));
}

#[test]
fn r15_a_lost_checkpoint_is_damage_but_costs_no_record() {
    assert_eq!(end_after(|rig| rig.sim.lose(&rig.dir.join(layout::CHECKPOINT_FILE))), Offset(24));
}

#[test]
fn r15_an_emptied_directory_is_damage() {
    assert_eq!(end_after(|rig| rig.sim.files().iter().all(|(path, _)| rig.sim.lose(path))), Offset(0));
}

#[test]
fn a_trim_survives_the_loss_of_either_checkpoint_slot() {
    for bit in [300, 4096 * 8 + 300] {
        let mut rig = Rig::with_three_segments();
        rig.log.advance_start(Offset(3));
        rig.log.set_last_order(OrderId(9));
        rig.flush();
        assert!(rig.sim.flip_bit(&rig.dir.join(layout::CHECKPOINT_FILE), bit));
        rig.power_cycle();
        assert_eq!((rig.log.start_offset(), rig.log.last_order()), (Offset(3), OrderId(9)));
    }
}

#[test]
fn r15_every_bit_of_a_segment_is_under_a_checksum_and_none_is_served_flipped() {
    let mut rig = Rig::new(0, 1 << 20);
    rig.fill(2, 2, 3);
    rig.flush();
    rig.log.forget_cached(END);
    let (written, path) = (rig.frames(), rig.segment(0));
    let header_bits = (rig.size_of(&path) - rig.log.size_bytes()) * 8;
    for bit in 0..rig.size_of(&path) * 8 {
        rig.sim.flip_bit(&path, bit);
        assert!(scrub(&rig).unwrap_err().is_damage(), "bit {bit}");
        let (served, error) = read_until_error(&rig.log);
        assert!(written.starts_with(&served), "bit {bit}");
        assert_eq!(error.is_some_and(|error| error.is_damage()), bit >= header_bits, "bit {bit}");
        rig.sim.flip_bit(&path, bit);
    }
    assert_eq!(scrub(&rig), Ok(Offset(4)));
}

#[test]
fn r15_rot_in_a_closed_segment_is_found_on_a_read_and_cut_by_a_verifying_open() {
    let mut rig = Rig::with_three_segments();
    rig.sim.flip_bit(&rig.segment(8), 60_000 * 8);
    let quick = rig.reopen();
    assert_eq!((quick.damage, quick.scanned_bytes), (None, 0));
    let (served, error) = read_until_error(&rig.log);
    assert_eq!((served.len(), error.unwrap().is_damage()), (6, true));
    assert!(rig.reopen_verifying().damage.unwrap().contains("00000000000000000008.log is damaged at byte"));
    assert_eq!(rig.log.end(), LogEnd { last_epoch: Some(LeaderEpoch(1)), offset: Offset(12) });
}

#[test]
fn r15_damage_can_be_described_without_cutting_what_lies_behind_it() {
    let mut rig = Rig::with_three_segments();
    rig.commit();
    rig.close();
    rig.sim.flip_bit(&rig.segment(8), 60_000 * 8);
    let files = rig.contents();
    let how = Opening { verify: true, keep_damage: true };
    let (mut kept, recovery) = Log::open(&rig.disk, rig.dir.clone(), rig.log.partition(), how).unwrap();
    kept.roll();
    assert!(recovery.damage.is_some() && kept.take_work().is_none());
    assert_eq!((recovery.stored_watermark, rig.contents() == files), (rig.log.end_offset(), true));
    rig.reopen_verifying();
    assert_eq!(kept.end(), rig.log.end());
}

#[test]
fn r15_a_segment_that_vanishes_under_an_open_log_is_damage() {
    let mut rig = Rig::with_three_segments();
    rig.log.forget_cached(END);
    rig.sim.lose(&rig.segment(8));
    assert!(read(&rig.log, Offset(8), END, 1).unwrap_err().is_damage());
}

#[test]
fn r16_indexes_and_the_epoch_table_are_rebuilt_from_the_segments() {
    let mut rig = Rig::with_three_segments();
    let (written, summaries): (_, Vec<_>) = (rig.frames(), rig.log.segments().copied().collect());
    rig.log.forget_cached(END);
    assert!(rig.sim.lose(&rig.index(0)) && rig.sim.flip_bit(&rig.index(8), 110 * 8));
    assert!(rig.sim.lose(&rig.index(16)) && rig.sim.lose(&rig.dir.join(layout::WAYPOINT_FILE)));
    for frame in &written {
        assert_eq!(read(&rig.log, frame.base_offset, END, 0).unwrap().iter().next().as_ref(), Some(frame));
    }
    assert_eq!(rig.faults().len(), 2);

    let recovery = rig.reopen();
    assert_eq!((recovery.damage, recovery.rebuilt_indexes, rig.faults()), (None, 2, vec![]));
    assert!(rig.log.segments().eq(&summaries));
    assert_eq!(rig.log.epoch_end(LeaderEpoch(7)), Some((LeaderEpoch(1), Offset(24))));
}

#[test]
fn r11_a_routine_checkpoint_spares_the_scan_of_synced_frames_only() {
    for write_caching in [false, true] {
        let mut rig = Rig::new(1, 1 << 30);
        rig.log.set_write_caching(write_caching);
        rig.fill(65, 1, 1 << 10);
        rig.flush();
        rig.log.set_write_caching(false);
        rig.flush();
        rig.log.set_write_caching(write_caching);
        rig.log.checkpoint();
        rig.fill(1, 1, 10);
        rig.flush();
        let noted = if write_caching { 0 } else { rig.log.size_bytes() };
        rig.fill(1, 1, 10);
        rig.flush();
        rig.sim.power_cut();
        let recovery = rig.reopen();
        assert_eq!((recovery.damage, recovery.scanned_bytes), (None, rig.log.size_bytes() - noted));
        assert!(rig.log.end_offset() >= Offset(if write_caching { 65 } else { 67 }));
    }
}

#[test]
fn opening_scans_only_what_was_written_since_the_last_close() {
    let mut rig = Rig::with_three_segments();
    let (files, size) = (rig.contents(), rig.log.size_bytes());
    assert_eq!(rig.reopen().scanned_bytes, 0);
    rig.close();
    assert_eq!(rig.contents(), files);
    rig.fill(1, 1, 10);
    rig.flush();
    assert_eq!(rig.reopen().scanned_bytes, rig.log.size_bytes() - size);
}
