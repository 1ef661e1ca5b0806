//! A failing store, lost and late reports, and leaders that do not know that they are deposed.

use futures::executor::block_on;

use super::rig::{Rig, key_of};

#[test]
fn a_deposed_leader_deletes_nothing_that_its_successor_counts_on() {
    let mut rig = Rig::new();
    rig.append(16);
    rig.settle();
    let mut deposed = rig.elect();
    rig.append(16);
    rig.settle();
    for _ in 0..50 {
        rig.now_ms += 1000;
        rig.chore(Some(&mut deposed));
        rig.deliver();
    }
    block_on(deposed.tender.resign(&rig.store)).unwrap();
    assert_eq!(rig.try_read().unwrap(), (0..64).collect::<Vec<_>>());
    rig.settle();
    rig.assert_holds(0..64);
}

#[test]
fn an_upload_whose_report_is_late_is_neither_swept_nor_made_again() {
    let mut rig = Rig::new();
    rig.settle();
    rig.append(8);
    assert!(rig.chore(None));
    let (late, written) = (rig.reports.take(), rig.store.memory.objects().clone());
    for _ in 0..20 {
        rig.now_ms += 60_000;
        assert!(rig.chore(None));
    }
    rig.reports.replace(late);
    rig.deliver();
    assert_eq!(*rig.store.memory.objects(), written);
    rig.assert_holds(0..16);
}

#[test]
fn random_faults_lose_no_record_and_leave_no_orphan() {
    for seed in 0..36 {
        let mut rig = Rig::new();
        rig.store.dice.set(seed);
        rig.store.one_in.set(4 + seed % 12);
        rig.settle();
        let (mut deposed, mut trimmed, mut erased_below) = (rig.elect(), 0, 0);
        for _ in 0..300 {
            rig.now_ms += rig.store.roll(700);
            match rig.store.roll(60) {
                0..5 => rig.append(1 + rig.store.roll(10) as usize),
                5 => deposed = rig.elect(),
                6 => {
                    trimmed = (trimmed + rig.store.roll(30)).min(rig.log.end_offset().0);
                    rig.trim(trimmed);
                }
                7 => {
                    erased_below = rig.log.end_offset().0;
                    rig.erase("key-2");
                }
                8 => rig.store.land_late(),
                9..12 => drop(rig.reports.take()),
                12 => rig.start_locally_at(rig.range().end),
                13..18 => drop(rig.chore(Some(&mut deposed))),
                18..32 => rig.deliver(),
                _ => drop(rig.chore(None)),
            }
            if rig.store.roll(10) == 0 {
                rig.try_read().unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            }
        }
        rig.store.one_in.set(0);
        rig.store.land_late();
        rig.now_ms += 3_600_000;
        rig.run_for(2);

        assert!(!rig.has_pending_orders(), "seed {seed}");
        let is_kept = |offset: &u64| *offset >= erased_below || key_of(*offset) != "key-2";
        let expected: Vec<_> = (trimmed..rig.log.end_offset().0).filter(is_kept).collect();
        assert_eq!(rig.try_read().unwrap(), expected, "seed {seed}");
        rig.assert_tidy();
    }
}
