//! Rendering records into a buffer, writing that out, and the warnings that go beside it.

use std::io::{self, IsTerminal};
use std::ops::Range;

use anyhow::Result;
use skidway_client::{End, StoredRecord};

use crate::commands::output::{self, counted};
use crate::commands::records::{Entry, Template, write_json_line};
use crate::commands::terminal::warn;

const WRITE_BYTES: usize = 256 << 10;

pub struct Printer {
    topic: String,
    /// `None` for JSON.
    template: Option<Template>,
    for_terminal: bool,
    buffer: Vec<u8>,
    printed: u64,
    limit: u64,
    has_failed: bool,
}

impl Printer {
    pub fn new(topic: &str, template: Option<Template>, limit: Option<u64>) -> Self {
        Self {
            topic: topic.to_owned(),
            template,
            for_terminal: io::stdout().is_terminal(),
            buffer: Vec::new(),
            printed: 0,
            limit: limit.unwrap_or(u64::MAX),
            has_failed: false,
        }
    }

    pub fn printed(&self) -> u64 {
        self.printed
    }

    pub fn wants_more(&self) -> bool {
        self.printed < self.limit
    }

    /// False when it is time to flush.
    pub fn has_room(&self) -> bool {
        self.buffer.len() < WRITE_BYTES
    }

    /// Whether a record that it was given may never reach stdout.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    pub fn add(&mut self, record: &StoredRecord) -> Result<()> {
        let entry = Entry {
            topic: &self.topic,
            partition: record.partition,
            offset: record.offset,
            timestamp: record.timestamp,
            key: record.key.as_deref(),
            value: record.value.as_deref(),
            headers: &record.headers,
        };
        match &self.template {
            Some(template) => template.render(&entry, self.for_terminal, &mut self.buffer),
            None => {
                write_json_line(&entry, self.for_terminal, &mut self.buffer).inspect_err(|_| self.has_failed = true)?
            }
        }
        self.printed += 1;
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        let result = output::stream(&self.buffer);
        self.buffer.clear();
        self.has_failed |= result.is_err();
        result
    }

    pub fn warn_of_gap(&self, partition: u32, missed: Range<u64>) {
        warn(format_args!(
            "{}/{partition}: missed {} ({} to {}), deleted by retention or a trim",
            self.topic,
            counted(missed.end.saturating_sub(missed.start), "offset"),
            missed.start,
            missed.end.saturating_sub(1)
        ));
    }

    pub fn warn_of_provisional(&self, ends: &[End]) {
        for end in ends.iter().filter(|end| end.provisional) {
            warn(format_args!(
                "{}/{}: the end at offset {} is provisional: its leader cannot yet tell whether more is committed",
                self.topic, end.partition, end.offset
            ));
        }
    }
}
