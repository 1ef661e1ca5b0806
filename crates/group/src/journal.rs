//! The records that have been decided and are not yet committed, and the outputs that wait for them.

use std::collections::{BTreeMap, VecDeque};

use skidway_model::Moment;

use crate::entry::{Change, Entry, StoredRecord};
use crate::limits::PULSE_DELAY;
use crate::messages::{Notice, Output, Ticket};

/// Counts the records that one coordinator has decided, from 1.
pub(crate) type Serial = u64;

#[derive(Default)]
pub(crate) struct Journal {
    unwritten: VecDeque<(Entry, StoredRecord)>,
    pub unwritten_bytes: usize,
    /// The last record that is committed.
    pub written: Serial,
    held: BTreeMap<Serial, Vec<Held>>,
    /// The pings that wait for a write to be made, and when one is due.
    pings: Vec<Ticket>,
    pub pulse_due: Option<Moment>,
}

pub(crate) struct Held {
    pub group: String,
    pub ticket: Ticket,
    pub output: Output,
}

/// Writes for one group. Whatever is told waits for all that the group wrote before.
pub(crate) struct Pen<'a> {
    pub journal: &'a mut Journal,
    pub group: &'a str,
    pub last_write: &'a mut Serial,
}

impl Pen<'_> {
    pub fn write(&mut self, change: Change) {
        *self.last_write = self.journal.append(Entry { group: self.group.to_owned(), change });
    }

    pub fn tell(&mut self, ticket: Ticket, output: Output) {
        self.journal.hold(*self.last_write, Held { group: self.group.to_owned(), ticket, output });
    }

    pub fn tell_now(&mut self, ticket: Ticket, output: Output) {
        self.journal.hold(0, Held { group: String::new(), ticket, output });
    }
}

impl Journal {
    fn append(&mut self, entry: Entry) -> Serial {
        let record = entry.encode();
        self.unwritten_bytes += record.size_bytes();
        self.unwritten.push_back((entry, record));
        let serial = self.written + self.unwritten.len() as Serial;
        self.pulse_due = None;
        for ticket in std::mem::take(&mut self.pings) {
            self.hold(serial, Held { group: String::new(), ticket, output: Output::Notice(Notice::Pong) });
        }
        serial
    }

    fn hold(&mut self, serial: Serial, held: Held) {
        self.held.entry(serial).or_default().push(held);
    }

    /// A deposed coordinator that has not heard of it must not renew leases, so a pong waits for a later write to commit.
    pub fn ping(&mut self, ticket: Ticket, now: Moment) {
        self.pings.push(ticket);
        self.pulse_due.get_or_insert(now.plus(PULSE_DELAY));
    }

    pub fn tick(&mut self, now: Moment) {
        if self.pulse_due.is_some_and(|due| due <= now) {
            self.append(Entry { group: String::new(), change: Change::Pulse });
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.unwritten.iter().map(|(entry, _)| entry)
    }

    pub fn records(&self) -> impl Iterator<Item = &StoredRecord> {
        self.unwritten.iter().map(|(_, record)| record)
    }

    /// The oldest record has been committed.
    pub fn pop(&mut self) -> Option<Entry> {
        let (entry, record) = self.unwritten.pop_front()?;
        self.unwritten_bytes -= record.size_bytes();
        self.written += 1;
        Some(entry)
    }

    /// The outputs that wait for nothing any more, in order.
    pub fn release(&mut self) -> impl Iterator<Item = Held> + use<> {
        let waiting = self.held.split_off(&(self.written + 1));
        std::mem::replace(&mut self.held, waiting).into_values().flatten()
    }
}
