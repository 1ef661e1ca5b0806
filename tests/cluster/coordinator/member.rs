//! One `Subscribe` stream, driven by hand.

use std::collections::{BTreeMap, BTreeSet};

use futures::channel::mpsc;
use skidway_model::Result;
use skidway_proto::v1::group_service_client::GroupServiceClient;
use skidway_proto::v1::subscribe_request::Request;
use skidway_proto::v1::subscribe_response::Event;
use skidway_proto::{from_status, v1};

use tonic::Streaming;
use tonic::transport::Channel;

use crate::harness::Rpc;

pub struct Member {
    rpc: Rpc,
    requests: Option<mpsc::UnboundedSender<v1::SubscribeRequest>>,
    responses: Streaming<v1::SubscribeResponse>,
    sequence: u64,
    positions: BTreeMap<u32, u64>,
    pub owned: BTreeSet<u32>,
    pub pending: Option<u32>,
    /// The partition and offset of each record.
    pub seen: Vec<(u32, u64)>,
    pub refusals: Vec<v1::ErrorCode>,
    pub lost: bool,
}

pub fn groups(rpc: &Rpc) -> GroupServiceClient<Channel> {
    GroupServiceClient::new(rpc.channel.clone())
}

pub fn join(group: &str, topic: &str) -> v1::Join {
    v1::Join {
        group: group.to_owned(),
        topics: vec![topic.to_owned()],
        stall_timeout_ms: 180_000,
        ..Default::default()
    }
}

pub fn offset(topic: &str, partition: u32, offset: u64) -> v1::GroupOffset {
    v1::GroupOffset { topic: topic.to_owned(), partition: Some(partition), offset: Some(offset), ..Default::default() }
}

impl Member {
    pub fn new(rpc: &Rpc, join: v1::Join) -> Self {
        let (requests, outgoing) = mpsc::unbounded();
        let responses = rpc.call(groups(rpc).subscribe(outgoing)).unwrap();
        let (sequence, positions, owned, pending, seen, refusals, lost) = Default::default();
        let (rpc, requests) = (rpc.clone(), Some(requests));
        let member = Self { rpc, requests, responses, sequence, positions, owned, pending, seen, refusals, lost };
        member.send(Request::Join(join));
        member
    }

    pub fn send(&self, request: Request) {
        self.requests.as_ref().unwrap().unbounded_send(v1::SubscribeRequest { request: Some(request) }).unwrap();
    }

    /// Commits all that it has received.
    pub fn progress(&self) {
        self.send(Request::Progress(v1::Progress { sequence: self.sequence, commit: true }));
    }

    /// The next response, unanswered.
    pub fn next(&mut self) -> Option<Event> {
        self.receive().unwrap().expect("the stream has ended").event
    }

    /// Skips responses, unanswered, until one is wanted.
    pub fn find<T>(&mut self, wanted: impl Fn(Event) -> Option<T>) -> T {
        loop {
            if let Some(found) = self.next().and_then(&wanted) {
                return found;
            }
        }
    }

    /// Handles and answers responses, as every member should.
    pub fn read_until(&mut self, condition: impl Fn(&Self) -> bool) {
        while !condition(self) {
            match self.next() {
                Some(Event::Assigned(assigned)) => {
                    self.pending = Some(assigned.pending);
                    self.owned.extend(assigned.partitions.iter().map(v1::GroupOffset::partition));
                    self.positions.extend(assigned.partitions.iter().map(|at| (at.partition(), at.offset())));
                }
                Some(Event::Revoked(revoked)) => {
                    self.lost |= revoked.lost;
                    self.owned.retain(|owned| revoked.partitions.iter().all(|gone| gone.partition() != *owned));
                }
                Some(Event::Records(records)) => self.take(records),
                _ => {}
            }
            self.progress();
        }
    }

    /// Whether it has read each of its partitions up to this offset.
    pub fn is_at(&self, offset: u64) -> bool {
        self.owned.iter().all(|partition| self.positions[partition] == offset)
    }

    pub fn leave(&mut self) {
        self.end().unwrap();
    }

    /// Closes the sending side, and gives the status.
    pub fn end(&mut self) -> Result<()> {
        self.requests = None;
        while self.receive()?.is_some() {}
        Ok(())
    }

    fn take(&mut self, records: v1::GroupRecords) {
        let partition = records.partition();
        assert!(self.owned.contains(&partition));
        for record in records.record_set.unwrap().records {
            assert_eq!(self.positions.insert(partition, record.offset() + 1), Some(record.offset()));
            self.seen.push((partition, record.offset()));
        }
    }

    fn receive(&mut self) -> Result<Option<v1::SubscribeResponse>> {
        let response = self.rpc.wait(self.responses.message()).map_err(|status| from_status(&status))?;
        if let Some(response) = &response {
            self.sequence += 1;
            assert_eq!(response.sequence, self.sequence);
            if let Some(Event::Committed(v1::Committed { error: Some(error), .. })) = &response.event {
                self.refusals.push(error.code());
            }
        }
        Ok(response)
    }
}
