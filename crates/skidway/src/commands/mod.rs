//! The command-line client: every command that does not run a node.
//!
//! Each module holds one command's flags and what it does with `skidway-client`. Results go to stdout through
//! `output`, and everything else to stderr through `terminal`. A command fails by returning an error, which [`run`]
//! prints and turns into the exit status.

mod acl;
pub mod audit;
mod bench;
mod broker;
mod can_stop;
mod cluster;
pub mod connection;
mod consume;
mod controller;
mod erase;
mod group;
mod log;
mod loss;
mod moves;
mod options;
pub mod output;
mod partition;
mod produce;
mod records;
mod recover;
mod retention;
mod settings;
pub mod terminal;
#[cfg(test)]
mod tests;
mod topic;
mod upgrade;
mod user;
mod yaml;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Subcommand};
use clap_complete::Shell;
pub use options::Options;
use options::Usage;

use crate::{Cli, EXIT_FAILURE, EXIT_USAGE};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Create, describe, change and delete topics
    #[command(subcommand)]
    Topic(topic::Command),
    /// Write a record for each line of a file or of stdin
    Produce(produce::Flags),
    /// Print a topic's records
    Consume(consume::Flags),
    /// List, describe, move and delete consumer groups
    #[command(subcommand)]
    Group(group::Command),
    /// Explain, report and plan how long records stay and how much room they take
    #[command(subcommand)]
    Retention(retention::Command),
    /// Remove every record with a key from every replica's files
    Erase(erase::Flags),
    /// List who changed topics, settings and users, and everything that has removed records
    Audit(audit::Flags),
    /// Create, list and delete users, and set their passwords
    #[command(subcommand)]
    User(user::Command),
    /// Grant, revoke and list what users may do
    #[command(subcommand)]
    Acl(acl::Command),
    /// Show the cluster's nodes, health and settings, and even out its load
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// List the brokers, check whether one can stop, and take one out
    #[command(subcommand)]
    Broker(broker::Command),
    /// List, add, remove and replace the controllers
    #[command(subcommand)]
    Controller(controller::Command),
    /// Move partitions and their leaders
    #[command(subcommand)]
    Partition(partition::Command),
    /// On a controller's host, make a user an administrator with a new password
    RecoverAdmin(recover::Flags),
    /// Read and check a broker's files
    #[command(subcommand)]
    Log(log::Command),
    /// Measure throughput and latency, and check what was written
    Bench(bench::Flags),
    /// Print a completion script for a shell
    #[command(after_help = "Examples:
  source <(skidway completion bash)
  skidway completion fish > ~/.config/fish/completions/skidway.fish")]
    Completion {
        /// The shell to write it for
        shell: Shell,
    },
}

pub fn run(command: Command, options: Options) -> ExitCode {
    crate::serve::memory::keep_small();
    let result = tokio::runtime::Runtime::new().context("cannot start the runtime").and_then(|runtime| {
        let result = runtime.block_on(dispatch(command, &options));
        // A name look-up that hangs must not hold up the exit.
        runtime.shutdown_background();
        result
    });
    let Err(error) = result else { return ExitCode::SUCCESS };
    if error.is::<output::Closed>() {
        return ExitCode::SUCCESS;
    }
    terminal::tell(format_args!("error: {error:#}"));
    if error.downcast_ref::<skidway_client::Error>().is_some_and(|error| error.outcome_unknown) {
        terminal::tell("  the outcome is unknown: the request may have taken effect");
    }
    ExitCode::from(if error.is::<Usage>() { EXIT_USAGE } else { EXIT_FAILURE })
}

async fn dispatch(command: Command, options: &Options) -> Result<()> {
    match command {
        Command::Topic(command) => topic::run(command, options).await,
        Command::Produce(flags) => produce::run(flags, options).await,
        Command::Consume(flags) => consume::run(flags, options).await,
        Command::Group(command) => group::run(command, options).await,
        Command::Retention(command) => retention::run(command, options).await,
        Command::Erase(flags) => erase::run(flags, options).await,
        Command::Audit(flags) => audit::run(flags, options).await,
        Command::User(command) => user::run(command, options).await,
        Command::Acl(command) => acl::run(command, options).await,
        Command::Cluster(command) => cluster::run(command, options).await,
        Command::Broker(command) => broker::run(command, options).await,
        Command::Controller(command) => controller::run(command, options).await,
        Command::Partition(command) => partition::run(command, options).await,
        Command::RecoverAdmin(flags) => recover::run(flags, options).await,
        Command::Log(command) => log::run(command, options.format),
        Command::Bench(flags) => bench::run(flags, options).await,
        Command::Completion { shell } => {
            // The generator panics if it cannot write, so it never meets the pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "skidway", &mut script);
            output::print(&script)
        }
    }
}
