//! Measures compaction on a real disk: writes each of KEYS keys COPIES times, compacts, and checks what is left.
//!
//!     cargo run --release -p skidway-storage --example compact -- KEYS COPIES DIRECTORY

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use skidway_model::settings::{Compaction, TopicSettings};
use skidway_model::{LeaderEpoch, Offset, PartitionId, Timestamp, TopicId};
use skidway_record::{BatchBuilder, Codec};
use skidway_storage::{Demands, Disk, Log, Next, OsDisk, Read, log_dir, remove_log};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const USAGE: &str = "usage: compact KEYS COPIES DIRECTORY, where KEYS and COPIES are whole numbers from 1";
const MEMORY_BYTES: usize = 64 << 20;
const STEP_BYTES: usize = 1 << 20;
const RECORDS_PER_BATCH: u64 = 1000;
const NOW: Timestamp = Timestamp(1);

#[derive(Clone, Copy)]
struct Load {
    keys: u64,
    copies: u64,
}

impl Load {
    /// Each round writes every key once, from another starting point, and no key resembles its neighbours.
    fn key_at(self, offset: u64) -> [u8; 8] {
        let number = (offset + offset / self.keys * 7919) % self.keys;
        number.wrapping_mul(0x9E37_79B9_7F4A_7C15).to_be_bytes()
    }

    fn records(self) -> u64 {
        self.keys * self.copies
    }
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [keys, copies, directory] = &arguments[..] else { return Err(USAGE.into()) };
    let count = |text: &str| text.parse::<u32>().ok().filter(|&count| count > 0).map(u64::from).ok_or(USAGE);
    let load = Load { keys: count(keys)?, copies: count(copies)? };

    let partition = PartitionId { topic: TopicId::random(), index: 0 };
    let dir = log_dir(&PathBuf::from(directory), "compact", partition);
    let disk: Arc<dyn Disk> = Arc::new(OsDisk);
    let measured = measure(Log::create(&disk, dir.clone(), partition), load);
    remove_log(&*disk, &dir)?;
    measured
}

fn measure(mut log: Log, load: Load) -> Result<()> {
    let policy =
        Compaction { tombstone_retention: Duration::MAX, dirty_ratio: 0.5, min_lag: Duration::ZERO, max_lag: None };
    let settings = TopicSettings { compaction: Some(policy), retention: None, ..TopicSettings::default() };
    write(&mut log, load, &settings)?;
    println!("wrote {} records over {} keys: {} MB", load.records(), load.keys, log.size_bytes() / 1_000_000);

    let began = Instant::now();
    let moved_bytes = compact(&mut log, &settings)?;
    println!("compacted in {:.1} s, with {} MB of I/O", began.elapsed().as_secs_f64(), moved_bytes / 1_000_000);
    println!("{} records are left: {} MB", check(&log, load)?, log.size_bytes() / 1_000_000);

    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak_kib =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<u64>().ok());
    println!(
        "peak RSS: {}",
        peak_kib.map_or("not known on this system".to_owned(), |kib| format!("{} MiB", kib >> 10))
    );
    Ok(())
}

fn flush(log: &mut Log) -> Result<()> {
    while let Some(work) = log.take_work() {
        log.finish(work.run())?;
    }
    log.forget_cached(log.end_offset());
    Ok(())
}

fn write(log: &mut Log, load: Load, settings: &TopicSettings) -> Result<()> {
    for first in (0..load.records()).step_by(RECORDS_PER_BATCH as usize) {
        let mut batch = BatchBuilder::new(Codec::None);
        for offset in first..load.records().min(first + RECORDS_PER_BATCH) {
            batch.push(NOW.0, Some(&load.key_at(offset)), Some(&offset.to_be_bytes()), &[]);
        }
        log.append(&batch.finish(None), LeaderEpoch(1), NOW, settings);
        if log.unwritten_bytes() >= 8 * STEP_BYTES {
            flush(log)?;
        }
    }
    log.roll();
    log.set_high_watermark(log.end_offset());
    flush(log)
}

/// Returns the bytes read and written.
fn compact(log: &mut Log, settings: &TopicSettings) -> Result<u64> {
    let demands = Demands { settings, erasures: &[], cleaned_everywhere: Offset(0) };
    let mut chore = log.begin_chore(NOW, &demands, MEMORY_BYTES).ok_or("no compaction is due")?;
    let mut moved_bytes = 0;
    let outcome = loop {
        match log.continue_chore(&mut chore, NOW, &demands) {
            Next::Step => moved_bytes += chore.step(STEP_BYTES),
            Next::Wait => flush(log)?,
            Next::Finished(_) => break Ok(moved_bytes),
            Next::Void => break Err("the compaction was voided".into()),
            Next::Failed(error) => break Err(error.into()),
        }
    };
    chore.discard();
    outcome
}

/// Exactly the last round must be left. Returns how many records that is.
fn check(log: &Log, load: Load) -> Result<u64> {
    let (mut from, mut due, mut left) = (Offset(0), load.records() - load.keys, 0);
    while from < log.end_offset() {
        let frames = match log.read(from, log.end_offset(), STEP_BYTES) {
            Read::Ready(frames) => frames,
            Read::Disk(plan) => plan.run()?,
        };
        from = frames.end_offset().ok_or("a read stopped short of the end")?;
        for frame in frames.iter() {
            for record in skidway_record::decode(&frame.batch)? {
                let found = (record.offset.unsigned_abs(), record.key.as_deref(), record.value.as_deref());
                if found != (due, Some(&load.key_at(due)[..]), Some(&due.to_be_bytes()[..])) {
                    return Err(format!("found {record:?} where the record at offset {due} is due").into());
                }
                (due, left) = (due + 1, left + 1);
            }
        }
    }
    if left == load.keys { Ok(left) } else { Err(format!("{left} records are left, not {}", load.keys).into()) }
}
