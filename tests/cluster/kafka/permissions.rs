//! Every API on offer, called with no login, a wrong one, too few rights and enough.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;

use super::client::*;
use super::logins::{PASSWORD, administer, cluster, handshake, token};
use crate::harness::Fixture;

const GRANTS: [(&str, &str); 6] = [
    ("stranger", "admin --group others"),
    ("writer", "write --topic orders"),
    ("reader", "read --topic orders --group workers*"),
    ("grouped", "read,write --group workers*"),
    ("editor", "read,write --topic * --group * --cluster"),
    ("owner", "admin --topic orders* --group workers*"),
];

const DONE: Option<Code> = None;
const TOPIC: Option<Code> = Some(Code::TopicAuthorizationFailed);
const GROUP: Option<Code> = Some(Code::GroupAuthorizationFailed);
const CLUSTER: Option<Code> = Some(Code::ClusterAuthorizationFailed);

const TOPIC_SETTINGS: i8 = 2;
const BROKER_SETTINGS: i8 = 4;

struct Table {
    fixture: Fixture,
    /// The highest version of each API.
    offered: Vec<(i16, i16)>,
    tried: BTreeSet<i16>,
}

impl Table {
    /// One row: a request, where its error code is, and what each user gets, in that order. Those who are denied come
    /// first, so that a change which can be made only once shows that they have not made it.
    #[track_caller]
    fn row<R: Request>(&mut self, request: R, code: fn(R::Response) -> i16, outcomes: &[(&str, Option<Code>)]) {
        let api = ApiKey::try_from(R::KEY).unwrap();
        let version = self.offered.iter().find(|(key, _)| *key == R::KEY).unwrap().1;
        self.tried.insert(R::KEY);

        assert!(Client::new(&mut self.fixture, 1).try_call(version, &request).is_none(), "{api:?} without a login");
        let mut impostor = Client::new(&mut self.fixture, 1);
        assert_eq!(impostor.log_in("admin", "a wrong guess").error_code, Code::SaslAuthenticationFailed.code());
        assert!(impostor.try_call(version, &request).is_none(), "{api:?} after a wrong login");
        for (user, outcome) in outcomes {
            let response = Client::of_user(&mut self.fixture, user).call(version, &request);
            assert_eq!(Code::try_from_code(code(response)), *outcome, "{api:?} as {user}");
        }
    }

    /// The three that a client needs in order to log in.
    fn open_rows(&mut self) {
        let mut client = Client::new(&mut self.fixture, 1);
        assert_eq!(client.call(4, &ApiVersionsRequest::default()).error_code, 0);
        assert_eq!(client.call(1, &handshake("PLAIN")).error_code, 0);
        assert_eq!(client.call(2, &token(&format!("\0stranger\0{PASSWORD}"))).error_code, 0);
        assert_eq!(client.call(2, &token(&format!("\0admin\0{PASSWORD}"))).error_code, Code::IllegalSaslState.code());
        assert_eq!(client.write("orders", 0, batch("denied", None)).err(), TOPIC);
        self.tried.extend([ApiKey::ApiVersions, ApiKey::SaslHandshake, ApiKey::SaslAuthenticate].map(|it| it as i16));
    }

    fn record_rows(&mut self) {
        let unknown = Some(Code::UnknownTopicOrPartition);
        self.row(init_producer(), |it| it.error_code, &[("reader", CLUSTER), ("writer", DONE)]);
        let code = |it: ProduceResponse| it.responses[0].partition_responses[0].error_code;
        let write = |topic| produce(topic, 0, batch("value", None));
        self.row(write("orders"), code, &[("stranger", TOPIC), ("reader", TOPIC), ("writer", DONE)]);
        self.row(write("missing"), code, &[("writer", TOPIC), ("editor", unknown)]);

        let code = |it: FetchResponse| {
            let partition = &it.responses[0].partitions[0];
            assert!(partition.error_code == 0 || partition.records.as_ref().unwrap().is_empty());
            partition.error_code
        };
        for offset in [0, 1] {
            self.row(
                fetch("orders", &[(0, offset)]),
                code,
                &[("stranger", TOPIC), ("writer", TOPIC), ("reader", DONE)],
            );
        }
        let seen = [("stranger", TOPIC), ("writer", DONE)];
        let partition = list_offsets_request::ListOffsetsPartition::default().with_timestamp(-1);
        let topic = list_offsets_request::ListOffsetsTopic::default().with_name(name("orders"));
        let request = ListOffsetsRequest::default().with_topics(vec![topic.with_partitions(vec![partition])]);
        self.row(request, |it| it.topics[0].partitions[0].error_code, &seen);
        let topic = offset_for_leader_epoch_request::OffsetForLeaderTopic::default().with_topic(name("orders"));
        let topics = vec![topic.with_partitions(vec![Default::default()])];
        let request = OffsetForLeaderEpochRequest::default().with_topics(topics);
        self.row(request, |it| it.topics[0].partitions[0].error_code, &seen);
    }

    fn cluster_rows(&mut self) {
        let code = |it: MetadataResponse| it.topics[0].error_code;
        self.row(metadata(&["orders"]), code, &[("stranger", TOPIC), ("writer", DONE)]);
        let id = Client::of_user(&mut self.fixture, "writer").call(12, &metadata(&["orders"])).topics[0].topic_id;
        let by_id = metadata_request::MetadataRequestTopic::default().with_name(None).with_topic_id(id);
        self.row(metadata(&[]).with_topics(Some(vec![by_id])), code, &[("stranger", TOPIC), ("writer", DONE)]);
        self.row(metadata(&["orders-auto"]), code, &[("writer", TOPIC), ("editor", TOPIC), ("owner", DONE)]);

        self.row(DescribeClusterRequest::default(), |it| it.error_code, &[("stranger", DONE)]);
        let seen = [("owner", CLUSTER), ("editor", DONE)];
        self.row(DescribeLogDirsRequest::default(), |it| it.error_code, &seen);
        self.row(ListPartitionReassignmentsRequest::default(), |it| it.error_code, &seen);
        self.row(DescribeAclsRequest::default(), |it| it.error_code, &[("admin", Some(Code::SecurityDisabled))]);
        let refused = [("admin", Some(Code::UnsupportedVersion))];
        self.row(ConsumerGroupHeartbeatRequest::default(), |it| it.error_code, &refused);
    }

    fn topic_rows(&mut self) {
        let owned = [("stranger", TOPIC), ("editor", TOPIC), ("owner", DONE)];
        let topic = create_topics_request::CreatableTopic::default().with_name(name("orders-new"));
        let topics = vec![topic.with_num_partitions(1).with_replication_factor(1)];
        self.row(CreateTopicsRequest::default().with_topics(topics), |it| it.topics[0].error_code, &owned);
        let topic = create_partitions_request::CreatePartitionsTopic::default().with_name(name("orders-new"));
        let topics = vec![topic.with_count(2).with_assignments(None)];
        self.row(CreatePartitionsRequest::default().with_topics(topics), |it| it.results[0].error_code, &owned);
        let request = DeleteTopicsRequest::default().with_topic_names(vec![name("orders-new")]);
        self.row(request, |it| it.responses[0].error_code, &owned);
        let partition = delete_records_request::DeleteRecordsPartition::default().with_offset(1);
        let topic = delete_records_request::DeleteRecordsTopic::default().with_name(name("orders"));
        let request = DeleteRecordsRequest::default().with_topics(vec![topic.with_partitions(vec![partition])]);
        self.row(request, |it| it.topics[0].partitions[0].error_code, &owned);
    }

    fn setting_rows(&mut self) {
        for (kind, owner, seen, owned) in [
            (TOPIC_SETTINGS, "orders", [("stranger", TOPIC), ("writer", DONE)], [("editor", TOPIC), ("owner", DONE)]),
            (BROKER_SETTINGS, "", [("owner", CLUSTER), ("editor", DONE)], [("editor", CLUSTER), ("admin", DONE)]),
        ] {
            let resource = describe_configs_request::DescribeConfigsResource::default().with_resource_type(kind);
            let request =
                DescribeConfigsRequest::default().with_resources(vec![resource.with_resource_name(text(owner))]);
            self.row(request, |it| it.results[0].error_code, &seen);

            let config = incremental_alter_configs_request::AlterableConfig::default().with_name(text("write.caching"));
            let resource = incremental_alter_configs_request::AlterConfigsResource::default().with_resource_type(kind);
            let resource =
                resource.with_resource_name(text(owner)).with_configs(vec![config.with_value(Some(text("true")))]);
            let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
            self.row(request, |it| it.responses[0].error_code, &owned);

            let resource = alter_configs_request::AlterConfigsResource::default().with_resource_type(kind);
            let request = AlterConfigsRequest::default().with_resources(vec![resource.with_resource_name(text(owner))]);
            self.row(request, |it| it.responses[0].error_code, &owned);
        }
    }

    fn member_rows(&mut self, member: &Member) {
        let joined = [("writer", GROUP), ("reader", DONE)];
        let request = FindCoordinatorRequest::default().with_coordinator_keys(vec![text("workers")]);
        self.row(request, |it| it.coordinators[0].error_code, &joined);
        let protocol = join_group_request::JoinGroupRequestProtocol::default().with_name(text("range"));
        let request = JoinGroupRequest::default().with_group_id(name("workers-2")).with_protocols(vec![protocol]);
        let request = request.with_protocol_type(text("consumer")).with_session_timeout_ms(60_000);
        self.row(request, |it| it.error_code, &[("writer", GROUP), ("reader", Some(Code::MemberIdRequired))]);
        let request = SyncGroupRequest::default().with_group_id(name("workers")).with_member_id(member.id.clone());
        self.row(request.with_generation_id(member.generation), |it| it.error_code, &joined);
        self.row(member.heartbeat(), |it| it.error_code, &joined);

        let on_both = [("writer", GROUP), ("grouped", TOPIC), ("reader", DONE)];
        self.row(member.commit("orders", 1), |it| it.topics[0].partitions[0].error_code, &on_both);
        self.row(committed("workers", "orders"), |it| it.topics[0].partitions[0].error_code, &on_both);
    }

    fn group_rows(&mut self, member: &Member) {
        let request = DescribeGroupsRequest::default().with_groups(vec![name("workers")]);
        self.row(request, |it| it.groups[0].error_code, &[("stranger", GROUP), ("reader", DONE)]);
        self.row(ListGroupsRequest::default(), |it| it.error_code, &[("stranger", DONE)]);
        let code = |it: LeaveGroupResponse| it.members.first().map_or(it.error_code, |member| member.error_code);
        self.row(member.leave(5), code, &[("writer", GROUP), ("reader", DONE)]);

        let outsider = Member { group: name("workers-3"), id: text(""), generation: -1 };
        Client::of_user(&mut self.fixture, "reader").call(8, &outsider.commit("orders", 1));
        let topic = offset_delete_request::OffsetDeleteRequestTopic::default().with_name(name("orders"));
        let topics = vec![topic.with_partitions(vec![Default::default()])];
        let request = OffsetDeleteRequest::default().with_group_id(outsider.group).with_topics(topics);
        let code = |it: OffsetDeleteResponse| it.topics.first().map_or(it.error_code, |it| it.partitions[0].error_code);
        self.row(request, code, &[("reader", GROUP), ("grouped", TOPIC), ("editor", DONE)]);
        let request = DeleteGroupsRequest::default().with_groups_names(vec![name("workers")]);
        self.row(request, |it| it.results[0].error_code, &[("editor", GROUP), ("owner", DONE)]);
    }

    /// The topics, the groups, and the topics of the group's offsets that a user is shown on asking for all.
    fn shown_to(&mut self, user: &str) -> [String; 3] {
        let mut client = Client::of_user(&mut self.fixture, user);
        let topics = client.call(12, &MetadataRequest::default().with_topics(None)).topics;
        let mut groups = client.call(5, &ListGroupsRequest::default()).groups;
        groups.retain(|group| group.group_id.as_str() == "workers");
        let offsets = client.call(7, &committed("workers", "").with_topics(None)).topics;
        [
            topics.iter().map(|it| it.name.as_ref().unwrap().as_str()).collect::<Vec<_>>().join(" "),
            groups.iter().map(|it| it.group_id.as_str()).collect(),
            offsets.iter().map(|it| it.name.as_str()).collect(),
        ]
    }
}

#[test]
fn every_api_on_offer_needs_a_login_and_its_rights() {
    let mut fixture = cluster();
    for (user, grant) in GRANTS {
        administer(&fixture, &format!("user create {user}"));
        administer(&fixture, &format!("acl grant {user} {grant}"));
    }
    administer(&fixture, "user logins on");
    let mut reader = Client::of_user(&mut fixture, "reader");
    reader.coordinator("workers", |_| true);
    let member = reader.enter("workers", 9, 5);
    let offered = reader.call(4, &ApiVersionsRequest::default()).api_keys;
    let offered = offered.iter().map(|api| (api.api_key, api.max_version)).collect();

    let mut table = Table { fixture, offered, tried: BTreeSet::new() };
    table.open_rows();
    table.record_rows();
    table.cluster_rows();
    table.member_rows(&member);
    assert_eq!(table.shown_to("stranger"), ["", "", ""]);
    assert_eq!(table.shown_to("grouped"), ["", "workers", ""]);
    assert_eq!(table.shown_to("reader"), ["orders", "workers", "orders"]);
    assert_eq!(table.shown_to("admin"), ["__consumer_offsets orders orders-auto", "workers", "orders"]);
    table.group_rows(&member);
    table.topic_rows();
    table.setting_rows();

    let untried = table.offered.iter().filter(|(key, _)| !table.tried.contains(key));
    let untried: Vec<_> = untried.map(|(key, _)| ApiKey::try_from(*key)).collect();
    assert!(untried.is_empty(), "the table has no row for {untried:?}");
}
