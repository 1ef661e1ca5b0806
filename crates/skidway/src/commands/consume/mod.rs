//! `skidway consume`: prints records as they arrive.
//!
//! Records are rendered into a buffer, which is written out before every wait. So a backlog goes out in large writes, a
//! live record at once, and an error or a signal never finds anything unwritten.

mod start;

use std::io::{self, IsTerminal};

use anyhow::{Result, bail, ensure};
use clap::Args;
use skidway_client::{Consumer, Event, Gap, Start, StoredRecord};
use start::parse_start;
use tokio_util::sync::CancellationToken;

use super::options::{Options, Usage};
use super::output::{self, Format, counted};
use super::records::{Entry, Template, write_json_line};
use super::terminal::{interruption, warn};

const WRITE_BYTES: usize = 256 << 10;

#[derive(Args, Debug)]
#[command(after_help = r"Template fields:
  %s value   %k key   %t topic   %p partition   %o offset   %T timestamp (ms)   %h headers
  %S and %K the length of value and key, -1 if null   %% a percent sign   \n \r \t \0 \\

Examples:
  skidway consume orders -e > orders.txt
  skidway consume orders -o -5 -f '%p:%o %k %s\n'
  skidway consume orders -o @2026-01-31T09:30:00Z -n 10 --format json")]
pub struct Flags {
    /// The topic
    topic: String,

    /// Read only these partitions [default: all]
    #[arg(short, long, value_delimiter = ',')]
    partition: Vec<u32>,

    /// Where to begin in each partition: start, end, an offset, -N for the last N records, or @TIME (milliseconds
    /// since 1970, RFC 3339, or a date in UTC)
    #[arg(short, long, value_name = "FROM", default_value = "start", allow_negative_numbers = true)]
    #[arg(value_parser = parse_start)]
    offset: Start,

    /// Stop after this many records
    #[arg(short = 'n', long)]
    count: Option<u64>,

    /// Stop at the current end instead of waiting for more
    #[arg(short, long)]
    exit: bool,

    /// How to print each record [default: '%s\n']
    #[arg(short = 'f', long, allow_hyphen_values = true)]
    template: Option<Template>,
}

pub async fn run(flags: Flags, options: &Options) -> Result<()> {
    let template = match (options.format, flags.template) {
        (Format::Json, Some(_)) => bail!(Usage("-f and --format json both say how to print; keep one".to_owned())),
        (Format::Json, None) => None,
        (Format::Table, template) => Some(template.unwrap_or_default()),
    };
    let builder = options.connect().await?.consumer(&flags.topic);
    let mut consumer = builder.partitions(flags.partition).start(flags.offset).stop_at_end(flags.exit).build().await?;
    let mut printer = Printer {
        topic: flags.topic,
        template,
        for_terminal: io::stdout().is_terminal(),
        buffer: Vec::new(),
        printed: 0,
    };
    let interrupted = interruption()?;
    let result = printer.print_all(&mut consumer, flags.count.unwrap_or(u64::MAX), &interrupted).await;
    printer.flush()?;
    // A signal is the ordinary end of following a topic, but a script that asked for an extent did not get it.
    let is_bounded = flags.exit || flags.count.is_some();
    ensure!(result? || !is_bounded, "interrupted after {}", counted(printer.printed, "record"));
    Ok(())
}

struct Printer {
    topic: String,
    /// `None` for JSON.
    template: Option<Template>,
    for_terminal: bool,
    buffer: Vec<u8>,
    printed: u64,
}

impl Printer {
    /// Returns false if it was interrupted.
    async fn print_all(
        &mut self,
        consumer: &mut Consumer,
        limit: u64,
        interrupted: &CancellationToken,
    ) -> Result<bool> {
        while self.printed < limit {
            if let Some(record) = consumer.next_buffered()? {
                self.print(&record)?;
                continue;
            }
            self.flush()?;
            let event = tokio::select! {
                biased;
                () = interrupted.cancelled() => return Ok(false),
                event = consumer.next() => event?,
            };
            match event {
                Some(Event::Record(record)) => self.print(&record)?,
                Some(Event::Gap(gap)) => self.warn_of_gap(gap),
                Some(_) => {}
                None => {
                    self.warn_of_provisional_ends(consumer);
                    break;
                }
            }
        }
        Ok(true)
    }

    fn print(&mut self, record: &StoredRecord) -> Result<()> {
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
            None => write_json_line(&entry, self.for_terminal, &mut self.buffer)?,
        }
        self.printed += 1;
        if self.buffer.len() >= WRITE_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let result = output::stream(&self.buffer);
        self.buffer.clear();
        result
    }

    fn warn_of_gap(&self, gap: Gap) {
        warn(format_args!(
            "{}/{}: missed {} ({} to {}), deleted by retention or a trim",
            self.topic,
            gap.partition,
            counted(gap.missed(), "offset"),
            gap.from_offset,
            gap.to_offset - 1
        ));
    }

    fn warn_of_provisional_ends(&self, consumer: &Consumer) {
        for end in consumer.ends().iter().filter(|end| end.provisional) {
            warn(format_args!(
                "{}/{}: the end at offset {} is provisional: its leader cannot yet tell whether more is committed",
                self.topic, end.partition, end.offset
            ));
        }
    }
}
