//! The sequencer's cases, as scripts. A batch is a letter, and holds ten records.

use super::*;

const TIMEOUT: Duration = Duration::from_secs(30);
/// Longer than any backoff.
const PAUSE: Duration = Duration::from_millis(200);

struct Script {
    sequencer: Sequencer<char>,
    now: Instant,
    /// The batch of each request so far.
    requests: Vec<char>,
}

impl Script {
    fn new(change: impl FnOnce(&mut Options)) -> Self {
        let mut options = Options::new(TIMEOUT);
        change(&mut options);
        let identity = options.idempotent.then_some(Identity { id: 7, epoch: 0 });
        Self { sequencer: Sequencer::new(options, identity), now: Instant::now(), requests: Vec::new() }
    }

    /// With a first batch acknowledged, and `batches` in flight behind it.
    fn in_flight(batches: &str, change: impl FnOnce(&mut Options)) -> Self {
        let mut script = Self::new(change);
        script.admit("_");
        script.send();
        script.answer('_', Ok(0));
        assert_eq!(script.settled(), "_@0");
        script.admit(batches);
        assert_eq!(script.send().split(' ').count(), batches.len());
        script
    }

    fn admit(&mut self, batches: &str) {
        batches.chars().for_each(|batch| self.sequencer.admit(batch, 10, self.now + TIMEOUT, self.now));
    }

    /// Sends what may be sent: each as its letter, then its epoch and sequence.
    fn send(&mut self) -> String {
        let mut sent = Vec::new();
        while let Some(attempt) = self.sequencer.next_attempt(self.requests.len() as u64, self.now) {
            self.requests.push(*attempt.batch);
            let numbers = attempt.producer.map(|producer| format!("{}:{}", producer.epoch, producer.base_sequence));
            sent.push(format!("{}{}", attempt.batch, numbers.unwrap_or_default()));
        }
        sent.join(" ")
    }

    fn send_later(&mut self) -> String {
        self.now += PAUSE;
        self.send()
    }

    /// Answers the latest request for `batch`.
    fn answer(&mut self, batch: char, result: Result<u64>) {
        let request = self.requests.iter().rposition(|sent| *sent == batch).unwrap();
        self.sequencer.answer(request as u64, result, self.now);
    }

    fn refuse(&mut self, batches: &str, code: ErrorCode) {
        batches.chars().for_each(|batch| self.answer(batch, Err(Error::new(code, format!("{code:?}")))));
    }

    fn lose(&mut self, batches: &str) {
        let lost = Error::new(ErrorCode::Unavailable, "connection reset").with_unknown_outcome();
        batches.chars().for_each(|batch| self.answer(batch, Err(lost.clone())));
    }

    fn results(&mut self) -> Vec<(char, Result<u64>)> {
        self.sequencer.expire(self.now, || Error::new(ErrorCode::Timeout, "no answer"));
        self.sequencer.take_settled()
    }

    /// What has been settled: each as its letter, then `@` and its offset, `!` if refused or `?` if unknown.
    fn settled(&mut self) -> String {
        let show = |(batch, result): (char, Result<u64>)| match result {
            Ok(offset) => format!("{batch}@{offset}"),
            Err(error) => format!("{batch}{}", if error.outcome_unknown { '?' } else { '!' }),
        };
        self.results().into_iter().map(show).collect::<Vec<_>>().join(" ")
    }

    fn only_error(&mut self) -> Error {
        let [(_, result)] = self.results().try_into().unwrap();
        result.unwrap_err()
    }
}

fn defaults(_: &mut Options) {}

#[test]
fn r13_a_second_batch_cannot_overtake_a_refused_first() {
    let mut script = Script::new(defaults);
    script.admit("abc");
    assert_eq!(script.send(), "a0:0");
    script.refuse("a", ErrorCode::NotLeader);
    assert_eq!(script.send(), "", "it backs off first");
    assert_eq!(script.send_later(), "a0:0");
    script.answer('a', Ok(0));
    assert_eq!(script.send(), "b0:10 c0:20");
}

#[test]
fn r13_the_window_counts_from_the_oldest_unacknowledged_batch() {
    let mut script = Script::in_flight("abcde", defaults);
    for (batch, offset) in [('b', 20), ('c', 30), ('d', 40), ('e', 50)] {
        script.answer(batch, Ok(offset));
    }
    assert_eq!((script.sequencer.len(), script.settled().as_str()), (WINDOW, ""));
    script.answer('a', Ok(10));
    assert_eq!(script.settled(), "a@10 b@20 c@30 d@40 e@50");
}

#[test]
fn r13_a_long_idle_producer_proves_itself_again() {
    let mut script = Script::in_flight("a", defaults);
    script.answer('a', Ok(10));
    script.now += LEADER_MEMORY;
    script.admit("bc");
    assert_eq!(script.send(), "b0:20");
}

#[test]
fn a_retry_keeps_its_number_and_the_head_goes_first() {
    let mut script = Script::in_flight("abc", defaults);
    script.lose("a");
    script.refuse("bc", ErrorCode::OutOfOrderSequence);
    assert_eq!(script.send_later(), "a0:10");
    script.answer('a', Ok(10));
    assert_eq!(script.send(), "b0:20 c0:30");
}

#[test]
fn a_new_leader_gets_the_batches_at_once_and_the_old_ones_answer_is_ignored() {
    let mut script = Script::in_flight("ab", defaults);
    script.sequencer.abandon();
    script.answer('a', Ok(99));
    assert_eq!(script.send(), "a0:10");
    script.answer('a', Ok(10));
    assert_eq!(script.settled(), "a@10");
}

#[test]
fn an_error_is_unknown_if_any_attempt_was() {
    let mut script = Script::in_flight("a", defaults);
    script.lose("a");
    script.send_later();
    script.refuse("a", ErrorCode::TooLarge);
    let error = script.only_error();
    assert_eq!((error.code, error.outcome_unknown), (ErrorCode::TooLarge, true));
}

#[test]
fn a_timeout_names_the_last_real_cause() {
    let mut script = Script::in_flight("a", defaults);
    script.refuse("a", ErrorCode::NotEnoughReplicas);
    script.send_later();
    script.refuse("a", ErrorCode::Timeout);
    script.now += TIMEOUT;
    assert_eq!(script.send(), "");
    assert_eq!(script.only_error(), Error::new(ErrorCode::NotEnoughReplicas, "NotEnoughReplicas (gave up after 30s)"));
}

#[test]
fn an_answer_on_its_way_at_the_deadline_is_awaited_briefly() {
    let mut script = Script::in_flight("a", defaults);
    script.now += TIMEOUT;
    assert_eq!(script.settled(), "");
    assert_eq!(script.sequencer.next_timer(script.now), Some(script.now + GRACE));
    script.now += GRACE;
    let error = script.only_error();
    assert_eq!((error.code, error.outcome_unknown), (ErrorCode::Timeout, true));
}

#[test]
fn batches_behind_a_refused_one_carry_on_in_a_new_epoch() {
    let mut script = Script::in_flight("abc", defaults);
    script.refuse("a", ErrorCode::InvalidTimestamp);
    assert_eq!(script.settled(), "", "the other answers are awaited");
    script.refuse("b", ErrorCode::OutOfOrderSequence);
    script.lose("c");
    assert_eq!(script.settled(), "a!");
    assert_eq!(script.send(), "b1:0");
    script.answer('b', Ok(10));
    assert_eq!(script.send(), "c1:10");
}

#[test]
fn a_batch_that_may_be_stored_is_never_renumbered() {
    let mut script = Script::in_flight("a", defaults);
    script.now += TIMEOUT / 2;
    script.admit("bc");
    script.send();
    script.lose("ab");
    script.refuse("c", ErrorCode::NotLeader);
    script.now += TIMEOUT / 2;
    assert_eq!(script.settled(), "a? b?");
    assert_eq!(script.send(), "c1:0");
}

#[test]
fn stopping_on_failure_writes_nothing_behind_it() {
    let mut script = Script::in_flight("abc", |options| options.stop_on_failure = true);
    script.refuse("b", ErrorCode::InvalidTimestamp);
    script.refuse("c", ErrorCode::OutOfOrderSequence);
    script.answer('a', Ok(10));
    assert_eq!(script.send(), "b0:20 c0:30");
    script.refuse("b", ErrorCode::InvalidTimestamp);
    script.refuse("c", ErrorCode::OutOfOrderSequence);
    assert_eq!(script.settled(), "a@10 b! c!");
    script.admit("d");
    assert_eq!(script.send_later(), "");
    assert_eq!(script.only_error().message, "an earlier record of the partition failed: InvalidTimestamp");
}

#[test]
fn too_few_replicas_can_end_a_refused_batch_early_but_not_an_uncertain_one() {
    for (lost_first, outcome) in [(false, "a!"), (true, "")] {
        let mut script = Script::in_flight("a", |options| options.not_enough_replicas_timeout = Some(PAUSE * 2));
        if lost_first {
            script.lose("a");
            script.send_later();
        }
        for expected in ["", "", outcome] {
            script.refuse("a", ErrorCode::NotEnoughReplicas);
            assert_eq!(script.settled(), expected);
            script.send_later();
        }
    }
}

#[test]
fn a_leader_that_lacks_acknowledged_records_is_handled_by_what_was_promised() {
    let after_gap = |change: fn(&mut Options)| {
        let mut script = Script::in_flight("a", change);
        script.refuse("a", ErrorCode::OutOfOrderSequence);
        (script.settled(), script.send_later())
    };
    assert_eq!(after_gap(defaults), (String::new(), "a1:0".to_owned()));
    assert_eq!(after_gap(|options| options.stop_on_failure = true), (String::new(), "a0:10".to_owned()));
    let weak_and_ordered = |options: &mut Options| (options.stop_on_failure, options.acks) = (true, Acks::Leader);
    assert_eq!(after_gap(weak_and_ordered), ("a!".to_owned(), String::new()));
}

#[test]
fn without_idempotence_one_batch_is_in_flight() {
    let mut script = Script::in_flight("a", |options| options.idempotent = false);
    script.admit("b");
    assert_eq!(script.send(), "");
    script.answer('a', Ok(10));
    assert_eq!(script.send(), "b");
}

#[test]
fn sequences_wrap_and_spent_epochs_need_a_new_id() {
    let mut script = Script::new(defaults);
    script.sequencer.set_identity(Identity { id: 7, epoch: i16::MAX });
    script.sequencer.next_sequence = i32::MAX - 3;
    script.admit("abc");
    script.send();
    script.answer('a', Ok(0));
    assert_eq!(script.send(), "b32767:6 c32767:16");
    script.refuse("bc", ErrorCode::InvalidBatch);
    assert_eq!((script.settled().as_str(), script.send().as_str()), ("a@0 b!", ""));
    assert!(script.sequencer.needs_identity());
    script.sequencer.set_identity(Identity { id: 8, epoch: 0 });
    assert_eq!(script.send(), "c0:0");
}

#[test]
fn termination_keeps_the_acknowledgements_in_flight() {
    let mut script = Script::in_flight("ab", defaults);
    script.sequencer.terminate(Error::new(ErrorCode::UnknownTopic, "deleted"));
    script.answer('a', Ok(10));
    script.refuse("b", ErrorCode::UnknownTopic);
    script.admit("c");
    assert_eq!((script.settled().as_str(), script.send_later().as_str()), ("a@10 b! c!", ""));
}
