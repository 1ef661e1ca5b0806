//! A rewrite beside power cuts, full disks, readers, retention and truncation.

use std::ops::ControlFlow;

use skidway_model::{Offset, Timestamp};

use super::formats::raise_file;
use super::keyed::{AMPLE, TINY, millis};
use super::rig::{END, Rig};
use crate::inspect::{self, Item};
use crate::{Chore, ChoreKind, Next, Read, ReadPlan, layout};

const BEFORE: &str = "0:a=0 1:b=1 2:c=2 3:a=3 4:d=4 5:e=5 6:f=6 7:b=7";
const AFTER: &str = "2:c=2 3:a=3 4:d=4 5:e=5 6:f=6 7:b=7";

/// Three segments that a compaction merges into one.
fn dirty(seed: u64) -> Rig {
    let mut rig = Rig::compacted(seed, 1 << 20);
    rig.put_segments(&["a=0 b=1", "c=2 a=3", "d=4 e=5 f=6 b=7"]);
    rig.log.forget_cached(END);
    rig
}

/// A segment that the ceiling has entered, and that a split makes three of.
fn entered(seed: u64) -> Rig {
    let mut rig = Rig::new(seed, 1 << 20);
    (rig.settings.maximum, rig.settings.grace) = (Some(millis(400)), millis(100));
    for batch in ["a=0", "b=1", "c=2", "d=3"] {
        rig.put(batch);
        rig.now.0 += 100;
    }
    rig.seal();
    rig.apply_ceiling();
    rig.flush();
    rig
}

/// Takes a chore as far as its first swap, which is then queued.
fn queue_swap(rig: &mut Rig) -> Chore {
    let mut chore = rig.begin(AMPLE).unwrap();
    assert_eq!(rig.step_on(&mut chore, 1), Next::Wait);
    chore
}

fn plan(rig: &Rig, from: u64) -> ReadPlan {
    let Read::Disk(plan) = rig.log.read(Offset(from), END, 1 << 20) else { panic!("the frames are cached") };
    plan
}

#[test]
fn a_power_cut_at_any_operation_leaves_the_old_segments_or_the_new_even_on_a_full_disk() {
    let merge = (dirty as fn(u64) -> Rig, [(vec![0, 2, 4, 8], BEFORE), (vec![0, 8], AFTER)]);
    let split = (entered as _, [(vec![0, 4], "0:a=0 1:b=1 2:c=2 3:d=3"), (vec![1, 2, 3, 4], "1:b=1 2:c=2 3:d=3")]);
    for (make, outcomes) in [merge, split] {
        let mut seen = [0, 0];
        for after in 0.. {
            let mut finished = false;
            for seed in 0..6 {
                let mut rig = make(seed);
                let chore = rig.begin(TINY).unwrap();
                rig.sim.crash_after(after);
                finished = matches!(rig.drive(chore, 1 << 20), Next::Finished(_));
                rig.sim.power_cut();
                rig.sim.set_capacity(Some(0));
                // The power also fails during recovery.
                rig.sim.crash_after(seed * 2 + after % 5);
                assert_eq!(rig.try_reopen().ok().and_then(|recovery| recovery.damage), None);
                rig.power_cycle();
                let found = (rig.bases(), &*rig.text());
                let outcome = outcomes.iter().position(|outcome| *outcome == found);
                let outcome = outcome.unwrap_or_else(|| panic!("{found:?} after {after} operations"));
                seen[outcome] += 1;
                assert!(outcome == 1 || !finished && rig.log.cleaned_offset() == Offset(0));
                assert_eq!(rig.scratch_bytes(), None);
                rig.sim.set_capacity(None);
                assert_eq!((rig.reopen().damage, rig.faults()), (None, vec![]));
            }
            if finished {
                break;
            }
        }
        assert!(seen.iter().all(|&count| count > 30), "{seen:?}");
    }
}

#[test]
fn a_chore_that_fills_the_disk_leaves_the_log_unharmed_and_needs_no_more_than_it_reserves() {
    for memory_bytes in [TINY, 1 << 20] {
        fill_the_disk(memory_bytes);
    }
}

fn fill_the_disk(memory_bytes: usize) {
    let mut rig = dirty(0);
    let used: u64 = rig.sim.files().iter().map(|(_, size)| size).sum();
    let reserve_bytes = rig.need().unwrap().reserve_bytes;
    for room in (0..).step_by(20) {
        // Spill files come on top.
        assert!(room <= if memory_bytes == TINY { reserve_bytes + used } else { reserve_bytes });
        rig.sim.set_capacity(Some(used + room));
        let chore = rig.begin(memory_bytes).unwrap();
        let Next::Failed(error) = rig.drive(chore, 1) else { break };
        assert!(error.is_full() && !rig.log.has_failed());
        assert_eq!((rig.text().as_str(), rig.scratch_bytes()), (BEFORE, None));
    }
    assert_eq!(rig.text(), AFTER);
}

#[test]
fn a_read_planned_before_a_swap_gets_the_old_frames_or_is_stale_and_one_planned_during_it_gets_the_new() {
    // The reads run at every point of the swap, which a failing operation stops there.
    for after in 0.. {
        let mut rig = dirty(0);
        let (before, generation) = ([0, 2, 4].map(|from| plan(&rig, from)), rig.log.generation());
        let old = before.clone().map(|plan| plan.run().unwrap());
        let by_time = rig.log.find_time(Timestamp(0), END);
        let _chore = queue_swap(&mut rig);
        let during = plan(&rig, 0);
        let new = during.clone().run().unwrap();
        assert_eq!((rig.text().as_str(), rig.log.generation()), (AFTER, generation));

        rig.sim.fail_after(after);
        let finished = rig.log.take_work().unwrap().run().error().is_none();
        for (plan, old) in before.into_iter().zip(old) {
            assert!(plan.run().map_or_else(|error| error.is_stale(), |frames| frames == old && !finished));
        }
        assert_eq!(during.run(), Ok(new));
        if finished {
            assert!(by_time.run().is_err_and(|error| error.is_stale() && !error.is_damage()));
            break;
        }
    }
}

#[test]
fn r15_damage_that_a_chore_meets_is_reported_and_never_copied() {
    let mut rig = dirty(0);
    rig.sim.flip_bit(&rig.segment(2), rig.size_of(&rig.segment(2)) * 8 - 20);
    let chore = rig.begin(AMPLE).unwrap();
    assert!(matches!(rig.drive(chore, 1), Next::Failed(error) if error.is_damage()));
    assert_eq!((rig.generations(), rig.scratch_bytes()), (vec![0; 4], None));
}

#[test]
fn a_flipped_bit_in_a_spill_file_fails_the_chore_and_loses_no_record() {
    let mut rig = dirty(0);
    let mut chore = rig.begin(TINY).unwrap();
    while rig.scratch_bytes().is_none() {
        chore.step(1);
    }
    let spilled = rig.sim.files().into_iter().find(|(path, _)| path.to_string_lossy().ends_with(layout::SPILL_SUFFIX));
    let (path, size) = spilled.unwrap();
    rig.sim.flip_bit(&path, size * 8 - 1);
    assert!(matches!(rig.drive(chore, 1), Next::Failed(error) if !error.is_damage()));
    assert_eq!(rig.text(), BEFORE);
}

#[test]
fn retention_may_delete_segments_at_any_step_of_a_chore() {
    for (start, left) in [(2, AFTER), (4, "4:d=4 5:e=5 6:f=6 7:b=7"), (8, "")] {
        for steps in 0..40 {
            let mut rig = dirty(0);
            let mut chore = rig.begin(TINY).unwrap();
            for _ in 0..steps {
                match rig.next(&mut chore) {
                    Next::Step => drop(chore.step(1)),
                    _ => rig.flush(),
                }
            }
            rig.log.advance_start(Offset(start));
            rig.flush();
            // The step may come before the chore hears of it.
            chore.step(1);
            assert!(matches!(rig.drive(chore, 1), Next::Finished(_)), "after {steps} steps");
            rig.power_cycle();
            assert!(rig.text().ends_with(left) && rig.records().len() <= 6 && rig.log.cleaned_offset() == Offset(8));
            assert_eq!((rig.faults(), rig.scratch_bytes()), (vec![], None));
        }
    }
}

#[test]
fn a_truncation_behind_a_queued_swap_goes_by_the_new_segments_and_voids_the_chore() {
    let mut rig = dirty(0);
    rig.put("g=8");
    let mut chore = queue_swap(&mut rig);
    rig.log.truncate(Offset(8));
    assert_eq!(rig.next(&mut chore), Next::Wait);
    assert_eq!(rig.drive(chore, 1), Next::Void);
    rig.put("h=8");
    rig.flush();
    rig.power_cycle();
    assert_eq!((rig.text(), rig.bases(), rig.faults()), (format!("{AFTER} 8:h=8"), vec![0], vec![]));
}

#[test]
fn a_chore_that_is_discarded_leaves_its_queued_swap_whole_and_is_void_for_a_reopened_log() {
    let mut rig = dirty(0);
    queue_swap(&mut rig).discard();
    assert_eq!(rig.need(), None);
    rig.flush();
    rig.compact();
    assert_eq!(rig.text(), AFTER);

    let mut rig = dirty(0);
    let chore = rig.begin(AMPLE).unwrap();
    rig.reopen();
    assert_eq!(rig.drive(chore, 1), Next::Void);
}

#[test]
fn a_committed_swap_that_is_damaged_is_reported_and_a_newer_one_is_refused() {
    for is_newer in [false, true] {
        let mut rig = dirty(0);
        let _chore = queue_swap(&mut rig);
        rig.sim.crash_after(3);
        rig.try_flush().unwrap_err();
        rig.sim.crash();
        assert_eq!(rig.faults(), [], "a swap that is under way is no fault");
        let list = rig.dir.join(layout::SWAP_FILE);
        if is_newer {
            raise_file(&rig.sim, &list, 0);
            let before = rig.contents();
            assert!(rig.try_reopen().unwrap_err().is_newer_format() && rig.contents() == before);
        } else {
            rig.sim.flip_bit(&list, 150);
            assert!(rig.reopen().damage.is_some() && rig.scratch_bytes().is_none());
        }
    }
}

#[test]
fn a_check_of_the_files_that_a_swap_overtakes_finds_no_fault() {
    for (make, kind) in [(dirty as fn(u64) -> Rig, ChoreKind::Compact), (entered, ChoreKind::Split)] {
        for items in 0..10 {
            let (mut rig, mut seen) = (make(0), 0);
            let (sim, dir) = (rig.sim.clone(), rig.dir.clone());
            let visit = |item| {
                assert!(!matches!(item, Item::Fault(_)), "{item:?} with a swap after {items} items");
                if seen == items {
                    rig.run(kind, AMPLE, 1 << 20);
                }
                seen += 1;
                ControlFlow::Continue(())
            };
            inspect::verify(&sim, &dir, visit).unwrap();
        }
    }
}
