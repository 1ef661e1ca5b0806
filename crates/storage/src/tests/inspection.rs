//! Dumping and verifying.

use std::ops::ControlFlow;
use std::path::Path;

use super::rig::{LOGS_DIR, Rig};
use crate::inspect::{self, Item, Totals};
use crate::{Disk, StorageError};

fn walk(rig: &Rig, path: &Path) -> (Vec<Item>, Totals) {
    let mut items = Vec::new();
    let visit = |item| {
        items.push(item);
        ControlFlow::Continue(())
    };
    let totals = inspect::verify(&rig.sim, path, visit).unwrap();
    (items, totals)
}

#[test]
fn a_walk_yields_every_frame_and_changes_nothing() {
    let rig = Rig::with_three_segments();
    let operations = rig.sim.operations();
    for (path, segments) in [(Path::new(LOGS_DIR), 3), (&rig.dir, 3), (&rig.segment(0), 1)] {
        let (items, totals) = walk(&rig, path);
        let frames =
            items.into_iter().filter_map(|item| if let Item::Frame { frame, .. } = item { Some(frame) } else { None });
        assert_eq!(frames.collect::<Vec<_>>(), rig.frames()[..segments as usize * 4]);
        assert_eq!((totals.segments, totals.records, totals.faults), (segments, segments * 8, 0));
    }
    assert_eq!(rig.sim.operations(), operations);
}

#[test]
fn every_fault_is_reported_with_its_file_and_position() {
    let rig = Rig::with_three_segments();
    let (items, _) = walk(&rig, &rig.segment(8));
    let positions: Vec<_> = items
        .iter()
        .filter_map(|item| if let Item::Frame { position, .. } = item { Some(*position) } else { None })
        .collect();
    for frame in [1, 3] {
        rig.sim.flip_bit(&rig.segment(8), (positions[frame] + 500) * 8);
    }
    let found: Vec<_> = rig
        .faults()
        .into_iter()
        .map(|fault| match fault {
            StorageError::Damaged { path, position, .. } => (path, position),
            other => panic!("{other}"),
        })
        .collect();
    assert_eq!(found, [(rig.segment(8), positions[1]), (rig.segment(8), positions[3])]);
    assert_eq!(walk(&rig, &rig.dir).1.frames, 10);
}

#[test]
fn an_unfinished_tail_above_the_bound_is_no_fault() {
    let rig = Rig::with_three_segments();
    let (path, size) = (rig.segment(16), rig.size_of(&rig.segment(16)));
    rig.sim.open(&path).unwrap().write_at(size, &[b"half a frame"]).unwrap();
    for walked in [&rig.dir, &path] {
        let (items, totals) = walk(&rig, walked);
        assert!(
            matches!(items.last(), Some(Item::UnfinishedTail { position, size_bytes: 12, .. }) if *position == size)
        );
        assert_eq!(totals.faults, 0);
    }
    rig.sim.shorten(&path, size - 1);
    assert_eq!(rig.faults().len(), 1);
}

#[test]
fn a_walk_stops_when_told_and_refuses_what_is_no_log() {
    let rig = Rig::with_three_segments();
    let until_a_frame =
        |item| if matches!(item, Item::Frame { .. }) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    assert_eq!(inspect::dump(&rig.sim, &rig.dir, until_a_frame).unwrap().frames, 1);
    for path in [Path::new("/"), &rig.index(0)] {
        assert!(matches!(inspect::dump(&rig.sim, path, until_a_frame), Err(StorageError::NotALog { .. })));
    }
    assert!(inspect::dump(&rig.sim, Path::new("/nowhere"), until_a_frame).unwrap_err().is_not_found());
}

#[test]
fn a_flipped_bit_in_any_file_of_a_closed_log_is_a_fault_of_that_file() {
    let rig = Rig::with_three_segments();
    for (path, size) in rig.sim.files() {
        for bit in [0, 50 * 8, size * 8 - 1] {
            rig.sim.flip_bit(&path, bit);
            let faults = rig.faults();
            assert!(
                matches!(&faults[..], [StorageError::Damaged { path: at, .. }] if *at == path),
                "{path:?} {faults:?}"
            );
            rig.sim.flip_bit(&path, bit);
        }
    }
}
