//! The records of the offsets topic. Each key holds the latest word on one thing, so compaction loses nothing.
//!
//! A key is a version byte, a kind byte, the group's name behind a 16-bit length, and what the kind adds. A value is a
//! version byte and then JSON, to which fields may be added. A null value removes the thing.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut, Bytes};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use skidway_model::{Error, ErrorCode, OFFSETS_TOPIC, PartitionId, Result, Timestamp, TopicId};

use crate::messages::{Position, Profile};

const VERSION: u8 = 1;

const PULSE: u8 = 0;
const ACTIVITY: u8 = 1;
const OFFSET: u8 = 2;
const MEMBER: u8 = 3;
const CLASSIC: u8 = 4;

/// An [`Entry`] as it is written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredRecord {
    pub key: Bytes,
    pub value: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub group: String,
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    /// Says nothing, of no group. That it commits shows that its writer still coordinates.
    Pulse,
    Activity(Option<Activity>),
    Offset(PartitionId, Option<Commit>),
    Member(String, Option<Seat>),
    /// The membership of Kafka's protocol, in its own format.
    Classic(Option<Bytes>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Activity {
    /// `None` while the group has members.
    pub empty_since: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Commit {
    pub position: Position,
    pub time: Timestamp,
}

/// One member of a native group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Seat {
    pub profile: Profile,
    pub attempt: u64,
    pub owned: BTreeMap<TopicId, Vec<u32>>,
}

impl StoredRecord {
    pub fn size_bytes(&self) -> usize {
        self.key.len() + self.value.as_ref().map_or(0, Bytes::len)
    }
}

impl Entry {
    pub fn encode(&self) -> StoredRecord {
        let (kind, subject, body) = match &self.change {
            Change::Pulse => (PULSE, Vec::new(), Some(Vec::new())),
            Change::Activity(activity) => (ACTIVITY, Vec::new(), activity.as_ref().map(to_json)),
            Change::Offset(id, commit) => {
                (OFFSET, [&id.topic.as_bytes()[..], &id.index.to_be_bytes()].concat(), commit.as_ref().map(to_json))
            }
            Change::Member(id, seat) => (MEMBER, id.as_bytes().to_vec(), seat.as_ref().map(to_json)),
            Change::Classic(record) => (CLASSIC, Vec::new(), record.as_deref().map(<[u8]>::to_vec)),
        };
        let mut key = vec![VERSION, kind];
        key.put_u16(u16::try_from(self.group.len()).expect("group names are checked"));
        key.extend(self.group.bytes().chain(subject));
        StoredRecord { key: key.into(), value: body.map(|body| [&[VERSION][..], &body].concat().into()) }
    }

    pub fn decode(record: &StoredRecord) -> Result<Self> {
        let mut key = unwrap_version(&record.key)?;
        let body = record.value.as_deref().map(unwrap_version).transpose()?;
        let (Ok(kind), Ok(length)) = (key.try_get_u8(), key.try_get_u16()) else { return Err(malformed("its key")) };
        let (group, subject) = key.split_at_checked(length.into()).ok_or_else(|| malformed("its key"))?;
        let change = match kind {
            PULSE => Change::Pulse,
            ACTIVITY => Change::Activity(from_json(body)?),
            OFFSET => Change::Offset(partition(subject).ok_or_else(|| malformed("its partition"))?, from_json(body)?),
            MEMBER => Change::Member(text(subject)?, from_json(body)?),
            CLASSIC => Change::Classic(body.map(Bytes::copy_from_slice)),
            _ => return Err(newer(format!("is of kind {kind}, which this release does not know"))),
        };
        Ok(Self { group: text(group)?, change })
    }
}

fn unwrap_version(bytes: &[u8]) -> Result<&[u8]> {
    match bytes.split_first() {
        Some((&VERSION, rest)) => Ok(rest),
        Some((&version, _)) if version > VERSION => {
            Err(newer(format!("has format version {version}, and this release reads up to {VERSION}")))
        }
        _ => Err(malformed("its version")),
    }
}

fn partition(subject: &[u8]) -> Option<PartitionId> {
    let (topic, index) = subject.split_last_chunk()?;
    Some(PartitionId { topic: TopicId::from_slice(topic)?, index: u32::from_be_bytes(*index) })
}

fn text(bytes: &[u8]) -> Result<String> {
    String::from_utf8(bytes.to_vec()).map_err(|_| malformed("a name in its key"))
}

fn to_json<T: Serialize>(value: &T) -> Vec<u8> {
    serde_json::to_vec(value).expect("the maps are keyed by ids")
}

fn from_json<T: DeserializeOwned>(body: Option<&[u8]>) -> Result<Option<T>> {
    body.map(serde_json::from_slice).transpose().map_err(|error| malformed(&format!("its value ({error})")))
}

fn malformed(part: &str) -> Error {
    Error::new(ErrorCode::Internal, format!("a record of {OFFSETS_TOPIC} is malformed in {part}"))
}

fn newer(fault: String) -> Error {
    Error::new(ErrorCode::Internal, format!("a record of {OFFSETS_TOPIC} {fault}; run a newer Skidway"))
}
