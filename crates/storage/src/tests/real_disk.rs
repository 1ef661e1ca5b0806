//! The data directory, the real file system and the scheduler's threads.

use std::fs;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use skidway_model::{ClusterId, LeaderEpoch, NodeId, Offset, PartitionId, Timestamp};

use super::formats::raise_version;
use super::rig::{PARTITION, batch_of, faults, read_until_error, settings};
use crate::{DataDir, Disk, Log, OsDisk, Scheduler, StorageError, list_logs, log_dir, remove_log};

#[test]
fn r17_a_second_process_on_one_directory_is_refused() {
    let root = tempfile::tempdir().unwrap();
    let path = root.path().join("new/data");
    let first = DataDir::open(&path, NodeId(1)).unwrap();
    // The lock belongs to the open file, so a second one in this process meets what another process would.
    assert_eq!(DataDir::open(&path, NodeId(1)).unwrap_err(), StorageError::InUse { path: path.clone() });
    let directory = first.directory();
    drop(first);
    assert_eq!(DataDir::open(&path, NodeId(1)).unwrap().directory(), directory);
}

#[test]
fn r17_a_directory_keeps_its_node_and_cluster_and_an_emptied_one_is_new() {
    let root = tempfile::tempdir().unwrap();
    let (path, ours, theirs) = (root.path(), ClusterId::from_u128(1), ClusterId::from_u128(2));
    let data = DataDir::open(path, NodeId(1)).unwrap();
    assert_eq!((data.cluster(), data.join_cluster(ours), data.join_cluster(ours)), (None, Ok(()), Ok(())));
    drop(data);
    assert!(matches!(DataDir::open(path, NodeId(2)), Err(StorageError::OtherNode { owner: NodeId(1), .. })));
    let data = DataDir::open(path, NodeId(1)).unwrap();
    assert!(matches!(data.join_cluster(theirs), Err(StorageError::OtherCluster { .. })));
    assert_eq!(data.cluster(), Some(ours));
    fs::remove_dir_all(path).unwrap();
    let emptied = DataDir::open(path, NodeId(1)).unwrap();
    assert!(emptied.directory() != data.directory() && emptied.cluster().is_none());
}

#[test]
fn a_directory_of_other_files_is_refused_and_left_alone() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("lost+found")).unwrap();
    fs::write(root.path().join(".keep"), "").unwrap();
    fs::write(root.path().join("thesis.tex"), "").unwrap();
    assert!(DataDir::open(root.path(), NodeId(1)).unwrap_err().to_string().contains("thesis.tex"));
    assert!(DataDir::open(&root.path().join("thesis.tex"), NodeId(1)).unwrap_err().to_string().contains("thesis.tex"));
    assert_eq!(OsDisk.list(root.path()).unwrap().len(), 3);
    fs::remove_file(root.path().join("thesis.tex")).unwrap();
    DataDir::open(root.path(), NodeId(1)).unwrap();
}

#[test]
fn a_newer_or_damaged_identity_is_refused() {
    let root = tempfile::tempdir().unwrap();
    drop(DataDir::open(root.path(), NodeId(1)).unwrap());
    let path = root.path().join("identity");
    let mut bytes = fs::read(&path).unwrap();
    raise_version(&mut bytes);
    fs::write(&path, &bytes).unwrap();
    assert!(DataDir::open(root.path(), NodeId(1)).unwrap_err().is_newer_format());
    fs::write(&path, &bytes[..20]).unwrap();
    assert!(DataDir::open(root.path(), NodeId(1)).unwrap_err().is_damage());
}

/// Appends a batch whenever the last is durable, and sends the log back when it has `batches` of them.
fn drive(scheduler: Scheduler, mut log: Log, batches: u64, finished: mpsc::Sender<Log>) {
    if log.durable_offset() == Offset(batches) {
        return finished.send(log).unwrap();
    }
    log.append(&batch_of(&[1], 100, None), LeaderEpoch(1), Timestamp(1), &settings(400));
    let work = log.take_work().unwrap();
    scheduler.clone().submit(
        work,
        Box::new(move |done| {
            log.finish(done).unwrap();
            drive(scheduler, log, batches, finished);
        }),
    );
}

#[test]
fn the_scheduler_stores_more_logs_than_it_has_threads() {
    let root = tempfile::tempdir().unwrap();
    let (data, disk): (_, Arc<dyn Disk>) = (DataDir::open(root.path(), NodeId(1)).unwrap(), Arc::new(OsDisk));
    let (scheduler, (finished, results)) = (Scheduler::start(), mpsc::channel());
    for index in 0..20 {
        let partition = PartitionId { index, ..PARTITION };
        let log = Log::create(&disk, log_dir(&data.logs_dir(), "orders", partition), partition);
        drive(scheduler.clone(), log, 3, finished.clone());
    }
    drop((scheduler, finished));
    assert_eq!(results.iter().count(), 20);

    assert_eq!(faults(&OsDisk, data.path()), []);
    let logs = list_logs(&OsDisk, &data.logs_dir()).unwrap();
    assert!(logs.iter().map(|(partition, _)| partition.index).eq(0..20));
    for (partition, dir) in logs {
        let (log, recovery) = Log::open(&disk, dir.clone(), partition, crate::Opening::default()).unwrap();
        let (frames, error) = read_until_error(&log);
        assert_eq!((recovery.damage, frames.len(), error), (None, 3, None));
        remove_log(&OsDisk, &dir).unwrap();
    }
    assert_eq!(OsDisk.list(&data.logs_dir()).unwrap(), []);
}

#[test]
fn a_scheduler_thread_ends_when_the_last_handle_is_dropped() {
    thread_local!(static HELD: Mutex<Option<mpsc::Sender<()>>> = const { Mutex::new(None) });
    let mut rig = super::rig::Rig::new(0, 1000);
    rig.fill(1, 1, 1);
    let (sender, receiver) = mpsc::channel();
    Scheduler::start().submit(
        rig.log.take_work().unwrap(),
        Box::new(|_| {
            sender.send(()).unwrap();
            HELD.with(|held| *held.lock() = Some(sender));
        }),
    );
    receiver.recv().unwrap();
    assert_eq!(receiver.recv_timeout(Duration::from_secs(60)), Err(mpsc::RecvTimeoutError::Disconnected));
}

#[test]
fn a_write_of_more_parts_than_one_system_call_takes_is_whole() {
    let root = tempfile::tempdir().unwrap();
    let bytes: Vec<u8> = (0..9000_u32).map(|number| number as u8).collect();
    let file = OsDisk.create(&root.path().join("file")).unwrap();
    file.write_at(5, &bytes.chunks(3).collect::<Vec<_>>()).unwrap();
    assert_eq!(file.read_up_to(5, 10_000).unwrap(), bytes);
    let space = OsDisk.space(root.path()).unwrap();
    assert!(space.available_bytes > 0 && space.available_bytes <= space.total_bytes);
}
