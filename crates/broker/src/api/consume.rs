//! The `Consume` stream. Each partition is read only once it has a place in the stream, so a consumer that stops reading
//! costs a couple of messages, however many partitions it has.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{FuturesUnordered, TryStreamExt};
use skidway_model::{Error, ErrorCode, LeaderEpoch, Offset, Result};
use skidway_proto::v1::consume_response::Event;
use skidway_proto::{to_status, v1};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::answers::Answers;
use super::cursor::{self, Cursor};
use super::{MAX_WAIT, find_topic, invalid, known};
use crate::node::Node;
use crate::requests::{self, Reach, Target};

const QUEUED_MESSAGES: usize = 2;
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// How long a partition may stay unreadable before the stream ends and says why.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(30);

type Events = mpsc::Sender<std::result::Result<v1::ConsumeResponse, Status>>;

pub fn open(node: &Arc<Node>, request: &v1::ConsumeRequest) -> Result<Answers<v1::ConsumeResponse>> {
    let readers = readers(node, request)?;
    let (events, outgoing) = mpsc::channel(QUEUED_MESSAGES);
    let node = Arc::clone(node);
    tokio::spawn(async move {
        let _counted = node.crowding.clone();
        let all: FuturesUnordered<_> = readers.into_iter().map(|reader| reader.run(&node, &events)).collect();
        let result = tokio::select! {
            result = all.try_collect::<()>() => result,
            () = events.closed() => Ok(()),
            () = node.halt.cancelled() => Err(node.stopped()),
        };
        if let Err(error) = result {
            events.send(Err(to_status(error))).await.ok();
        }
    });
    Ok(Box::pin(ReceiverStream::new(outgoing)))
}

fn readers(node: &Node, request: &v1::ConsumeRequest) -> Result<Vec<Reader>> {
    let (format, from) = (known("format", request.format)?, known::<v1::Edge>("start_at", request.start_at)?);
    let metadata = node.metadata()?;
    let topic = find_topic(&metadata, &request.topic, &request.topic_id)?;
    let mut positions = request.partitions.clone();
    if positions.is_empty() {
        let all = topic.partitions().map(|(id, _)| v1::PartitionPosition { partition: id.index, ..Default::default() });
        positions.extend(all);
    }
    let mut seen = BTreeSet::new();
    let reader = |position: v1::PartitionPosition| {
        let (id, _) = topic.partition(position.partition)?;
        if !seen.insert(id) {
            return Err(invalid(format!("partition {} is listed twice", id.index)));
        }
        let target =
            Target { id, seen_epoch: LeaderEpoch(position.leader_epoch), reach: Reach::of(request.leader_only) };
        let cursor = Cursor {
            offset: position.offset.map(Offset),
            last_epoch: position.last_epoch.map(LeaderEpoch),
            ..Cursor::new(target, format, request.max_bytes)
        };
        Ok(Reader {
            cursor,
            from_end: from == v1::Edge::End,
            stop_at_end: request.stop_at_end,
            provisional: None,
            gap: None,
        })
    };
    positions.into_iter().map(reader).collect()
}

struct Reader {
    cursor: Cursor,
    from_end: bool,
    stop_at_end: bool,
    /// What the consumer was last told of the watermark; `None` until it has been told anything.
    provisional: Option<bool>,
    /// What the ceiling took during the last read. It is told before the records that follow it.
    gap: Option<v1::Gap>,
}

enum Next {
    Read,
    Wait,
    Stop,
}

impl Reader {
    async fn run(mut self, node: &Node, events: &Events) -> Result<()> {
        let partition = Some(self.cursor.target.id.index);
        let mut failing_since = None;
        loop {
            let mut applied = node.applied.subscribe();
            let Ok(mut place) = events.reserve().await else { return Ok(()) };
            let (event, next) = match self.step(node).await {
                Ok(step) => step,
                Err(error) if !error.is_retriable() => return Err(error),
                Err(error) if self.cursor.target.reach == Reach::Here => (Some(Event::Error(error.into())), Next::Stop),
                Err(error) if failing_since.get_or_insert_with(Instant::now).elapsed() > OUTAGE_PATIENCE => {
                    return Err(error);
                }
                Err(_) => {
                    drop(place);
                    timeout(RETRY_PAUSE, applied.changed()).await.ok();
                    continue;
                }
            };
            failing_since = None;
            if let Some(gap) = self.gap.take() {
                place.send(Ok(v1::ConsumeResponse { partition, event: Some(Event::Gap(gap)) }));
                let Ok(next_place) = events.reserve().await else { return Ok(()) };
                place = next_place;
            }
            match event {
                Some(event) => place.send(Ok(v1::ConsumeResponse { partition, event: Some(event) })),
                None => drop(place),
            }
            match next {
                Next::Read => {}
                Next::Wait => self.cursor.wait(node, MAX_WAIT).await,
                Next::Stop => return Ok(()),
            }
        }
    }

    async fn step(&mut self, node: &Node) -> Result<(Option<Event>, Next)> {
        let cursor = &mut self.cursor;
        if self.from_end && cursor.offset.is_none() {
            let offsets = requests::offsets(node, cursor.target, None).await?;
            if offsets.provisional {
                let message =
                    format!("the new leader of partition {} does not yet know its end", cursor.target.id.index);
                return Err(Error::new(ErrorCode::OffsetNotAvailable, message));
            }
            cursor.offset = Some(Offset(offsets.high_watermark));
        }
        let set = match (cursor.read(node).await, cursor.offset) {
            (Err(error), Some(from)) if error.code == ErrorCode::OffsetDeleted => {
                let to = error.offset.map(Offset).ok_or(error)?;
                (cursor.offset, cursor.last_epoch) = (Some(to), None);
                return Ok((Some(Event::Gap(v1::Gap { from_offset: from.0, to_offset: to.0 })), Next::Read));
            }
            (result, _) => result?,
        };
        let missed = cursor.offset.filter(|from| from.0 < set.start_offset);
        self.gap = missed.map(|from| v1::Gap { from_offset: from.0, to_offset: set.start_offset });
        cursor.pass(&set);
        if self.stop_at_end {
            cursor.end.get_or_insert(Offset(set.high_watermark));
        }
        let next = if cursor.end.is_some_and(|end| set.next_offset >= end.0) {
            Next::Stop
        } else if set.next_offset >= set.high_watermark {
            Next::Wait
        } else {
            Next::Read
        };
        let is_news = self.provisional.replace(set.provisional) != Some(set.provisional) || !cursor::is_empty(&set);
        Ok((is_news.then_some(Event::RecordSet(set)), next))
    }
}
