//! Erasure, checked by searching the files.

use skidway_model::metadata::{Erasure, KeyDigest};
use skidway_model::{LeaderEpoch, Offset, OrderId};

use super::keyed::{AMPLE, TINY};
use super::rig::{END, Rig, read};
use crate::{ChoreKind, Frames, Next};

#[test]
fn erased_records_are_in_no_file_and_only_segments_that_held_them_are_rewritten() {
    let mut rig = Rig::new(0, 1 << 20);
    rig.put_segments(&["alice=secret bob=1", "bob=2", "carol=secret"]);
    rig.put("alice=secret alice");
    rig.commit();
    let orders = [rig.order_erasure(b"alice"), rig.order_erasure(b"carol"), rig.order_erasure(b"nobody")];
    rig.flush();
    assert_eq!(orders.map(|order| rig.log.erased(order)), [None; 3]);
    assert_eq!(rig.run(ChoreKind::Erase, TINY, 1).removed_records, 4);
    assert_eq!((orders.map(|order| rig.log.erased(order)), rig.need()), ([Some(3), Some(1), Some(0)], None));
    assert_eq!((rig.text().as_str(), rig.generations()), ("1:bob=1 2:bob=2", vec![1, 0, 1, 1, 0]));
    rig.sim.power_cut();
    assert!(!["alice", "carol", "secret"].iter().any(|text| rig.any_file_holds(text)));
    assert_eq!((rig.reopen().damage, rig.log.end_offset(), rig.log.erased(orders[0])), (None, Offset(6), None));
}

#[test]
fn an_erasure_ends_at_its_offset_and_at_its_epoch_and_waits_for_the_watermark() {
    for has_offset in [true, false] {
        let mut rig = Rig::new(0, 1 << 20);
        rig.put("k=0");
        rig.commit();
        rig.put("k=1");
        rig.epoch.0 += 1;
        rig.put("k=2");
        let (order, key) = (OrderId(1), KeyDigest::new([0; 16], b"k"));
        let erasure = Erasure { number: 1, key, below: has_offset.then_some(Offset(1)), leader_epoch: LeaderEpoch(1) };
        rig.erasures.push((order, erasure));
        rig.tick();
        rig.flush();
        assert_eq!((rig.need(), rig.log.erased(order)), (None, None));
        rig.commit();
        rig.run(ChoreKind::Erase, AMPLE, 1);
        assert_eq!(rig.text(), if has_offset { "1:k=1 2:k=2" } else { "2:k=2" });
    }
}

#[test]
fn an_erasure_reaches_below_the_start_offset_and_waits_for_segments_that_are_on_their_way_out() {
    let mut rig = Rig::new(0, 1 << 20);
    rig.put_segments(&["alice=0", "alice=1 bob=2"]);
    rig.log.advance_start(Offset(2));
    let order = rig.order_erasure(b"alice");
    rig.run(ChoreKind::Erase, AMPLE, 1);
    assert!(rig.log.erased(order).is_some() && rig.text() == "2:bob=2" && !rig.any_file_holds("alice"));

    rig.log.advance_start(END);
    let order = rig.order_erasure(b"bob");
    let mut chore = rig.begin(AMPLE).unwrap();
    assert_eq!((rig.step_on(&mut chore, 1), rig.log.erased(order)), (Next::Wait, None));
    assert!(matches!(rig.drive(chore, 1), Next::Finished(_)) && !rig.any_file_holds("bob"));
}

#[test]
fn an_erasure_that_covers_nothing_is_done_at_once() {
    let mut rig = Rig::new(0, 1 << 20);
    rig.put("k=uncommitted");
    let order = rig.order_erasure(b"k");
    assert_eq!((rig.log.erased(order), rig.need(), rig.bases()), (Some(0), None, vec![0]));
}

#[test]
fn an_erasure_stops_a_compaction_and_is_not_done_while_its_scratch_files_hold_the_key() {
    let mut rig = Rig::compacted(0, 1 << 20);
    rig.put_segments(&["alice=0 b=1 c=2 d=3 e=4 f=5", "b=6"]);
    let mut compaction = rig.begin(TINY).unwrap();
    while rig.scratch_bytes().is_none() {
        compaction.step(1);
    }
    rig.log.advance_start(END);
    rig.flush();
    let order = rig.order_erasure(b"alice");
    assert_eq!((rig.next(&mut compaction), rig.log.erased(order)), (Next::Void, None));
    rig.sim.fail_after(0);
    compaction.discard();
    assert!(rig.any_file_holds("alice"));
    rig.run(ChoreKind::Erase, AMPLE, 1);
    assert!(rig.log.erased(order) == Some(0) && !rig.any_file_holds("alice"));
}

#[test]
fn frames_that_a_lagging_follower_fetches_later_lose_the_key_and_nothing_else() {
    let (mut leader, mut follower) = (Rig::new(0, 1 << 20), Rig::new(1, 1 << 20));
    leader.put("alice=0 bob=1");
    leader.put("alice=2");
    leader.commit();
    let order = leader.order_erasure(b"alice");
    leader.put("alice=3");
    follower.erasures.clone_from(&leader.erasures);
    follower.tick();

    let (frames, removed) = read(&leader.log, Offset(0), END, usize::MAX).unwrap().without(&leader.erasures).unwrap();
    follower.log.append_frames(Frames::verify(frames.into_chunks()).unwrap()).unwrap();
    follower.tick();
    assert_eq!((removed, follower.text().as_str(), follower.log.erased(order)), (2, "1:bob=1 3:alice=3", Some(0)));
    let outline = |rig: &Rig| Vec::from_iter(rig.frames().iter().map(|frame| (frame.end_offset, frame.append_time)));
    assert_eq!((outline(&follower), follower.bases()), (outline(&leader), leader.bases()));
}
