//! Just enough of a Kafka client to send any request in any version.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::SystemTime;

use bytes::{Buf, Bytes};
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};
use skidway_record::{BatchBuilder, BatchHeader, Codec, ProducerSequence};

use crate::harness::{Fixture, PATIENCE, eventually};

pub const CLIENT_ID: &str = "raw-client";

pub struct Client {
    pub socket: TcpStream,
    /// Every frame that it has sent.
    pub sent: Vec<Vec<u8>>,
}

impl Client {
    pub fn new(fixture: &mut Fixture, broker: u32) -> Self {
        Self::at(fixture.node(broker).kafka_address().unwrap())
    }

    pub fn at(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        Self { socket, sent: Vec::new() }
    }

    /// Gives the request's correlation id. If the connection is closed, the next read will tell.
    pub fn send<R: Request>(&mut self, version: i16, request: &R) -> i32 {
        let id = self.sent.len() as i32;
        let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
        let header = header.with_correlation_id(id).with_client_id(Some(text(CLIENT_ID)));
        let mut frame = Vec::new();
        header.encode(&mut frame, R::header_version(version)).unwrap();
        request.encode(&mut frame, version).unwrap();
        self.send_frame(frame);
        id
    }

    pub fn send_frame(&mut self, frame: Vec<u8>) {
        self.socket.write_all(&[&(frame.len() as u32).to_be_bytes()[..], &frame].concat()).ok();
        self.sent.push(frame);
    }

    /// `None` if the broker has closed the connection.
    pub fn read_frame(&mut self) -> Option<Bytes> {
        let mut size = [0; 4];
        if let Err(error) = self.socket.read_exact(&mut size) {
            assert!(matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset), "{error}");
            return None;
        }
        let mut frame = vec![0; u32::from_be_bytes(size) as usize];
        self.socket.read_exact(&mut frame).unwrap();
        Some(frame.into())
    }

    fn try_receive<R: Request>(&mut self, version: i16, id: i32) -> Option<R::Response> {
        let mut frame = self.read_frame()?;
        let header = ResponseHeader::decode(&mut frame, R::Response::header_version(version)).unwrap();
        let response = R::Response::decode(&mut frame, version).unwrap();
        assert_eq!((header.correlation_id, frame.remaining()), (id, 0));
        Some(response)
    }

    #[track_caller]
    pub fn receive<R: Request>(&mut self, version: i16, id: i32) -> R::Response {
        self.try_receive::<R>(version, id).expect("the broker closed the connection")
    }

    pub fn try_call<R: Request>(&mut self, version: i16, request: &R) -> Option<R::Response> {
        let id = self.send(version, request);
        self.try_receive::<R>(version, id)
    }

    #[track_caller]
    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        self.try_call(version, request).expect("the broker closed the connection")
    }

    #[track_caller]
    pub fn assert_closed(&mut self) {
        assert_eq!(self.read_frame(), None);
    }

    pub fn write(&mut self, topic: &str, partition: i32, batch: Bytes) -> Result<i64, Code> {
        written(self.call(11, &produce(topic, partition, batch)))
    }

    /// The group's coordinator, once there is one that meets a condition.
    pub fn coordinator(&mut self, group: &str, condition: impl Fn(u32) -> bool) -> u32 {
        let find = || self.call(3, &FindCoordinatorRequest::default().with_key(text(group)));
        eventually("a coordinator", find, |it| it.error_code == 0 && condition(it.node_id.0 as u32)).node_id.0 as u32
    }

    /// Becomes the only member of a group, and assigns itself some bytes.
    pub fn enter(&mut self, group: &str, join_version: i16, sync_version: i16) -> Member {
        let protocol = JoinGroupRequestProtocol::default().with_name(text("range")).with_metadata("wishes".into());
        let mut join = JoinGroupRequest::default()
            .with_group_id(name(group))
            .with_session_timeout_ms(600_000)
            .with_rebalance_timeout_ms(600_000)
            .with_protocol_type(text("consumer"))
            .with_protocols(vec![protocol]);
        let is_answered = |code| Code::try_from_code(code).is_none_or(|code| !code.is_retriable());
        let mut joined =
            eventually("the coordinator", || self.call(join_version, &join), |it| is_answered(it.error_code));
        if join_version >= 4 {
            assert_eq!(joined.error_code, Code::MemberIdRequired.code());
            join.member_id = joined.member_id;
            joined = self.call(join_version, &join);
        }
        assert_eq!(
            (joined.error_code, &joined.leader, &joined.members[0].metadata[..]),
            (0, &joined.member_id, &b"wishes"[..])
        );

        let member = Member { group: name(group), id: joined.member_id, generation: joined.generation_id };
        let own =
            SyncGroupRequestAssignment::default().with_member_id(member.id.clone()).with_assignment("work".into());
        let sync = SyncGroupRequest::default().with_group_id(name(group)).with_member_id(member.id.clone());
        let synced = self.call(sync_version, &sync.with_generation_id(member.generation).with_assignments(vec![own]));
        assert_eq!((synced.error_code, &synced.assignment[..]), (0, &b"work"[..]));
        member
    }
}

#[derive(Clone)]
pub struct Member {
    pub group: GroupId,
    pub id: StrBytes,
    pub generation: i32,
}

impl Member {
    pub fn heartbeat(&self) -> HeartbeatRequest {
        let request = HeartbeatRequest::default().with_group_id(self.group.clone());
        request.with_member_id(self.id.clone()).with_generation_id(self.generation)
    }

    pub fn leave(&self, version: i16) -> LeaveGroupRequest {
        let request = LeaveGroupRequest::default().with_group_id(self.group.clone());
        match version {
            ..3 => request.with_member_id(self.id.clone()),
            _ => request.with_members(vec![MemberIdentity::default().with_member_id(self.id.clone())]),
        }
    }

    /// For partition 0, and for one that does not exist.
    pub fn commit(&self, topic: &str, offset: i64) -> OffsetCommitRequest {
        let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
        let partitions =
            vec![partition.clone().with_committed_metadata(Some(text("note"))), partition.with_partition_index(999)];
        OffsetCommitRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_generation_id_or_member_epoch(self.generation)
            .with_topics(vec![OffsetCommitRequestTopic::default().with_name(name(topic)).with_partitions(partitions)])
    }
}

pub fn text(text: &str) -> StrBytes {
    text.to_owned().into()
}

pub fn name<T: From<StrBytes>>(name: &str) -> T {
    text(name).into()
}

pub fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

pub fn batch(value: &str, producer: Option<ProducerSequence>) -> Bytes {
    batch_at(now_ms(), value, producer)
}

pub fn batch_at(timestamp: i64, value: &str, producer: Option<ProducerSequence>) -> Bytes {
    let mut builder = BatchBuilder::new(Codec::None);
    builder.push(timestamp, Some(b"key"), Some(value.as_bytes()), &[]);
    builder.finish(producer)
}

pub fn produce(topic: &str, partition: i32, batch: Bytes) -> ProduceRequest {
    let data = PartitionProduceData::default().with_index(partition).with_records(Some(batch));
    let topic = TopicProduceData::default().with_name(name(topic)).with_partition_data(vec![data]);
    ProduceRequest::default().with_acks(-1).with_timeout_ms(60_000).with_topic_data(vec![topic])
}

pub fn written(response: ProduceResponse) -> Result<i64, Code> {
    let partition = &response.responses[0].partition_responses[0];
    Code::try_from_code(partition.error_code).map_or(Ok(partition.base_offset), Err)
}

pub fn init_producer() -> InitProducerIdRequest {
    InitProducerIdRequest::default().with_transactional_id(None)
}

/// For partitions and their offsets.
pub fn fetch(topic: &str, places: &[(i32, i64)]) -> FetchRequest {
    let partitions = places.iter().map(|(index, offset)| {
        FetchPartition::default().with_partition(*index).with_fetch_offset(*offset).with_partition_max_bytes(1 << 20)
    });
    let topic = FetchTopic::default().with_topic(name(topic)).with_partitions(partitions.collect());
    FetchRequest::default().with_min_bytes(1).with_topics(vec![topic])
}

/// The values of each partition.
#[track_caller]
pub fn fetched(mut response: FetchResponse) -> Vec<Vec<String>> {
    let mut partitions = Vec::new();
    for partition in response.responses.remove(0).partitions {
        assert_eq!(partition.error_code, 0);
        let (mut batches, mut values) = (partition.records.unwrap(), Vec::new());
        while !batches.is_empty() {
            let records =
                skidway_record::decode(&batches.split_to(BatchHeader::parse(&batches).unwrap().size)).unwrap();
            values.extend(records.into_iter().map(|record| String::from_utf8(record.value.unwrap().into()).unwrap()));
        }
        partitions.push(values);
    }
    partitions
}

pub fn metadata(topics: &[&str]) -> MetadataRequest {
    let topics = topics.iter().map(|topic| MetadataRequestTopic::default().with_name(Some(name(topic))));
    MetadataRequest::default().with_topics(Some(topics.collect()))
}

/// For partitions 0 and 1.
pub fn committed(group: &str, topic: &str) -> OffsetFetchRequest {
    let topic = OffsetFetchRequestTopic::default().with_name(name(topic)).with_partition_indexes(vec![0, 1]);
    OffsetFetchRequest::default().with_group_id(name(group)).with_topics(Some(vec![topic]))
}
