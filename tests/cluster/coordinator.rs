//! Consumer groups as a program with only generated stubs sees them.

mod member;

use std::collections::BTreeSet;
use std::time::Duration;

use skidway::local::http_get;
use skidway_model::{ErrorCode, OFFSETS_TOPIC, Result};
use skidway_proto::v1::subscribe_request::Request;
use skidway_proto::v1::subscribe_response::Event;
use skidway_proto::v1::{self, Edge, GapPolicy};

use self::member::{Member, groups, join, offset};
use crate::harness::{Fixture, Rpc, eventually, produce_request};

fn write(rpc: &Rpc, topic: &str, partition: u32, count: usize) {
    let request = v1::ProduceRequest { partition: Some(partition), ..produce_request(topic, &vec!["v"; count]) };
    rpc.produce(request).unwrap();
}

fn committed(rpc: &Rpc, group: &str) -> Vec<u64> {
    let request = v1::GetCommittedOffsetsRequest { group: group.to_owned(), topics: Vec::new() };
    rpc.call(groups(rpc).get_committed_offsets(request)).unwrap().offsets.iter().map(v1::GroupOffset::offset).collect()
}

fn store(rpc: &Rpc, group: &str, offset: v1::GroupOffset) -> Result<()> {
    let request = v1::CommitOffsetsRequest { group: group.to_owned(), offsets: vec![offset] };
    rpc.call(groups(rpc).commit_offsets(request)).map(drop)
}

fn describe(rpc: &Rpc, group: &str) -> Result<v1::DescribeGroupResponse> {
    rpc.call(rpc.admin().describe_group(v1::DescribeGroupRequest { name: group.to_owned() }))
}

fn one_broker(topic: &str, partitions: u32) -> (Fixture, Rpc) {
    let fixture = Fixture::with(1, 1, &["default.replication.factor=1", "offsets.topic.num.partitions=2"]);
    fixture.run(&format!("topic create {topic} -p {partitions}")).ok();
    let rpc = fixture.any_rpc();
    (fixture, rpc)
}

#[test]
fn a_member_gets_a_window_at_a_time_and_loses_its_partitions_when_it_stalls() {
    let (_fixture, rpc) = one_broker("t", 1);
    write(&rpc, "t", 0, 10);
    let mut slow = Member::new(&rpc, v1::Join { window: 2, max_records: 3, stall_timeout_ms: 3000, ..join("g", "t") });
    let mut ends = Vec::new();
    let lost = loop {
        match slow.next() {
            Some(Event::Records(records)) => ends.push(records.record_set.unwrap().next_offset),
            Some(Event::Revoked(revoked)) => break revoked,
            _ => {}
        }
    };
    assert_eq!((ends, lost.lost), (vec![3, 6], true));

    let mut heir = Member::new(&rpc, join("g", "t"));
    heir.read_until(|heir| heir.seen.len() == 10);
    slow.send(Request::Commit(v1::Commit { id: 7, offsets: vec![offset("t", 0, 6)] }));
    let Some(Event::Committed(refused)) = slow.next() else { panic!("the commit was not answered") };
    assert_eq!((refused.id, refused.error.unwrap().code()), (7, v1::ErrorCode::MemberFenced));
    heir.leave();
    assert_eq!(committed(&rpc, "g"), [10]);

    // Its Progress brings it back, and commits nothing of what it had lost.
    write(&rpc, "t", 0, 1);
    slow.progress();
    slow.read_until(|slow| !slow.seen.is_empty());
    assert_eq!(slow.seen, [(0, 10)]);
    assert_eq!(slow.refusals, [v1::ErrorCode::MemberFenced; 2], "the Commit, and then the Progress");
}

#[test]
fn partitions_move_with_their_commits_and_stay_put_when_the_coordinator_dies() {
    let mut fixture = Fixture::with(1, 3, &["offsets.topic.num.partitions=1"]);
    fixture.run("topic create t -p 4").ok();
    let rpc = fixture.any_rpc();
    store(&rpc, "g", offset("t", 0, 0)).unwrap();
    let (coordinator, others) = fixture.leader_and_followers(OFFSETS_TOPIC);
    let (rpc, other) = (fixture.rpc(others[0]), fixture.rpc(others[1]));
    let write_all = |count| (0..4).for_each(|partition| write(&rpc, "t", partition, count));
    write_all(5);

    let mut first = Member::new(&rpc, join("g", "t"));
    first.read_until(|first| first.seen.len() == 20);
    let mut second = Member::new(&other, join("g", "t"));
    first.read_until(|first| first.owned.len() == 2);
    second.read_until(|second| second.owned.len() == 2);
    assert!(first.owned.is_disjoint(&second.owned));
    assert_eq!(committed(&other, "g"), [5; 4]);

    // A third member is connected to the coordinator's broker, and dies with it.
    let mut doomed = Member::new(&fixture.rpc(coordinator), join("g", "t"));
    doomed.read_until(|doomed| doomed.pending == Some(1));
    let group = describe(&rpc, "g").unwrap();
    assert_eq!((group.coordinator, group.group.unwrap().state()), (coordinator, v1::GroupState::Rebalancing));
    write_all(1);
    fixture.kill(coordinator);
    eventually(
        "the dead member to go",
        || describe(&rpc, "g").map(|group| group.members.len()),
        |count| *count == Ok(2),
    )
    .unwrap();

    std::thread::scope(|scope| {
        for member in [&mut first, &mut second] {
            scope.spawn(|| member.read_until(|member| member.owned.len() == 2 && member.is_at(6)));
        }
    });
    let [first, second] = [first, second].map(|mut member| (member.leave(), member).1);
    assert!(!first.lost && !second.lost && first.refusals.is_empty() && second.refusals.is_empty());
    let all = [first.seen, second.seen].concat();
    assert_eq!((all.len(), BTreeSet::from_iter(&all).len()), (24, 24), "each record once");
    assert_eq!(committed(&rpc, "g"), [6; 4]);
    assert_eq!(describe(&other, "g").unwrap().group.unwrap().state(), v1::GroupState::Empty);
}

#[test]
fn a_frozen_brokers_member_is_replaced_and_told_so_before_anything_else() {
    let mut fixture = Fixture::with(1, 2, &["default.replication.factor=1", "offsets.topic.num.partitions=1"]);
    fixture.run("topic create t").ok();
    store(&fixture.any_rpc(), "g", offset("t", 0, 0)).unwrap();
    let (coordinator, _) = fixture.leader_and_followers(OFFSETS_TOPIC);
    let (rpc, frozen) = (fixture.rpc(coordinator), 3 - coordinator);
    let mut sleeper = Member::new(&fixture.rpc(frozen), join("g", "t"));
    sleeper.find(|event| matches!(event, Event::Records(_)).then_some(()));

    fixture.node(frozen).freeze().unwrap();
    sleeper.send(Request::Commit(v1::Commit { id: 1, offsets: vec![offset("t", 0, 9)] }));
    let mut heir = Member::new(&rpc, join("g", "t"));
    heir.read_until(|heir| heir.owned.len() == 1);
    fixture.node(frozen).resume().unwrap();
    assert!(matches!(sleeper.next(), Some(Event::Revoked(v1::Revoked { lost: true, .. }))));
    sleeper.leave();
    assert_eq!((sleeper.refusals, committed(&rpc, "g")), (vec![v1::ErrorCode::MemberFenced], vec![0]));
}

#[test]
fn each_policy_tells_of_a_gap_and_lag_shows_it() {
    let (fixture, rpc) = one_broker("t", 1);
    write(&rpc, "t", 0, 10);
    for group in ["earliest", "latest", "fail"] {
        store(&rpc, group, offset("t", 0, 2)).unwrap();
    }
    fixture.run("topic trim t -p 0 --before 6 --yes").ok();
    let place = describe(&rpc, "fail").unwrap().partitions.remove(0);
    assert_eq!((place.missed_records, place.lag_records), (Some(4), Some(4)));
    assert!(place.lag_ms.is_some());

    for (group, policy, resume) in [
        ("earliest", GapPolicy::Earliest, Some(6)),
        ("latest", GapPolicy::Latest, Some(10)),
        ("fail", GapPolicy::Fail, None),
    ] {
        let mut member = Member::new(&rpc, v1::Join { on_gap: policy.into(), ..join(group, "t") });
        let gap = member.find(|event| if let Event::Gap(gap) = event { Some(gap) } else { None });
        assert_eq!((gap.gap.unwrap(), gap.resume_offset), (v1::Gap { from_offset: 2, to_offset: 6 }, resume));
        member.progress();
        assert_eq!(member.end().err().map(|error| error.code), resume.is_none().then_some(ErrorCode::OffsetDeleted));
        assert_eq!(committed(&rpc, group), [resume.unwrap_or(2)]);
    }

    store(&rpc, "ahead", offset("t", 0, 99)).unwrap();
    let mut ahead = Member::new(&rpc, join("ahead", "t"));
    let rewind = ahead.find(|event| if let Event::Rewind(rewind) = event { Some(rewind) } else { None });
    assert_eq!((rewind.from_offset, rewind.resume_offset), (99, Some(10)));
    ahead.progress();
    ahead.leave();
    assert_eq!(committed(&rpc, "ahead"), [10]);

    // The end that the first member found holds for the next.
    let from_end = v1::Join { start_at: Edge::End.into(), ..join("late", "t") };
    Member::new(&rpc, from_end.clone())
        .find(|event| matches!(event, Event::Assigned(a) if a.pending == 0).then_some(()));
    write(&rpc, "t", 0, 1);
    let mut late = Member::new(&rpc, from_end);
    late.read_until(|late| !late.seen.is_empty());
    assert_eq!(late.seen, [(0, 10)]);

    let listed = rpc.call(rpc.admin().list_groups(v1::ListGroupsRequest {})).unwrap().groups;
    let names: Vec<_> = listed.iter().map(|group| group.name.as_str()).collect();
    assert_eq!((names, listed[2].lag_records), (vec!["ahead", "earliest", "fail", "late", "latest"], Some(5)));
}

#[test]
fn a_new_group_is_told_of_what_was_deleted_while_its_first_read_waited() {
    let (fixture, rpc) = one_broker("t", 2);
    (0..2).for_each(|partition| write(&rpc, "t", partition, 10));
    let members = [("earliest", GapPolicy::Earliest, Some(6)), ("fail", GapPolicy::Fail, None)];
    let members = members.map(|(group, policy, resume)| {
        // One partition fills the window, so the other is assigned and not read.
        let mut member = Member::new(&rpc, v1::Join { window: 1, on_gap: policy.into(), ..join(group, "t") });
        let (mut assigned, mut read) = (0, None);
        while assigned < 2 || read.is_none() {
            match member.next() {
                Some(Event::Assigned(gained)) => assigned += gained.partitions.len(),
                Some(Event::Records(records)) => read = records.partition,
                _ => {}
            }
        }
        (member, 1 - read.unwrap(), resume)
    });
    for partition in 0..2 {
        fixture.run(&format!("topic trim t -p {partition} --before 6 --yes")).ok();
    }
    // Only time ends the second in which a start may move unreported. A longer wait changes nothing.
    std::thread::sleep(Duration::from_secs(1));

    for (mut member, unread, resume) in members {
        member.progress();
        let gap = member.find(|event| match event {
            Event::Gap(gap) => Some(gap),
            Event::Records(records) if records.partition() == unread => panic!("records came before the gap"),
            _ => None,
        });
        assert_eq!((gap.partition(), gap.resume_offset), (unread, resume));
        assert_eq!(gap.gap, Some(v1::Gap { from_offset: 0, to_offset: 6 }));
        if resume.is_some() {
            let records = member.find(|event| if let Event::Records(records) = event { Some(records) } else { None });
            assert_eq!((records.from_offset, records.record_set.unwrap().records.len()), (6, 4));
        }
        member.progress();
        assert_eq!(member.end().err().map(|error| error.code), resume.is_none().then_some(ErrorCode::OffsetDeleted));
    }
}

#[test]
fn a_topic_that_is_created_again_is_assigned_only_once_the_old_one_is_given_up() {
    let (fixture, rpc) = one_broker("t", 1);
    let mut member = Member::new(&rpc, join("g", "t"));
    member.read_until(|member| member.owned.len() == 1);
    fixture.run("topic delete t --yes").ok();
    member.find(|event| matches!(event, Event::Revoked(_)).then_some(()));
    fixture.run("topic create t").ok();
    eventually("the new topic's start", || committed(&rpc, "g"), |offsets| *offsets == [0]);

    member.send(Request::Commit(v1::Commit { id: 99, offsets: vec![offset("t", 0, 5)] }));
    let answer = member.find(|event| match event {
        Event::Committed(answer) if answer.id == 99 => Some(answer),
        Event::Assigned(gained) if !gained.partitions.is_empty() => panic!("the name is still taken"),
        _ => None,
    });
    assert_eq!((answer.error, committed(&rpc, "g")), (None, vec![0]));
    write(&rpc, "t", 0, 1);
    member.progress();
    member.read_until(|member| !member.seen.is_empty());
    assert_eq!(member.seen, [(0, 0)]);
}

#[test]
fn bad_input_is_refused_with_its_cause_and_changes_nothing() {
    let (mut fixture, rpc) = one_broker("t", 1);
    assert_eq!(describe(&rpc, "g").unwrap_err().code, ErrorCode::UnknownGroup);
    for (join, cause) in [
        (join("", "t"), "group name is empty"),
        (join(&"g".repeat(256), "t"), "256 bytes"),
        (join("g", "missing"), "does not exist"),
        (v1::Join { topics: Vec::new(), ..join("g", "t") }, "0 topics"),
        (v1::Join { window: 5000, ..join("g", "t") }, "`window`"),
        (v1::Join { on_gap: 9, ..join("g", "t") }, "`on_gap`"),
    ] {
        let error = Member::new(&rpc, join).end().unwrap_err();
        assert!(error.message.contains(cause) && !error.is_retriable(), "{error}");
    }

    let name = "a \"group\"\n\\ é";
    store(&rpc, name, offset("t", 0, 0)).unwrap();
    assert_eq!(store(&rpc, name, offset("t", 1, 0)).unwrap_err().code, ErrorCode::UnknownPartition);
    let unset = v1::GroupOffset { offset: None, ..offset("t", 0, 0) };
    assert_eq!(store(&rpc, name, unset).unwrap_err().code, ErrorCode::InvalidRequest);
    for request in [Request::Progress(v1::Progress { sequence: 99, commit: true }), Request::Join(join(name, "t"))] {
        let mut member = Member::new(&rpc, join(name, "t"));
        member.read_until(|member| member.owned.len() == 1);
        assert_eq!(store(&rpc, name, offset("t", 0, 5)).unwrap_err().code, ErrorCode::GroupInUse);
        member.send(request);
        assert_eq!(member.end().unwrap_err().code, ErrorCode::InvalidRequest);
    }
    let mut member = Member::new(&rpc, join(name, "t"));
    let blanks = |count| Request::Commit(v1::Commit { id: 1, offsets: vec![v1::GroupOffset::default(); count] });
    member.send(blanks(100_000));
    let answer = member.find(|event| if let Event::Committed(answer) = event { Some(answer) } else { None });
    assert_eq!((answer.offsets.len(), answer.error.unwrap().code()), (0, v1::ErrorCode::InvalidRequest));
    member.send(blanks(100_001));
    assert_eq!(member.end().unwrap_err().code, ErrorCode::LimitReached);
    assert_eq!(committed(&rpc, name), [0]);

    write(&rpc, "t", 0, 3);
    let http = fixture.node(1).http_address();
    let lag = r#"skidway_group_lag_records{group="a \"group\"\n\\ é",topic="t",partition="0"} 3"#;
    eventually("the lag", || http_get(http, "/metrics").unwrap().1.contains(lag), |shown| *shown);

    fixture.run("topic delete t --yes").ok();
    fixture.run("topic create t").ok();
    assert_eq!(committed(&rpc, name), [0; 0], "a new topic of the same name starts afresh");
}
