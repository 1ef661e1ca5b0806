//! Coordinating for as long as this broker leads a partition of the offsets topic: loading it, writing to it, keeping
//! time, and noticing brokers that have died.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use skidway_group::{Coordinator, Host, Ledger, StoredRecord};
use skidway_model::metadata::Metadata;
use skidway_model::{Error, ErrorCode, LeaderEpoch, Now, OFFSETS_TOPIC, Offset, PartitionId, Result};
use skidway_proto::v1;
use skidway_record::{BatchBuilder, BatchError, Codec};
use skidway_replica::{Acks, Write};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::shard::{Shard, WRITE_PATIENCE, moved};
use super::topic::{deposed, offsets_topic};
use crate::api::cursor::Cursor;
use crate::clock;
use crate::node::Node;
use crate::partition::Partition;
use crate::requests::{Reach, Target};

/// Of one step of loading, and of one batch unless a single record is larger.
const STEP_BYTES: u32 = 1 << 20;
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// What kept a log from loading is unlikely to mend soon.
const RELOAD_PAUSE: Duration = Duration::from_secs(10);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

pub async fn supervise(node: Arc<Node>) {
    let mut applied = node.applied.subscribe();
    let mut begun = BTreeSet::new();
    loop {
        let topic = offsets_topic(&applied.borrow_and_update());
        let partitions = topic.iter().flat_map(|topic| topic.partitions());
        let led = partitions.filter(|(_, state)| state.leader == Some(node.id));
        let led: BTreeSet<_> = led.map(|(id, state)| (id, state.leader_epoch)).collect();
        for &(id, epoch) in led.difference(&begun) {
            tokio::spawn(lead(Arc::clone(&node), id, epoch));
        }
        begun = led;
        if applied.changed().await.is_err() {
            return;
        }
    }
}

async fn lead(node: Arc<Node>, id: PartitionId, epoch: LeaderEpoch) {
    tokio::select! {
        () = coordinate(&node, id, epoch) => {}
        () = deposed(&node, id, epoch) => {}
        () = node.halt.cancelled() => {}
    }
    let mut ended = None;
    node.groups.shards.send_modify(|shards| ended = shards.remove(&(id, epoch)));
    if let Some(Ok(shard)) = ended {
        shard.close();
    }
}

async fn coordinate(node: &Node, id: PartitionId, epoch: LeaderEpoch) {
    let publish = |shard| node.groups.shards.send_modify(|shards| drop(shards.insert((id, epoch), shard)));
    let shard = loop {
        match load(node, id, epoch).await.and_then(|ledger| Shard::new(node, id, epoch, ledger)) {
            Ok(shard) => break shard,
            Err(error) if error.is_retriable() => sleep(RETRY_PAUSE).await,
            Err(error) => {
                tracing::error!(partition = id.index, "cannot load the groups of {OFFSETS_TOPIC}: {error}");
                publish(Err(error));
                sleep(RELOAD_PAUSE).await;
            }
        }
    };
    tracing::debug!(partition = id.index, %epoch, "coordinating groups");
    publish(Ok(Arc::clone(&shard)));
    tokio::join!(write(node, &shard), keep_time(node, &shard), watch_hosts(node, &shard));
}

/// Replays the log up to a watermark that is not provisional, and so holds all that any earlier coordinator committed.
async fn load(node: &Node, id: PartitionId, epoch: LeaderEpoch) -> Result<Ledger> {
    let target = Target { id, seen_epoch: epoch, reach: Reach::Here };
    let mut cursor = Cursor::new(target, v1::RecordFormat::Batches, STEP_BYTES);
    let mut ledger = Ledger::default();
    loop {
        let set = cursor.read(node).await?;
        if set.leader_epoch != epoch.0 {
            return Err(moved());
        }
        cursor.pass(&set);
        ledger = node.blocking(move || replay(ledger, &set.batches)).await?;
        if set.next_offset >= set.high_watermark {
            if !set.provisional {
                return Ok(ledger);
            }
            cursor.wait(node, RELOAD_PAUSE).await;
        }
    }
}

fn replay(mut ledger: Ledger, batches: &[Bytes]) -> Result<Ledger> {
    for batch in batches {
        for record in skidway_record::records(batch).map_err(malformed)? {
            let record = record.map_err(malformed)?;
            ledger.replay(&StoredRecord { key: record.key.unwrap_or_default(), value: record.value })?;
        }
    }
    Ok(ledger)
}

/// One batch is in flight at a time, and the next holds all that was decided meanwhile.
async fn write(node: &Node, shard: &Shard) {
    loop {
        let Some((batch, count)) = shard.with(node, |coordinator, now| pack(coordinator, now)) else {
            shard.has_records.notified().await;
            continue;
        };
        let appended = append(node, shard, &batch);
        shard.set_trouble(appended.as_ref().err().cloned());
        let Ok((partition, end)) = appended else {
            sleep(RETRY_PAUSE).await;
            continue;
        };
        // It is in the log, so it must not be appended again: it commits in this epoch, or the epoch ends.
        let is_committed = || {
            let bounds = partition.view(|replica| replica.bounds(shard.epoch)).and_then(Result::ok);
            bounds.is_some_and(|bounds| bounds.leader_epoch == shard.epoch && bounds.high_watermark >= end)
        };
        partition.await_commit(shard.epoch, Offset(end.0 - 1)).await;
        while !is_committed() {
            sleep(RETRY_PAUSE).await;
        }
        shard.with(node, |coordinator, now| coordinator.written(count, now));
    }
}

fn pack(coordinator: &Coordinator, now: Now) -> Option<(Bytes, usize)> {
    let mut builder = BatchBuilder::new(Codec::None);
    for StoredRecord { key, value } in coordinator.unwritten() {
        let limit = if builder.record_count() == 0 { usize::MAX } else { STEP_BYTES as usize };
        if !builder.push_within(limit, now.wall.0, Some(key), value.as_deref(), &[]) {
            break;
        }
    }
    let count = builder.record_count();
    (count > 0).then(|| (builder.finish(None), count))
}

/// Appends, but only in the epoch in which the log was loaded. Gives the offset after the batch.
fn append(node: &Node, shard: &Shard, batch: &[u8]) -> Result<(Arc<Partition>, Offset)> {
    let partition = node.partition(shard.id).ok_or_else(moved)?;
    let summary = skidway_record::validate(batch).map_err(malformed)?;
    let end = partition.request(|replica, now| {
        if replica.bounds(shard.epoch)?.leader_epoch != shard.epoch {
            return Err(moved());
        }
        let deadline = now.moment.plus(WRITE_PATIENCE);
        replica.produce(&Write { batch, summary: &summary, acks: Acks::All, deadline }, now)?;
        Ok(replica.log().end_offset())
    })?;
    Ok((partition, end))
}

async fn keep_time(node: &Node, shard: &Shard) {
    loop {
        let deadline = shard.with(node, |coordinator, now| {
            coordinator.tick(now);
            coordinator.next_deadline()
        });
        let earlier = shard.has_earlier_deadline.notified();
        match deadline {
            Some(deadline) => timeout(deadline.since(clock::now().moment), earlier).await.unwrap_or(()),
            None => earlier.await,
        }
    }
}

/// Also what shows the coordinator each change of the metadata.
async fn watch_hosts(node: &Node, shard: &Shard) {
    let mut applied = node.applied.subscribe();
    loop {
        let metadata = Arc::clone(&applied.borrow_and_update());
        let mut suspects = shard.with(node, |coordinator, _| coordinator.hosts());
        suspects.retain(|host| !metadata.is_active(host.node) || metadata.brokers[&host.node].epoch > host.epoch);
        for &host in &suspects {
            if has_died(&metadata, host).await {
                shard.with(node, |coordinator, now| coordinator.host_died(host, now));
            }
        }
        if suspects.is_empty() {
            applied.changed().await.ok();
        } else {
            timeout(RETRY_PAUSE, applied.changed()).await.ok();
        }
    }
}

/// A broker that is only silent may still be delivering, so its members' leases are waited out.
async fn has_died(metadata: &Metadata, host: Host) -> bool {
    let Some(broker) = metadata.brokers.get(&host.node).filter(|broker| broker.epoch >= host.epoch) else {
        return false;
    };
    if broker.epoch > host.epoch {
        return true;
    }
    let probe = timeout(PROBE_TIMEOUT, TcpStream::connect(&broker.cluster_address)).await;
    matches!(probe, Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused)
}

fn malformed(error: BatchError) -> Error {
    Error::new(ErrorCode::Internal, format!("a batch of {OFFSETS_TOPIC} is malformed: {error}"))
}
