//! Scripts of what a broker says and an application does, and of what the member then hands out and sends.

use std::ops::Range;

use skidway_proto::v1::subscribe_response::Event;
use skidway_record::{BatchBuilder, Codec, stamp};

use super::*;

const INTERVAL: Duration = Duration::from_secs(1);
const HEARTBEAT: Duration = Duration::from_secs(3);
const EPOCH: u32 = 7;

struct Script {
    member: Member,
    now: Instant,
    sequence: u64,
}

impl Script {
    /// A member that has joined, and has been told of partitions 0 and 1 at offset 0. The next response is the third.
    fn new(commit_interval: Option<Duration>, end: Option<u64>) -> Self {
        let end_of = |partition, offset| (key(partition), End { partition, offset, provisional: false });
        let ends = end.map(|offset| (0..3).map(|partition| end_of(partition, offset)).collect());
        let now = Instant::now();
        let member = Member::new(Rules { commit_interval, heartbeat: HEARTBEAT, ends }, now);
        let mut script = Self { member, now, sequence: 0 };
        script.hear(Event::Joined(v1::Joined { member_id: "m".to_owned() }));
        script.assign(&[(0, 0), (1, 0)], 0);
        assert_eq!((script.next(), script.sent()), ("assigned 0@0 1@0".to_owned(), "progress 2".to_owned()));
        script
    }

    fn automatic() -> Self {
        Self::new(Some(INTERVAL), None)
    }

    fn hear(&mut self, event: Event) {
        self.sequence += 1;
        self.member.receive(v1::SubscribeResponse { sequence: self.sequence, event: Some(event) }, self.now);
    }

    fn assign(&mut self, starts: &[(u32, u64)], pending: u32) {
        let partitions = starts.iter().map(|&(index, offset)| GroupOffset::new("t", index, offset).into_wire());
        self.hear(Event::Assigned(v1::Assigned { partitions: partitions.collect(), pending }));
    }

    fn records(&mut self, partition: u32, offsets: Range<u64>, next_offset: u64) {
        let mut builder = BatchBuilder::new(Codec::None);
        offsets.clone().for_each(|_| builder.push(0, None, Some(b"value"), &[]));
        let mut batch = builder.finish(None).to_vec();
        stamp(&mut batch, offsets.start.cast_signed(), EPOCH.cast_signed());
        let set =
            v1::RecordSet { batches: vec![batch.into()], next_offset, last_epoch: Some(EPOCH), ..Default::default() };
        let (topic, partition) = ("t".to_owned(), Some(partition));
        self.hear(Event::Records(v1::GroupRecords {
            topic,
            partition,
            record_set: Some(set),
            from_offset: offsets.start,
        }));
    }

    fn revoke(&mut self, partition: u32, lost: bool) {
        let partitions = vec![v1::TopicPartition { topic: "t".to_owned(), partition: Some(partition) }];
        self.hear(Event::Revoked(v1::Revoked { partitions, lost }));
    }

    fn gap(&mut self, partition: u32, offsets: Range<u64>, resume_offset: Option<u64>) {
        let gap = Some(v1::Gap { from_offset: offsets.start, to_offset: offsets.end });
        self.hear(Event::Gap(v1::GroupGap { topic: "t".to_owned(), partition: Some(partition), gap, resume_offset }));
    }

    fn answer_commit(&mut self, failure: Option<ErrorCode>) {
        let error = failure.map(|code| Error::new(code, "no").into());
        self.hear(Event::Committed(v1::Committed { id: self.member.last_commit_id, error, ..Default::default() }));
    }

    fn next(&mut self) -> String {
        let numbers = |keys: Vec<TopicPartition>| words(keys.iter().map(|key| key.partition.to_string()));
        match self.member.next_event().unwrap() {
            Some(GroupEvent::Record(record)) => format!("{}:{}", record.partition, record.offset),
            Some(GroupEvent::Assigned(starts)) => format!("assigned {}", places(starts)),
            Some(GroupEvent::Revoked(keys)) => format!("revoked {}", numbers(keys)),
            Some(GroupEvent::Lost(keys)) => format!("lost {}", numbers(keys)),
            Some(GroupEvent::Gap(gap)) => format!("missed {}", gap.missed()),
            Some(GroupEvent::Rewind(rewind)) => format!("rewound from {}", rewind.from_offset),
            None => "nothing".to_owned(),
        }
    }

    #[track_caller]
    fn expect(&mut self, events: &[&str]) {
        assert_eq!(Vec::from_iter(events.iter().map(|_| self.next())), events);
    }

    fn sent(&mut self) -> String {
        let describe = |request| match request {
            Request::Progress(v1::Progress { sequence, commit: false }) => format!("progress {sequence}"),
            Request::Commit(commit) => {
                format!("commit {}", places(commit.offsets.into_iter().map(GroupOffset::from_wire)))
            }
            Request::Release(release) => format!("release {}", release.sequence),
            other => panic!("{other:?}"),
        };
        Vec::from_iter(self.member.requests(self.now).map(describe)).join(", ")
    }
}

fn key(partition: u32) -> TopicPartition {
    TopicPartition::new("t", partition)
}

fn words(words: impl Iterator<Item = String>) -> String {
    Vec::from_iter(words).join(" ")
}

fn places(places: impl IntoIterator<Item = GroupOffset>) -> String {
    words(places.into_iter().map(|place| format!("{}@{}", place.partition, place.offset)))
}

#[test]
fn an_automatic_commit_never_covers_the_records_in_hand() {
    let mut script = Script::automatic();
    script.records(0, 0..4, 4);
    script.expect(&["0:0"]);
    assert_eq!(script.member.next_record().unwrap().unwrap().offset, 1);
    assert_eq!(script.sent(), "");
    script.expect(&["0:2"]);
    assert_eq!(script.member.uncommitted()[0].last_epoch, Some(EPOCH));
    assert_eq!(script.sent(), "commit 0@2");

    script.answer_commit(None);
    script.expect(&["0:3", "nothing"]);
    assert_eq!(script.sent(), "progress 4", "the next commit waits for its interval");
    script.now = script.member.next_due().unwrap();
    assert_eq!(script.sent(), "commit 0@4");
}

#[test]
fn a_failed_automatic_commit_is_tried_again_and_a_refused_one_ends_the_consumer() {
    let mut script = Script::automatic();
    script.records(0, 0..1, 1);
    script.expect(&["0:0", "nothing"]);
    assert_eq!(script.sent(), "commit 0@1, progress 3");
    script.answer_commit(Some(ErrorCode::NotEnoughReplicas));
    script.now += INTERVAL;
    assert_eq!(script.sent(), "commit 0@1, progress 4");
    script.answer_commit(Some(ErrorCode::InvalidRequest));
    assert_eq!(script.member.next_event().unwrap_err().code, ErrorCode::InvalidRequest);
}

#[test]
fn a_revocation_overtakes_the_buffer_and_is_released_after_its_commit() {
    let mut script = Script::automatic();
    script.records(1, 0..5, 5);
    script.records(0, 0..2, 2);
    script.records(1, 5..9, 9);
    script.expect(&["1:0"]);
    script.revoke(1, false);
    assert_eq!(script.member.next_record(), Ok(None));
    script.expect(&["revoked 1", "0:0"]);
    assert_eq!(script.sent(), "commit 1@1, release 6, progress 3");
    script.expect(&["0:1", "nothing"]);
    assert_eq!(Vec::from_iter(script.member.partitions()), [&key(0)]);
}

#[test]
fn with_manual_commits_a_revoked_partition_can_be_committed_until_the_next_call() {
    let mut script = Script::new(None, None);
    script.records(1, 0..5, 5);
    script.expect(&["1:0", "1:1"]);
    script.revoke(1, false);
    script.expect(&["revoked 1"]);
    assert_eq!(script.sent(), "progress 3");
    script.member.begin_commit(script.member.uncommitted());
    assert_eq!((script.sent().as_str(), script.member.commit_outcome()), ("commit 1@2", None));
    script.answer_commit(None);
    assert_eq!(script.member.commit_outcome(), Some(Ok(())));

    script.expect(&["nothing"]);
    assert_eq!(script.sent(), "release 4, progress 5");
    script.member.begin_commit(vec![GroupOffset::new("t", 1, 2)]);
    assert_eq!(script.member.commit_outcome().unwrap().unwrap_err().code, ErrorCode::MemberFenced);
}

#[test]
fn nothing_from_before_a_loss_is_committed_or_released_after_the_partition_returns() {
    let mut script = Script::automatic();
    script.records(1, 0..5, 5);
    script.expect(&["1:0"]);
    script.revoke(1, false);
    script.revoke(1, true);
    script.assign(&[(1, 3)], 0);
    script.member.finish();
    assert_eq!(script.member.uncommitted(), []);
    assert_eq!(script.member.check_nothing_forfeited().unwrap_err().code, ErrorCode::MemberFenced);
    script.member.begin_commit(vec![GroupOffset::new("t", 1, 1)]);
    assert!(script.member.commit_outcome().unwrap().is_err());

    script.records(1, 0..5, 5);
    script.expect(&["lost 1", "assigned 1@3", "1:3"]);
    assert_eq!(script.member.check_nothing_forfeited(), Ok(()));
}

#[test]
fn a_topic_that_is_created_again_is_read_afresh() {
    let mut script = Script::automatic();
    script.records(1, 0..5, 5);
    script.expect(&["1:0", "1:1"]);
    script.revoke(1, false);
    script.assign(&[(1, 0)], 0);
    script.records(1, 0..1, 1);
    script.expect(&["lost 1", "assigned 1@0", "1:0", "nothing"]);
    assert_eq!(script.sent(), "commit 1@1, progress 6");
}

#[test]
fn abandoned_records_are_neither_committed_nor_missed() {
    let mut script = Script::automatic();
    script.records(0, 0..1, 1);
    script.records(1, 0..1, 1);
    script.expect(&["0:0", "1:0"]);
    script.member.abandon();
    assert_eq!(places(script.member.uncommitted()), "0@1");
    script.revoke(1, true);
    assert_eq!(script.member.check_nothing_forfeited(), Ok(()));
}

#[test]
fn a_broken_stream_loses_everything_and_leaves_a_commit_unknown() {
    let mut script = Script::new(None, None);
    script.records(0, 0..5, 5);
    script.expect(&["0:0", "0:1"]);
    script.member.begin_commit(script.member.uncommitted());
    script.member.disconnect(&Error::new(ErrorCode::Unavailable, "gone"));
    assert!(script.member.commit_outcome().unwrap().unwrap_err().outcome_unknown);
    script.expect(&["lost 0 1", "nothing"]);
    assert_eq!((script.sent().as_str(), script.member.id.as_str()), ("", "m"));
}

#[test]
fn a_slow_application_shows_life_without_making_room() {
    let mut script = Script::new(None, None);
    script.records(0, 0..5, 5);
    script.expect(&["0:0"]);
    assert_eq!(script.sent(), "");
    script.now += HEARTBEAT;
    assert_eq!([script.sent(), script.sent()], ["progress 2", ""]);
}

#[test]
fn commits_pass_the_holes_of_a_compacted_log_and_gaps() {
    let mut script = Script::automatic();
    script.records(0, 4..5, 20);
    script.gap(1, 0..30, Some(50));
    script.expect(&["0:4", "missed 30", "nothing"]);
    assert_eq!(script.sent(), "commit 0@20 1@50, progress 4");
}

#[test]
fn a_gap_that_is_to_fail_keeps_the_stream_open_for_the_last_commit() {
    let mut script = Script::automatic();
    script.records(0, 0..1, 1);
    script.gap(1, 0..30, None);
    script.records(0, 1..2, 2);
    script.expect(&["0:0", "missed 30"]);
    let error = script.member.next_event().unwrap_err();
    assert_eq!((error.code, error.offset), (ErrorCode::OffsetDeleted, Some(30)));
    assert_eq!(script.sent(), "commit 0@1, progress 3");
}

#[test]
fn r19_a_rewind_is_reported_and_takes_the_commit_back() {
    let mut script = Script::automatic();
    script.assign(&[(2, 9)], 0);
    let cause = Some(Error::new(ErrorCode::LogTruncated, "cut").into());
    let (topic, partition) = ("t".to_owned(), Some(2));
    script.hear(Event::Rewind(v1::GroupRewind { topic, partition, from_offset: 9, resume_offset: Some(4), cause }));
    script.records(2, 3..6, 6);
    script.expect(&["assigned 2@9", "rewound from 9", "2:4", "2:5"]);
    assert_eq!(script.sent(), "commit 2@5, progress 4");
}

#[test]
fn it_stops_at_the_end_once_it_has_its_whole_share() {
    let mut script = Script::new(Some(INTERVAL), Some(2));
    script.records(0, 0..5, 5);
    script.expect(&["0:0", "0:1", "nothing"]);
    assert!(!script.member.is_done());
    script.assign(&[], 2);
    script.records(1, 1..2, 2);
    script.expect(&["1:1", "nothing"]);
    assert!(!script.member.is_done());
    script.assign(&[(2, 2), (3, 0)], 0);
    script.records(3, 0..1, 1);
    script.expect(&["assigned 2@2 3@0", "nothing"]);
    assert!(script.member.is_done());
    assert_eq!(places(script.member.uncommitted()), "0@2 1@2");
}
