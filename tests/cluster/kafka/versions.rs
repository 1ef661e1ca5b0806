//! Every version of every API on offer, with a success and, where there can be one, an error.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::*;

use super::client::*;
use super::logins::{handshake, token};
use crate::harness::Fixture;

const UNKNOWN: i16 = 3;
const TOPIC: i8 = 2;

#[test]
fn every_version_on_offer_is_answered_and_no_mutation_of_it_harms_the_broker() {
    let mut fixture =
        Fixture::with(1, 1, &["default.replication.factor=1", "offsets.topic.num.partitions=1", "broker.rack=east"]);
    fixture.run("topic create orders -p 2").ok();
    fixture.run("topic create scratch").ok();
    let mut client = Client::new(&mut fixture, 1);
    let began = now_ms();
    for (lateness, value) in [(0, "a"), (9, "b"), (5, "c")] {
        client.write("orders", 0, batch_at(began + lateness, value, None)).unwrap();
    }
    client.coordinator("workers", |_| true);
    let member = client.enter("workers", 9, 5);

    let mut tour = Tour { client, member, began, count: 0 };
    for api in tour.client.call(0, &ApiVersionsRequest::default()).api_keys {
        let key = ApiKey::try_from(api.api_key).unwrap();
        for version in (api.min_version..=api.max_version).filter(|version| key != ApiKey::Produce || *version >= 3) {
            eprintln!("{key:?} {version}");
            tour.count += 1;
            let is_tried = tour.records(key, version) || tour.cluster(key, version) || tour.topics(key, version);
            assert!(is_tried || tour.settings(key, version) || tour.groups(key, version), "{key:?} has no test");
        }
    }
    let mut frames = std::mem::take(&mut tour.client.sent);
    drop(tour);
    // A mutated count is often a sound one, and hundreds of partitions would only take time.
    frames.retain(|frame| frame[1] != ApiKey::CreatePartitions as u8);
    super::bad_requests::send_mutations(&mut fixture, frames);
}

/// Each method tries the APIs that it knows, and returns false for the others.
struct Tour {
    client: Client,
    member: Member,
    began: i64,
    count: i32,
}

impl Tour {
    fn records(&mut self, key: ApiKey, version: i16) -> bool {
        let client = &mut self.client;
        match key {
            ApiKey::Produce => {
                let mut write =
                    |partition| written(client.call(version, &produce("scratch", partition, batch("v", None))));
                assert_eq!((write(0), write(9)), (Ok(i64::from(version) - 3), Err(Code::UnknownTopicOrPartition)));
            }
            ApiKey::Fetch => {
                let mut response = client.call(version, &fetch("orders", &[(0, 1), (1, 5)]));
                let beyond = response.responses[0].partitions.pop().unwrap();
                assert_eq!((beyond.error_code, beyond.high_watermark), (Code::OffsetOutOfRange.code(), -1));
                let read = &response.responses[0].partitions[0];
                assert_eq!((read.high_watermark, read.last_stable_offset, read.preferred_read_replica.0), (3, 3, -1));
                assert_eq!(fetched(response), [["b", "c"]]);
            }
            ApiKey::ListOffsets => {
                let newest = if version >= 7 { (0, 1) } else { (Code::UnsupportedVersion.code(), -1) };
                let began = self.began;
                for (timestamp, found) in
                    [(-2, (0, 0)), (-1, (0, 3)), (began + 1, (0, 1)), (began + 10, (0, -1)), (-3, newest)]
                {
                    let partition = list_offsets_request::ListOffsetsPartition::default().with_timestamp(timestamp);
                    let topic = list_offsets_request::ListOffsetsTopic::default().with_name(name("orders"));
                    let request =
                        ListOffsetsRequest::default().with_topics(vec![topic.with_partitions(vec![partition])]);
                    let answer = &client.call(version, &request).topics[0].partitions[0];
                    assert_eq!((answer.error_code, answer.offset), found, "{timestamp}");
                }
            }
            ApiKey::OffsetForLeaderEpoch => {
                let current = client.call(12, &metadata(&["orders"])).topics[0].partitions[0].leader_epoch;
                let of = |epoch| {
                    offset_for_leader_epoch_request::OffsetForLeaderPartition::default().with_leader_epoch(epoch)
                };
                let topic = offset_for_leader_epoch_request::OffsetForLeaderTopic::default().with_topic(name("orders"));
                let topic = topic.with_partitions(vec![of(current), of(current + 1), of(0).with_partition(9)]);
                let response = client.call(version, &OffsetForLeaderEpochRequest::default().with_topics(vec![topic]));
                let ends: Vec<_> =
                    response.topics[0].partitions.iter().map(|it| (it.error_code, it.end_offset)).collect();
                assert_eq!(ends, [(0, 3), (0, -1), (UNKNOWN, -1)]);
            }
            ApiKey::InitProducerId => {
                let [first, second] = [(); 2].map(|()| client.call(version, &init_producer()).producer_id.0);
                assert!(0 <= first && first < second);
                let transactional = client.call(version, &init_producer().with_transactional_id(Some(name("t"))));
                assert_eq!(transactional.error_code, Code::TransactionalIdAuthorizationFailed.code());
            }
            _ => return false,
        }
        true
    }

    fn cluster(&mut self, key: ApiKey, version: i16) -> bool {
        let client = &mut self.client;
        let port = i32::from(client.socket.peer_addr().unwrap().port());
        match key {
            ApiKey::ApiVersions => assert_eq!(client.call(version, &ApiVersionsRequest::default()).api_keys.len(), 32),
            ApiKey::Metadata => {
                let response = client.call(version, &metadata(&["orders", "missing", "a/b", "orders"]));
                let topics: Vec<_> = response.topics.iter().map(|it| (it.error_code, it.partitions.len())).collect();
                assert_eq!(topics, [(0, 2), (UNKNOWN, 0), (Code::InvalidTopicException.code(), 0)]);
                assert_eq!((response.brokers[0].port, response.topics[0].partitions[1].leader_id.0), (port, 1));
                assert_eq!(response.brokers[0].rack.as_deref(), (version > 0).then_some("east"));
                assert_eq!(client.call(version, &metadata(&[])).topics.is_empty(), version > 0);
            }
            ApiKey::DescribeCluster => {
                let response = client.call(version, &DescribeClusterRequest::default());
                assert_eq!((response.controller_id.0, response.brokers[0].port), (1, port));
                assert_eq!(response.brokers[0].rack.as_deref(), Some("east"));
            }
            ApiKey::DescribeLogDirs => {
                let response = client.call(version, &DescribeLogDirsRequest::default().with_topics(None));
                let orders = response.results[0].topics.iter().find(|topic| topic.name.as_str() == "orders").unwrap();
                assert!(orders.partitions[0].partition_size > orders.partitions[1].partition_size);
            }
            ApiKey::ListPartitionReassignments => {
                let response = client.call(version, &ListPartitionReassignmentsRequest::default());
                assert_eq!((response.error_code, response.topics.len()), (0, 0));
            }
            ApiKey::DescribeAcls => {
                assert_eq!(
                    client.call(version, &DescribeAclsRequest::default()).error_code,
                    Code::SecurityDisabled.code()
                );
            }
            ApiKey::ConsumerGroupHeartbeat => {
                let response = client.call(version, &ConsumerGroupHeartbeatRequest::default());
                assert_eq!(response.error_code, Code::UnsupportedVersion.code());
            }
            ApiKey::SaslHandshake => {
                let response = client.call(version, &handshake("PLAIN"));
                assert_eq!(response.error_code, Code::IllegalSaslState.code());
                let mut fresh = Client::at(client.socket.peer_addr().unwrap());
                assert_eq!(fresh.call(version, &handshake("PLAIN")).mechanisms.len(), 3);
            }
            ApiKey::SaslAuthenticate => {
                assert_eq!(client.call(version, &token("")).error_code, Code::IllegalSaslState.code());
                let mut fresh = Client::at(client.socket.peer_addr().unwrap());
                fresh.call(1, &handshake("SCRAM-SHA-256"));
                assert!(fresh.call(version, &token("n,,n=ada,r=nonce")).auth_bytes.starts_with(b"r=nonce"));
            }
            ApiKey::FindCoordinator => {
                for (kind, found) in [(0, (0, port)), (1, (Code::ClusterAuthorizationFailed.code(), -1))] {
                    let request = FindCoordinatorRequest::default().with_key_type(kind);
                    if version >= 4 {
                        let response = client.call(version, &request.with_coordinator_keys(vec![text("workers")]));
                        assert_eq!((response.coordinators[0].error_code, response.coordinators[0].port), found);
                    } else if version > 0 || kind == 0 {
                        let response = client.call(version, &request.with_key(text("workers")));
                        assert_eq!((response.error_code, response.port), found);
                    }
                }
            }
            _ => return false,
        }
        true
    }

    fn topics(&mut self, key: ApiKey, version: i16) -> bool {
        let client = &mut self.client;
        match key {
            ApiKey::CreateTopics => {
                let topic = create_topics_request::CreatableTopic::default().with_replication_factor(-1);
                let named =
                    |topic_name: &str, count| topic.clone().with_name(name(topic_name)).with_num_partitions(count);
                let topics = vec![named(&format!("new-{version}"), -1), named("orders", 1), named("none", 0)];
                let response = client.call(version, &CreateTopicsRequest::default().with_topics(topics));
                let codes: Vec<_> = response.topics.iter().map(|it| Code::try_from_code(it.error_code)).collect();
                assert_eq!(codes, [None, Some(Code::TopicAlreadyExists), Some(Code::InvalidPartitions)]);
                assert_eq!(response.topics[0].num_partitions, if version >= 5 { 1 } else { -1 });
            }
            ApiKey::DeleteTopics => {
                let request =
                    DeleteTopicsRequest::default().with_topic_names(vec![name(&format!("new-{}", version + 1))]);
                assert_eq!([(); 2].map(|()| client.call(version, &request).responses[0].error_code), [0, UNKNOWN]);
            }
            ApiKey::CreatePartitions => {
                let topic = create_partitions_request::CreatePartitionsTopic::default().with_name(name("scratch"));
                let topic = topic.with_count(i32::from(version) + 2).with_assignments(None);
                let request = CreatePartitionsRequest::default().with_topics(vec![topic]);
                let codes = [(); 2].map(|()| client.call(version, &request).results[0].error_code);
                assert_eq!(codes, [0, Code::InvalidPartitions.code()]);
            }
            ApiKey::DeleteRecords => {
                let before = i64::from(version) + 1;
                for (offset, answer) in [(before, (0, before)), (99, (Code::OffsetOutOfRange.code(), -1))] {
                    let partition = delete_records_request::DeleteRecordsPartition::default().with_offset(offset);
                    let topic = delete_records_request::DeleteRecordsTopic::default().with_name(name("scratch"));
                    let request =
                        DeleteRecordsRequest::default().with_topics(vec![topic.with_partitions(vec![partition])]);
                    let result = &client.call(version, &request).topics[0].partitions[0];
                    assert_eq!((result.error_code, result.low_watermark), answer);
                }
            }
            _ => return false,
        }
        true
    }

    fn settings(&mut self, key: ApiKey, version: i16) -> bool {
        let value = (self.count * 1_000_000).to_string();
        let own = |setting: &str| vec![format!("{setting}={value}")];
        match key {
            ApiKey::DescribeConfigs => assert_eq!(self.own_settings(version), [""; 0]),
            ApiKey::AlterConfigs => {
                let setting = ["segment.ms", "retention.ms"][version as usize % 2];
                let config = alter_configs_request::AlterableConfig::default().with_name(text(setting));
                let topic = alter_configs_request::AlterConfigsResource::default().with_resource_type(TOPIC);
                let topic =
                    topic.with_resource_name(text("scratch")).with_configs(vec![config.with_value(Some(text(&value)))]);
                self.client.call(version, &AlterConfigsRequest::default().with_resources(vec![topic]));
                assert_eq!(self.own_settings(4), own(setting));
            }
            ApiKey::IncrementalAlterConfigs => {
                let config =
                    incremental_alter_configs_request::AlterableConfig::default().with_name(text("segment.ms"));
                let topic =
                    incremental_alter_configs_request::AlterConfigsResource::default().with_resource_type(TOPIC);
                let topic =
                    topic.with_resource_name(text("scratch")).with_configs(vec![config.with_value(Some(text(&value)))]);
                self.client.call(version, &IncrementalAlterConfigsRequest::default().with_resources(vec![topic]));
                assert_eq!(self.own_settings(4), own("segment.ms"));
            }
            _ => return false,
        }
        true
    }

    fn own_settings(&mut self, version: i16) -> Vec<String> {
        let resource = describe_configs_request::DescribeConfigsResource::default().with_configuration_keys(None);
        let of = |kind, owner| resource.clone().with_resource_type(kind).with_resource_name(text(owner));
        let resources = vec![of(TOPIC, "scratch"), of(4, "1"), of(TOPIC, "missing")];
        let request =
            DescribeConfigsRequest::default().with_include_synonyms(true).with_include_documentation(version >= 3);
        let results = self.client.call(version, &request.with_resources(resources)).results;
        for (result, setting) in results.iter().zip(["retention.ms", "message.max.bytes"]) {
            assert!(result.configs.iter().any(|config| config.name.as_str() == setting), "{result:?}");
        }
        assert_eq!(results[2].error_code, UNKNOWN);
        let own = results[0].configs.iter().filter(|config| config.config_source == 1);
        own.map(|config| format!("{}={}", config.name, config.value.as_ref().unwrap())).collect()
    }

    fn groups(&mut self, key: ApiKey, version: i16) -> bool {
        let (client, member, fresh) = (&mut self.client, &self.member, format!("group-{}", self.count));
        let outsider = Member { group: name(&fresh), id: text(""), generation: -1 };
        let stale = Member { generation: 99, ..member.clone() };
        let commit = |client: &mut Client, member: &Member, version| {
            let partitions = client.call(version, &member.commit("orders", 2)).topics.remove(0).partitions;
            assert_eq!(partitions[1].error_code, UNKNOWN);
            partitions[0].error_code
        };
        match key {
            ApiKey::JoinGroup => {
                client.enter(&fresh, version, 5);
                let hasty = client.call(version, &JoinGroupRequest::default().with_group_id(name(&fresh)));
                assert_eq!(hasty.error_code, Code::InvalidSessionTimeout.code());
            }
            ApiKey::SyncGroup => {
                client.enter(&fresh, 9, version);
                let stranger = client.call(version, &SyncGroupRequest::default().with_group_id(name(&fresh)));
                assert_eq!(stranger.error_code, Code::UnknownMemberId.code());
            }
            ApiKey::Heartbeat => {
                let codes = [member, &stale].map(|member| client.call(version, &member.heartbeat()).error_code);
                assert_eq!(codes, [0, Code::IllegalGeneration.code()]);
            }
            ApiKey::LeaveGroup => {
                let request = client.enter(&fresh, 9, 5).leave(version);
                let left = [(); 2].map(|()| client.call(version, &request));
                let codes = left.map(|left| left.members.first().map_or(left.error_code, |member| member.error_code));
                assert_eq!(codes, [0, Code::UnknownMemberId.code()]);
            }
            ApiKey::OffsetCommit => {
                if version <= 4 {
                    let lasting = client.call(version, &member.commit("orders", 1).with_retention_time_ms(i64::MAX));
                    assert_eq!(lasting.topics[0].partitions[0].error_code, Code::PolicyViolation.code());
                }
                let codes = [member, &outsider, &stale].map(|member| commit(client, member, version));
                assert_eq!(codes, [0, 0, Code::IllegalGeneration.code()]);
            }
            ApiKey::OffsetFetch => {
                let partitions = client.call(version, &committed("workers", "orders")).topics.remove(0).partitions;
                let offsets: Vec<_> =
                    partitions.iter().map(|it| (it.committed_offset, it.metadata.as_deref())).collect();
                assert_eq!(offsets, [(2, Some("note")), (-1, Some(""))]);
            }
            ApiKey::OffsetDelete => {
                commit(client, &outsider, 8);
                let topic = offset_delete_request::OffsetDeleteRequestTopic::default().with_name(name("orders"));
                let request =
                    OffsetDeleteRequest::default().with_topics(vec![topic.with_partitions(vec![Default::default()])]);
                let codes = [fresh.as_str(), "workers"].map(|group| {
                    client.call(version, &request.clone().with_group_id(name(group))).topics[0].partitions[0].error_code
                });
                assert_eq!(codes, [0, Code::GroupSubscribedToTopic.code()]);
                assert_eq!(client.call(7, &committed(&fresh, "orders")).topics[0].partitions[0].committed_offset, -1);
            }
            ApiKey::DescribeGroups => {
                let request = DescribeGroupsRequest::default().with_groups(vec![name("workers"), name("missing")]);
                let groups = client.call(version, &request).groups;
                assert_eq!((groups[0].group_state.as_str(), groups[1].group_state.as_str()), ("Stable", "Dead"));
                let described = &groups[0].members[0];
                assert_eq!((described.client_id.as_str(), &described.member_assignment[..]), (CLIENT_ID, &b"work"[..]));
            }
            ApiKey::ListGroups => {
                let states = if version >= 4 { vec![text("empty")] } else { Vec::new() };
                let groups = client.call(version, &ListGroupsRequest::default().with_states_filter(states)).groups;
                assert!(!groups.is_empty());
                assert_eq!(groups.iter().any(|group| group.group_id == member.group), version < 4);
            }
            ApiKey::DeleteGroups => {
                commit(client, &outsider, 8);
                let request =
                    DeleteGroupsRequest::default().with_groups_names(vec![name(&fresh), name(&fresh), name("workers")]);
                let results = client.call(version, &request).results;
                let codes: Vec<_> = results.iter().map(|it| Code::try_from_code(it.error_code)).collect();
                assert_eq!(codes, [None, Some(Code::GroupIdNotFound), Some(Code::NonEmptyGroup)]);
            }
            _ => return false,
        }
        true
    }
}
