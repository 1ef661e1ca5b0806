//! A producer, a consumer and a group of two, with the client's defaults, that check themselves as they go.
//!
//! Each value names its partition and its place there. So a record that is lost, stored twice or reordered puts itself
//! or the next one at the wrong offset, and whoever sees that fails.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;
use skidway_client::{Client, Event, GroupEvent, GroupOffset, Record, Start, StoredRecord};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::harness::eventually;

pub const TOPIC: &str = "orders";
pub const PARTITIONS: usize = 10;
const GROUP: &str = "billing";
/// The records that each partition has in flight at once.
const ROUND: u64 = 3;
const PAUSE: Duration = Duration::from_millis(20);

/// The offset up to which each has come, by partition.
#[derive(Clone, Copy, Debug, Default)]
struct Progress {
    acknowledged: [u64; PARTITIONS],
    consumed: [u64; PARTITIONS],
    shared: [u64; PARTITIONS],
}

type Shared = Arc<Mutex<Progress>>;

pub struct Workload {
    client: Client,
    progress: Shared,
    stop_writing: CancellationToken,
    tasks: JoinSet<Result<()>>,
    runtime: Runtime,
}

impl Workload {
    /// Each client connects for itself, and is given no address but the seeds.
    pub fn start(seeds: &[String]) -> Self {
        let runtime = Runtime::new().unwrap();
        let connect = || runtime.block_on(Client::connect(seeds)).unwrap();
        let (client, progress, stop_writing) = (connect(), Shared::default(), CancellationToken::new());
        let starts = (0..PARTITIONS as u32).map(|partition| GroupOffset::new(TOPIC, partition, 0));
        runtime.block_on(client.commit_offsets(GROUP, starts)).unwrap();
        let mut tasks = JoinSet::new();
        tasks.spawn_on(write(client.clone(), progress.clone(), stop_writing.clone()), runtime.handle());
        tasks.spawn_on(read(connect(), progress.clone()), runtime.handle());
        for _ in 0..2 {
            tasks.spawn_on(share(connect(), progress.clone()), runtime.handle());
        }
        Self { client, progress, stop_writing, tasks, runtime }
    }

    /// Waits until records that are yet to be written have reached every reader from every partition.
    #[track_caller]
    pub fn assert_flows(&mut self) {
        let past = self.progress.lock().acknowledged.into_iter().max().unwrap() + ROUND;
        self.await_progress("new records", |it| it.consumed.iter().chain(&it.shared).all(|offset| *offset > past));
    }

    /// Stops writing, and checks that the readers, the group's commits and a new reader all end where the writer did.
    pub fn finish(mut self) {
        self.stop_writing.cancel();
        self.runtime.block_on(self.tasks.join_next()).unwrap().unwrap().unwrap();
        let ends = self.progress.lock().acknowledged;
        self.await_progress("the last records", |it| it.consumed == ends && it.shared == ends);
        let committed = || self.runtime.block_on(self.client.committed_offsets(GROUP, &[])).unwrap();
        eventually("the group's commits", committed, |offsets| offsets.iter().map(|it| it.offset).eq(ends));

        let read_again = async {
            let mut consumer = self.client.consumer(TOPIC).start(Start::Offset(0)).stop_at_end(true).build().await?;
            let mut next = [0; PARTITIONS];
            while let Some(event) = consumer.next().await? {
                take_next(event, &mut next)?;
            }
            anyhow::Ok(next)
        };
        assert_eq!(self.runtime.block_on(read_again).unwrap(), ends);
    }

    #[track_caller]
    fn await_progress(&mut self, what: &str, condition: impl Fn(&Progress) -> bool) {
        let observe = || {
            if let Some(ended) = self.tasks.try_join_next() {
                panic!("a client has ended: {ended:?}");
            }
            *self.progress.lock()
        };
        eventually(what, observe, condition);
    }
}

fn value(partition: u32, offset: u64) -> String {
    format!("{partition}:{offset:0>200}")
}

async fn write(client: Client, progress: Shared, stop: CancellationToken) -> Result<()> {
    let producer = client.producer(TOPIC).build().await?;
    let mut first = 0;
    while !stop.is_cancelled() {
        let mut deliveries = Vec::new();
        for offset in first..first + ROUND {
            for partition in 0..PARTITIONS as u32 {
                let value = value(partition, offset);
                deliveries.push((partition, offset, producer.send(Record::new(&value).partition(partition)).await?));
            }
        }
        for (partition, offset, delivery) in deliveries {
            let stored = delivery.await?.offset;
            ensure!(stored == offset, "record {offset} of partition {partition} was stored at {stored}");
        }
        first += ROUND;
        progress.lock().acknowledged = [first; PARTITIONS];
        tokio::time::sleep(PAUSE).await;
    }
    Ok(())
}

async fn read(client: Client, progress: Shared) -> Result<()> {
    let mut consumer = client.consumer(TOPIC).start(Start::Offset(0)).build().await?;
    while let Some(event) = consumer.next().await? {
        take_next(event, &mut progress.lock().consumed)?;
    }
    bail!("the consumer came to an end")
}

fn take_next(event: Event, next: &mut [u64; PARTITIONS]) -> Result<()> {
    let Event::Record(record) = event else { bail!("{event:?}") };
    let next = &mut next[checked_partition(&record)?];
    ensure!(record.offset == *next, "{record:?} came in place of offset {next}");
    *next += 1;
    Ok(())
}

/// A group may repeat what it had not committed when its coordinator moved, but it may skip nothing.
async fn share(client: Client, progress: Shared) -> Result<()> {
    let mut member = client.group_consumer(GROUP, [TOPIC]).build().await?;
    while let Some(event) = member.next().await? {
        match event {
            GroupEvent::Record(record) => {
                let mut progress = progress.lock();
                let next = &mut progress.shared[checked_partition(&record)?];
                ensure!(record.offset <= *next, "the group skipped from offset {next} to {record:?}");
                *next = (*next).max(record.offset + 1);
            }
            GroupEvent::Gap(_) | GroupEvent::Rewind(_) => bail!("{event:?}"),
            _ => {}
        }
    }
    bail!("the member came to an end")
}

fn checked_partition(record: &StoredRecord) -> Result<usize> {
    let expected = value(record.partition, record.offset);
    ensure!(record.value.as_deref() == Some(expected.as_bytes()), "{record:?} is out of its place");
    Ok(record.partition as usize)
}
