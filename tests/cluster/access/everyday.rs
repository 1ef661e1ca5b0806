//! What two teams on one cluster see of each other, and what the audit log says of them.

use skidway_model::ErrorCode::{InvalidRequest, PermissionDenied, Unauthenticated, UnknownTopic};
use skidway_model::OFFSETS_TOPIC;
use skidway_proto::v1::ResourceType::{Group, Topic};
use skidway_proto::v1::Right::{Admin, Read, Write};
use skidway_proto::v1::audit_entry::Event;
use skidway_proto::v1::{self, alter_user_request};

use super::{Caller, PASSWORD, call, offset_in, on, on_cluster, refusal, secure};
use crate::harness::{Fixture, Rpc, fetch_request, produce_request};

/// All that the listings say, as text.
fn listings(caller: &Caller) -> String {
    let group = || "our-group".to_owned();
    let offsets = v1::GetCommittedOffsetsRequest { group: group(), topics: Vec::new() };
    let to = Some(v1::seek_group_request::To::Offset(0));
    let seek = v1::SeekGroupRequest { name: group(), to, dry_run: true, ..Default::default() };
    let all = [
        format!("{:?}", call!(caller, admin.list_topics(v1::ListTopicsRequest {})).unwrap()),
        format!("{:?}", call!(caller, admin.export_topics(v1::ExportTopicsRequest::default())).unwrap()),
        format!("{:?}", call!(caller, admin.report_retention(v1::ReportRetentionRequest::default())).unwrap()),
        format!("{:?}", call!(caller, admin.list_groups(v1::ListGroupsRequest {})).unwrap()),
        format!("{:?}", call!(caller, admin.describe_group(v1::DescribeGroupRequest { name: group() })).unwrap()),
        format!("{:?}", call!(caller, admin.seek_group(seek)).unwrap()),
        format!("{:?}", call!(caller, group_service.get_committed_offsets(offsets)).unwrap()),
    ];
    assert!(all.iter().all(|listing| listing.contains("our-topic")), "{all:#?}");
    all.concat()
}

#[test]
fn a_user_learns_nothing_of_what_is_not_theirs() {
    let settings = ["default.replication.factor=1", "offsets.topic.num.partitions=1", "auto.create.topics.enable=true"];
    let fixture = Fixture::with(1, 1, &settings);
    fixture.run("topic create their-topic --user mallory").ok();
    let root = secure(&fixture);
    let ada = root.add_user("ada", &[on(Admin, Topic, "our-*"), on(Write, Group, "our-*"), on(Write, Topic, "log-*")]);
    let auditor = root.add_user("auditor", &[on_cluster(Read), on(Read, Topic, "*")]);

    call!(ada, records.produce(produce_request("our-topic", &["a"]))).unwrap();
    assert_eq!(refusal(call!(ada, records.produce(produce_request("log-1", &["a"])))), Some(UnknownTopic));
    for group in ["our-group", "their-group"] {
        let offsets = vec![offset_in("our-topic"), offset_in("their-topic")];
        call!(root, group_service.commit_offsets(v1::CommitOffsetsRequest { group: group.to_owned(), offsets }))
            .unwrap();
    }
    let (hers, all) = (listings(&ada), listings(&root));
    for hidden in ["their-topic", "their-group", OFFSETS_TOPIC] {
        assert!(all.contains(hidden) && !hers.contains(hidden), "{hidden} in {hers}");
    }
    let read = |caller: &Caller, topic| call!(caller, records.fetch(fetch_request(topic, 0)));
    let denial = |topic| read(&ada, topic).unwrap_err().message.replace(topic, "");
    assert_eq!(denial("their-topic"), denial("their-dream"));
    assert_eq!(refusal(read(&auditor, OFFSETS_TOPIC)), Some(PermissionDenied));
    read(&auditor, "their-topic").and_then(|_| read(&root, OFFSETS_TOPIC)).unwrap();

    for (topic, expected) in [("our-topic", None), ("their-topic", Some(PermissionDenied))] {
        let erase = v1::EraseKeyRequest { topic: topic.to_owned(), key: Some("k".into()), ..Default::default() };
        let number = call!(root, admin.erase_key(erase)).unwrap().erasure.unwrap().number;
        let erasure = call!(ada, admin.get_erasure(v1::GetErasureRequest { number, max_wait_ms: 0 }));
        assert!(!format!("{erasure:?}").contains("their"));
        assert_eq!((refusal(erasure), refusal(ada.audit(topic))), (expected, expected));
    }
    let creator = |topic| auditor.audit(topic).unwrap().pop().unwrap().actor.map(|it| (it.name, it.verified));
    assert_eq!(creator("our-topic"), Some(("ada".to_owned(), true)));
    assert_eq!(creator("their-topic"), Some(("mallory".to_owned(), false)));
    let about_users = |caller: &Caller| {
        caller.audit("").unwrap().iter().filter(|entry| matches!(entry.event, Some(Event::UserChanged(_)))).count()
    };
    assert_eq!((about_users(&root), about_users(&auditor)), (6, 0));

    let listed = |caller: &Caller, user: &str| {
        let request = v1::ListPermissionsRequest { user: user.to_owned(), ..Default::default() };
        call!(caller, admin.list_permissions(request)).map(|page| page.users.len())
    };
    assert_eq!((listed(&ada, "ada"), listed(&root, "")), (Ok(1), Ok(3)));
    assert_eq!(refusal(listed(&ada, "")), Some(PermissionDenied));
    assert_eq!(refusal(ada.set_password("ada", "short")), Some(InvalidRequest));
}

#[test]
fn a_certificate_logs_its_user_in() {
    let mut fixture = Fixture::secured(1, 1, &[]);
    let root = secure(&fixture);
    let connector = fixture.certificates().connector(Some(fixture.certificates().files("user", "robot")));
    let robot = Rpc::over_tls(1, fixture.node(1).client_address().unwrap(), connector).as_nobody();
    assert_eq!(refusal(robot.who_am_i()), Some(Unauthenticated));

    root.add_user("robot", &[on(Write, Topic, "t")]);
    let change = Some(alter_user_request::Change::RemovePassword(true));
    let remove = |name: &str| v1::AlterUserRequest { name: name.to_owned(), change: change.clone() };
    call!(root, admin.alter_user(remove("robot"))).unwrap();
    assert_eq!(refusal(call!(root, admin.alter_user(remove("root")))), Some(InvalidRequest));
    assert_eq!(refusal(root.rpc.as_user("robot", PASSWORD).who_am_i()), Some(Unauthenticated));

    let me = robot.who_am_i().unwrap();
    assert_eq!((me.user.as_str(), me.method()), ("robot", v1::LoginMethod::Certificate));
    root.create_topic("t");
    call!(robot, records.produce(produce_request("t", &["a"]))).unwrap();
    assert_eq!(refusal(call!(robot, records.fetch(fetch_request("t", 0)))), Some(PermissionDenied));
    assert_eq!(refusal(robot.set_password("robot", PASSWORD)), Some(PermissionDenied));
}
