//! The APIs on offer: their versions, how many elements a request may list, and the shapes of their requests.
//!
//! The low versions matter. librdkafka turns a feature on only if the version that introduced it is in range.

use std::ops::RangeInclusive;

use bytes::Bytes;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Decodable;

use super::FIRST_SERVED_PRODUCE;
use super::shape::Field::{self, Blob, Fixed, List, Rows, Since, Text, Until};

pub struct Api {
    pub key: ApiKey,
    pub name: &'static str,
    pub versions: RangeInclusive<i16>,
    pub(super) max_elements: usize,
    pub(super) shape: &'static [Field],
    pub(super) decode: fn(&mut Bytes, i16) -> Result<Body, String>,
}

impl Api {
    pub(super) fn serves(&self, version: i16) -> bool {
        self.versions.contains(&version) && (self.key != ApiKey::Produce || version >= FIRST_SERVED_PRODUCE)
    }

    pub(super) fn is_flexible(&self, version: i16) -> bool {
        self.key.request_header_version(version) >= 2
    }
}

macro_rules! offer {
    ($($key:ident($request:ty), $versions:expr, $max_elements:expr, $shape:expr;)*) => {
        pub enum Body {
            $($key($request),)*
        }

        pub static APIS: &[Api] = &[$(Api {
            key: ApiKey::$key,
            name: stringify!($key),
            versions: $versions,
            max_elements: $max_elements,
            shape: &$shape,
            decode: |body, version| <$request>::decode(body, version).map(Body::$key).map_err(|it| it.to_string()),
        },)*];
    };
}

/// For requests that list partitions, and for those whose every element may be answered at length.
const MANY: usize = 100_000;
const SOME: usize = 20_000;

const I8: Field = Fixed(1);
const I16: Field = Fixed(2);
const I32: Field = Fixed(4);
const I64: Field = Fixed(8);
const UUID: Field = Fixed(16);
const PARTITIONS: Field = Rows(&[Text, List(&I32)]);

offer! {
    Produce(ProduceRequest), 0..=11, MANY, [Text, I16, I32, Rows(&[Text, Rows(&[I32, Blob])])];
    Fetch(FetchRequest), 4..=12, MANY, [
        I32, I32, I32, I32, I8, Since(7, &I32), Since(7, &I32),
        Rows(&[Text, Rows(&[I32, Since(9, &I32), I64, Since(12, &I32), Since(5, &I64), I32])]),
        Since(7, &PARTITIONS), Since(11, &Text),
    ];
    ListOffsets(ListOffsetsRequest), 1..=7, MANY, [I32, Since(2, &I8), Rows(&[Text, Rows(&[I32, Since(4, &I32), I64])])];
    Metadata(MetadataRequest), 0..=12, MANY, [
        Rows(&[Since(10, &UUID), Text]), Since(4, &I8), Since(8, &Until(10, &I8)), Since(8, &I8),
    ];
    OffsetCommit(OffsetCommitRequest), 2..=8, MANY, [
        Text, I32, Text, Since(7, &Text), Until(4, &I64), Rows(&[Text, Rows(&[I32, I64, Since(6, &I32), Text])]),
    ];
    OffsetFetch(OffsetFetchRequest), 1..=7, MANY, [Text, PARTITIONS, Since(7, &I8)];
    FindCoordinator(FindCoordinatorRequest), 0..=4, SOME, [Until(3, &Text), Since(1, &I8), Since(4, &List(&Text))];
    JoinGroup(JoinGroupRequest), 0..=9, SOME, [
        Text, I32, Since(1, &I32), Text, Since(5, &Text), Text, Rows(&[Text, Blob]), Since(8, &Text),
    ];
    Heartbeat(HeartbeatRequest), 0..=4, SOME, [Text, I32, Text, Since(3, &Text)];
    LeaveGroup(LeaveGroupRequest), 0..=5, SOME, [Text, Until(2, &Text), Since(3, &Rows(&[Text, Text, Since(5, &Text)]))];
    SyncGroup(SyncGroupRequest), 0..=5, SOME, [
        Text, I32, Text, Since(3, &Text), Since(5, &Text), Since(5, &Text), Rows(&[Text, Blob]),
    ];
    DescribeGroups(DescribeGroupsRequest), 0..=5, SOME, [List(&Text), Since(3, &I8)];
    ListGroups(ListGroupsRequest), 0..=5, SOME, [Since(4, &List(&Text)), Since(5, &List(&Text))];
    SaslHandshake(SaslHandshakeRequest), 0..=1, SOME, [Text];
    ApiVersions(ApiVersionsRequest), 0..=4, SOME, [Since(3, &Text), Since(3, &Text)];
    CreateTopics(CreateTopicsRequest), 2..=7, SOME, [
        Rows(&[Text, I32, I16, Rows(&[I32, List(&I32)]), Rows(&[Text, Text])]), I32, I8,
    ];
    DeleteTopics(DeleteTopicsRequest), 1..=5, SOME, [List(&Text), I32];
    DeleteRecords(DeleteRecordsRequest), 0..=2, SOME, [Rows(&[Text, Rows(&[I32, I64])]), I32];
    InitProducerId(InitProducerIdRequest), 0..=4, SOME, [Text, I32, Since(3, &I64), Since(3, &I16)];
    OffsetForLeaderEpoch(OffsetForLeaderEpochRequest), 2..=4, MANY, [
        Since(3, &I32), Rows(&[Text, Rows(&[I32, I32, I32])]),
    ];
    DescribeAcls(DescribeAclsRequest), 1..=3, SOME, [I8, Text, I8, Text, Text, I8, I8];
    DescribeConfigs(DescribeConfigsRequest), 1..=4, SOME, [Rows(&[I8, Text, List(&Text)]), I8, Since(3, &I8)];
    AlterConfigs(AlterConfigsRequest), 0..=2, SOME, [Rows(&[I8, Text, Rows(&[Text, Text])]), I8];
    DescribeLogDirs(DescribeLogDirsRequest), 1..=4, MANY, [PARTITIONS];
    SaslAuthenticate(SaslAuthenticateRequest), 0..=2, SOME, [Blob];
    CreatePartitions(CreatePartitionsRequest), 0..=3, SOME, [Rows(&[Text, I32, Rows(&[List(&I32)])]), I32, I8];
    DeleteGroups(DeleteGroupsRequest), 0..=2, SOME, [List(&Text)];
    IncrementalAlterConfigs(IncrementalAlterConfigsRequest), 0..=1, SOME, [
        Rows(&[I8, Text, Rows(&[Text, I8, Text])]), I8,
    ];
    ListPartitionReassignments(ListPartitionReassignmentsRequest), 0..=0, MANY, [I32, PARTITIONS];
    OffsetDelete(OffsetDeleteRequest), 0..=0, MANY, [Text, Rows(&[Text, Rows(&[I32])])];
    DescribeCluster(DescribeClusterRequest), 0..=1, SOME, [I8, Since(1, &I8)];
    ConsumerGroupHeartbeat(ConsumerGroupHeartbeatRequest), 0..=1, MANY, [
        Text, Text, I32, Text, Text, I32, List(&Text), Since(1, &Text), Text, Rows(&[UUID, List(&I32)]),
    ];
}
