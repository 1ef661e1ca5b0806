//! Follows what becomes of the records that were sent, in the order of the input.
//!
//! Consecutive lines in one batch share a receipt. The queue is bounded, so a slow reader of `--print-offsets` slows
//! the feeder.

use std::collections::VecDeque;
use std::io::Write;

use anyhow::{Result, anyhow};
use skidway_client::{Ack, Delivery};
use tokio::sync::mpsc;

use crate::commands::output::{self, Format};

const RECEIPTS_PER_MESSAGE: usize = 256;
const QUEUED_MESSAGES: usize = 4096;
const WRITE_BYTES: usize = 64 << 10;

struct Receipt {
    /// That of the first record. The others follow it in its batch.
    delivery: Delivery,
    records: u64,
    first_line: u64,
}

/// The feeder's end.
pub struct ReceiptSender {
    unsent: Vec<Receipt>,
    queue: mpsc::Sender<Vec<Receipt>>,
}

impl ReceiptSender {
    pub fn add(&mut self, delivery: Delivery, line: u64) {
        match self.unsent.last_mut() {
            Some(last) if last.delivery.same_batch(&delivery) => last.records += 1,
            _ => self.unsent.push(Receipt { delivery, records: 1, first_line: line }),
        }
        if self.unsent.len() >= RECEIPTS_PER_MESSAGE {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        // The other end goes away only once the producer is closed, which is what stops the feeder.
        let _ = self.queue.blocking_send(std::mem::take(&mut self.unsent));
    }
}

pub struct Receipts {
    source_name: String,
    queue: mpsc::Receiver<Vec<Receipt>>,
    received: VecDeque<Receipt>,
    settled_records: u64,
    /// How to print offsets, if at all.
    format: Option<Format>,
    unprinted: Vec<u8>,
}

impl Receipts {
    pub fn new(source_name: String, format: Option<Format>) -> (ReceiptSender, Self) {
        let (sender, queue) = mpsc::channel(QUEUED_MESSAGES);
        let receipts =
            Self { source_name, queue, received: VecDeque::new(), settled_records: 0, format, unprinted: Vec::new() };
        (ReceiptSender { unsent: Vec::new(), queue: sender }, receipts)
    }

    /// Follows the records until one fails, or the feeder has ended and all are acknowledged. Nothing is lost if the
    /// future is dropped.
    pub async fn follow(&mut self) -> Result<()> {
        while self.settle_next().await? {}
        Ok(())
    }

    /// Follows the rest of the `total` records that a closed producer took, past any failures, and returns the first.
    pub async fn drain(&mut self, total: u64) -> Result<()> {
        let mut outcome = Ok(());
        while self.settled_records < total {
            match self.settle_next().await {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        outcome.and(self.print())
    }

    /// Returns false if there is no more to come.
    async fn settle_next(&mut self) -> Result<bool> {
        let would_wait = self.received.front().is_none_or(|receipt| receipt.delivery.try_result().is_none());
        if would_wait || self.unprinted.len() >= WRITE_BYTES {
            self.print()?;
        }
        let Some(Receipt { delivery, records, first_line }) = self.received.front_mut() else {
            let Some(receipts) = self.queue.recv().await else { return Ok(false) };
            self.received = receipts.into();
            return Ok(true);
        };
        let (result, records, first_line) = (delivery.await, *records, *first_line);
        self.received.pop_front();
        self.settled_records += records;
        let Ack { partition, offset, .. } = result.map_err(|error| {
            anyhow!(
                "{error}\n  the first record that was not acknowledged is line {first_line} of {}",
                self.source_name
            )
        })?;
        if let Some(format) = self.format {
            for offset in offset..offset + records {
                match format {
                    Format::Table => writeln!(self.unprinted, "{partition} {offset}")?,
                    Format::Json => writeln!(self.unprinted, r#"{{"partition":{partition},"offset":{offset}}}"#)?,
                }
            }
        }
        Ok(true)
    }

    /// The records matter more than their offsets, so a closed pipe stops nothing.
    fn print(&mut self) -> Result<()> {
        if self.unprinted.is_empty() {
            return Ok(());
        }
        let result = output::print(&self.unprinted);
        self.unprinted.clear();
        result
    }
}
