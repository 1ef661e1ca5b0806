//! Batching, partitioning, backpressure and flushing, with the test in the driver's place.

use futures::FutureExt;
use skidway_proto::v1::PartitionRoute;
use skidway_record::decode;

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

fn routes(version: u64, max_message_bytes: usize, leaders: &[Option<u32>]) -> Arc<Routes> {
    let partitions = leaders.iter().map(|&leader| PartitionRoute { leader, leader_epoch: 0 }).collect();
    Arc::new(Routes { name: "orders".into(), id: "id".into(), max_message_bytes, partitions, version })
}

/// Three partitions, of which the last has no leader, and batches of at most 1000 bytes.
fn accumulator(change: impl FnOnce(&mut Options)) -> Accumulator {
    let mut options = Options::new(HOUR);
    change(&mut options);
    Accumulator::new(options, routes(1, 1000, &[Some(1), Some(2), None]))
}

fn append(accumulator: &Accumulator, record: Record<'_>) -> Delivery {
    accumulator.append(&record).unwrap().unwrap()
}

fn take(accumulator: &Accumulator, partition: u32, even_partial: bool) -> Option<OpenBatch> {
    match accumulator.take(partition, Instant::now(), even_partial) {
        Front::Ready(batch) => Some(batch),
        Front::Waiting(_) | Front::Empty => None,
    }
}

#[test]
fn records_of_one_batch_get_consecutive_offsets() {
    let accumulator = accumulator(|_| ());
    let mut deliveries = ["a", "b"].map(|value| append(&accumulator, Record::new(value).key("k").timestamp(5)));
    let partition = partition_for_key(b"k", 3);
    assert!(deliveries[0].same_batch(&deliveries[1]) && (&mut deliveries[1]).now_or_never().is_none());

    let batch = take(&accumulator, partition, true).unwrap();
    accumulator.settle(&batch.ticket, Ok(40));
    let acks = deliveries.map(|delivery| delivery.now_or_never().unwrap().unwrap());
    assert_eq!(acks.map(|ack| (ack.partition, ack.offset)), [(partition, 40), (partition, 41)]);
    let records = decode(&batch.builder.finish(None)).unwrap();
    assert_eq!((records[1].timestamp, records[1].value.as_deref()), (5, Some(&b"b"[..])));
}

#[test]
fn keyless_records_fill_a_batch_and_move_on_to_a_partition_with_a_leader() {
    let accumulator = accumulator(|_| ());
    let partitions: Vec<u32> = (0..12).map(|_| append(&accumulator, Record::new(&[0; 400])).partition()).collect();
    let (first, second) = (partitions[0], partitions[2]);
    assert_eq!(first + second, 1);
    assert_eq!(partitions, [first, first, second, second].repeat(3));

    let full: Vec<OpenBatch> = std::iter::from_fn(|| take(&accumulator, first, false)).collect();
    assert_eq!(full.len(), 2, "the last batch can still fill");
    assert!(full.iter().all(|batch| batch.builder.size_bytes() <= 1000));
}

#[test]
fn what_the_topic_cannot_take_is_refused_until_newer_routes_allow_it() {
    let accumulator = accumulator(|_| ());
    let refusal = |record: Record<'_>| accumulator.append(&record).unwrap_err().message;
    let (large, far) = (Record::new(&[0; 1000]), Record::new("").partition(3));
    assert!(refusal(large).contains("at most 1000 (max.message.bytes)"));
    assert!(refusal(far).contains("no partition 3"));
    assert!(refusal(Record::new("").timestamp(-2)).contains("negative"));
    assert_eq!(accumulator.stats(), ProducerStats::default());

    accumulator.set_routes(routes(3, 2000, &[Some(1); 4]));
    accumulator.set_routes(routes(2, 1000, &[Some(1); 3]));
    append(&accumulator, large);
    assert_eq!(append(&accumulator, far).partition(), 3);
}

#[test]
fn a_full_buffer_ends_the_linger_and_holds_senders_until_a_batch_is_settled() {
    let accumulator = accumulator(|options| (options.buffer_size_bytes, options.linger) = (500, HOUR));
    let record = Record::new(&[0; 500]).partition(0);
    append(&accumulator, record);
    assert!(take(&accumulator, 0, true).is_none());
    assert!(accumulator.append(&record).unwrap().is_none());

    let mut room = Box::pin(accumulator.room());
    let batch = take(&accumulator, 0, true).unwrap();
    assert!(room.as_mut().now_or_never().is_none());
    accumulator.settle(&batch.ticket, Ok(0));
    assert!(room.now_or_never().is_some());
    append(&accumulator, record);
}

#[test]
fn a_flush_waits_for_earlier_batches_only_and_reports_a_failure_once() {
    let accumulator = accumulator(|options| options.linger = HOUR);
    append(&accumulator, Record::new("refused").partition(0));
    append(&accumulator, Record::new("unknown").partition(1));
    let mut flushes = [Box::pin(accumulator.flush()), Box::pin(accumulator.flush())];
    assert!(flushes.iter_mut().all(|flush| flush.as_mut().now_or_never().is_none()));
    append(&accumulator, Record::new("later").partition(2));

    let refusal = Error::new(ErrorCode::NotEnoughReplicas, "first");
    accumulator.settle(&take(&accumulator, 0, true).unwrap().ticket, Err(refusal.clone()));
    let lost = Error::new(ErrorCode::Timeout, "second").with_unknown_outcome();
    accumulator.settle(&take(&accumulator, 1, true).unwrap().ticket, Err(lost));
    for flush in flushes {
        assert_eq!(flush.now_or_never(), Some(Err(refusal.clone().with_unknown_outcome())));
    }
    assert_eq!(accumulator.stats(), ProducerStats { pending: 1, acknowledged: 0, refused: 1, unknown: 1 });

    let mut next_flush = Box::pin(accumulator.flush());
    assert!(next_flush.as_mut().now_or_never().is_none());
    accumulator.settle(&take(&accumulator, 2, true).unwrap().ticket, Ok(0));
    assert_eq!(next_flush.now_or_never(), Some(Ok(())));
}

#[test]
fn a_producer_that_stops_on_failure_takes_nothing_after_one() {
    for stop in [false, true] {
        let accumulator = accumulator(|options| options.stop_on_failure = stop);
        accumulator.turned_down(&Error::new(ErrorCode::TooLarge, "too large"));
        assert_eq!(accumulator.append(&Record::new("next")).is_err(), stop);
    }
}

#[test]
fn a_burst_does_not_leave_its_time_on_later_records() {
    let (mut clock, driver) = (Clock::default(), Notify::new());
    let woken = || driver.notified().now_or_never().is_some();
    let mut in_burst = 0;
    while !woken() {
        in_burst = clock.now(&driver);
    }
    assert!(clock.discard() && !clock.discard());
    while Clock::default().now(&driver) == in_burst {}
    assert_ne!(clock.now(&driver), in_burst);
}
