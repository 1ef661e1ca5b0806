//! The tests of what a controller stores, and what they share.

mod log;
mod recovery;
mod suite;

use openraft::EntryPayload;
use skidway_model::metadata::{self, Change, PartitionState, Record, Topic};
use skidway_model::versions::Versions;
use skidway_model::{DirectoryId, MetadataVersion, NodeId, TopicId};
use skidway_storage::{Disk, KnownCluster};
use tempfile::TempDir;
use uuid::Uuid;

use super::*;
use crate::types::{Entry, Position, Proposal};

/// openraft's suite names members by number.
impl From<u64> for Member {
    fn from(id: u64) -> Self {
        Self { node: NodeId(id as u32), directory: DirectoryId::from_u128(0), log: Uuid::nil() }
    }
}

fn data_dir() -> (TempDir, DataDir) {
    let temporary = tempfile::tempdir().unwrap();
    let data_dir = DataDir::open(temporary.path(), NodeId(1)).unwrap();
    (temporary, data_dir)
}

fn feeds(data_dir: &DataDir, alone: bool) -> Feeds {
    let listed = (1..=if alone { 1 } else { 3 }).map(|id| (NodeId(id), format!("node-{id}:1"))).collect();
    Feeds::new(Arc::new(KnownCluster::open(data_dir, listed, "node-1:1", Versions::current()).unwrap()))
}

fn topic(number: u64, partitions: usize) -> Topic {
    Topic {
        id: TopicId::from_u128(number.into()),
        name: format!("topic-{number}"),
        settings: Default::default(),
        partitions: vec![PartitionState::default(); partitions],
    }
}

/// Entry `index` creates a topic, as version `index + 1`.
fn entry(index: u64) -> Entry {
    let change = Change { version: MetadataVersion(index + 1), records: vec![Record::TopicCreated(topic(index, 2))] };
    let payload = EntryPayload::Normal(Proposal(metadata::encode(&change).into()));
    Entry { log_id: Position::new_term_index(1, index), payload }
}

#[test]
fn a_change_writes_only_the_rows_that_it_touches() {
    let mut old = metadata::Metadata::default();
    (0..3).for_each(|number| old.replay(&Record::TopicCreated(topic(number, 300))));
    let entry = |number| {
        let event = metadata::Event::TopicDeleted { partitions: 1 };
        let entry = metadata::AuditEntry { number, time: Default::default(), actor: None, topic: None, event };
        Record::Audit(metadata::AuditEdit::Entry(entry))
    };
    (1..100).for_each(|number| old.replay(&entry(number)));
    let user = |name: &str| {
        let permissions = vec![metadata::Permission::ADMINISTRATOR].into();
        Record::User(metadata::User { name: name.to_owned(), login_epoch: 1, password: None, permissions })
    };
    let secured =
        [user("ada"), user("bob"), Record::LoginsRequired(true), Record::DecoyKey(metadata::Secret::random())];
    secured.iter().for_each(|record| old.replay(record));
    let edits_of = |record: Record| {
        let mut new = old.clone();
        new.replay(&record);
        rows::edits(&old, &new)
    };
    let (partition, state) = old.partitions().nth(400).unwrap();
    let moved = Record::Partition { partition, state: PartitionState { leader: Some(NodeId(2)), ..state.clone() } };
    assert_eq!(edits_of(moved).len(), 2);
    assert_eq!(edits_of(entry(100)).len(), 2);
    assert_eq!(edits_of(user("eve")).len(), 2);
    assert_eq!(edits_of(Record::UserDeleted { name: "bob".to_owned() })[1].1, None);
    let deletions = edits_of(Record::TopicDeleted { topic: partition.topic });
    assert_eq!(deletions.iter().filter(|(_, value)| value.is_none()).count(), 301);

    let mut rows = rows::edits(&metadata::Metadata::default(), &old);
    rows.sort();
    let mut read = metadata::Metadata::default();
    rows.iter().for_each(|(key, value)| rows::add(&mut read, key, value.as_ref().unwrap()).unwrap());
    assert_eq!(read, old);
}
