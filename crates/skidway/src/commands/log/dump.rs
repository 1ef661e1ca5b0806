//! `skidway log dump`: a line for each thing in the files, printed as it is read.

use std::io::{self, IsTerminal, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use serde_json::json;
use skidway_storage::inspect::{self, Item, SegmentHeader};
use skidway_storage::{Checkpoint, Frame, Identity, OsDisk, StorageError};

use super::{Finding, expect_no_faults, fault, unfinished_tail};
use crate::commands::output::{self, Format, or_dash, time};
use crate::commands::records::{Entry, Template, write_json_line};
use crate::commands::terminal::escape;

const WRITE_BYTES: usize = 64 << 10;
const RECORD_TEMPLATE: &str = r"    offset=%o timestamp=%T headers=[%h] key(%K)=%k value(%S)=%s\n";
/// Where a batch keeps the CRC of its records.
const CRC_BYTES: std::ops::Range<usize> = 17..21;

#[derive(Args, Debug)]
#[command(after_help = "With --format json, each line is an object whose \"type\" says what it describes.

Examples:
  skidway log dump /var/lib/skidway/logs/orders-0.* --records
  diff <(skidway log dump one/logs/orders-0.* --comparable) <(skidway log dump two/logs/orders-0.* --comparable)")]
pub struct Flags {
    /// A broker's data directory, one partition's directory, or a segment file
    path: PathBuf,

    /// Also print each record
    #[arg(long)]
    records: bool,

    /// Leave out paths, positions, flags and checkpoints, so that replicas with the same batches print the same
    #[arg(long)]
    comparable: bool,
}

pub fn run(flags: &Flags, format: Format) -> Result<()> {
    let mut dump = Dump {
        flags,
        format,
        template: RECORD_TEMPLATE.parse().expect("the template is fixed"),
        for_terminal: io::stdout().is_terminal(),
        segment: None,
        undecodable: 0,
        buffer: Vec::new(),
    };
    let mut written = Ok(());
    let totals = inspect::dump(&OsDisk, &flags.path, |item| {
        written = dump.add(item);
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    written?;
    output::print(&dump.buffer)?;
    expect_no_faults(&flags.path, totals.faults + dump.undecodable)
}

struct Dump<'a> {
    flags: &'a Flags,
    format: Format,
    template: Template,
    for_terminal: bool,
    /// The one that the frames now come from.
    segment: Option<SegmentHeader>,
    undecodable: u64,
    buffer: Vec<u8>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "record")]
struct TaggedRecord<'a> {
    #[serde(flatten)]
    entry: Entry<'a>,
}

impl Dump<'_> {
    fn add(&mut self, item: Item) -> Result<()> {
        let comparable = self.flags.comparable;
        match item {
            Item::Identity { .. } | Item::Checkpoint { .. } | Item::UnfinishedTail { .. } if comparable => Ok(()),
            Item::Identity { identity, .. } => self.write(describe_identity(&identity)),
            Item::Log { dir } => {
                let path = dir.file_name().filter(|_| comparable).map_or(&*dir, Path::new).to_string_lossy();
                self.write((json!({"type": "log", "path": path}), format!("log {path}")))
            }
            Item::Checkpoint { checkpoint, .. } => self.write(describe_checkpoint(&checkpoint)),
            Item::Segment(segment) => {
                if !comparable {
                    self.write(describe_segment(&segment))?;
                }
                if self.format == Format::Table && (!comparable || self.segment.is_none()) {
                    let header = ["FIRST", "LAST", "RECORDS", "EPOCH", "BYTES", "CODEC", "CRC", "APPENDED", "PRODUCER"];
                    let position = (!comparable).then(|| "POSITION".to_owned());
                    writeln!(self.buffer, "{}", columns(position, header.map(str::to_owned)))?;
                }
                self.segment = Some(segment);
                Ok(())
            }
            Item::Frame { position, frame } => {
                self.write(describe_batch(&frame, Some(position).filter(|_| !comparable)))?;
                if self.flags.records { self.write_records(&frame) } else { Ok(()) }
            }
            Item::UnfinishedTail { path, position, size_bytes } => {
                self.write(unfinished_tail(&path, position, size_bytes))
            }
            Item::Fault(error) => self.write(fault(&error)),
        }?;
        if self.buffer.len() >= WRITE_BYTES {
            output::stream(&std::mem::take(&mut self.buffer))?;
        }
        Ok(())
    }

    fn write(&mut self, (json, line): Finding) -> Result<()> {
        match self.format {
            Format::Json => write_json_line(&json, self.for_terminal, &mut self.buffer),
            Format::Table => Ok(writeln!(self.buffer, "{}", escape(line.as_bytes()))?),
        }
    }

    fn write_records(&mut self, frame: &Frame) -> Result<()> {
        let Some(SegmentHeader { partition, path, .. }) = &self.segment else { return Ok(()) };
        // The files know a topic by its id alone.
        let topic = partition.topic.to_string();
        let (records, unreadable) = match skidway_record::records(&frame.batch) {
            Ok(records) => (Some(records), None),
            Err(error) => (None, Some(Err(error))),
        };
        for record in records.into_iter().flatten().chain(unreadable) {
            let record = match record {
                Ok(record) => record,
                Err(error) => {
                    let (path, offset, problem) = (path.clone(), frame.base_offset, error.to_string());
                    self.undecodable += 1;
                    return self.write(fault(&StorageError::Undecodable { path, offset, problem }));
                }
            };
            let entry = Entry {
                topic: &topic,
                partition: partition.index,
                offset: record.offset.cast_unsigned(),
                timestamp: record.timestamp,
                key: record.key.as_deref(),
                value: record.value.as_deref(),
                headers: &record.headers,
            };
            match self.format {
                Format::Json => write_json_line(&TaggedRecord { entry }, self.for_terminal, &mut self.buffer)?,
                // Escaped in a pipe too, so that a record is always one line.
                Format::Table => self.template.render(&entry, true, &mut self.buffer),
            }
        }
        Ok(())
    }
}

fn describe_identity(Identity { node, directory, cluster, .. }: &Identity) -> Finding {
    (
        json!({"type": "identity", "node": node, "directory_id": directory, "cluster_id": cluster}),
        format!("node {node} of cluster {}, directory {directory}", or_dash(*cluster)),
    )
}

fn describe_checkpoint(checkpoint: &Checkpoint) -> Finding {
    let Checkpoint { start_offset, high_watermark, synced_offset, cleaned_offset, last_order, .. } = checkpoint;
    let json = json!({
        "type": "checkpoint",
        "start_offset": start_offset,
        "high_watermark": high_watermark,
        "synced_offset": synced_offset,
        "cleaned_offset": cleaned_offset,
        "last_order": last_order,
    });
    let cleaned = if cleaned_offset.0 > 0 { format!(", compacted to {cleaned_offset}") } else { String::new() };
    (
        json,
        format!(
            "checkpoint: start {start_offset}, high watermark {high_watermark}, synced to {synced_offset}{cleaned}"
        ),
    )
}

fn describe_segment(segment: &SegmentHeader) -> Finding {
    let epochs = segment.epochs.iter().map(|(epoch, offset)| json!({"epoch": epoch, "start_offset": offset}));
    let json = json!({
        "type": "segment",
        "path": segment.path.to_string_lossy(),
        "topic_id": segment.partition.topic,
        "partition": segment.partition.index,
        "base_offset": segment.base_offset,
        "rewrite_generation": segment.rewrite_generation,
        "epochs": Vec::from_iter(epochs),
        "producers": segment.producers,
        "size_bytes": segment.file_bytes,
    });
    let name = segment.path.file_name().unwrap_or_default().display();
    let rewritten = if segment.rewrite_generation > 0 { ", rewritten" } else { "" };
    (json, format!("segment {name}: from offset {}, {} bytes{rewritten}", segment.base_offset, segment.file_bytes))
}

fn describe_batch(frame: &Frame, position: Option<u64>) -> Finding {
    let crc: String = frame.batch[CRC_BYTES].iter().map(|byte| format!("{byte:02x}")).collect();
    let last_offset = frame.end_offset.0 - 1;
    let producer = frame.header.producer();
    let mut json = json!({
        "type": "batch",
        "base_offset": frame.base_offset,
        "last_offset": last_offset,
        "records": frame.header.record_count,
        "leader_epoch": frame.epoch,
        "size_bytes": frame.batch.len(),
        "compression": frame.header.codec.to_string(),
        "crc": crc,
        "append_time": frame.append_time,
        "max_timestamp": frame.header.max_timestamp,
        "producer_id": producer.map(|producer| producer.id),
        "producer_epoch": producer.map(|producer| producer.epoch),
        "base_sequence": producer.map(|producer| producer.base_sequence),
    });
    if let Some(position) = position {
        json["position"] = position.into();
        json["starts_segment"] = frame.starts_segment.into();
        json["follows_gap"] = frame.follows_gap.into();
        json["tombstone_horizon"] = json!(frame.tombstone_horizon);
    }
    let cells = [
        frame.base_offset.to_string(),
        last_offset.to_string(),
        frame.header.record_count.to_string(),
        frame.epoch.to_string(),
        frame.batch.len().to_string(),
        frame.header.codec.to_string(),
        crc,
        time(frame.append_time.0),
        or_dash(producer.map(|producer| format!("{}/{}/{}", producer.id, producer.epoch, producer.base_sequence))),
    ];
    let horizon =
        position.and(frame.tombstone_horizon).map(|horizon| format!("  tombstones until {}", time(horizon.0)));
    (json, columns(position.map(|position| position.to_string()), cells) + &horizon.unwrap_or_default())
}

/// The widths are fixed, since a dump is printed before its widest cell is known.
fn columns(position: Option<String>, cells: [String; 9]) -> String {
    let position = position.map(|position| format!("{position:<11} ")).unwrap_or_default();
    let [first, last, records, epoch, bytes, codec, crc, appended, producer] = cells;
    format!(
        "  {position}{first:<11} {last:<11} {records:<7} {epoch:<5} {bytes:<8} {codec:<6} {crc:<8} {appended:<24} \
         {producer}"
    )
}
