//! A node's log, on standard error.

use std::env;
use std::io::{self, IsTerminal};

use anyhow::{Result, anyhow};
use tracing_subscriber::EnvFilter;

pub const FILTER_VARIABLE: &str = "SKIDWAY_LOG";

/// These come before the user's filter, so `debug` is Skidway's own, and a library speaks up only when it is named.
/// openraft logs an error for every message to a peer that is down; the quorum reports that once.
const DEFAULT_FILTER: &str =
    "info,openraft=off,sled=warn,h2=warn,hyper=warn,hyper_util=warn,tonic=warn,tower=warn,object_store=warn";

pub fn init() -> Result<()> {
    let chosen = [FILTER_VARIABLE, "RUST_LOG"]
        .into_iter()
        .find_map(|name| Some((name, env::var(name).ok().filter(|filter| !filter.trim().is_empty())?)));
    let filter = match chosen {
        None => EnvFilter::new(DEFAULT_FILTER),
        Some((name, filter)) => EnvFilter::try_new(format!("{DEFAULT_FILTER},{}", filter.trim())).map_err(|error| {
            anyhow!("{name}: {filter:?} is no log filter ({error}); write one like warn,skidway_broker=debug")
        })?,
    };
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none())
        // A failed write would be reported on the same closed stream, and that panics.
        .log_internal_errors(false)
        .init();
    Ok(())
}
