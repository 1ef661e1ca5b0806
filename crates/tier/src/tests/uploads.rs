//! What gets into the store, and how it reads back.

use futures::executor::block_on;
use skidway_model::{Offset, Timestamp};

use super::rig::{LIMITS, Rig};
use crate::{find_time, purge, read, spans};

#[test]
fn closed_segments_read_back_from_any_offset_and_time() {
    let mut rig = Rig::new();
    for _ in 0..3 {
        rig.append(32);
        rig.settle();
    }
    rig.assert_holds(0..192);
    assert!(rig.store.memory.objects().values().all(|bytes| bytes.len() <= LIMITS.part_bytes));

    let (folder, log) = (rig.folder(), rig.remote());
    let local = rig.log.segments().filter(|segment| !segment.is_empty());
    let stored = block_on(spans(&folder, log)).unwrap();
    assert!(local.map(|s| (s.base_offset, s.size_bytes)).eq(stored.iter().map(|s| (s.base_offset, s.size_bytes))));

    for offset in 0..192 {
        let frames: Vec<_> = block_on(read(&folder, log, Offset(offset), 1)).unwrap().iter().collect();
        assert_eq!(frames.iter().map(|frame| frame.base_offset.0).collect::<Vec<_>>(), [offset / 2 * 2]);
        let time = frames[0].append_time;
        let find =
            |target, from| block_on(find_time(&folder, log, target, Offset(from))).unwrap().map(|at| at.offset.0);
        assert_eq!(find(Timestamp(time.0 - 99), 0), Some(offset / 2 * 2));
        assert_eq!(find(time, offset), Some(offset));
        assert_eq!(find(Timestamp(time.0 + 1), 0), Some(offset / 2 * 2 + 2).filter(|next| *next < 192));
    }
    assert!(block_on(read(&folder, log, Offset(192), 1)).unwrap().is_empty());
}

#[test]
fn an_upload_rewrites_only_the_last_page() {
    let mut rig = Rig::new();
    rig.append(200);
    rig.settle();
    let before = rig.store.memory.objects().clone();
    rig.append(1);
    rig.settle();
    let new = rig.store.memory.objects().keys().filter(|key| !before.contains_key(*key)).count();
    assert_eq!(new, 3, "a part, a page and a manifest");
    assert!(before.keys().filter(|key| key.ends_with(".page")).count() > 10);
}

#[test]
fn nothing_is_written_before_the_controller_knows_of_the_store() {
    let mut rig = Rig::new();
    rig.append(8);
    for _ in 0..10 {
        rig.now_ms += 1000;
        assert!(rig.chore(None));
    }
    assert!(rig.store.memory.objects().is_empty());
    rig.settle();
    rig.assert_holds(0..16);
}

#[test]
fn turning_tiering_off_keeps_the_records_and_a_drop_begins_afresh() {
    let mut rig = Rig::new();
    rig.append(32);
    rig.settle();
    rig.start_locally_at(32);
    rig.set("remote.storage.enable", "false");
    rig.append(8);
    rig.run_for(1);
    rig.assert_holds(0..64);

    rig.set("remote.log.delete.on.disable", "true");
    rig.set("retention.min.ms", "forever");
    rig.run_for(1);
    rig.assert_holds(0..64);
    rig.set("retention.min.ms", "0");
    rig.settle();
    rig.assert_holds(0..0);
    assert_eq!(rig.removals.iter().map(|gone| (gone.from.0, gone.to.0)).collect::<Vec<_>>(), [(0, 32)]);

    rig.set("remote.storage.enable", "true");
    rig.settle();
    rig.assert_holds(32..80);

    block_on(purge(&rig.store, super::rig::PARTITION)).unwrap();
    assert!(rig.store.memory.objects().is_empty());
}

#[test]
fn an_upload_that_compaction_overtakes_is_given_up() {
    let mut rig = Rig::new();
    rig.settle();
    rig.append(8);
    assert!(rig.chore(None));
    assert!(rig.has_bytes("<0>"));
    rig.set("remote.storage.enable", "false");
    rig.set("cleanup.policy", "compact");
    rig.run_for(2);
    rig.assert_holds(0..0);
}
