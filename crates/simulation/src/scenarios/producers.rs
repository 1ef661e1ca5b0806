//! Retries (R13), and the timestamps that a topic accepts.

use bytes::Bytes;
use skidway_model::{ErrorCode, Timestamp};
use skidway_record::ProducerSequence;
use skidway_replica::Acks;

use super::script::Flow::*;
use super::script::*;
use crate::cluster::{Death, batch};

const HOUR_MS: i64 = 60 * 60 * 1000;

impl Script {
    /// The batch with that sequence from producer 7, whose one value is the sequence.
    pub fn numbered(&self, sequence: i32) -> Bytes {
        self.batch(&[&sequence.to_string()], Some(ProducerSequence { id: 7, epoch: 0, base_sequence: sequence }))
    }

    /// Sends a batch to the leader with `acks=all`, and says where it is acknowledged, if it is.
    #[track_caller]
    pub fn offset_of(&mut self, batch: &Bytes) -> Option<u64> {
        let sent = self.send(self.leader().unwrap(), batch, Acks::All);
        self.acked_at(sent)
    }

    fn refusal_of(&mut self, batch: &Bytes) -> (ErrorCode, String) {
        let sent = self.send(self.leader().unwrap(), batch, Acks::All);
        assert!(!self.failure(sent).outcome_unknown);
        (self.failure(sent).code, self.failure(sent).message.clone())
    }
}

#[test]
fn r13_after_a_failover_each_of_five_retries_gets_its_first_offset() {
    let mut s = Script::new();
    let batches: Vec<_> = (0..5).map(|sequence| s.numbered(sequence)).collect();
    let offsets = |s: &mut Script| batches.iter().map(|batch| s.offset_of(batch).unwrap()).collect::<Vec<_>>();
    assert_eq!(offsets(&mut s), [0, 1, 2, 3, 4]);
    s.kill(&[A], Death::Crash);
    assert_eq!(offsets(&mut s), [0, 1, 2, 3, 4]);
    s.heal_to(&["0", "1", "2", "3", "4"]);
}

#[test]
fn r13_a_retry_is_acknowledged_only_once_the_first_try_is_committed() {
    let mut s = Script::new();
    let batch = s.numbered(0);
    s.hold(&[RepliesTo(B)]);
    s.send(A, &batch, Acks::All);
    let retry = s.send(A, &batch, Acks::All);
    assert_eq!(s.acked_at(retry), None);
    s.release(&[RepliesTo(B)]);
    assert_eq!(s.acked_at(retry), Some(0));
}

#[test]
fn r13_a_retry_of_a_truncated_batch_is_stored_anew() {
    let mut s = Script::new();
    let (kept, cut) = (s.numbered(0), s.numbered(1));
    s.offset_of(&kept);
    s.strand_on_a(&cut);
    s.write(B, "in its place");
    s.release(&[FetchesOf(A)]);
    s.elect(A);
    assert_eq!((s.offset_of(&kept), s.offset_of(&cut)), (Some(0), Some(2)));
    s.heal_to(&["0", "in its place", "1"]);
}

#[test]
fn r13_a_second_batch_does_not_overtake_a_refused_first() {
    let mut s = Script::new();
    let (first, second) = (s.numbered(0), s.numbered(1));
    s.stop(&[B, C]);
    assert_eq!(s.refusal_of(&first).0, ErrorCode::NotEnoughReplicas);
    s.start(B);
    assert_eq!(s.refusal_of(&second).0, ErrorCode::OutOfOrderSequence);
    assert_eq!((s.offset_of(&first), s.offset_of(&second)), (Some(0), Some(1)));
}

#[test]
fn r13_producers_are_remembered_past_retention_and_a_blackout() {
    let mut s = Script::with(&[("retention.ms", "1000")]);
    let batch = s.numbered(0);
    s.offset_of(&batch);
    s.pass(2000);
    s.kill(&[A, B, C], Death::PowerCut);
    s.heal_to(&[]);
    assert_eq!(s.offset_of(&batch), Some(0));
    assert_eq!(s.readable(), NOTHING);
}

#[test]
fn r13_a_producer_that_may_have_expired_goes_on_with_its_sequence() {
    let mut s = Script::new();
    let first = s.numbered(0);
    s.offset_of(&first);
    s.cluster.machine(A).skew_ms = 23 * HOUR_MS;
    s.commit(&["within a day"]);
    assert_eq!(s.offset_of(&first), Some(0));
    s.cluster.machine(A).skew_ms = 25 * HOUR_MS;
    s.commit(&["after a day"]);
    assert_eq!(s.offset_of(&s.numbered(1)), Some(3));
}

#[test]
fn timestamps_outside_what_the_topic_accepts_are_refused_by_name() {
    let mut s = Script::with(&[("message.timestamp.before.max.ms", "60000")]);
    let now = s.cluster.clock(A).wall.0;
    let at = |millis| batch(&["m"], Timestamp(millis), None);
    for (millis, cause) in [
        (now + HOUR_MS + 1, "message.timestamp.after.max.ms"),
        (now - 60_001, "message.timestamp.before.max.ms"),
        (now / 1000, "looks like seconds"),
    ] {
        let (code, message) = s.refusal_of(&at(millis));
        assert!(code == ErrorCode::InvalidTimestamp && message.contains(cause), "{message}");
    }
    assert_eq!((s.offset_of(&at(now + HOUR_MS)), s.offset_of(&at(now - 60_000))), (Some(0), Some(1)));
}

#[test]
fn a_timestamp_like_seconds_is_taken_where_retention_would_keep_it() {
    let mut s = Script::with(&[("retention.ms", "-1")]);
    assert_eq!(s.offset_of(&batch(&["m"], Timestamp(1_900_000_000), None)), Some(0));
}
