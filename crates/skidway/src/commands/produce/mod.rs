//! `skidway produce`: one record for each line.
//!
//! A thread of its own, the `feeder`, reads the input and copies each line into the producer, with no allocation and no
//! await for a plain line. It passes on one receipt for each run of records that share a batch. The main task follows
//! the `receipts`, so acknowledgements and failures are reported even while the feeder is blocked on a silent input.

mod feeder;
mod lines;
mod receipts;

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, ValueEnum};
use feeder::Feeder;
use indicatif::ProgressBar;
use receipts::Receipts;
use skidway_client::{Acks, Compression, ProducerStats};

use super::options::{Options, Usage, assignment};
use super::output::counted;
use super::terminal::{interruption, progress, tell};

/// Long enough for a restarted broker to rejoin, and short enough that a person is not left wondering.
const FEW_REPLICAS_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Args, Debug)]
#[command(after_help = r#"Exits 0 only if every record was acknowledged. --timeout bounds the delivery of each record.

Examples:
  skidway produce logs /var/log/syslog -z zstd
  echo 'alice:signed in' | skidway produce events -K : -H source=web --print-offsets
  echo '{"key": "alice", "value": null}' | skidway produce events --input jsonl
  skidway consume events -e --format json | skidway produce copy --input jsonl"#)]
pub struct Flags {
    /// The topic
    topic: String,

    /// The file to read [default: stdin]
    file: Option<PathBuf>,

    /// Write to this partition [default: by key, or spread over all]
    #[arg(short, long)]
    partition: Option<u32>,

    /// Wait for all in-sync replicas, for the leader's disk (1) or for its memory (0)
    #[arg(long, value_name = "all|1|0", default_value = "all", allow_negative_numbers = true)]
    acks: Acks,

    /// The key of every record that has none of its own
    #[arg(short, long, conflicts_with = "key_separator")]
    key: Option<String>,

    /// Split each line into key and value at the first SEPARATOR (\t is a tab); a line without it has no key
    #[arg(short = 'K', long, value_name = "SEPARATOR", value_parser = separator)]
    key_separator: Option<String>,

    /// A header for every record; may be repeated
    #[arg(short = 'H', long, value_name = "NAME=VALUE", value_parser = assignment)]
    header: Vec<(String, String)>,

    /// How to compress batches
    #[arg(short = 'z', long, value_name = "none|lz4|zstd|gzip|snappy", default_value = "none")]
    compression: Compression,

    /// What a line is
    #[arg(long, value_name = "lines|jsonl", value_enum, default_value = "lines")]
    input: Input,

    /// Keep the CR of a CRLF line ending as part of the value
    #[arg(long)]
    keep_cr: bool,

    /// Ignore the "partition" field of JSON lines, and place records by their keys
    #[arg(long)]
    repartition: bool,

    /// Print PARTITION OFFSET for each record as it is acknowledged, in the order of the input
    #[arg(long)]
    print_offsets: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Input {
    /// The record's value, in any bytes
    Lines,
    /// A JSON object, as `consume --format json` prints
    Jsonl,
}

fn separator(text: &str) -> Result<String> {
    ensure!(!text.is_empty() && !text.contains('\n'), "the separator must be some text within a line");
    Ok(text.replace(r"\t", "\t"))
}

struct Source {
    name: String,
    reader: Box<dyn Read + Send>,
    size_bytes: Option<u64>,
    is_keyboard: bool,
}

impl Source {
    fn open(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path.filter(|&path| path != "-") else {
            let is_keyboard = io::stdin().is_terminal();
            return Ok(Self { name: "stdin".to_owned(), reader: Box::new(io::stdin()), size_bytes: None, is_keyboard });
        };
        let name = path.display().to_string();
        let file = File::open(path).with_context(|| format!("cannot open {name}"))?;
        let size_bytes = file.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len());
        Ok(Self { name, size_bytes, is_keyboard: file.is_terminal(), reader: Box::new(file) })
    }
}

pub async fn run(flags: Flags, options: &Options) -> Result<()> {
    if flags.input == Input::Jsonl && flags.key_separator.is_some() {
        bail!(Usage("-K splits plain lines; with --input jsonl, use the \"key\" field".to_owned()));
    }
    let source = Source::open(flags.file.as_deref())?;
    let producer = (options.connect().await?.producer(&flags.topic))
        .acks(flags.acks)
        .compression(flags.compression)
        .not_enough_replicas_timeout(options.timeout.unwrap_or(FEW_REPLICAS_PATIENCE))
        .stop_on_failure(true)
        .build()
        .await?;
    if let Some(partition) = flags.partition.filter(|&partition| partition >= producer.partition_count()) {
        let last = producer.partition_count() - 1;
        bail!("the topic {} has no partition {partition}; its partitions are 0 to {last}", flags.topic);
    }
    if source.is_keyboard {
        tell(format_args!("each line becomes a record of {}; end with Ctrl-D", flags.topic));
    }
    let shares_screen = source.is_keyboard || (flags.print_offsets && io::stdout().is_terminal());
    let bar = if shares_screen { ProgressBar::hidden() } else { progress("producing", source.size_bytes) };
    let interrupted = interruption()?;

    let (sender, mut receipts) = Receipts::new(source.name.clone(), flags.print_offsets.then_some(options.format));
    let feeder = Feeder::new(flags, producer.clone(), sender);
    let feeding = std::thread::spawn({
        let bar = bar.clone();
        move || feeder.feed(source, &bar)
    });
    let outcome = match interrupted.run_until_cancelled(receipts.follow()).await {
        Some(Ok(())) => feeding.join().unwrap_or_else(|_| Err(anyhow!("reading the input failed"))),
        Some(Err(error)) => Err(error),
        None => Err(anyhow!("interrupted")),
    };
    bar.finish_and_clear();
    if interrupted.is_cancelled() && producer.stats().pending > 0 {
        tell("waiting for the records that are on their way; press Ctrl-C again to leave at once");
    }

    // The feeder may be blocked on its input for ever, so it is left behind, with a producer that takes nothing more.
    let closed = producer.close().await;
    let stats = producer.stats();
    let drained = receipts.drain(stats.acknowledged + stats.refused + stats.unknown).await;
    if let Err(cause) = outcome.and(drained).and(closed.map_err(Into::into)) {
        bail!("{cause:#}\n  {}", account(&stats));
    }
    if io::stderr().is_terminal() {
        tell(format_args!("{} acknowledged", counted(stats.acknowledged, "record")));
    }
    Ok(())
}

fn account(stats: &ProducerStats) -> String {
    let mut text = format!("{} acknowledged", counted(stats.acknowledged, "record"));
    if stats.refused > 0 {
        text += &format!("; {} not written", stats.refused);
    }
    if stats.unknown > 0 {
        text += &format!("; {} with an unknown outcome, which may or may not be stored", stats.unknown);
    }
    text + "; any further input was not sent"
}
