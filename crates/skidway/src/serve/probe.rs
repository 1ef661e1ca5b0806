//! `skidway probe`: a health check for containers, which exits 0 if a node's `/readyz` says that it is ready.

use std::net::SocketAddr;
use std::process::ExitCode;

use anyhow::ensure;

use crate::local::http_get;
use crate::{EXIT_FAILURE, fail};

#[derive(clap::Args)]
pub struct Flags {
    /// The node's HTTP listener
    #[arg(value_name = "IP:PORT", default_value = super::config::DEFAULT_HTTP_LISTEN)]
    address: SocketAddr,
}

pub fn run(flags: &Flags) -> ExitCode {
    let readiness = http_get(flags.address, "/readyz").and_then(|(status, body)| {
        ensure!(status == 200, "{} is not ready: {}", flags.address, body.trim());
        Ok(())
    });
    readiness.map_or_else(|error| fail(&error, EXIT_FAILURE), |()| ExitCode::SUCCESS)
}
