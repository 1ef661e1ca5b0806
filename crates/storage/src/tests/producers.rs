//! Idempotent producers (R13).

use bytes::Bytes;
use skidway_model::Offset;
use skidway_record::{BatchHeader, ProducerSequence};

use super::rig::{END, Rig, batch_of};
use crate::{Appended, MAX_PRODUCERS, PRODUCER_EXPIRY, Sequence};

const EXPIRY_MS: i64 = PRODUCER_EXPIRY.as_millis() as i64;

/// Two records.
fn batch(id: i64, epoch: i16, base_sequence: i32) -> Bytes {
    batch_of(&[1, 1], 1, Some(ProducerSequence { id, epoch, base_sequence }))
}

fn check(rig: &Rig, id: i64, epoch: i16, base_sequence: i32) -> Sequence {
    rig.log.check_sequence(&BatchHeader::parse(&batch(id, epoch, base_sequence)).unwrap(), rig.now)
}

fn send(rig: &mut Rig, id: i64, epoch: i16, base_sequence: i32) -> Appended {
    assert_eq!(check(rig, id, epoch, base_sequence), Sequence::Next);
    rig.append(&batch(id, epoch, base_sequence))
}

#[test]
fn r13_a_retry_of_the_last_five_batches_gets_its_first_offsets() {
    let mut rig = Rig::new(0, 300);
    let sent: Vec<_> = (0..6).map(|number| send(&mut rig, 1, 0, number * 2)).collect();
    let mut follower = Rig::new(0, 1 << 20);
    follower.follow(&rig.log);
    rig.flush();
    rig.power_cycle();
    for replica in [&rig, &follower] {
        for number in 1..6 {
            assert_eq!(check(replica, 1, 0, number * 2), Sequence::Duplicate(sent[number as usize]));
        }
        for sequence in [0, 11, 14] {
            assert_eq!(check(replica, 1, 0, sequence), Sequence::OutOfOrder { expected: 12 });
        }
    }
}

#[test]
fn r13_an_unknown_producer_and_a_new_epoch_start_at_zero() {
    let mut rig = Rig::new(0, 1 << 20);
    assert_eq!(check(&rig, 1, 0, 2), Sequence::OutOfOrder { expected: 0 });
    send(&mut rig, 1, 0, 0);
    assert_eq!(check(&rig, 1, 1, 2), Sequence::OutOfOrder { expected: 0 });
    send(&mut rig, 1, 1, 0);
    assert_eq!(check(&rig, 1, 0, 0), Sequence::Fenced);
    assert_eq!(check(&rig, -1, -1, -1), Sequence::Next);
}

#[test]
fn r13_a_truncated_batch_is_no_duplicate_and_an_older_one_is_again() {
    let mut rig = Rig::new(0, 300);
    let sent: Vec<_> = (0..8).map(|number| send(&mut rig, 1, 0, number * 2)).collect();
    rig.log.truncate(Offset(7));
    rig.flush();
    assert_eq!((check(&rig, 1, 0, 0), check(&rig, 1, 0, 6)), (Sequence::Duplicate(sent[0]), Sequence::Next));
}

#[test]
fn r13_producers_outlive_retention_and_reach_a_restarted_follower() {
    let mut rig = Rig::new(0, 1 << 20);
    let sent = send(&mut rig, 1, 0, 0);
    rig.commit();
    rig.log.advance_start(END);
    rig.flush();
    rig.power_cycle();
    let mut follower = Rig::new(0, 1 << 20);
    follower.log.restart(rig.log.restart_point().run().unwrap());
    follower.flush();
    follower.power_cycle();
    for replica in [&rig, &follower] {
        assert_eq!((replica.log.size_bytes(), check(replica, 1, 0, 0)), (0, Sequence::Duplicate(sent)));
    }
}

#[test]
fn r13_after_a_day_of_append_time_only_a_producer_that_may_have_expired_starts_anywhere() {
    let mut rig = Rig::new(0, 1 << 20);
    let sent = send(&mut rig, 5, 0, 0);
    rig.now.0 += EXPIRY_MS;
    send(&mut rig, 9, 0, 0);
    assert_eq!(check(&rig, 5, 0, 0), Sequence::Duplicate(sent));
    rig.now.0 += 1;
    send(&mut rig, 9, 0, 2);
    rig.close();
    rig.power_cycle();
    assert_eq!((check(&rig, 5, 0, 40), check(&rig, 6, 0, 40)), (Sequence::Next, Sequence::OutOfOrder { expected: 0 }));
}

#[test]
fn r13_sequences_wrap_to_zero() {
    let mut rig = Rig::new(0, 1 << 20);
    let sent = rig.append(&batch(1, 0, i32::MAX));
    assert_eq!((check(&rig, 1, 0, i32::MAX), check(&rig, 1, 0, 1)), (Sequence::Duplicate(sent), Sequence::Next));
    rig.append(&batch(2, 0, i32::MAX - 1));
    assert_eq!(check(&rig, 2, 0, 5), Sequence::OutOfOrder { expected: 0 });
}

#[test]
fn a_full_table_refuses_new_producers_until_one_expires() {
    let mut rig = Rig::new(0, 1 << 30);
    let (mut bytes, full) = (batch(0, 0, 0).to_vec(), MAX_PRODUCERS as i64);
    for id in 0..full {
        skidway_record::set_producer(&mut bytes, id, 0, 0);
        rig.append(&bytes);
    }
    assert_eq!((check(&rig, full, 0, 0), check(&rig, 0, 0, 2)), (Sequence::TooManyProducers, Sequence::Next));
    rig.now.0 += EXPIRY_MS + 1;
    assert_eq!(check(&rig, full, 0, 0), Sequence::Next);
}
