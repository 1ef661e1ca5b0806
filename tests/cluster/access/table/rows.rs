//! What each method needs, and a request for it. Later rows count on what earlier ones have done.

use skidway_model::ErrorCode;
use skidway_proto::v1::ResourceType::{Cluster, Group, Topic};
use skidway_proto::v1::Right::{Admin, Read, Unspecified as See, Write};
use skidway_proto::v1::{self, alter_user_request, seek_group_request};
use tonic_health::pb::HealthCheckRequest;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;

use super::{Row, row};
use crate::access::{Caller, PASSWORD, joining, offset_in, on};
use crate::harness::{fetch_request, produce_request};

/// A request with these fields, and no others.
macro_rules! request {
    ($message:ident $(, $field:ident: $value:expr)*) => {{
        #[allow(clippy::needless_update)]
        let request = v1::$message { $($field: $value.into(),)* ..Default::default() };
        request
    }};
}

impl Row {
    fn open(self) -> Self {
        Self { needs: None, ..self }
    }

    fn failing(self, code: ErrorCode) -> Self {
        Self { outcome: Some(code), ..self }
    }
}

pub fn all(root: &Caller) -> Vec<Row> {
    root.create_topic("t");
    [standard(), records(), groups(), topics(), cluster(), moves(), users()].into_iter().flatten().collect()
}

fn standard() -> Vec<Row> {
    // Both versions of reflection have the same messages.
    let message_request = Some(MessageRequest::ListServices(String::new()));
    let list = ServerReflectionRequest { host: String::new(), message_request };
    vec![
        row("Health/Check", &[], HealthCheckRequest::default()).open(),
        row("Health/Watch", &[], HealthCheckRequest::default()).open(),
        row("v1.ServerReflection/ServerReflectionInfo", &[], list.clone()),
        row("v1alpha.ServerReflection/ServerReflectionInfo", &[], list),
    ]
}

fn records() -> Vec<Row> {
    let write = produce_request("t", &["a"]);
    vec![
        row("RecordService/InitProducer", &[(Write, Topic)], v1::InitProducerRequest {}),
        row("RecordService/Produce", &[(Write, Topic)], write.clone()),
        row("RecordService/ProduceStream", &[(Write, Topic)], request!(ProduceStreamRequest, request: write)),
        row("RecordService/Fetch", &[(Read, Topic)], fetch_request("t", 0)),
        row("RecordService/Consume", &[(Read, Topic)], request!(ConsumeRequest, topic: "t")),
        row("RecordService/ListOffsets", &[(See, Topic)], request!(ListOffsetsRequest, topic: "t")),
    ]
}

fn groups() -> Vec<Row> {
    let (topics, to) = (|| ["t".to_owned()], seek_group_request::To::Offset(0));
    let commit = request!(CommitOffsetsRequest, group: "g", offsets: [offset_in("t")]);
    let committed = request!(GetCommittedOffsetsRequest, group: "g", topics: topics());
    let seek = request!(SeekGroupRequest, name: "g", topics: topics(), to: to);
    vec![
        row("GroupService/CommitOffsets", &[(Read, Group), (Read, Topic)], commit),
        row("GroupService/GetCommittedOffsets", &[(See, Group), (See, Topic)], committed),
        row("GroupService/Subscribe", &[(Read, Group), (Read, Topic)], joining("g2", "t")),
        row("AdminService/ListGroups", &[], v1::ListGroupsRequest {}),
        row("AdminService/DescribeGroup", &[(See, Group)], request!(DescribeGroupRequest, name: "g")),
        row("AdminService/SeekGroup", &[(Write, Group), (See, Topic)], seek),
        row("AdminService/DeleteGroup", &[(Admin, Group)], request!(DeleteGroupRequest, name: "g")),
    ]
}

fn topics() -> Vec<Row> {
    let (seeing, managing, named) = (&[(See, Topic)], &[(Admin, Topic)], || ["t".to_owned()]);
    let elect = request!(ElectLeaderRequest, topic: "t");
    vec![
        row("AdminService/ListTopics", &[], v1::ListTopicsRequest {}),
        row("AdminService/GetRoutes", seeing, request!(GetRoutesRequest, topics: named())),
        row("AdminService/ExportTopics", seeing, request!(ExportTopicsRequest, topics: named())),
        row("AdminService/ReportRetention", seeing, request!(ReportRetentionRequest, topics: named())),
        row("AdminService/DescribeTopic", seeing, request!(DescribeTopicRequest, name: "t")),
        row("AdminService/ExplainRetention", seeing, request!(ExplainRetentionRequest, topic: "t")),
        row("AdminService/CreateTopic", managing, request!(CreateTopicRequest, name: "t2")),
        row(
            "AdminService/ApplyTopics",
            managing,
            request!(ApplyTopicsRequest, topics: [request!(TopicSpec, name: "t3")]),
        ),
        row(
            "AdminService/AlterTopic",
            managing,
            request!(AlterTopicRequest, name: "t2", unset: ["retention.ms".to_owned()]),
        ),
        row("AdminService/AddPartitions", managing, request!(AddPartitionsRequest, name: "t2", total: 2u32)),
        row("AdminService/DeleteTopic", managing, request!(DeleteTopicRequest, name: "t2")),
        row(
            "AdminService/TrimPartition",
            managing,
            request!(TrimPartitionRequest, topic: "t", partition: 0u32, before_offset: 1u64),
        ),
        row("AdminService/ElectLeader", managing, elect).failing(ErrorCode::InvalidRequest),
        row("AdminService/EraseKey", managing, request!(EraseKeyRequest, topic: "t", key: bytes::Bytes::from("k"))),
        // `everyday` has what a topic's administrator sees of these two.
        row("AdminService/GetErasure", &[(See, Cluster)], request!(GetErasureRequest))
            .failing(ErrorCode::InvalidRequest),
        row("AdminService/ListAudit", &[(See, Cluster)], request!(ListAuditRequest)),
    ]
}

fn cluster() -> Vec<Row> {
    let (seeing, managing) = (&[(See, Cluster)], &[(Admin, Cluster)]);
    vec![
        row("AdminService/DescribeCluster", seeing, v1::DescribeClusterRequest {}),
        row("AdminService/CheckHealth", seeing, v1::CheckHealthRequest {}),
        row("AdminService/ChangeControllers", managing, request!(ChangeControllersRequest)),
        row("AdminService/CancelControllerChange", managing, v1::CancelControllerChangeRequest {}),
        row("AdminService/FinalizeUpgrade", managing, request!(FinalizeUpgradeRequest)),
        row("AdminService/GetClusterConfig", seeing, v1::GetClusterConfigRequest {}),
        row(
            "AdminService/AlterClusterConfig",
            managing,
            request!(AlterClusterConfigRequest, unset: ["num.partitions".to_owned()]),
        ),
    ]
}

/// With one broker nothing can move, so some requests are left incomplete.
fn moves() -> Vec<Row> {
    let (seeing, operating, invalid) = (&[(See, Cluster)], &[(Write, Cluster)], ErrorCode::InvalidRequest);
    vec![
        row("AdminService/CheckStop", seeing, request!(CheckStopRequest, node: 1u32)),
        row("AdminService/PlanRebalance", seeing, v1::PlanRebalanceRequest {}),
        row("AdminService/ListMoves", seeing, request!(ListMovesRequest)),
        row("AdminService/MovePartitions", operating, request!(MovePartitionsRequest)),
        row("AdminService/CancelMoves", operating, request!(CancelMovesRequest, all: true)),
        row("AdminService/TransferLeader", operating, request!(TransferLeaderRequest)).failing(invalid),
        row("AdminService/SetReplicas", &[(Admin, Topic)], request!(SetReplicasRequest, topic: "t", replicas: 1u32)),
        row("AdminService/DecommissionBroker", operating, request!(DecommissionBrokerRequest)).failing(invalid),
        row("AdminService/DecommissionBroker", &[(Admin, Cluster)], request!(DecommissionBrokerRequest, dead: true))
            .failing(invalid),
        row("AdminService/CancelDecommission", operating, request!(CancelDecommissionRequest)).failing(invalid),
    ]
}

fn users() -> Vec<Row> {
    let (managing, permissions) = (&[(Admin, Cluster)], || [on(Read, Topic, "t")]);
    let change = alter_user_request::Change::Password(PASSWORD.to_owned());
    vec![
        row("AdminService/WhoAmI", &[], v1::WhoAmIRequest {}),
        row("AdminService/CreateUser", managing, request!(CreateUserRequest, name: "u")),
        row("AdminService/AlterUser", managing, request!(AlterUserRequest, name: "u", change: change)),
        row(
            "AdminService/GrantPermissions",
            managing,
            request!(GrantPermissionsRequest, user: "u", permissions: permissions()),
        ),
        row("AdminService/ListPermissions", managing, request!(ListPermissionsRequest, user: "u")),
        row(
            "AdminService/RevokePermissions",
            managing,
            request!(RevokePermissionsRequest, user: "u", permissions: permissions()),
        ),
        row("AdminService/ListUsers", managing, v1::ListUsersRequest {}),
        row("AdminService/DeleteUser", managing, request!(DeleteUserRequest, name: "u")),
        row("AdminService/SetLogins", managing, request!(SetLoginsRequest, required: true)),
    ]
}
