//! Versions, names, and the bytes themselves.

use std::path::Path;

use bytes::Bytes;
use skidway_model::{Offset, Timestamp};

use super::rig::{END, PARTITION, Rig, read};
use crate::{CleanMarker, Disk, FRAME_OVERHEAD, Frames, RestartPoint, SimDisk, frame, layout, log_dir, versioned};

/// Makes the envelope that `bytes` begin with one of version 2.
pub fn raise_version(bytes: &mut [u8]) {
    let size = versioned::sealed_size(bytes).unwrap() as usize;
    let sealed = versioned::seal(*bytes.first_chunk().unwrap(), 2, &bytes[14..size - 4]);
    bytes[..size].copy_from_slice(&sealed);
}

pub fn raise_file(sim: &SimDisk, path: &Path, position: usize) {
    let mut bytes = sim.read_all(path).unwrap();
    raise_version(&mut bytes[position..]);
    sim.open(path).unwrap().write_at(0, &[&bytes]).unwrap();
}

/// The only frame of a log at `base`, changed by `edit` and with a valid checksum.
fn edited_frame(base: usize, edit: impl FnOnce(&mut [u8])) -> Bytes {
    let mut rig = Rig::new(0, 1 << 20);
    rig.fill(base + 1, 1, 3);
    let mut bytes = read(&rig.log, Offset(base as u64), END, 0).unwrap().into_chunks().concat();
    edit(&mut bytes);
    frame::renew_crc(&mut bytes);
    bytes.into()
}

#[test]
fn a_log_with_any_file_of_a_newer_format_is_refused_untouched() {
    let envelopes = [
        ("00000000000000000000.log", 0),
        ("00000000000000000016.log", 0),
        ("00000000000000000008.index", 0),
        ("checkpoint", 0),
        ("checkpoint", 4096),
        ("waypoint", 0),
    ];
    for (name, position) in envelopes {
        let mut rig = Rig::with_three_segments();
        raise_file(&rig.sim, &rig.dir.join(name), position);
        // Recovery would otherwise rebuild this.
        rig.sim.lose(&rig.index(0));
        let before = rig.contents();
        let error = rig.try_reopen().unwrap_err();
        assert!(error.is_newer_format() && error.to_string().contains(name), "{name}: {error}");
        assert_eq!(rig.contents(), before);
        assert!(rig.faults().contains(&error), "{name}");
    }
}

#[test]
fn a_newer_marker_frame_or_restart_point_is_refused() {
    let (sim, root) = (SimDisk::new(0), Path::new("/"));
    CleanMarker::default().write(&sim, root).unwrap();
    raise_file(&sim, Path::new("/clean-shutdown"), 0);
    assert!(CleanMarker::take(&sim, root).unwrap_err().is_newer_format());
    assert_eq!(sim.files().len(), 1);

    let mut point = RestartPoint::default().encode().to_vec();
    raise_version(&mut point);
    assert!(RestartPoint::decode(point.into()).unwrap_err().is_newer_format());
    assert!(Frames::verify(vec![edited_frame(0, |frame| frame[5] = 2)]).unwrap_err().is_newer_format());
}

#[test]
fn a_versioned_file_is_old_or_new_after_any_crash() {
    let path = Path::new("/vote");
    for after in 0.. {
        let mut finished = false;
        for seed in 0..10 {
            let sim = SimDisk::new(seed);
            assert_eq!(versioned::read(&sim, path, *b"TEST", 2), Ok(None));
            versioned::write(&sim, path, *b"TEST", 1, b"old").unwrap();
            sim.crash_after(after);
            finished = versioned::write(&sim, path, *b"TEST", 2, b"new").is_ok();
            sim.power_cut();
            let found = versioned::read(&sim, path, *b"TEST", 2).unwrap().unwrap();
            assert!(found == (2, b"new".to_vec()) || !finished && found == (1, b"old".to_vec()));
        }
        if finished {
            break;
        }
    }
}

#[test]
fn a_flipped_version_is_damage_and_a_true_one_is_newer() {
    let (sim, path) = (SimDisk::new(0), Path::new("/vote"));
    versioned::write(&sim, path, *b"TEST", 2, b"payload").unwrap();
    assert!(versioned::read(&sim, path, *b"TEST", 1).unwrap_err().is_newer_format());
    assert!(versioned::read(&sim, path, *b"ELSE", 2).unwrap_err().is_damage());
    for bit in 0..sim.files()[0].1 * 8 {
        sim.flip_bit(path, bit);
        assert!(versioned::read(&sim, path, *b"TEST", 2).unwrap_err().is_damage());
        sim.flip_bit(path, bit);
    }
}

#[test]
fn a_frame_may_follow_a_gap_only_if_it_says_so() {
    let mut rig = Rig::new(0, 1 << 20);
    assert!(rig.log.append_frames(Frames::verify(vec![edited_frame(5, |_| ())]).unwrap()).is_err());
    let compacted = edited_frame(5, |frame| {
        frame[7] = 2;
        frame[16..FRAME_OVERHEAD].copy_from_slice(&77_i64.to_be_bytes());
    });
    rig.log.append_frames(Frames::verify(vec![compacted]).unwrap()).unwrap();
    rig.flush();
    rig.power_cycle();
    let frame = read(&rig.log, Offset(2), END, 0).unwrap().iter().next().unwrap();
    assert_eq!((frame.base_offset, frame.follows_gap, frame.tombstone_horizon), (Offset(5), true, Some(Timestamp(77))));
}

#[test]
fn any_topic_name_gives_a_short_directory_name_that_tells_its_partition() {
    for name in ["a-1.b", "..x", &"n".repeat(249), "../é"] {
        let dir = log_dir(Path::new("/logs"), name, PARTITION);
        let file_name = dir.file_name().unwrap().to_str().unwrap();
        assert_eq!((dir.parent(), layout::partition_of(file_name)), (Some(Path::new("/logs")), Some(PARTITION)));
        assert!(file_name.len() < 128);
    }
}

/// Stored formats are for ever. If this fails, the change needs a new version, and the old one must stay readable.
#[test]
fn the_stored_bytes_of_version_1_stay_as_they_are() {
    let mut rig = Rig::with_three_segments();
    let producer = skidway_record::ProducerSequence { id: 9, epoch: 1, base_sequence: 0 };
    rig.append(&super::rig::batch_of(&[5], 1, Some(producer)));
    rig.log.advance_start(Offset(17));
    rig.close();
    // A plain sum, because the CRC of bytes that end in their own CRC hardly depends on them.
    let digest = |bytes: &[u8]| bytes.iter().fold(0_u32, |sum, &byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
    let found: Vec<_> = rig.contents().iter().map(|(_, bytes)| (bytes.len(), digest(bytes))).collect();
    assert_eq!(found, [(198, 178772660), (96625, 1274400214), (4182, 2546658618), (205, 165117003)]);
}
