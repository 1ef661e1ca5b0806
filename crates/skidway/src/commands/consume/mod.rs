//! `skidway consume`: prints records as they arrive.
//!
//! Records are rendered into the `printer`'s buffer, which is written out before every wait. So a backlog goes out in
//! large writes, a live record at once, and an error or a signal never finds anything unwritten. With `-g` the command
//! is a `member` of a group.

mod member;
mod printer;
mod start;

use anyhow::{Result, bail, ensure};
use clap::Args;
use printer::Printer;
use skidway_client::{Consumer, Event, Start};
pub use start::parse_start;
use tokio_util::sync::CancellationToken;

use super::options::{Options, Usage};
use super::output::{Format, counted};
use super::records::Template;
use super::terminal::interruption;

#[derive(Args, Debug)]
#[command(after_help = r"Template fields:
  %s value   %k key   %t topic   %p partition   %o offset   %T timestamp (ms)   %h headers
  %S and %K the length of value and key, -1 if null   %% a percent sign   \n \r \t \0 \\

Examples:
  skidway consume orders -e > orders.txt
  skidway consume orders -o -5 -f '%p:%o %k %s\n'
  skidway consume orders -o @2026-01-31T09:30:00Z -n 10 --format json
  skidway consume orders -g billing -n 100")]
pub struct Flags {
    /// The topic
    topic: String,

    /// Read only these partitions [default: all]
    #[arg(short, long, value_name = "N[,N...]", value_delimiter = ',')]
    partition: Vec<u32>,

    /// Where to begin in each partition: start, end, an offset, -N for the last N offsets, or @TIME (milliseconds
    /// since 1970, RFC 3339, or a date in UTC). With -g: start or end, where the group has no offset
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

    #[command(flatten)]
    membership: member::Flags,
}

pub async fn run(mut flags: Flags, options: &Options) -> Result<()> {
    let template = match (options.format, flags.template.take()) {
        (Format::Json, Some(_)) => bail!(Usage("-f and --format json both say how to print; keep one".to_owned())),
        (Format::Json, None) => None,
        (Format::Table, template) => Some(template.unwrap_or_default()),
    };
    let mut printer = Printer::new(&flags.topic, template, flags.count);
    let is_complete = match &flags.membership.group {
        Some(group) => member::run(group, &flags, options, &mut printer).await?,
        None => run_alone(&flags, options, &mut printer).await?,
    };
    // A signal is the ordinary end of following a topic, but a script that asked for an extent did not get it.
    let is_bounded = flags.exit || flags.count.is_some();
    ensure!(is_complete || !is_bounded, "interrupted after {}", counted(printer.printed(), "record"));
    Ok(())
}

/// Returns false if it was interrupted.
async fn run_alone(flags: &Flags, options: &Options, printer: &mut Printer) -> Result<bool> {
    let builder = options.connect().await?.consumer(&flags.topic).partitions(flags.partition.iter().copied());
    let mut consumer = builder.start(flags.offset).stop_at_end(flags.exit).build().await?;
    let result = print_all(&mut consumer, printer, &interruption()?).await;
    printer.flush()?;
    result
}

async fn print_all(consumer: &mut Consumer, printer: &mut Printer, interrupted: &CancellationToken) -> Result<bool> {
    while printer.wants_more() {
        if printer.has_room()
            && let Some(record) = consumer.next_buffered()?
        {
            printer.add(&record)?;
            continue;
        }
        printer.flush()?;
        let event = tokio::select! {
            biased;
            () = interrupted.cancelled() => return Ok(false),
            event = consumer.next() => event?,
        };
        match event {
            Some(Event::Record(record)) => printer.add(&record)?,
            Some(Event::Gap(gap)) => printer.warn_of_gap(gap.partition, gap.from_offset..gap.to_offset),
            Some(_) => {}
            None => {
                printer.warn_of_provisional(&consumer.ends());
                break;
            }
        }
    }
    Ok(true)
}
