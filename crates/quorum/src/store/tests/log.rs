//! The log on a disk that loses power, rots and fails.

use openraft::RaftLogReader;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use skidway_model::ErrorCode;
use skidway_storage::SimDisk;

use super::*;
use crate::failure::Failure;
use crate::tallies::Counts;
use crate::types::Vote;
use crate::wire::Wire;

const DIR: &str = "/";

fn start(disk: &SimDisk, state: LogState, failure: &Failure) -> Log {
    Log::start(Arc::new(disk.clone()), DIR.into(), state, failure.clone()).unwrap()
}

fn read(disk: &SimDisk) -> Result<LogState> {
    Ok(LogState::replay(LogFile::read(disk, Path::new(DIR))?.unwrap()).unwrap())
}

/// A log with a vote and three entries, and the size of its file.
async fn written() -> (SimDisk, u64) {
    let disk = SimDisk::new(0);
    let mut log = start(&disk, LogState::new(1.into()), &Failure::default());
    log.save_vote(&Vote::new(1, 2.into())).await.unwrap();
    log.blocking_append((0..3).map(entry)).await.unwrap();
    log.close().await;
    let size = disk.files()[0].1;
    (disk, size)
}

#[tokio::test]
async fn r15_a_power_cut_keeps_what_was_acknowledged_and_is_never_taken_for_damage() {
    let mut torn_tails = 0;
    for seed in 0..400 {
        let disk = SimDisk::new(seed);
        let mut log = start(&disk, LogState::new(1.into()), &Failure::default());
        disk.crash_after(seed % 80);
        let (mut vote, mut last) = (None, None);
        for index in 0.. {
            let next = Vote::new(index + 1, 2.into());
            let Ok(()) = log.save_vote(&next).await else { break };
            vote = Some(next);
            let Ok(()) = log.blocking_append([entry(index)]).await else { break };
            last = Some(entry(index).log_id);
            if index % 3 == 2 && log.purge(entry(index - 1).log_id).await.is_err() {
                break;
            }
        }
        log.close().await;
        let told = Counts::required(log.tallies().to_wire()).unwrap();
        disk.power_cut();

        let state = read(&disk).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert!(state.vote >= vote && state.last() >= last, "seed {seed}");
        assert!(state.tallies[&state.owner] >= told[&state.owner], "seed {seed}: it looks like an old copy");
        assert!(state.entries.iter().all(|(&index, stored)| *stored == entry(index)), "seed {seed}");
        let path = Path::new(DIR).join(log_file::NAME);
        let size = disk.read_all(&path).unwrap().len();
        let events = LogFile::read(&disk, Path::new(DIR)).unwrap().unwrap();
        LogFile::create(&disk, Path::new(DIR), events).unwrap();
        torn_tails += usize::from(disk.read_all(&path).unwrap().len() < size);
    }
    assert!(torn_tails > 0);
}

#[tokio::test]
async fn r15_a_flipped_bit_in_any_acknowledged_record_is_damage() {
    let (disk, size) = written().await;
    let path = Path::new(DIR).join(log_file::NAME);
    for byte in (0..10).chain(log_file::FIRST_RECORD as u64..size) {
        assert!(disk.flip_bit(&path, byte * 8 + byte % 8));
        assert!(read(&disk).is_err_and(|error| error.is_damage()), "byte {byte}");
        disk.flip_bit(&path, byte * 8 + byte % 8);
    }
    assert_eq!(read(&disk).unwrap().entries.len(), 3);
}

#[tokio::test]
async fn r15_a_shortened_log_is_damage() {
    let (disk, size) = written().await;
    for shorter in (0..size).rev().filter(|&size| size > log_file::FIRST_RECORD as u64 || size % 1024 == 0) {
        assert!(disk.shorten(&Path::new(DIR).join(log_file::NAME), shorter));
        assert!(read(&disk).is_err_and(|error| error.is_damage()), "{shorter} bytes");
    }
}

#[tokio::test]
async fn a_truncation_survives_a_restart() {
    let (disk, _) = written().await;
    let mut log = start(&disk, read(&disk).unwrap(), &Failure::default());
    log.truncate_after(Some(entry(0).log_id)).await.unwrap();
    disk.power_cut();
    let mut log = start(&disk, read(&disk).unwrap(), &Failure::default());
    assert_eq!(log.try_get_log_entries(..).await.unwrap(), [entry(0)]);
}

#[tokio::test]
async fn r16_a_failed_sync_is_fatal() {
    let (disk, failure) = (SimDisk::new(0), Failure::default());
    let mut log = start(&disk, LogState::new(1.into()), &failure);
    disk.fail_syncs(true);
    assert!(log.blocking_append([entry(0)]).await.is_err());
    disk.fail_syncs(false);
    assert!(log.save_vote(&Vote::new(1, 2.into())).await.is_err());
    let error = failure.wait().await;
    assert_eq!(error.code, ErrorCode::StorageFailed);
    assert!(error.message.contains(log_file::NAME), "{error}");
}
