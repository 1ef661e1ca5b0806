//! Each kind of record in the offsets topic, byte for byte as released. Add to these, and change nothing.

use skidway_model::Moment;

use crate::StoredRecord;
use crate::classic::{Classic, Phase};
use crate::entry::Entry;

const SEAT: &str = concat!(
    r#"{"profile":{"host":{"node":1,"epoch":2},"client_name":"c","address":"h:1","topics":["a"]},"#,
    r#""attempt":3,"owned":{"00000000-0000-0000-0000-000000000001":[0,2]}}"#
);

#[test]
fn every_kind_of_record_is_read_and_written_as_released() {
    let partition = [&1_u128.to_be_bytes()[..], &[0, 0, 0, 2]].concat();
    let samples: [(u8, &[u8], &str); 6] = [
        (0, b"", ""),
        (1, b"", r#"{"empty_since":1000}"#),
        (1, b"", r#"{"empty_since":null}"#),
        (2, &partition, r#"{"position":{"offset":5,"last_epoch":3,"metadata":"m"},"time":1000}"#),
        (3, b"member", SEAT),
        (4, b"", "what the classic protocol stores"),
    ];
    for (kind, subject, body) in samples {
        let key = [&[1, kind, 0, 1, b'g'][..], subject].concat().into();
        let record = StoredRecord { key, value: Some([&[1], body.as_bytes()].concat().into()) };
        assert_eq!(Entry::decode(&record).unwrap().encode(), record);
    }
}

#[test]
fn a_classic_group_is_read_as_released() {
    let record: [&[u8]; 5] = [
        b"\x01\0\0\0\x07\0\0\0\x08consumer\0\0\0\x05range\0\0\0\x02id\0\0\0\x01",
        b"\0\0\0\x02id\x01\0\0\0\x08instance\0\0\0\x06client\0\0\0\x04host",
        // A session of 10 s, and a minute to rebalance.
        b"\0\0\x27\x10\0\0\xea\x60",
        b"\0\0\0\x01\0\0\0\x05range\0\0\0\x06topics",
        b"\0\0\0\x05share",
    ];
    let group = Classic::restore(&record.concat(), Moment(0)).unwrap();
    assert_eq!((group.phase(), group.next_deadline()), (Phase::Stable, Some(Moment(10_000))));
    let described = group.describe();
    let member = &described.members[0];
    assert_eq!([&described.protocol_type, &described.protocol], ["consumer", "range"]);
    assert_eq!([&member.client_id, &member.host], ["client", "host"]);
    assert_eq!(member.instance_id.as_deref(), Some("instance"));
    assert_eq!([&member.metadata[..], &member.assignment[..]], [&b"topics"[..], &b"share"[..]]);
}
