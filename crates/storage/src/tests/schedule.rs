//! When compaction is due, what it has to leave alone, and when tombstones go.

use skidway_model::settings::Minimum;
use skidway_model::{Offset, Timestamp};

use super::keyed::{AMPLE, TOMBSTONE_MILLIS, millis};
use super::rig::{END, Rig};
use crate::Next;

/// Lets time pass, with a replica's timer and its cleaner, until the log reads as `wanted`. Returns when that was.
fn wait_for(rig: &mut Rig, wanted: &str) -> Timestamp {
    for _ in 0..20_000 {
        rig.tick();
        rig.flush();
        if rig.need().is_some() {
            assert_eq!(rig.state().due, Some(rig.now));
            rig.compact();
            if rig.text() == wanted {
                return rig.now;
            }
        }
        rig.now.0 += 1;
    }
    panic!("the log stays at {:?}", rig.text());
}

/// A log whose tombstone has just had its first cleaning.
fn with_tombstone() -> Rig {
    let mut rig = Rig::compacted(0, 1 << 20);
    rig.put_segments(&["gone=secret empty=v", "gone empty="]);
    rig.now.0 += 5_000;
    rig.compact();
    assert_eq!(rig.text(), "2:gone 3:empty=");
    rig.policy().dirty_ratio = 1.0;
    rig
}

#[test]
fn a_log_is_due_when_its_dirty_share_exceeds_the_ratio() {
    let mut rig = Rig::compacted(0, 1 << 20);
    rig.policy().dirty_ratio = 0.5;
    rig.put_segments(&["a=1", "b=1"]);
    assert_eq!(rig.need().map(|need| (need.dirty_ratio, need.overdue)), Some((1.0, false)));
    rig.compact();
    rig.put_segments(&["c=1", "d=1"]);
    assert_eq!((rig.need(), rig.state().dirty_ratio, rig.state().due), (None, 0.5, None));
    rig.put("e=1");
    let state = rig.state();
    assert_eq!(
        (rig.need(), state.dirty_bytes, 2 * state.uncleanable_bytes),
        (None, state.clean_bytes, state.clean_bytes)
    );
    rig.seal();
    assert_eq!(rig.need().unwrap().dirty_ratio, 0.6);
    rig.settings.compaction = None;
    assert_eq!((rig.need(), rig.state().uncleanable_bytes), (None, rig.log.size_bytes()));
}

#[test]
fn r14_nothing_uncommitted_is_compacted_or_supersedes_anything() {
    let mut rig = Rig::compacted(0, 1);
    for batch in ["a=0", "a=1", "a=2 a=3", "a=4"] {
        rig.put(batch);
    }
    rig.log.set_high_watermark(Offset(3));
    assert_eq!(rig.need(), None, "nothing is synced");
    rig.flush();
    rig.compact();
    assert_eq!((rig.text().as_str(), rig.log.cleaned_offset()), ("1:a=1 2:a=2 3:a=3 4:a=4", Offset(2)));
}

#[test]
fn nothing_younger_than_the_minimum_lag_or_the_minimum_retention_is_compacted() {
    for (min_lag, minimum) in [(500, Minimum::Off), (0, Minimum::For(millis(500))), (100, Minimum::For(millis(500)))] {
        let mut rig = Rig::compacted(0, 1 << 20);
        (rig.policy().min_lag, rig.settings.minimum) = (millis(min_lag), minimum);
        rig.put_segments(&["a=0 a=1"]);
        rig.now.0 += 100;
        rig.put_segments(&["a=2 a=3"]);
        assert_eq!(rig.state().due, Some(Timestamp(1_500)));
        assert_eq!(wait_for(&mut rig, "1:a=1 2:a=2 3:a=3"), Timestamp(1_500));
        assert_eq!(wait_for(&mut rig, "3:a=3"), Timestamp(1_600));
    }
}

#[test]
fn the_maximum_lag_is_a_deadline_that_holds_on_an_idle_topic_however_close_the_minimum_is() {
    for min_lag in [0, 1_000, 1_960] {
        let mut rig = Rig::compacted(0, 1 << 20);
        let policy = rig.policy();
        (policy.dirty_ratio, policy.min_lag, policy.max_lag) = (1.0, millis(min_lag), Some(millis(2_000)));
        rig.put("a=0 a=1");
        rig.commit();
        let due = rig.state().due;
        let compacted = wait_for(&mut rig, "1:a=1");
        assert_eq!((Some(compacted), compacted.0), (due, 1_000 + (min_lag as i64 + 2_000) / 2));
        assert_eq!(rig.state().due, None);
    }
}

#[test]
fn a_trickle_of_writes_does_not_put_the_deadline_off() {
    let mut rig = Rig::compacted(0, 1 << 20);
    let policy = rig.policy();
    (policy.dirty_ratio, policy.min_lag, policy.max_lag) = (1.0, millis(900), Some(millis(1_000)));
    rig.put("a=0 a=1");
    while rig.need().is_none() {
        rig.now.0 += 10;
        rig.put("b=v");
        rig.commit();
        rig.flush();
    }
    assert!(rig.need().unwrap().overdue && rig.now <= Timestamp(1_950));
    rig.compact();
    assert!(rig.text().starts_with("1:a=1 "));
}

#[test]
fn a_hold_or_a_minimum_that_is_set_meanwhile_voids_a_compaction_before_its_swap() {
    for minimum in [Minimum::Forever, Minimum::For(millis(1))] {
        let mut rig = Rig::compacted(0, 1 << 20);
        rig.put_segments(&["a=0 a=1"]);
        let mut chore = rig.begin(AMPLE).unwrap();
        chore.step(usize::MAX);
        assert!(rig.scratch_bytes().is_some());
        rig.settings.minimum = minimum;
        assert_eq!(rig.drive(chore, 1), Next::Void);
        assert_eq!((rig.text().as_str(), rig.need(), rig.scratch_bytes()), ("0:a=0 1:a=1", None, None));
        assert_eq!(rig.state().due.is_none(), minimum == Minimum::Forever);
    }
}

#[test]
fn a_tombstone_stays_for_its_time_after_the_first_cleaning_and_then_schedules_its_own_removal() {
    let mut rig = with_tombstone();
    let horizon = Timestamp(rig.now.0 + TOMBSTONE_MILLIS);
    rig.power_cycle();
    assert_eq!((rig.state().tombstone_horizon, rig.state().due), (Some(horizon), Some(horizon)));
    assert_eq!(wait_for(&mut rig, "3:empty="), horizon);
    assert!(!rig.any_file_holds("gone") && !rig.any_file_holds("secret"));
    assert_eq!((rig.state().tombstone_horizon, rig.state().due, rig.log.end_offset()), (None, None, Offset(4)));
}

#[test]
fn a_later_cleaning_does_not_move_a_horizon() {
    let mut rig = with_tombstone();
    let horizon = rig.state().tombstone_horizon;
    rig.now.0 += TOMBSTONE_MILLIS - 1;
    rig.policy().dirty_ratio = 0.0;
    rig.put_segments(&["empty=v"]);
    rig.compact();
    assert_eq!((rig.text().as_str(), rig.state().tombstone_horizon), ("2:gone 4:empty=v", horizon));
}

#[test]
fn a_tombstone_stays_until_every_replica_has_compacted_past_it_and_causes_no_passes_meanwhile() {
    let mut rig = with_tombstone();
    rig.now.0 += TOMBSTONE_MILLIS;
    rig.cleaned_everywhere = Offset(2);
    assert_eq!((rig.need(), rig.state().tombstones_wait), (None, true));
    rig.policy().dirty_ratio = 0.0;
    rig.put_segments(&["empty=v"]);
    rig.compact();
    assert_eq!((rig.text().as_str(), rig.need()), ("2:gone 4:empty=v", None));

    // A replica that is assigned during the pass has compacted nothing.
    rig.cleaned_everywhere = Offset(4);
    assert!(rig.need().unwrap().overdue && !rig.state().tombstones_wait);
    let mut chore = rig.begin(AMPLE).unwrap();
    chore.step(usize::MAX);
    rig.cleaned_everywhere = Offset(0);
    assert_eq!(rig.drive(chore, 1), Next::Void);
    rig.cleaned_everywhere = END;
    rig.compact();
    assert_eq!(rig.text(), "4:empty=v");
}

#[test]
fn a_follower_removes_the_deleted_value_before_a_tombstone_that_came_already_expired() {
    let (mut leader, mut follower) = (Rig::compacted(0, 1 << 20), Rig::compacted(1, 1 << 20));
    leader.put_segments(&["gone=v"]);
    follower.follow(&leader.log);
    leader.put_segments(&["gone"]);
    leader.compact();
    follower.follow(&leader.log);
    follower.seal();
    follower.policy().dirty_ratio = 1.0;
    follower.now.0 += TOMBSTONE_MILLIS;
    for left in ["1:gone", ""] {
        follower.compact();
        assert_eq!(follower.text(), left);
    }
    assert_eq!((follower.need(), follower.log.oldest_append_time()), (None, None));
}
