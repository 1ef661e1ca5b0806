//! The options that every client command takes, and the parsers that their flags share.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use skidway_client::{Admin, Client};
use skidway_model::settings::parse_duration;

use super::connection;
use super::output::Format;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_SPAN: Duration = Duration::from_secs(365 * 24 * 3600);
const HEADING: &str = "Client options";

#[derive(Args, Debug)]
pub struct Options {
    /// How long to keep trying, such as 5s or 2m [default: 30s]
    #[arg(long, global = true, help_heading = HEADING, value_name = "DURATION", value_parser = positive_duration)]
    pub(super) timeout: Option<Duration>,

    /// How to print results
    #[arg(long, global = true, help_heading = HEADING, value_enum, default_value_t)]
    pub(super) format: Format,

    #[command(flatten)]
    connection: connection::Flags,
}

impl Options {
    pub(super) fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    pub(super) async fn connect(&self) -> Result<Client> {
        self.connect_waiting(false).await
    }

    /// With `wait`, keeps trying until the timeout even if no broker is there.
    pub(super) async fn connect_waiting(&self, wait: bool) -> Result<Client> {
        self.connection.connect(self.timeout(), wait).await
    }

    pub(super) async fn admin(&self) -> Result<Admin> {
        Ok(self.connect().await?.admin())
    }
}

/// A fault in the command line that its parser cannot see.
#[derive(Debug)]
pub struct Usage(pub String);

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

pub fn positive_duration(text: &str) -> Result<Duration> {
    let duration = parse_duration(text)?;
    ensure!(!duration.is_zero() && duration <= LONGEST_SPAN, "use 1ms to 365d");
    Ok(duration)
}

/// `NAME=VALUE`, where the value may hold more equals signs.
pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}
