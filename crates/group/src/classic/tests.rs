//! Rebalances in Kafka's protocol.

use std::collections::BTreeMap;

use bytes::BufMut;

use super::join::{GATHERING_LIMIT, GATHERING_PAUSE};
use super::*;

const SESSION: Duration = Duration::from_secs(10);
const REBALANCE: Duration = Duration::from_secs(30);

/// A group, its clock, and the replies that it has given.
#[derive(Default)]
struct Script {
    group: Classic,
    now: Moment,
    tickets: u64,
    replies: BTreeMap<u64, Reply>,
}

impl Script {
    /// Members that share the first generation, each assigned its own name. The first leads.
    fn stable(joins: &[Join]) -> (Self, Bytes) {
        let mut script = Self::default();
        let tickets: Vec<_> = joins.iter().map(|join| script.join(join.clone())).collect();
        script.pass(GATHERING_PAUSE);
        assert!(tickets.into_iter().all(|ticket| script.joined(ticket).generation == 1));
        let ids: Vec<_> = joins.iter().map(|join| join.fresh_id.as_str()).collect();
        ids.iter().for_each(|id| _ = script.sync(id, 1, &ids));
        let record = script.store(true);
        assert_eq!(script.group.phase(), Phase::Stable);
        (script, record)
    }

    fn collect(&mut self) {
        for (ticket, reply) in self.group.take_replies() {
            assert!(self.replies.insert(ticket, reply).is_none(), "ticket {ticket} was answered twice");
        }
    }

    fn send(&mut self, request: Request) -> u64 {
        self.tickets += 1;
        self.group.handle(self.tickets, request, self.now);
        self.collect();
        self.tickets
    }

    fn ask(&mut self, request: Request) -> Reply {
        let ticket = self.send(request);
        self.replies[&ticket].clone()
    }

    fn join(&mut self, join: Join) -> u64 {
        self.send(Request::Join(Box::new(join)))
    }

    fn refusal(&mut self, join: Join) -> Refusal {
        match self.ask(Request::Join(Box::new(join))) {
            Reply::Refused(refusal) => refusal,
            other => panic!("{other:?}"),
        }
    }

    fn sync(&mut self, id: &str, generation: i32, assigned: &[&str]) -> u64 {
        let assignments = assigned.iter().map(|id| (id.to_string(), Bytes::from(id.to_string()))).collect();
        let identity = identity(id, generation);
        self.send(Request::Sync(SyncRequest { identity, protocol_type: None, protocol: None, assignments }))
    }

    fn heartbeat(&mut self, id: &str, generation: i32) -> Reply {
        self.ask(Request::Heartbeat(identity(id, generation)))
    }

    fn store(&mut self, durable: bool) -> Bytes {
        let (id, record) = self.group.take_record().expect("a record to store");
        self.group.stored(id, durable, self.now);
        self.collect();
        record
    }

    /// Ticks only when the group asks to, as its driver does.
    fn pass(&mut self, span: Duration) {
        let end = self.now.plus(span);
        while let Some(deadline) = self.group.next_deadline().filter(|deadline| *deadline <= end) {
            self.now = self.now.max(deadline);
            self.group.tick(self.now);
            assert!(self.group.next_deadline().is_none_or(|next| next > self.now), "a deadline was not acted on");
        }
        self.now = end;
        self.collect();
    }

    fn joined(&self, ticket: u64) -> &Joined {
        match self.replies.get(&ticket) {
            Some(Reply::Joined(joined)) => joined,
            other => panic!("{other:?}"),
        }
    }

    fn assignment(&self, ticket: u64) -> &Bytes {
        match self.replies.get(&ticket) {
            Some(Reply::Assigned(assigned)) => &assigned.assignment,
            other => panic!("{other:?}"),
        }
    }

    fn members(&self) -> Vec<String> {
        self.group.members.keys().cloned().collect()
    }
}

fn identity(id: &str, generation: i32) -> Identity {
    Identity { member_id: id.to_owned(), instance_id: None, generation }
}

fn as_instance(id: &str, generation: i32) -> Identity {
    Identity { instance_id: Some("instance".to_owned()), ..identity(id, generation) }
}

fn offering(names: &[&str], topic: &str) -> Vec<Protocol> {
    let mut metadata = vec![0, 0, 0, 0, 0, 1];
    metadata.put_u16(topic.len() as u16);
    metadata.put_slice(topic.as_bytes());
    names.iter().map(|name| Protocol { name: name.to_string(), metadata: metadata.clone().into() }).collect()
}

fn newcomer(id: &str) -> Join {
    Join {
        member_id: String::new(),
        fresh_id: id.to_owned(),
        instance_id: None,
        client_id: "client".to_owned(),
        host: "/127.0.0.1".to_owned(),
        session_timeout: SESSION,
        rebalance_timeout: REBALANCE,
        protocol_type: CONSUMER.to_owned(),
        protocols: offering(&["range"], "orders"),
        id_required: false,
        can_skip_assignment: false,
    }
}

fn again(id: &str) -> Join {
    Join { member_id: id.to_owned(), ..newcomer("unused") }
}

fn instance(id: &str) -> Join {
    Join { instance_id: Some("instance".to_owned()), ..newcomer(id) }
}

fn leaver(id: &str) -> Leaver {
    Leaver { member_id: id.to_owned(), instance_id: None }
}

#[test]
fn no_assignment_is_handed_out_before_it_is_stored() {
    let mut script = Script::default();
    let (a, b) = (script.join(newcomer("a")), script.join(newcomer("b")));
    assert!(script.replies.is_empty());
    script.pass(GATHERING_PAUSE);
    assert_eq!((script.joined(a).members.len(), script.joined(b).members.len()), (2, 0));
    assert_eq!(script.joined(b).leader, "a");

    let (b, a) = (script.sync("b", 1, &[]), script.sync("a", 1, &["a", "b"]));
    assert_eq!(script.replies.len(), 2);
    assert_eq!(script.group.check_commit(&identity("a", 1), script.now), Err(Refusal::RebalanceInProgress));
    script.store(true);
    assert_eq!((&script.assignment(a)[..], &script.assignment(b)[..]), (&b"a"[..], &b"b"[..]));
    assert_eq!(script.group.topics(), Some(["orders".to_owned()].into()));
}

#[test]
fn an_assignment_that_cannot_be_stored_starts_another_round() {
    let mut script = Script::default();
    script.join(newcomer("a"));
    script.pass(GATHERING_PAUSE);
    let sync = script.sync("a", 1, &["a"]);
    script.store(false);
    assert_eq!(script.replies[&sync], Reply::Refused(Refusal::NotStored));
    assert_eq!(script.group.phase(), Phase::Joining);
}

#[test]
fn a_late_report_of_an_earlier_record_settles_nothing() {
    let mut script = Script::default();
    script.join(newcomer("a"));
    script.pass(GATHERING_PAUSE);
    let overtaken = script.sync("a", 1, &["a"]);
    let (earlier, _) = script.group.take_record().unwrap();
    script.join(newcomer("b"));
    assert_eq!(script.replies[&overtaken], Reply::Refused(Refusal::RebalanceInProgress));
    script.join(again("a"));
    script.sync("a", 2, &["a", "b"]);
    script.group.stored(earlier, true, script.now);
    assert_eq!(script.group.phase(), Phase::Syncing);
}

#[test]
fn a_stream_of_newcomers_does_not_put_the_first_generation_off_for_ever() {
    let mut script = Script::default();
    let first = script.join(newcomer("first"));
    while script.now < Moment(0).plus(GATHERING_LIMIT) {
        assert!(script.replies.is_empty());
        script.join(newcomer(&script.now.0.to_string()));
        script.pass(GATHERING_PAUSE / 2);
    }
    assert_eq!((script.joined(first).generation, script.members().len()), (1, 21));
}

#[test]
fn a_promised_id_is_waited_for_only_as_long_as_its_session() {
    let (mut script, _) = Script::stable(&[newcomer("a")]);
    for id in ["b", "ghost"] {
        assert_eq!(script.refusal(Join { id_required: true, ..newcomer(id) }), Refusal::MemberIdRequired(id.into()));
    }
    assert_eq!(script.heartbeat("a", 1), Reply::Alive);
    let b = script.join(again("b"));
    script.join(again("a"));
    assert!(!script.replies.contains_key(&b));
    script.pass(SESSION);
    assert_eq!((script.joined(b).generation, script.members()), (2, vec!["a".into(), "b".into()]));
    assert_eq!(script.refusal(again("ghost")), Refusal::UnknownMember);
}

#[test]
fn a_member_may_commit_until_the_next_generation_begins() {
    let (mut script, _) = Script::stable(&[newcomer("a")]);
    script.join(newcomer("b"));
    assert_eq!(script.heartbeat("a", 1), Reply::Refused(Refusal::RebalanceInProgress));
    assert_eq!(script.group.check_commit(&identity("a", 1), script.now), Ok(()));
    script.join(again("a"));
    assert_eq!(script.group.check_commit(&identity("a", 1), script.now), Err(Refusal::IllegalGeneration));
    assert_eq!(script.group.check_commit(&identity("", -1), script.now), Err(Refusal::UnknownMember));

    let left = script.ask(Request::Leave(vec![leaver("a"), leaver("c"), leaver("b")]));
    assert_eq!(left, Reply::Left(vec![Ok(()), Err(Refusal::UnknownMember), Ok(())]));
    assert_eq!(script.group.check_commit(&identity("", -1), script.now), Ok(()));
    assert_eq!(script.group.check_commit(&identity("a", 2), script.now), Err(Refusal::UnknownMember));
    let restored = Classic::restore(&script.store(true), script.now).unwrap();
    assert!(restored.is_idle() && script.group.is_idle());
    assert_eq!((restored.phase(), restored.protocol_type()), (Phase::Empty, CONSUMER));
}

#[test]
fn a_silent_member_is_expelled_when_its_session_ends() {
    let (mut script, _) = Script::stable(&[newcomer("a"), newcomer("b")]);
    script.pass(SESSION / 2);
    assert_eq!(script.heartbeat("b", 1), Reply::Alive);
    script.pass(SESSION / 2);
    assert_eq!(script.heartbeat("a", 1), Reply::Refused(Refusal::UnknownMember));
    let b = script.join(again("b"));
    assert_eq!((script.joined(b).generation, script.joined(b).leader.as_str()), (2, "b"));
}

#[test]
fn heartbeats_do_not_save_a_member_that_neither_joins_nor_syncs() {
    let (mut script, _) = Script::stable(&[newcomer("a")]);
    let b = script.join(newcomer("b"));
    for (id, generation) in [("a", 1), ("b", 2)] {
        for _ in 0..6 {
            assert_ne!(script.heartbeat(id, generation), Reply::Refused(Refusal::UnknownMember));
            script.pass(REBALANCE / 6);
        }
        assert_eq!(script.heartbeat(id, generation), Reply::Refused(Refusal::UnknownMember));
    }
    assert_eq!(script.joined(b).members.len(), 1);
    assert_eq!(script.group.phase(), Phase::Empty);
}

#[test]
fn only_a_leader_or_a_changed_subscription_disturbs_a_stable_group() {
    let changed = Join { protocols: offering(&["range"], "payments"), ..again("b") };
    for (join, phase) in [(again("b"), Phase::Stable), (again("a"), Phase::Joining), (changed, Phase::Joining)] {
        let (mut script, _) = Script::stable(&[newcomer("a"), newcomer("b")]);
        let ticket = script.join(join);
        assert_eq!(script.group.phase(), phase);
        assert_eq!(script.replies.contains_key(&ticket), phase == Phase::Stable);
    }
}

#[test]
fn the_protocol_is_the_favourite_among_those_that_all_have() {
    let offer = |id, names: &[&str]| Join { protocols: offering(names, "orders"), ..newcomer(id) };
    let joins =
        [offer("a", &["range", "sticky"]), offer("b", &["own", "sticky", "range"]), offer("c", &["sticky", "range"])];
    let (mut script, _) = Script::stable(&joins);
    assert_eq!(script.group.describe().protocol, "sticky");
    for join in [offer("d", &["own"]), offer("d", &[]), Join { protocol_type: "connect".into(), ..newcomer("d") }] {
        assert_eq!(script.refusal(join), Refusal::InconsistentProtocol);
    }
    assert_eq!(script.group.phase(), Phase::Stable);
}

#[test]
fn a_static_member_returns_without_a_rebalance_and_fences_its_former_self() {
    for can_skip_assignment in [false, true] {
        let (mut script, _) = Script::stable(&[instance("a"), newcomer("b")]);
        let join = script.join(Join { can_skip_assignment, ..instance("a2") });
        assert!(!script.replies.contains_key(&join), "its id must be stored first");
        script.store(true);
        let joined = script.joined(join);
        assert_eq!((joined.generation, joined.skip_assignment), (1, can_skip_assignment));
        assert_eq!(joined.leader, if can_skip_assignment { "a2" } else { "a" });
        let sync = script.sync("a2", 1, &[]);
        assert_eq!(script.assignment(sync), "a");
        assert_eq!(script.heartbeat("b", 1), Reply::Alive);
        assert_eq!(script.group.check_commit(&as_instance("a", 1), script.now), Err(Refusal::FencedInstance));

        let changed = script.join(Join { protocols: offering(&["range"], "payments"), ..instance("a3") });
        assert_eq!(script.group.phase(), Phase::Joining);
        script.join(instance("a4"));
        assert_eq!(script.replies[&changed], Reply::Refused(Refusal::FencedInstance));
    }
}

#[test]
fn an_absent_static_member_keeps_its_place_until_it_is_removed() {
    let (mut script, _) = Script::stable(&[Join { session_timeout: REBALANCE * 9, ..instance("a") }]);
    let b = script.join(newcomer("b"));
    script.pass(REBALANCE);
    assert_eq!((script.joined(b).leader.as_str(), script.joined(b).members.len()), ("b", 2));
    script.pass(REBALANCE * 3);
    assert_eq!((script.members(), script.group.phase()), (vec!["a".into()], Phase::Joining));
    let by_instance = Leaver { instance_id: Some("instance".into()), ..leaver("") };
    assert_eq!(script.ask(Request::Leave(vec![by_instance])), Reply::Left(vec![Ok(())]));
    assert_eq!(script.group.phase(), Phase::Empty);
}

#[test]
fn a_stable_group_survives_its_coordinator() {
    let (before, record) = Script::stable(&[instance("a"), newcomer("b")]);
    let now = Moment(1_000_000);
    let mut script = Script { group: Classic::restore(&record, now).unwrap(), now, ..Script::default() };
    assert_eq!(script.group.describe(), before.group.describe());
    assert_eq!(script.group.next_deadline(), Some(now.plus(SESSION)));
    assert_eq!(script.heartbeat("b", 1), Reply::Alive);
    assert_eq!(script.group.check_commit(&as_instance("unstored", 2), now), Err(Refusal::UnknownMember));
    assert_eq!(script.group.check_commit(&as_instance("a", 1), now), Ok(()));
    assert_eq!(script.group.check_commit(&as_instance("unstored", 2), now), Err(Refusal::FencedInstance));

    assert!((0..record.len()).all(|length| Classic::restore(&record[..length], now).is_err()));
    let newer = Classic::restore(&[&[2], &record[1..]].concat(), now).unwrap_err();
    assert!(newer.message.contains("version 2"), "{newer}");
}

#[test]
fn members_metadata_and_assignments_are_bounded() {
    let mut script = Script::default();
    let hasty = Join { session_timeout: Duration::from_secs(1), ..newcomer("a") };
    assert_eq!(script.refusal(hasty), Refusal::InvalidSessionTimeout);
    let protocols = vec![Protocol { name: "range".into(), metadata: vec![0; MAX_METADATA_BYTES - 1000].into() }];
    script.join(Join { protocols: protocols.clone(), ..newcomer("a") });
    assert_eq!(script.refusal(Join { protocols, ..newcomer("b") }), Refusal::GroupFull);
    script.pass(GATHERING_PAUSE);
    for (bytes, reply) in
        [(MAX_ASSIGNMENT_BYTES + 1, Some(Reply::Refused(Refusal::GroupFull))), (MAX_ASSIGNMENT_BYTES, None)]
    {
        let assignments = vec![("a".to_owned(), vec![0; bytes].into())];
        let sync = SyncRequest { identity: identity("a", 1), protocol_type: None, protocol: None, assignments };
        let ticket = script.send(Request::Sync(sync));
        assert_eq!(script.replies.get(&ticket), reply.as_ref());
    }
    assert!(script.store(true).len() <= MAX_RECORD_BYTES);

    let mut script = Script::default();
    script.group.promised = (0..MAX_MEMBERS).map(|id| (id.to_string(), Moment(1))).collect();
    assert_eq!(script.refusal(newcomer("late")), Refusal::GroupFull);
    script.join(again("7"));
    assert_eq!(script.members(), ["7"]);
}

#[test]
fn assignments_read_back_and_other_bytes_read_as_nothing() {
    let partitions = [("a".to_owned(), 0), ("a".to_owned(), 7), ("b".to_owned(), 1)];
    let describe = |assignment| MemberDescription { assignment, ..MemberDescription::default() };
    assert_eq!(describe(encode_assignment(&partitions)).partitions(), partitions);
    assert_eq!(describe(Bytes::from_static(&[0, 0, 0x7f, 0xff, 0xff, 0xff, 0, 9])).partitions(), []);
}

#[test]
fn whatever_happens_every_request_is_answered_once_and_the_group_empties() {
    for seed in 1..=200_u64 {
        let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut below = |bound: u64| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) % bound
        };
        let mut script = Script::default();
        for step in 0..200 {
            let (members, fresh, generation) = (script.members(), format!("m{step}"), script.group.generation);
            let id = members.get(below(members.len() as u64 + 1) as usize).unwrap_or(&fresh);
            match below(12) {
                0 => _ = script.join(Join { id_required: below(2) == 0, ..newcomer(&fresh) }),
                1 => _ = script.join(instance(&fresh)),
                2..=4 => _ = script.join(again(id)),
                5..=7 => _ = script.sync(id, generation, &[id]),
                8 => _ = script.send(Request::Leave(vec![leaver(id)])),
                9 => script.pass(Duration::from_millis(below(8_000))),
                _ if script.group.record.is_some() => _ = script.store(below(4) != 0),
                _ => _ = script.heartbeat(id, generation),
            }
        }
        for _ in 0..4 {
            if script.group.record.is_some() {
                script.store(true);
            }
            script.pass(REBALANCE * 4);
        }
        assert!(script.group.is_idle(), "seed {seed}: {:?}", script.group);
        assert_eq!(script.replies.len() as u64, script.tickets, "seed {seed}");
    }
}
