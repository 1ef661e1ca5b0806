//! Measures the disk scheduler: each log appends a batch, waits until it is synced, and appends the next.
//!
//!     cargo run --release -p skidway-storage --example sync_many -- DIR [BATCH_BYTES] [SECONDS]

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use bytes::Bytes;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use skidway_model::settings::TopicSettings;
use skidway_model::{LeaderEpoch, PartitionId, Timestamp, TopicId};
use skidway_record::{BatchBuilder, Codec};
use skidway_storage::{Disk, Log, OsDisk, Scheduler, StorageError, log_dir};

struct Load {
    scheduler: Scheduler,
    batch: Bytes,
    settings: TopicSettings,
    until: Instant,
    finished: mpsc::Sender<Result<Writer, StorageError>>,
}

struct Writer {
    log: Log,
    latencies: Vec<Duration>,
}

fn append(load: Arc<Load>, mut writer: Writer) {
    let began = Instant::now();
    writer.log.append(&load.batch, LeaderEpoch(1), Timestamp(0), &load.settings);
    let work = writer.log.take_work().expect("an append queues work");
    let scheduler = load.scheduler.clone();
    let on_done = move |done| {
        let outcome = writer.log.finish(done);
        writer.log.forget_cached(writer.log.end_offset());
        writer.latencies.push(began.elapsed());
        if outcome.is_ok() && Instant::now() < load.until {
            append(load, writer);
        } else {
            // Nobody listens once another log has failed.
            let _ = load.finished.send(outcome.map(|()| writer));
        }
    };
    scheduler.submit(work, Box::new(on_done));
}

/// Keeps every log busy for `span`, and for at least one batch.
fn run(logs: Vec<Log>, batch: &Bytes, span: Duration) -> Result<(Vec<Writer>, Duration), StorageError> {
    let (began, (finished, results)) = (Instant::now(), mpsc::channel());
    let settings = TopicSettings::resolve(&BTreeMap::new(), &BTreeMap::new(), &BTreeMap::new());
    let load =
        Arc::new(Load { scheduler: Scheduler::start(), batch: batch.clone(), settings, until: began + span, finished });
    logs.into_iter().for_each(|log| append(load.clone(), Writer { log, latencies: Vec::new() }));
    drop(load);
    Ok((results.iter().collect::<Result<_, _>>()?, began.elapsed()))
}

fn measure(parent: &Path, count: u32, batch: &Bytes, span: Duration) -> Result<(), Box<dyn Error>> {
    let (dir, disk): (_, Arc<dyn Disk>) = (tempfile::tempdir_in(parent)?, Arc::new(OsDisk));
    let partitions = (0..count).map(|index| PartitionId { topic: TopicId::from_u128(1), index });
    let logs = partitions.map(|partition| Log::create(&disk, log_dir(dir.path(), "bench", partition), partition));
    let (created, creation) = run(logs.collect(), batch, Duration::ZERO)?;
    let (writers, elapsed) = run(created.into_iter().map(|writer| writer.log).collect(), batch, span)?;

    let mut latencies: Vec<_> = writers.iter().flat_map(|writer| &writer.latencies).collect();
    latencies.sort();
    let rate = latencies.len() as f64 / elapsed.as_secs_f64();
    let millis = |percent: usize| latencies[latencies.len() * percent / 100].as_secs_f64() * 1e3;
    let megabytes = rate * batch.len() as f64 / 1e6;
    let creation = creation.as_secs_f64() * 1e3;
    println!("{count:>5} {rate:>9.0} {megabytes:>8.1} {:>8.2} {:>8.2} {creation:>15.0}", millis(50), millis(99));
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let dir = arguments.next().ok_or("usage: sync_many DIR [BATCH_BYTES] [SECONDS]")?;
    let batch_bytes = arguments.next().map_or(Ok(4096), |text| text.parse())?;
    let span = Duration::from_secs(arguments.next().map_or(Ok(3), |text| text.parse())?);
    let open_files = getrlimit(Resource::Nofile);
    let enough = open_files.maximum.unwrap_or(u64::MAX).min(4096);
    setrlimit(Resource::Nofile, Rlimit { current: Some(enough), ..open_files })?;

    let mut builder = BatchBuilder::new(Codec::None);
    builder.push(0, None, Some(&vec![b'x'; batch_bytes]), &[]);
    let batch = builder.finish(None);
    println!(" logs batches/s     MB/s   p50 ms   p99 ms  first batch ms");
    [1, 6, 1000].into_iter().try_for_each(|count| measure(Path::new(&dir), count, &batch, span))
}
