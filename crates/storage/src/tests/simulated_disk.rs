//! The disk model has to be as harsh as it claims, or the other tests prove nothing.

use std::collections::BTreeSet;
use std::path::Path;

use crate::{Disk, SimDisk};

fn after_power_cut(seed: u64, sync_file: bool, sync_dir: bool) -> Option<Vec<u8>> {
    let (sim, path) = (SimDisk::new(seed), Path::new("/file"));
    let file = sim.create(path).unwrap();
    file.write_at(0, &[&[1; 1000], &[2; 1000]]).unwrap();
    if sync_file {
        file.sync().unwrap();
    }
    if sync_dir {
        sim.sync_dir(Path::new("/")).unwrap();
    }
    sim.crash();
    assert_eq!(sim.read_all(path).unwrap().len(), 2000);
    assert!(file.sync().is_err(), "a dead process's files are dead");
    sim.power_cut();
    sim.read_all(path).ok()
}

#[test]
fn a_power_cut_keeps_drops_or_tears_exactly_what_is_unsynced() {
    let whole = Some([[1; 1000], [2; 1000]].concat());
    let fates = |file, dir| (0..200).map(|seed| after_power_cut(seed, file, dir)).collect::<BTreeSet<_>>();
    assert_eq!(fates(true, true), [whole.clone()].into());
    assert_eq!(fates(true, false), [whole.clone(), None].into());
    let unsynced = fates(false, true);
    assert!(unsynced.contains(&whole) && unsynced.contains(&Some(Vec::new())) && !unsynced.contains(&None));
    assert!(unsynced.iter().flatten().any(|bytes| bytes.contains(&0) && bytes.contains(&2)), "no write had a hole");
    assert_eq!(unsynced, fates(false, true));
}

#[test]
fn a_failed_sync_loses_its_writes_although_a_retry_succeeds() {
    for keeps_cache in [false, true] {
        let (sim, path) = (SimDisk::new(0), Path::new("/file"));
        let file = sim.create(path).unwrap();
        sim.sync_dir(Path::new("/")).unwrap();
        sim.keep_cache_after_failed_sync(keeps_cache);
        file.write_at(0, &[b"lost"]).unwrap();
        sim.fail_after(0);
        assert!(file.sync().is_err() && file.sync().is_ok());
        assert_eq!(sim.read_all(path).unwrap() == b"lost", keeps_cache);
        sim.power_cut();
        assert_eq!(sim.read_all(path).unwrap(), b"");
    }
}

#[test]
fn writes_fail_on_request_or_for_lack_of_space_and_a_wipe_leaves_nothing() {
    let (sim, path) = (SimDisk::new(0), Path::new("/file"));
    let file = sim.create(path).unwrap();
    sim.set_capacity(Some(6));
    assert!(file.write_at(0, &[b"too much"]).unwrap_err().is_full());
    assert_eq!(sim.space(path).unwrap().available_bytes, 0);
    file.write_at(0, &[b"fits"]).unwrap();
    sim.fail_writes(true);
    assert!(file.write_at(0, &[b"fits"]).is_err());
    sim.wipe();
    assert_eq!(sim.files(), []);
}
