//! A node's log, on standard error, as text or as JSON.
//!
//! Messages quote names that users chose. In either format such text can neither forge a line nor reach a terminal as a
//! command. What ends the node is written in the same format, whatever the filter says.

mod json;
#[cfg(test)]
mod tests;

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::{self, IsTerminal, Write};
use std::{env, fmt, panic, process, thread};

use anyhow::{Result, anyhow, bail};
use tracing::Level;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::fmt::FormatFields;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};

use self::json::{Json, Line};
use crate::commands::terminal::{escape, tell};

pub const FILTER_VARIABLE: &str = "SKIDWAY_LOG";
pub const FORMAT_VARIABLE: &str = "SKIDWAY_LOG_FORMAT";
const FORMAT_FLAG: &str = "--log-format";

/// These come before the user's filter, so `debug` is Skidway's own, and a library speaks up only when it is named.
/// openraft logs an error for every message to a peer that is down; the quorum reports that once.
const DEFAULT_FILTER: &str =
    "info,openraft=off,sled=warn,h2=warn,hyper=warn,hyper_util=warn,tonic=warn,tower=warn,object_store=warn";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    /// An empty variable counts as unset.
    pub fn parse(given: Option<&str>) -> Result<Self> {
        let given = given.unwrap_or_default();
        match given.trim().to_ascii_lowercase().as_str() {
            "" | "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => bail!("{FORMAT_FLAG} or {FORMAT_VARIABLE}: {given:?} is no format; write text or json"),
        }
    }

    /// Writes why the node ends.
    pub fn report(self, cause: impl fmt::Display) {
        match self {
            Self::Text => tell(format_args!("error: {cause}")),
            Self::Json => {
                // In one write, so that no other thread's line lands inside it.
                let line = format!("{}\n", Line::new(Level::ERROR, "skidway", cause.to_string()));
                io::stderr().write_all(line.as_bytes()).ok();
            }
        }
    }
}

/// Ends the process for a command line that cannot be parsed, which may still show that it is a node's and wants JSON.
pub fn refuse_usage(error: &clap::Error) -> ! {
    let words: Vec<_> = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let mut parts = words.iter().flat_map(|word| word.splitn(2, '=')).skip_while(|part| *part != FORMAT_FLAG);
    let given = parts.nth(1).map(str::to_owned).or_else(|| env::var(FORMAT_VARIABLE).ok());
    let is_json = Format::parse(given.as_deref()).is_ok_and(|format| format == Format::Json);
    if !(is_json && error.use_stderr() && words.first().is_some_and(|command| command == "serve")) {
        error.exit();
    }
    Format::Json.report(error.to_string().trim_start_matches("error: ").trim_end());
    process::exit(error.exit_code())
}

pub fn init(format: Format) -> Result<()> {
    abort_on_panic(format);
    let chosen = [FILTER_VARIABLE, "RUST_LOG"]
        .into_iter()
        .find_map(|name| Some((name, env::var(name).ok().filter(|filter| !filter.trim().is_empty())?)));
    let filter = match chosen {
        None => EnvFilter::new(DEFAULT_FILTER),
        Some((name, filter)) => EnvFilter::try_new(format!("{DEFAULT_FILTER},{}", filter.trim())).map_err(|error| {
            anyhow!("{name}: {filter:?} is no log filter ({error}); write one like warn,skidway_broker=debug")
        })?,
    };
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none())
        // A failed write would be reported on the same closed stream, and that panics.
        .log_internal_errors(false);
    match format {
        Format::Text => log.fmt_fields(OnOneLine).init(),
        Format::Json => log.event_format(Json).init(),
    }
    Ok(())
}

/// Release builds abort by their profile. This makes the others fail the same way, rather than limp on without a task.
fn abort_on_panic(format: Format) {
    panic::set_hook(Box::new(move |panic| {
        let mut cause = format!("thread {} {panic}", thread::current().name().unwrap_or("without a name"));
        let backtrace = Backtrace::capture();
        if backtrace.status() == BacktraceStatus::Captured {
            cause = format!("{cause}\n{backtrace}");
        }
        format.report(cause);
        process::abort();
    }));
}

/// The usual fields, with every control character escaped.
struct OnOneLine;

impl<'writer> FormatFields<'writer> for OnOneLine {
    fn format_fields<R: RecordFields>(&self, mut writer: Writer<'writer>, fields: R) -> fmt::Result {
        let mut raw = String::new();
        DefaultFields::new().format_fields(Writer::new(&mut raw), fields)?;
        writer.write_str(&escape(raw.as_bytes()))
    }
}
