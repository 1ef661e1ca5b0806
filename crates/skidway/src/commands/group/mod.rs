//! `skidway group`.

use anyhow::Result;
use clap::Subcommand;

use super::Options;

#[derive(Debug, Subcommand)]
pub enum Command {}

pub async fn run(command: Command, _: &Options) -> Result<()> {
    match command {}
}
