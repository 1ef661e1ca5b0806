//! What is durable when: syncs, truncation, restarts and removal.

use std::path::Path;

use skidway_model::control::LogEnd;
use skidway_model::{BrokerEpoch, LeaderEpoch, Offset, OrderId};

use super::rig::{END, LOGS_DIR, PARTITION, Rig};
use crate::{CleanMarker, Disk, RestartPoint, SimDisk, list_logs};

const SEEDS: u64 = 20;

#[test]
fn a_new_log_costs_no_io_until_it_has_something_to_store() {
    let mut rig = Rig::new(0, 1000);
    let before = rig.sim.operations();
    rig.log.checkpoint();
    rig.log.close();
    assert!(!rig.log.has_work());
    assert_eq!((rig.reopen().damage, rig.log.end(), rig.sim.operations()), (None, LogEnd::default(), before));
    rig.log.set_last_order(OrderId(4));
    rig.flush();
    rig.power_cycle();
    assert_eq!(rig.log.durable_order(), OrderId(4));
}

#[test]
fn one_write_and_one_sync_cover_all_that_is_queued() {
    let mut rig = Rig::new(0, 1 << 20);
    rig.fill(1, 1, 10);
    rig.flush();
    rig.fill(50, 1, 10);
    let (before, work) = (rig.sim.operations(), rig.log.take_work().unwrap());
    rig.fill(1, 1, 10);
    assert!(rig.log.is_busy() && rig.log.take_work().is_none());
    rig.log.finish(work.run()).unwrap();
    assert_eq!((rig.sim.operations() - before, rig.log.durable_offset()), (2, Offset(51)));
}

#[test]
fn a_checkpoint_is_one_write_and_one_sync_and_only_after_a_change() {
    let mut rig = Rig::new(0, 1 << 20);
    rig.fill(3, 1, 10);
    rig.flush();
    rig.log.set_high_watermark(Offset(2));
    assert!(!rig.log.has_work());
    let before = rig.sim.operations();
    for _ in 0..2 {
        rig.log.checkpoint();
        rig.flush();
    }
    assert_eq!(rig.sim.operations() - before, 2);
    rig.power_cycle();
    assert_eq!(rig.log.high_watermark(), Offset(2));
}

#[test]
fn r11_a_late_sync_does_not_vouch_for_new_bytes() {
    let mut rig = Rig::new(0, 1 << 20);
    rig.fill(5, 1, 10);
    let late = rig.log.take_work().unwrap().run();
    let generation = rig.log.generation();
    rig.log.truncate(Offset(2));
    assert_ne!(rig.log.generation(), generation);
    rig.log.finish(late).unwrap();
    assert_eq!((rig.log.durable_offset(), rig.log.is_settled()), (Offset(0), false));
    rig.flush();
    rig.fill(3, 1, 10);
    assert_eq!((rig.log.durable_offset(), rig.log.end_offset()), (Offset(2), Offset(5)));
}

#[test]
fn r11_a_truncation_is_durable_once_settled_and_never_looks_like_damage() {
    for after in 0.. {
        let mut rig = Rig::with_three_segments();
        let written = rig.frames();
        rig.log.truncate(Offset(5));
        rig.sim.crash_after(after);
        let finished = rig.try_flush().is_ok();
        assert_eq!(rig.log.is_settled(), finished);
        rig.power_cycle();
        assert!(written.starts_with(&rig.frames()) && rig.log.end_offset() >= Offset(4));
        if finished {
            assert_eq!((rig.log.end_offset(), rig.log.high_watermark(), rig.bases()), (Offset(4), Offset(4), vec![0]));
            break;
        }
    }
}

#[test]
fn r11_a_recovered_tail_is_synced_before_it_is_advertised() {
    for seed in 0..SEEDS {
        let mut rig = Rig::new(seed, 1 << 20);
        rig.fill(4, 1, 600);
        rig.log.take_work().unwrap().write();
        rig.sim.crash();
        rig.reopen();
        assert_eq!(rig.log.durable_offset(), Offset(4));
        rig.power_cycle();
        assert_eq!(rig.frames().len(), 4);
    }
}

#[test]
fn a_truncation_far_into_a_large_segment_does_not_scan_from_its_header() {
    let mut rig = Rig::new(0, 1 << 30);
    rig.fill(20, 1, 1 << 20);
    rig.flush();
    // A scan from the header would stop here.
    assert!(rig.sim.flip_bit(&rig.segment(0), 8_000));
    rig.log.truncate(Offset(18));
    rig.flush();
    assert!(rig.sim.flip_bit(&rig.segment(0), 8_000));
    assert_eq!((rig.frames().len(), rig.faults()), (18, vec![]));
}

#[test]
fn a_truncation_to_a_segment_boundary_reopens_the_segment_before() {
    let mut rig = Rig::with_three_segments();
    rig.log.truncate(Offset(16));
    rig.flush();
    assert_eq!((rig.bases(), rig.log.end_offset()), (vec![0, 8], Offset(16)));
}

#[test]
fn write_caching_counts_what_is_written_and_syncs_when_switched_off() {
    let mut lost = 0;
    for seed in 0..SEEDS {
        let mut rig = Rig::new(seed, 1 << 20);
        rig.log.set_write_caching(true);
        rig.fill(2, 1, 600);
        rig.log.roll();
        rig.fill(2, 1, 600);
        rig.commit();
        rig.flush();
        rig.log.checkpoint();
        rig.flush();
        assert_eq!(rig.log.durable_offset(), Offset(4));
        if seed % 2 == 0 {
            rig.log.set_write_caching(false);
            rig.flush();
        }
        rig.power_cycle();
        assert!(rig.log.end_offset() >= Offset(if seed % 2 == 0 { 4 } else { 2 }));
        lost += 4 - rig.log.end_offset().0;
    }
    assert!(lost > 0, "write caching must have skipped a sync");
}

#[test]
fn r14_a_restart_is_atomic_and_brings_the_epochs_as_of_its_offset() {
    let mut leader = Rig::new(0, 1 << 20);
    for epoch in [3, 5, 8] {
        leader.epoch = LeaderEpoch(epoch);
        leader.fill(2, 4, 10);
    }
    leader.commit();
    leader.log.advance_start(Offset(18));
    leader.flush();
    let point = RestartPoint::decode(leader.log.restart_point().run().unwrap().encode()).unwrap();
    let restarted = LogEnd { last_epoch: Some(LeaderEpoch(5)), offset: Offset(16) };

    for after in 0.. {
        let mut rig = Rig::with_three_segments();
        let old = rig.frames();
        rig.log.restart(point.clone());
        rig.sim.crash_after(after);
        let finished = rig.try_flush().is_ok();
        rig.power_cycle();
        if !finished && rig.log.end() != restarted {
            assert_eq!(rig.frames(), old);
            continue;
        }
        assert_eq!((rig.log.end(), rig.log.start_offset(), rig.bases()), (restarted, Offset(16), vec![16]));
        assert_eq!(rig.log.epoch_end(LeaderEpoch(4)), Some((LeaderEpoch(3), Offset(8))));
        rig.follow(&leader.log);
        assert_eq!(rig.frames(), leader.frames()[4..]);
        if finished {
            break;
        }
    }
}

#[test]
fn r14_the_start_offset_never_passes_the_watermark() {
    let mut rig = Rig::new(0, 1 << 20);
    rig.fill(4, 2, 10);
    rig.log.set_high_watermark(Offset(3));
    rig.log.advance_start(END);
    assert_eq!(rig.log.start_offset(), Offset(3));
}

#[test]
fn r16_a_failed_sync_is_never_retried() {
    let mut rig = Rig::new(0, 1 << 20);
    rig.fill(1, 1, 10);
    rig.flush();
    rig.fill(1, 1, 10);
    rig.sim.keep_cache_after_failed_sync(true);
    rig.sim.fail_syncs(true);
    assert!(rig.try_flush().unwrap_err().to_string().starts_with("cannot sync /data/logs/orders-3."));
    rig.sim.fail_syncs(false);
    rig.fill(1, 1, 10);
    rig.log.close();
    assert!(rig.log.has_failed() && rig.log.take_work().is_none());
    assert_eq!(rig.log.durable_offset(), Offset(1));

    // The cache still shows the second batch, and a sync of it would succeed.
    rig.reopen();
    assert_eq!(rig.log.durable_offset(), Offset(1));
}

#[test]
fn r16_new_files_sync_their_directory() {
    for seed in 0..SEEDS {
        let mut rig = Rig::new(seed, 200);
        rig.fill(3, 1, 100);
        rig.flush();
        rig.power_cycle();
        assert_eq!((rig.bases(), rig.log.end_offset()), (vec![0, 1, 2], Offset(3)));
    }
}

#[test]
fn a_full_disk_fails_the_log_and_what_was_durable_opens_while_still_full() {
    let mut rig = Rig::with_three_segments();
    rig.sim.set_capacity(Some(0));
    rig.fill(1, 1, 10);
    assert!(rig.try_flush().unwrap_err().is_full());
    assert_eq!((rig.reopen().damage, rig.log.end_offset()), (None, Offset(24)));
    rig.log.advance_start(Offset(16));
    rig.flush();
    assert_eq!(rig.bases(), [16]);
}

#[test]
fn a_removal_leaves_the_whole_log_or_nothing() {
    for after in 0.. {
        let mut rig = Rig::with_three_segments();
        rig.sim.crash_after(after);
        let finished = crate::remove_log(&rig.sim, &rig.dir).is_ok();
        rig.sim.power_cut();
        match &list_logs(&rig.sim, Path::new(LOGS_DIR)).unwrap()[..] {
            [] => assert_eq!(rig.sim.files(), []),
            logs => {
                assert_eq!((logs, finished), (&[(PARTITION, rig.dir.clone())][..], false));
                assert_eq!((rig.reopen().damage, rig.frames().len()), (None, 12));
            }
        }
        if finished {
            break;
        }
    }
}

#[test]
fn r9_a_clean_marker_vouches_for_one_start() {
    let (end, root) = (LogEnd { last_epoch: Some(LeaderEpoch(2)), offset: Offset(9) }, Path::new("/"));
    let marker = CleanMarker { epoch: BrokerEpoch(5), logs: [(PARTITION, end)].into() };
    for seed in 0..SEEDS {
        let sim = SimDisk::new(seed);
        marker.write(&sim, root).unwrap();
        sim.power_cut();
        assert_eq!(CleanMarker::take(&sim, root).unwrap().as_ref(), Some(&marker));
        sim.power_cut();
        assert_eq!(CleanMarker::take(&sim, root).unwrap(), None);

        marker.write(&sim, root).unwrap();
        assert!(sim.flip_bit(Path::new("/clean-shutdown"), seed * 20));
        assert_eq!((CleanMarker::take(&sim, root).unwrap(), sim.list(root).unwrap()), (None, vec![]));
    }
}

#[test]
fn an_interrupted_truncation_below_the_start_offset_brings_no_trimmed_record_back() {
    for after in 0.. {
        let mut rig = Rig::with_three_segments();
        rig.log.advance_start(Offset(6));
        rig.flush();
        rig.log.truncate(Offset(2));
        rig.sim.crash_after(after);
        let finished = rig.try_flush().is_ok();
        rig.power_cycle();
        assert_eq!(rig.log.start_offset(), rig.log.end_offset().min(Offset(6)));
        if finished {
            break;
        }
    }
}

#[test]
fn only_an_unsynced_append_to_an_open_file_is_brief() {
    let mut rig = Rig::new(1, 1 << 30);
    rig.log.set_has_readers(false);
    let mut is_brief = |value_bytes, write_caching, roll| {
        rig.log.set_write_caching(write_caching);
        if roll {
            rig.log.roll();
        }
        rig.fill(1, 1, value_bytes);
        let work = rig.log.take_work().unwrap();
        let is_brief = work.is_brief();
        rig.log.finish(work.run()).unwrap();
        is_brief
    };
    let cases = [(10, true, false), (10, true, false), (10, false, false), (3 << 20, true, false), (10, true, true)];
    assert_eq!(cases.map(|(bytes, caching, roll)| is_brief(bytes, caching, roll)), [false, true, false, false, false]);
}
