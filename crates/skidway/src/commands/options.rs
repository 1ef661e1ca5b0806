//! The options that every client command takes, and the parsers that their flags share.

use std::time::Duration;
use std::{env, fmt};

use anyhow::{Result, ensure};
use clap::Args;
use skidway_client::{Admin, Client, ClientBuilder};
use skidway_model::settings::parse_duration;

use super::output::Format;

/// Where `skidway dev` and docker-compose put their brokers.
const DEFAULT_BROKERS: &str = "127.0.0.1:7400,127.0.0.1:7410,127.0.0.1:7420";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_SPAN: Duration = Duration::from_secs(365 * 24 * 3600);
const HEADING: &str = "Client options";

#[derive(Args, Debug)]
pub struct Options {
    /// Brokers to connect to; one that answers is enough
    #[arg(short, long, global = true, help_heading = HEADING, value_name = "HOST:PORT,...")]
    #[arg(env = "SKIDWAY_BROKERS", default_value = DEFAULT_BROKERS)]
    brokers: String,

    /// How long to keep trying, such as 5s or 2m [default: 30s]
    #[arg(long, global = true, help_heading = HEADING, value_name = "DURATION", value_parser = positive_duration)]
    pub(super) timeout: Option<Duration>,

    /// How to print results
    #[arg(long, global = true, help_heading = HEADING, value_enum, default_value_t)]
    pub(super) format: Format,

    /// Who is acting, for the audit log [default: the login name]
    #[arg(long, global = true, help_heading = HEADING, value_name = "NAME", env = "SKIDWAY_USER")]
    user: Option<String>,
}

impl Options {
    pub(super) fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    pub(super) fn client(&self) -> Result<ClientBuilder> {
        let mut addresses = self.brokers.split(',').map(str::trim).filter(|address| !address.is_empty()).peekable();
        ensure!(addresses.peek().is_some(), Usage("--brokers (or SKIDWAY_BROKERS) names no address".to_owned()));
        addresses
            .try_for_each(skidway_proto::transport::check_address)
            .map_err(|error| Usage(format!("--brokers (or SKIDWAY_BROKERS): {error}")))?;
        Ok(Client::builder([&self.brokers]).timeout(self.timeout()).user(self.user()))
    }

    fn user(&self) -> String {
        let names = [self.user.clone(), env::var("USER").ok(), env::var("LOGNAME").ok()];
        let name = names.into_iter().flatten().find(|name| !name.is_empty());
        name.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
    }

    pub(super) async fn connect(&self) -> Result<Client> {
        Ok(self.client()?.connect().await?)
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
