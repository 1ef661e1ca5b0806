//! Whatever is done to a log's files, opening it never panics, and it serves only what was written.
//!
//! A log that was closed and has lost records must say so.

use std::path::PathBuf;
use std::sync::Arc;

use arbitrary::{Arbitrary, Unstructured};
use skidway_model::settings::TopicSettings;
use skidway_model::{LeaderEpoch, Offset, PartitionId, Timestamp, TopicId};
use skidway_record::{BatchBuilder, Codec, ProducerSequence};
use skidway_storage::{Disk, Frame, Log, Opening, Read, SimDisk};

const PARTITION: PartitionId = PartitionId { topic: TopicId::from_u128(1), index: 0 };

struct Input<'a> {
    batch_sizes: Vec<u8>,
    closed: bool,
    verify: bool,
    harms: Vec<(u8, Harm<'a>)>,
}

enum Harm<'a> {
    Overwrite(u16, &'a [u8]),
    Shorten(u16),
    Remove,
}

impl<'a> Arbitrary<'a> for Input<'a> {
    fn arbitrary(data: &mut Unstructured<'a>) -> arbitrary::Result<Self> {
        let (batch_sizes, closed, verify, harms) = data.arbitrary()?;
        Ok(Self { batch_sizes, closed, verify, harms })
    }
}

impl<'a> Arbitrary<'a> for Harm<'a> {
    fn arbitrary(data: &mut Unstructured<'a>) -> arbitrary::Result<Self> {
        Ok(match data.choose_index(3)? {
            0 => Self::Overwrite(data.arbitrary()?, data.arbitrary()?),
            1 => Self::Shorten(data.arbitrary()?),
            _ => Self::Remove,
        })
    }
}

fn flush(log: &mut Log) {
    while let Some(work) = log.take_work() {
        log.finish(work.run()).expect("the disk works");
    }
}

/// Everything up to the end, or up to the first damage.
fn read(log: &Log) -> Vec<Frame> {
    let mut frames: Vec<Frame> = Vec::new();
    loop {
        let from = frames.last().map_or(log.start_offset(), |frame| frame.end_offset);
        let more = match log.read(from, log.end_offset(), 1) {
            Read::Ready(frames) => frames,
            Read::Disk(plan) => plan.run().unwrap_or_default(),
        };
        if more.is_empty() {
            return frames;
        }
        frames.extend(more.iter());
    }
}

/// Returns whether the log opened without damage.
pub fn recovery(data: &[u8]) -> bool {
    let Ok(input) = Unstructured::new(data).arbitrary::<Input<'_>>() else { return false };
    let sim = SimDisk::new(0);
    let (disk, dir): (Arc<dyn Disk>, _) = (Arc::new(sim.clone()), PathBuf::from("/logs/fuzz"));
    let settings = TopicSettings { segment_bytes: 1000, ..TopicSettings::default() };
    let mut log = Log::create(&disk, dir.clone(), PARTITION);
    for (number, size) in (0..24).zip(input.batch_sizes) {
        let mut batch = BatchBuilder::new(Codec::None);
        batch.push(number.into(), None, Some(&vec![size; size.into()]), &[]);
        let batch = batch.finish(Some(ProducerSequence { id: 1, epoch: 0, base_sequence: number }));
        log.append(&batch, LeaderEpoch(number.unsigned_abs() / 5), Timestamp(number.into()), &settings);
    }
    let (written, end) = (read(&log), log.end_offset());
    if input.closed {
        log.close();
    }
    flush(&mut log);

    for (pick, harm) in input.harms {
        let files = sim.files();
        let Some((path, size)) = files.get(usize::from(pick) % files.len().max(1)) else { break };
        match harm {
            Harm::Overwrite(at, bytes) => {
                disk.open(path).unwrap().write_at(u64::from(at) % (size + 1), &[bytes]).unwrap()
            }
            Harm::Shorten(to) => drop(sim.shorten(path, u64::from(to) % (size + 1))),
            Harm::Remove => drop(sim.lose(path)),
        }
    }

    let how = Opening { verify: input.verify, keep_damage: false };
    let (mut log, recovery) = Log::open(&disk, dir.clone(), PARTITION, how).expect("damage is no error");
    let served = read(&log);
    assert!(served.iter().all(|frame| written.contains(frame)));
    assert!(!input.verify || served.last().map_or(log.start_offset(), |frame| frame.end_offset) == log.end_offset());
    assert!(!input.closed || recovery.damage.is_some() || (log.start_offset(), log.end_offset()) == (Offset(0), end));

    log.close();
    flush(&mut log);
    let (again, repaired) = Log::open(&disk, dir, PARTITION, how).expect("a repaired log opens");
    assert_eq!((again.end(), repaired.damage), (log.end(), None));
    recovery.damage.is_none()
}
