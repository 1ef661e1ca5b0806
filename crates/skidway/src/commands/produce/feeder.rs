//! The thread that turns lines into records and hands them to the producer.

use anyhow::{Context, Result, anyhow, bail};
use indicatif::ProgressBar;
use memchr::memmem::Finder;
use skidway_client::{Delivery, ErrorCode, Header, Producer, Record};

use super::lines::{self, Blocks, Fault};
use super::receipts::ReceiptSender;
use super::{Flags, Input, Source};
use crate::commands::records::{LOOKS_LIKE_SECONDS, json_input};

/// JSON spells a control character in six bytes.
const JSON_BYTES_PER_BYTE: usize = 6;
/// For the field names of a record with as many headers as there can be.
const JSON_SLACK_BYTES: usize = 2 << 20;
/// The default of `message.timestamp.after.max.ms`.
const USUAL_FUTURE_LIMIT_MS: i64 = 3_600_000;

pub struct Feeder {
    flags: Flags,
    headers: Vec<Header>,
    separator: Option<Finder<'static>>,
    producer: Producer,
    receipts: ReceiptSender,
    lines_read: u64,
    has_tried_odd_timestamp: bool,
}

impl Feeder {
    pub fn new(flags: Flags, producer: Producer, receipts: ReceiptSender) -> Self {
        let headers = flags.header.iter().map(|(name, value)| Header::new(name, value.clone())).collect();
        let separator = flags.key_separator.as_ref().map(|separator| Finder::new(separator).into_owned());
        Self { flags, headers, separator, producer, receipts, lines_read: 0, has_tried_odd_timestamp: false }
    }

    /// Sends the whole input, or stops at the first line that cannot be sent.
    pub fn feed(mut self, Source { name, reader, .. }: Source, progress: &ProgressBar) -> Result<()> {
        let max_message_bytes = self.producer.max_message_bytes();
        let max_line_bytes = match self.flags.input {
            Input::Lines => max_message_bytes,
            Input::Jsonl => max_message_bytes * JSON_BYTES_PER_BYTE + JSON_SLACK_BYTES,
        };
        for block in Blocks::new(reader, max_line_bytes) {
            let block = match block {
                Ok(block) => block,
                Err(Fault::Read(error)) => bail!("cannot read {name}: {error}"),
                Err(Fault::TooLong) => bail!(
                    "line {} of {name} is too long: {} takes records of at most {max_message_bytes} bytes \
                     (max.message.bytes)",
                    self.lines_read + 1,
                    self.flags.topic
                ),
            };
            let sent = lines::split(&block, self.flags.keep_cr).try_for_each(|line| self.send(line));
            // Every record that was taken has its receipt on the way before the next read, which may never return.
            self.receipts.flush();
            sent.with_context(|| format!("line {} of {name}", self.lines_read))?;
            progress.inc(block.len() as u64);
        }
        Ok(())
    }

    fn send(&mut self, line: &[u8]) -> Result<()> {
        self.lines_read += 1;
        let delivery = match self.flags.input {
            Input::Lines => self.send_plain(line)?,
            Input::Jsonl => match json_input::parse(line)? {
                Some(record) => self.send_json(record)?,
                None => return Ok(()),
            },
        };
        self.receipts.add(delivery, self.lines_read);
        Ok(())
    }

    fn send_plain(&self, line: &[u8]) -> Result<Delivery> {
        let split = self.separator.as_ref().and_then(|separator| {
            let at = separator.find(line)?;
            Some((Some(&line[..at]), &line[at + separator.needle().len()..]))
        });
        let (key, value) = split.unwrap_or((self.fixed_key(), line));
        let record = Record::from_parts(key, Some(value)).headers(&self.headers).partition(self.flags.partition);
        Ok(self.producer.blocking_send(record)?)
    }

    fn send_json(&mut self, mut json: json_input::JsonRecord) -> Result<Delivery> {
        // Only the broker can judge a timestamp, and it refuses a whole batch for one. So the first that it may well
        // refuse begins a batch: the lines before it are then delivered, and the error names its line.
        if !self.has_tried_odd_timestamp && json.timestamp.is_some_and(is_odd) {
            self.has_tried_odd_timestamp = true;
            self.receipts.flush();
            futures::executor::block_on(self.producer.flush())?;
        }
        json.headers.extend_from_slice(&self.headers);
        let record = Record::from_parts(json.key.as_deref().or(self.fixed_key()), json.value.as_deref())
            .headers(&json.headers)
            .timestamp(json.timestamp)
            .partition(self.flags.partition.or(json.partition.filter(|_| !self.flags.repartition)));
        self.producer.blocking_send(record).map_err(|error| match error.code {
            ErrorCode::UnknownPartition => anyhow!("{error}; to ignore the \"partition\" field, pass --repartition"),
            _ => error.into(),
        })
    }

    fn fixed_key(&self) -> Option<&[u8]> {
        self.flags.key.as_deref().map(str::as_bytes)
    }
}

fn is_odd(timestamp: i64) -> bool {
    LOOKS_LIKE_SECONDS.contains(&timestamp)
        || timestamp > jiff::Timestamp::now().as_millisecond() + USUAL_FUTURE_LIMIT_MS
}
