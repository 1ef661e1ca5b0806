//! How long records wait while a member joins a group or leaves it.
//!
//! Every partition gets a record every 10 ms, which holds the time at which it was sent. So the longest wait
//! of a record is how long its partition stood still, with the ordinary latency of a write included.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use serde::Serialize;
use skidway_client::{Client, GroupEvent, Record, StoredRecord};
use tokio::time::{Instant, interval, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::PARTITIONS;
use crate::commands::terminal::tell;

const TICK: Duration = Duration::from_millis(10);
/// How long the partitions are watched after a change has been completed.
const AFTERMATH: Duration = Duration::from_millis(200);

#[derive(Serialize)]
pub struct Report {
    handovers: u32,
    join: Waits,
    leave: Waits,
}

/// Of the longest wait in each change.
#[derive(Serialize)]
struct Waits {
    moved_median_ms: f64,
    moved_longest_ms: f64,
    kept_longest_ms: f64,
}

impl Waits {
    fn new(changes: &[Change]) -> Self {
        let mut moved: Vec<_> = changes.iter().map(|change| change.moved).collect();
        moved.sort_unstable();
        let milliseconds = |wait: Option<&Duration>| wait.map_or(0.0, |wait| wait.as_secs_f64() * 1e3);
        Self {
            moved_median_ms: milliseconds(moved.get(moved.len() / 2)),
            moved_longest_ms: milliseconds(moved.last()),
            kept_longest_ms: milliseconds(changes.iter().map(|change| &change.kept).max()),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "group     {PARTITIONS} partitions; a third member joined and left {} times", self.handovers)?;
        for (name, Waits { moved_median_ms, moved_longest_ms, kept_longest_ms }) in
            [("join", &self.join), ("leave", &self.leave)]
        {
            write!(f, "\n{name:<9} moved partitions waited {moved_median_ms:.0} ms (median), ")?;
            write!(f, "{moved_longest_ms:.0} ms at most; the others {kept_longest_ms:.0} ms at most")?;
        }
        Ok(())
    }
}

/// The longest wait of a record during one change, in the partitions that moved and in the others.
struct Change {
    moved: Duration,
    kept: Duration,
}

#[derive(Clone, Copy, Default)]
struct Partition {
    /// The member that got its last record, and when that record was sent.
    reader: Option<u32>,
    last_sent: Duration,
    next_offset: u64,
    longest_wait: Duration,
}

struct Board {
    began: Instant,
    partitions: Mutex<[Partition; PARTITIONS as usize]>,
}

impl Board {
    fn note(&self, member: u32, record: &StoredRecord) -> Result<()> {
        let stamp = record.value.as_deref().and_then(|value| value.try_into().ok()).context("a foreign record")?;
        let sent = Duration::from_micros(u64::from_be_bytes(stamp));
        let partition = &mut self.partitions.lock()[record.partition as usize];
        let (index, offset, due) = (record.partition, record.offset, partition.next_offset);
        ensure!(offset == due, "partition {index} gave offset {offset} where {due} was due");
        let longest_wait = partition.longest_wait.max(self.began.elapsed().saturating_sub(sent));
        *partition = Partition { reader: Some(member), last_sent: sent, next_offset: offset + 1, longest_wait };
        Ok(())
    }

    /// Waits until that many members have even shares, and every partition has given a record sent well after that.
    /// Then it starts the next change's account.
    async fn settle(&self, members: u32, before: &mut [Option<u32>], limit: Duration) -> Result<Change> {
        let deadline = Instant::now() + limit;
        let mut even_since = None;
        loop {
            sleep(TICK).await;
            ensure!(Instant::now() < deadline, "{members} members did not come to share the partitions");
            let mut partitions = self.partitions.lock();
            let share = |member| partitions.iter().filter(|partition| partition.reader == Some(member)).count();
            let is_even = (0..members).all(|member| share(member) == (PARTITIONS / members) as usize);
            even_since = even_since.or(Some(self.began.elapsed())).filter(|_| is_even);
            if even_since.is_some_and(|since| partitions.iter().all(|one| one.last_sent > since + AFTERMATH)) {
                let mut change = Change { moved: Duration::ZERO, kept: Duration::ZERO };
                for (partition, reader) in partitions.iter_mut().zip(before) {
                    let longest = if partition.reader == *reader { &mut change.kept } else { &mut change.moved };
                    *longest = std::mem::take(&mut partition.longest_wait).max(*longest);
                    *reader = partition.reader;
                }
                return Ok(change);
            }
        }
    }
}

pub async fn measure(client: &Client, topic: &str, handovers: u32) -> Result<Report> {
    let board = Arc::new(Board { began: Instant::now(), partitions: Mutex::default() });
    let spawn = |id, leave| {
        AbortOnDropHandle::new(tokio::spawn(read(client.clone(), topic.to_owned(), id, board.clone(), leave)))
    };
    let changes = async {
        let (mut readers, mut joins, mut leaves) = ([None; PARTITIONS as usize], Vec::new(), Vec::new());
        board.settle(2, &mut readers, client.timeout()).await?;
        for _ in 0..handovers {
            let leave = CancellationToken::new();
            let joined = async {
                let change = board.settle(3, &mut readers, client.timeout()).await;
                leave.cancel();
                change
            };
            joins.push(tokio::try_join!(joined, async { spawn(2, leave.clone()).await? })?.0);
            leaves.push(board.settle(2, &mut readers, client.timeout()).await?);
        }
        tell("handovers done");
        Ok(Report { handovers, join: Waits::new(&joins), leave: Waits::new(&leaves) })
    };
    let stopped = tokio::select! {
        report = changes => return report,
        result = write(client, topic, board.began) => result,
        result = spawn(0, CancellationToken::new()) => result?,
        result = spawn(1, CancellationToken::new()) => result?,
    };
    stopped?;
    bail!("the load ended before the handovers did")
}

async fn write(client: &Client, topic: &str, began: Instant) -> Result<()> {
    let producer = client.producer(topic).stop_on_failure(true).build().await?;
    let mut ticks = interval(TICK);
    loop {
        ticks.tick().await;
        let stamp = (began.elapsed().as_micros() as u64).to_be_bytes();
        for partition in 0..PARTITIONS {
            drop(producer.send(Record::new(&stamp).partition(partition)).await?);
        }
    }
}

/// Is a member of the group that has the topic's name, until it is told to leave.
async fn read(client: Client, topic: String, id: u32, board: Arc<Board>, leave: CancellationToken) -> Result<()> {
    let mut consumer = client.group_consumer(&topic, [&topic]).build().await?;
    while let Some(event) = leave.run_until_cancelled(consumer.next()).await {
        if let Some(GroupEvent::Record(record)) = event? {
            board.note(id, &record)?;
        }
    }
    Ok(consumer.close().await?)
}
