//! What a start makes of each combination of log, snapshot and sled.

use std::fs;
use std::ops::Range;

use openraft::RaftSnapshotBuilder;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt, RaftStateMachine};
use skidway_model::ClusterId;
use skidway_storage::versioned;

use super::*;

fn open(data_dir: &DataDir) -> Store {
    Store::open(data_dir, &feeds(data_dir, false)).unwrap()
}

fn refusal(data_dir: &DataDir, alone: bool) -> String {
    Store::open(data_dir, &feeds(data_dir, alone)).err().expect("the start is refused").message
}

async fn commit(store: &mut Store, indexes: Range<u64>) {
    store.log.blocking_append(indexes.clone().map(entry)).await.unwrap();
    store.machine.apply(futures::stream::iter(indexes.map(|index| Ok((entry(index), None))))).await.unwrap();
}

async fn compact(store: &mut Store) {
    let snapshot = store.machine.get_snapshot_builder().await.build_snapshot().await.unwrap();
    store.log.purge(snapshot.meta.last_log_id.unwrap()).await.unwrap();
}

async fn close(store: Store) {
    store.log.close().await;
    store.machine.outlet().close();
}

/// What the store holds before any of its log is replayed.
fn version(store: &Store) -> u64 {
    let metadata = store.machine.outlet().metadata.borrow().clone();
    assert_eq!(metadata.topics.len() as u64, metadata.version.0);
    metadata.version.0
}

/// A cleanly stopped member whose snapshot has version 3, and whose log and sled have version 5.
async fn stopped() -> (TempDir, DataDir, Member) {
    let (temporary, data_dir) = data_dir();
    let mut store = open(&data_dir);
    let member = store.member;
    data_dir.join_cluster(ClusterId::random()).unwrap();
    commit(&mut store, 0..3).await;
    compact(&mut store).await;
    commit(&mut store, 3..5).await;
    close(store).await;
    (temporary, data_dir, member)
}

fn flip_last_byte(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(path, bytes).unwrap();
}

#[tokio::test]
async fn sled_is_loaded_after_a_clean_stop_and_not_after_a_crash() {
    let (_temporary, data_dir, member) = stopped().await;
    let store = open(&data_dir);
    assert_eq!((store.member, version(&store)), (member, 5));
    drop(store);
    let store = open(&data_dir);
    assert_eq!((store.member, version(&store)), (member, 3));
}

#[tokio::test]
async fn a_damaged_or_missing_sled_is_not_used() {
    let harms: [fn(&Path); 3] = [
        |dir| flip_last_byte(&dir.join("applied/db")),
        |dir| flip_last_byte(&dir.join("applied.seal")),
        |dir| fs::remove_dir_all(dir.join("applied")).unwrap(),
    ];
    for harm in harms {
        let (_temporary, data_dir, member) = stopped().await;
        harm(&data_dir.quorum_dir());
        let store = open(&data_dir);
        assert_eq!((store.member, version(&store)), (member, 3));
    }
}

#[tokio::test]
async fn a_sled_that_is_ahead_of_the_log_is_not_used() {
    let (_temporary, data_dir, _) = stopped().await;
    let mut store = open(&data_dir);
    store.log.truncate_after(Some(entry(3).log_id)).await.unwrap();
    close(store).await;
    assert_eq!(version(&open(&data_dir)), 3);
}

#[tokio::test]
async fn a_sled_that_is_behind_the_snapshot_is_not_used() {
    let (_temporary, data_dir, _) = stopped().await;
    let mut store = open(&data_dir);
    store.machine.outlet().close();
    commit(&mut store, 5..7).await;
    store.machine.get_snapshot_builder().await.build_snapshot().await.unwrap();
    close(store).await;
    assert_eq!(version(&open(&data_dir)), 7);
}

#[tokio::test]
async fn a_damaged_snapshot_is_written_again_from_an_intact_sled() {
    let (_temporary, data_dir, member) = stopped().await;
    flip_last_byte(&data_dir.quorum_dir().join(snapshot::NAME));
    drop(open(&data_dir));
    let store = open(&data_dir);
    assert_eq!((store.member, version(&store)), (member, 5));
}

#[tokio::test]
async fn r17_a_member_that_has_lost_state_is_over_and_a_sole_one_refuses_to_start() {
    let harms: [fn(&Path); 3] = [
        |dir| flip_last_byte(&dir.join(log_file::NAME)),
        |dir| fs::remove_file(dir.join(log_file::NAME)).unwrap(),
        |dir| [snapshot::NAME, "applied.seal"].iter().for_each(|name| fs::remove_file(dir.join(name)).unwrap()),
    ];
    for harm in harms {
        let (_temporary, data_dir, member) = stopped().await;
        let dir = data_dir.quorum_dir();
        harm(&dir);
        let before = OsDisk.list(&dir).unwrap();
        assert!(refusal(&data_dir, true).contains("this is the only controller"));
        assert_eq!(OsDisk.list(&dir).unwrap(), before);

        let mut store = open(&data_dir);
        assert_ne!(store.member, member);
        assert_eq!((version(&store), store.log.get_log_state().await.unwrap().last_log_id), (0, None));
        assert!(OsDisk.list(&dir).unwrap().iter().any(|file| file.name.ends_with(".damaged")));
    }
}

#[tokio::test]
async fn r17_files_copied_from_another_directory_bring_no_vote() {
    let (_first, original, member) = stopped().await;
    let (_second, copy) = data_dir();
    for name in [log_file::NAME, snapshot::NAME] {
        fs::copy(original.quorum_dir().join(name), copy.quorum_dir().join(name)).unwrap();
    }
    assert_ne!(open(&copy).member.log, member.log);
}

#[tokio::test]
async fn a_newer_format_is_refused_and_left_alone() {
    let upgrades: [fn(&Path); 2] = [
        |dir| versioned::write(&OsDisk, &dir.join(snapshot::NAME), *b"SKRS", 2, b"").unwrap(),
        |dir| {
            let header = b"SKRL\0\x02";
            fs::write(dir.join(log_file::NAME), [&header[..], &crc32c::crc32c(header).to_be_bytes()].concat()).unwrap();
        },
    ];
    for upgrade in upgrades {
        let (_temporary, data_dir, _) = stopped().await;
        upgrade(&data_dir.quorum_dir());
        let before = OsDisk.list(&data_dir.quorum_dir()).unwrap();
        assert!(refusal(&data_dir, false).contains("has format version 2"));
        assert_eq!(OsDisk.list(&data_dir.quorum_dir()).unwrap(), before);
    }
}
