//! Retention, the window, trims and erasures.

use skidway_model::retention::Rule;

use super::rig::{Rig, key_of};

/// Eight segments of 16 records.
fn uploaded() -> Rig {
    let mut rig = Rig::new();
    rig.append(64);
    rig.settle();
    rig.assert_holds(0..128);
    rig
}

#[test]
fn size_counts_both_tiers_once_and_removes_whole_segments() {
    let mut rig = uploaded();
    rig.set("remote.storage.enable", "false");
    rig.append(16);
    let last_five: u64 = rig.log.segments().filter(|s| s.base_offset.0 >= 80).map(|s| s.size_bytes).sum();

    rig.set("retention.bytes", &(last_five + 1).to_string());
    rig.settle();
    rig.assert_holds(64..128);
    rig.set("retention.bytes", &last_five.to_string());
    rig.settle();
    rig.assert_holds(80..128);
    assert!(rig.removals.iter().all(|gone| gone.rule == Rule::Size));
    assert_eq!(rig.removals.iter().map(|gone| gone.records).sum::<u64>(), 80);
}

#[test]
fn time_moves_the_start_while_the_store_is_down_but_not_under_the_minimum() {
    let mut rig = uploaded();
    rig.set("retention.ms", "5000");
    rig.set("retention.min.ms", "5500");
    rig.store.down.set(true);
    rig.settle();
    // The first segment's last record is 5.6 s old, and the second's 4.8 s.
    assert_eq!(rig.range(), 16..128);
    rig.now_ms += 600;
    rig.settle();
    assert_eq!(rig.range(), 16..128);
    rig.run_for(6);
    assert_eq!(rig.range(), 128..128);
    assert!(rig.has_bytes("<0>") && rig.leader.tender.trouble().is_some());

    rig.store.down.set(false);
    rig.run_for(6);
    rig.assert_holds(128..128);
    assert_eq!(rig.leader.tender.trouble(), None);
    rig.append(1);
    rig.settle();
    rig.assert_holds(128..130);
}

#[test]
fn the_ceiling_removes_the_bytes_within_the_grace_and_no_younger_record() {
    for set_before_the_upload in [true, false] {
        let mut rig = Rig::new();
        rig.set("retention.grace.ms", "400");
        rig.set("retention.max.ms", if set_before_the_upload { "7000" } else { "-1" });
        let first_time = rig.now_ms + 100;
        rig.append(64);
        rig.settle();
        rig.set("retention.max.ms", "7000");
        for _ in 0..75 {
            rig.now_ms += 100;
            rig.settle();
            for offset in (0..128).step_by(2) {
                let age = rig.now_ms - (first_time + offset * 50);
                assert!(age >= 7000 || rig.range().contains(&offset), "{offset} has gone at {age} ms");
                assert!(age != 7200 || !rig.has_bytes(&format!("<{offset}>")), "{offset} is there at {age} ms");
            }
        }
        rig.assert_holds(128..128);
        assert_eq!(rig.removals.iter().map(|gone| gone.records).sum::<u64>(), 128);
    }
}

#[test]
fn a_trim_is_confirmed_once_its_records_are_in_no_object() {
    for before in [3, 8, 32, 45, 127, 128] {
        let mut rig = uploaded();
        rig.store.down.set(true);
        rig.trim(before);
        rig.run_for(2);
        assert!(rig.has_pending_orders());
        rig.store.down.set(false);
        rig.run_for(6);
        assert!(!rig.has_pending_orders());
        rig.assert_holds(before..128);
        assert!(!rig.has_bytes(&format!("<{}>", before / 2 * 2 - 1)));
    }
}

#[test]
fn records_that_the_local_start_has_passed_are_void() {
    let mut rig = uploaded();
    rig.append(16);
    rig.start_locally_at(131);
    rig.settle();
    rig.assert_holds(131..160);
}

#[test]
fn an_erasure_reaches_stored_parts_orphans_and_later_uploads() {
    let mut rig = uploaded();
    rig.append(8);
    // This leader uploads the key, and is deposed before the controller hears of it.
    assert!(rig.chore(None));
    rig.elect();
    rig.append(8);
    rig.erase("key-1");
    rig.erase("key-3");
    rig.settle();
    rig.run_for(1);

    assert!(!rig.has_pending_orders());
    assert!(!rig.has_bytes("key-1") && !rig.has_bytes("key-3"));
    let is_kept = |offset: &u64| !["key-1", "key-3"].contains(&&*key_of(*offset));
    assert_eq!(rig.try_read().unwrap(), (0..160).filter(is_kept).collect::<Vec<_>>());
    assert_eq!(rig.erased, (0..128).filter(|offset| !is_kept(offset)).count() as u64);
    rig.assert_tidy();

    rig.append(8);
    rig.settle();
    assert!(rig.has_bytes("key-1"), "a record written after the order stays");
}
