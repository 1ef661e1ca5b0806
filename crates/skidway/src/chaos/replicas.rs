//! Reading the brokers' own files, to compare their records and not their word.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;
use std::path::Path;

use skidway_storage::inspect::{self, Item};
use skidway_storage::{Frame, OsDisk};

use super::history::{PartitionHistory, Piece, Replica};

/// How closely a difference is located.
const PIECE_OFFSETS: u64 = 1024;

/// Verifies and digests the log in `dir`. A log that has never stored anything has no directory.
pub fn scan(broker: u32, dir: &Path) -> Replica {
    let mut replica = Replica { broker, ..Default::default() };
    if dir.try_exists().is_ok_and(|exists| !exists) {
        return replica;
    }
    let walk = inspect::verify(&OsDisk, dir, |item| {
        match item {
            Item::Frame { frame, .. } => add(&mut replica.pieces, &frame),
            Item::Fault(error) => drop(replica.damage.get_or_insert(error.to_string())),
            _ => {}
        }
        ControlFlow::Continue(())
    });
    match walk {
        Ok(totals) => replica.size_bytes = totals.frame_bytes,
        Err(error) => replica.damage = Some(error.to_string()),
    }
    replica
}

fn add(pieces: &mut Vec<Piece>, frame: &Frame) {
    let (start, end) = (frame.base_offset.0, frame.end_offset.0);
    let continues = |piece: &mut Piece| !frame.starts_segment && start < piece.offsets.start + PIECE_OFFSETS;
    let piece = pieces.pop_if(continues).unwrap_or(Piece { offsets: start..start, digest: 0 });
    // The batch carries its offset and its leader epoch.
    let mut hasher = DefaultHasher::new();
    (piece.digest, frame.append_time, &frame.batch).hash(&mut hasher);
    pieces.push(Piece { offsets: piece.offsets.start..end, digest: hasher.finish() });
}

/// Adds the replicas to a history, with what they show of retention.
///
/// Retention leaves at least `retention_bytes`, so a log that is much smaller has no excuse for a late start. (It can
/// be somewhat smaller, if an uncommitted tail was cut afterwards.)
pub fn record(history: &mut PartitionHistory, replicas: Vec<Replica>, retention_bytes: u64) {
    let full = replicas.iter().filter(|replica| replica.size_bytes >= retention_bytes / 2);
    history.retained_from = full.map(Replica::start_offset).max().unwrap_or(0);
    history.replicas = replicas;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_full_log_shows_what_retention_removed() {
        let replica = |start, size_bytes| Replica {
            pieces: vec![Piece { offsets: start..100, digest: 0 }],
            size_bytes,
            ..Default::default()
        };
        let mut history = PartitionHistory::default();
        record(&mut history, vec![replica(10, 1100), replica(20, 1000), replica(90, 120)], 1000);
        assert_eq!(history.retained_from, 20);
    }

    #[test]
    fn a_missing_log_is_empty_and_a_directory_that_is_no_log_is_damage() {
        let dir = tempfile::tempdir().unwrap();
        let missing = scan(1, &dir.path().join("unwritten"));
        assert_eq!((missing.pieces, missing.damage), (Vec::new(), None));
        assert!(scan(1, dir.path()).damage.is_some());
    }
}
