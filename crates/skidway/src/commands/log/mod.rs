//! `skidway log`: reads a broker's files directly, with no cluster and no lock.

mod dump;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Subcommand;
use serde_json::{Value, json};
use skidway_storage::inspect::{self, Item};
use skidway_storage::{OsDisk, StorageError};

use super::output::{Format, counted, size};
use super::terminal::{escape, progress};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Print the segments and batches of logs
    Dump(dump::Flags),
    /// Check every checksum, index and checkpoint; exit 1 on any fault
    #[command(after_help = "It changes nothing, and may run beside the broker.

Example:\n  skidway log verify /var/lib/skidway")]
    Verify {
        /// A broker's data directory, one partition's directory, or a segment file
        path: PathBuf,
    },
}

pub fn run(command: Command, format: Format) -> Result<()> {
    match command {
        Command::Dump(flags) => dump::run(&flags, format),
        Command::Verify { path } => verify(&path, format),
    }
}

fn verify(path: &Path, format: Format) -> Result<()> {
    let bar = progress("verifying", None);
    let (mut faults, mut tails, mut lines) = (Vec::new(), Vec::new(), Vec::new());
    let totals = inspect::verify(&OsDisk, path, |item| {
        match item {
            Item::Frame { frame, .. } => bar.inc(frame.batch.len() as u64),
            Item::Fault(error) => note(fault(&error), &mut faults, &mut lines),
            Item::UnfinishedTail { path, position, size_bytes } => {
                note(unfinished_tail(&path, position, size_bytes), &mut tails, &mut lines);
            }
            _ => {}
        }
        ControlFlow::Continue(())
    })?;
    bar.finish_and_clear();
    if path.join("quorum").is_dir() {
        lines.push("quorum/ was not checked: a controller checks its own files when it starts".to_owned());
    }
    let json = json!({
        "ok": faults.is_empty(),
        "logs": totals.logs,
        "segments": totals.segments,
        "batches": totals.frames,
        "records": totals.records,
        "size_bytes": totals.frame_bytes,
        "faults": faults,
        "unfinished_tails": tails,
    });
    lines.push(format!(
        "checked {} in {} of {} ({}): {}",
        counted(totals.records, "record"),
        counted(totals.segments, "segment"),
        counted(totals.logs, "log"),
        size(totals.frame_bytes),
        counted(totals.faults, "fault"),
    ));
    format.show(&json, lines.join("\n"))?;
    expect_no_faults(path, totals.faults)
}

fn note((json, line): Finding, list: &mut Vec<Value>, lines: &mut Vec<String>) {
    list.push(json);
    lines.push(escape(line.as_bytes()));
}

fn expect_no_faults(path: &Path, faults: u64) -> Result<()> {
    ensure!(faults == 0, "{} has {}", path.display(), counted(faults, "fault"));
    Ok(())
}

/// Something that a walk found, as a JSON object and as a line.
type Finding = (Value, String);

fn fault(error: &StorageError) -> Finding {
    let (path, position) = match error {
        StorageError::Damaged { path, position, .. } => (Some(path), Some(position)),
        StorageError::Io { path, .. }
        | StorageError::NewerFormat { path, .. }
        | StorageError::Undecodable { path, .. } => (Some(path), None),
        _ => (None, None),
    };
    let path = path.map(|path| path.to_string_lossy());
    let json = json!({"type": "fault", "path": path, "position": position, "message": error.to_string()});
    (json, format!("fault: {error}"))
}

fn unfinished_tail(path: &Path, position: u64, size_bytes: u64) -> Finding {
    let path = path.to_string_lossy();
    (
        json!({"type": "unfinished_tail", "path": path, "position": position, "size_bytes": size_bytes}),
        format!("note: {path} ends in an unfinished write of {size_bytes} bytes at byte {position}; that is no fault"),
    )
}
