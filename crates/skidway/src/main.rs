//! The `skidway` binary: the commands that run nodes, and the command-line client.

mod commands;

use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

/// A replicated commit log with Kafka's model and a gRPC API.
#[derive(Parser)]
#[command(name = "skidway", version, about, long_about = None)]
#[command(mut_args = |arg| arg.global(false), mut_subcommands = with_client_options)]
struct Cli {
    #[command(flatten)]
    options: commands::Options,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Client(commands::Command),
}

/// Lets the client's options follow a client command as well as precede it.
///
/// They cannot simply be global at the root: they would spread to the commands that run nodes, where `dev --brokers`
/// means something else.
fn with_client_options(subcommand: clap::Command) -> clap::Command {
    if !commands::Command::has_subcommand(subcommand.get_name()) {
        return subcommand;
    }
    let options = commands::Options::augment_args(clap::Command::new("options"));
    subcommand.args(options.get_arguments())
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    match cli.command {
        Command::Client(command) => commands::run(command, cli.options),
    }
}
