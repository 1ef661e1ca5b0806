//! The metadata's JSON is a stored format, and serde derives it from names in the code. The two samples hold every
//! field and variant as released, so that a rename cannot pass for a refactoring. Add to them, and change nothing.

mod names;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use skidway_model::metadata::*;
use skidway_model::{OrderId, PartitionId, retention, versions};

use self::names::names_of;

const CHANGE: &str = include_str!("change.json");
const METADATA: &str = include_str!("metadata.json");

/// Reads a sample, and checks that it would be written as it is. A renamed field that has a default shows only so.
fn read<T: Serialize + DeserializeOwned>(sample: &str) -> T {
    let value = decode(&[&[1], sample.as_bytes()].concat()).unwrap();
    let written = encode(&value);
    assert_eq!(written[0], 1);
    assert_eq!(serde_json::from_slice::<Value>(&written[1..]).unwrap(), serde_json::from_str::<Value>(sample).unwrap());
    value
}

#[test]
fn every_record_is_read_and_written_as_released() {
    assert!(!read::<Change>(CHANGE).records.is_empty());
}

#[test]
fn a_snapshot_is_read_and_written_as_released_and_its_erasure_still_finds_its_key() {
    let metadata = read::<Metadata>(METADATA);
    let OrderKind::Erase(erasure) = metadata.orders[&OrderId(2)].kind else { panic!("order 2 is an erasure") };
    assert!(erasure.key.matches(b"ann") && !erasure.key.matches(b"bob"));
}

#[test]
fn the_samples_hold_every_field_and_variant() {
    macro_rules! names {
        ($($stored:ty),*) => { [$((stringify!($stored), names_of::<$stored>())),*] };
    }
    #[rustfmt::skip]
    let types = names![
        Access, Actor, Audit, AuditEdit, AuditEntry, Broker, BrokerState, Change, Confirmation, Controller,
        ControllerChange, Departure, Erasure, Event, KeyDigest, Metadata, Move, Order, OrderKind, OrderedMove,
        PartitionId, PartitionReceipts, PartitionState, Permission, Profile, Purged, Receipt, Receipts, Record,
        RemoteLog, ReplicaEvent, ResourceType, Right, ScramKeys, SettingChange, Subject, Topic, User, UserAction,
        Verifier, retention::Removal, retention::Rule, retention::Span, versions::Span, versions::Versions
    ];
    for (stored, names) in types {
        assert!(!names.is_empty(), "{stored} is neither a struct nor an enum");
        for name in names {
            assert!(
                [CHANGE, METADATA].iter().any(|sample| sample.contains(&format!("\"{name}\""))),
                "no sample has {name} of {stored}; it needs a format level (docs/upgrades.md), and then a sample"
            );
        }
    }
}
