//! Results on stdout: tables and sentences for people, JSON for scripts.
//!
//! A reader that has gone away is no failure. A command that prints one result keeps its own exit status, and one that
//! streams stops at [`Closed`].

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use clap::ValueEnum;
use comfy_table::presets;
use serde::Serialize;

use super::terminal::escape;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// For people
    #[default]
    Table,
    /// For scripts
    Json,
}

impl Format {
    /// Prints a command's result in this format.
    pub fn show(self, json: &impl Serialize, text: impl Display) -> Result<()> {
        match self {
            Self::Json => print(format!("{}\n", serde_json::to_string_pretty(json)?).as_bytes()),
            Self::Table => print(format!("{text}\n").as_bytes()),
        }
    }
}

/// Nobody reads stdout any more.
#[derive(Debug)]
pub struct Closed;

impl Display for Closed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("stdout is closed")
    }
}

impl std::error::Error for Closed {}

/// Writes and flushes a part of a long output. Fails with [`Closed`] if nobody reads it.
pub fn stream(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Closed.into()),
        result => result.context("cannot write to stdout"),
    }
}

/// Writes and flushes, whether or not anybody reads it.
pub fn print(bytes: &[u8]) -> Result<()> {
    stream(bytes).or_else(|error| if error.is::<Closed>() { Ok(()) } else { Err(error) })
}

/// Aligned columns without rules, so that `awk` and `grep` work on them.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    for row in rows {
        table.add_row(row.map(|cell| escape(cell.as_bytes())));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// A cell for something that may be unknown.
pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

/// Node ids as one word.
pub fn ids(ids: &[impl ToString]) -> String {
    let words: Vec<_> = ids.iter().map(ToString::to_string).collect();
    or_dash((!words.is_empty()).then(|| words.join(",")))
}

pub fn counted(count: impl Into<u64>, noun: &str) -> String {
    match count.into() {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// A size as one word.
pub fn size(bytes: u64) -> String {
    ByteSize(bytes).display().iec().to_string().replace(' ', "")
}

/// A duration as one word, in its two largest units.
pub fn span(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let two = |large, large_unit, small, small_unit| match small {
        0 => format!("{large}{large_unit}"),
        _ => format!("{large}{large_unit}{small}{small_unit}"),
    };
    match seconds {
        0 => format!("{}ms", duration.as_millis()),
        1..60 => format!("{seconds}s"),
        60..3600 => two(seconds / 60, "m", seconds % 60, "s"),
        3600..86400 => two(seconds / 3600, "h", seconds / 60 % 60, "m"),
        _ => two(seconds / 86400, "d", seconds / 3600 % 24, "h"),
    }
}

/// [`span`] of that many milliseconds.
pub fn span_ms(milliseconds: u64) -> String {
    span(Duration::from_millis(milliseconds))
}

/// Milliseconds since 1970 in RFC 3339, or as they are if no calendar reaches that far.
pub fn time(milliseconds: i64) -> String {
    jiff::Timestamp::from_millisecond(milliseconds).map_or_else(|_| milliseconds.to_string(), |at| format!("{at:.3}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_aligned_and_its_cells_are_escaped() {
        let rows = [["a\nb".to_owned(), ids(&[1, 2])], ["longer".to_owned(), ids(&[0; 0])]];
        assert_eq!(table(["NAME", "ISR"], rows), "NAME    ISR\na\\nb    1,2\nlonger  -");
    }

    #[test]
    fn quantities_are_single_words() {
        let spans = [5, 5120, 61_000, 3_600_000, 694_800_000].map(|ms| span(Duration::from_millis(ms)));
        assert_eq!(spans, ["5ms", "5s", "1m1s", "1h", "8d1h"]);
        assert_eq!([size(12), size(8412)], ["12B", "8.2KiB"]);
        assert_eq!([time(1_767_225_600_000), time(i64::MAX)], ["2026-01-01T00:00:00.000Z", "9223372036854775807"]);
    }
}
