//! What each batch costs in memory on its way from a producer to a follower and a consumer.
//!
//!     cargo bench -p skidway-storage

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::Arc;

use bytes::Bytes;
use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use skidway_model::settings::TopicSettings;
use skidway_model::{LeaderEpoch, Offset, PartitionId, Timestamp, TopicId};
use skidway_record::{BatchBuilder, Codec, decode, validate};
use skidway_storage::{Disk, Frames, Log, Read, SimDisk};

/// The shapes of the comparison with Kafka: a name, and the sizes of a record and of a batch.
const SHAPES: [(&str, usize, usize); 3] = [("large", 1000, 256 << 10), ("small", 100, 16 << 10), ("single", 100, 0)];

fn encode(value: &[u8], batch_bytes: usize) -> Bytes {
    let mut builder = BatchBuilder::with_capacity(Codec::None, batch_bytes);
    builder.push(0, None, Some(value), &[]);
    while builder.push_within(batch_bytes, 0, None, Some(value), &[]) {}
    builder.finish(None)
}

fn hot_paths(criterion: &mut Criterion) {
    let disk: Arc<dyn Disk> = Arc::new(SimDisk::new(0));
    let new_log = || Log::create(&disk, "/log".into(), PartitionId { topic: TopicId::from_u128(1), index: 0 });
    let settings = TopicSettings::resolve(&BTreeMap::new(), &BTreeMap::new(), &BTreeMap::new());
    for (shape, record_bytes, batch_bytes) in SHAPES {
        let value = vec![7; record_bytes];
        let batch = encode(&value, batch_bytes);
        let append = |log: &mut Log| log.append(&batch, LeaderEpoch(1), Timestamp(0), &settings);
        let mut leader = new_log();
        append(&mut leader);
        let read = || match leader.read(Offset(0), leader.end_offset(), 1 << 20) {
            Read::Ready(frames) => frames,
            Read::Disk(_) => unreachable!("nothing has been written, so it is all in memory"),
        };
        let copy = |log: &mut Log| log.append_frames(Frames::verify(read().into_chunks()).unwrap()).unwrap();

        let mut group = criterion.benchmark_group(shape);
        group.throughput(Throughput::Bytes(batch.len() as u64));
        group.bench_function("encode", |bencher| bencher.iter(|| encode(black_box(&value), batch_bytes)));
        group.bench_function("validate", |bencher| bencher.iter(|| validate(black_box(&batch)).unwrap()));
        group.bench_function("append", |bencher| bencher.iter_batched_ref(new_log, append, BatchSize::PerIteration));
        group.bench_function("read", |bencher| bencher.iter(read));
        group.bench_function("copy", |bencher| bencher.iter_batched_ref(new_log, copy, BatchSize::PerIteration));
        group.bench_function("decode", |bencher| bencher.iter(|| decode(black_box(&batch)).unwrap()));
    }
}

criterion_group!(benches, hot_paths);
criterion_main!(benches);
