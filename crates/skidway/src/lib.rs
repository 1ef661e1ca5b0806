//! All of the `skidway` binary: the commands that run nodes, and the command-line client. This library is internal:
//! programs use `skidway-client`.

mod certificates;
mod chaos;
mod commands;
mod dev;
pub mod local;
#[cfg(test)]
mod reference;
mod serve;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};

const EXIT_FAILURE: u8 = 1;
const EXIT_USAGE: u8 = 2;

/// A replicated commit log with Kafka's model and a gRPC API.
#[derive(Parser)]
#[command(name = "skidway", version, about, long_about = None)]
#[command(after_help = "To begin, run `skidway dev`, which starts a cluster and says what to try.")]
#[command(mut_args = |arg| arg.global(false), mut_subcommands = with_client_options)]
struct Cli {
    #[command(flatten)]
    options: commands::Options,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a cluster on this machine, to try Skidway or to develop against it
    Dev(dev::Flags),
    /// Run one node: a broker, a controller or both
    Serve(Box<serve::Flags>),
    /// Make a certificate authority, and certificates for nodes and users
    Certificates(certificates::Flags),
    /// Attack a cluster under load, and check that no acknowledged record is lost
    Chaos(chaos::Flags),
    /// Exit 0 if a node is ready
    #[command(hide = true)]
    Probe(serve::probe::Flags),
    /// Make the secrets of deploy/compose.secure.yml
    #[command(hide = true)]
    PrepareCompose(certificates::compose::Flags),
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
    // These take the options too, so that one alias serves all commands, but connect to nothing.
    let is_offline = matches!(subcommand.get_name(), "log" | "completion" | "recover-admin");
    let is_idle = |arg: &clap::Arg| is_offline && arg.get_help_heading() == Some(commands::connection::HEADING);
    subcommand.args(options.get_arguments().map(|arg| arg.clone().hide(is_idle(arg))))
}

/// A client's option before `serve` or `dev` would otherwise be ignored without a word.
fn refuse_misplaced_options(command: &mut clap::Command, matches: &ArgMatches) {
    let Some(name) = matches.subcommand_name().filter(|name| !commands::Command::has_subcommand(name)) else { return };
    let is_typed = |id: &&clap::Id| matches.value_source(id.as_str()) == Some(ValueSource::CommandLine);
    let typed: Vec<_> = matches.ids().filter(is_typed).collect();
    let misplaced = command.get_arguments().find(|arg| typed.contains(&arg.get_id())).and_then(clap::Arg::get_long);
    if let Some(flag) = misplaced {
        let message = format!("here --{flag} is an option of the client commands; those of `{name}` come after it");
        command.error(ErrorKind::ArgumentConflict, message).exit();
    }
}

/// Reports why a command that runs nodes has failed. Unlike `eprintln!`, this survives a closed stream.
fn fail(error: &anyhow::Error, code: u8) -> ExitCode {
    writeln!(io::stderr(), "error: {error:#}").ok();
    ExitCode::from(code)
}

/// Does what the process's arguments say.
pub fn run() -> ExitCode {
    let mut command = Cli::command();
    let matches =
        command.try_get_matches_from_mut(std::env::args_os()).unwrap_or_else(|error| serve::refuse_usage(&error));
    refuse_misplaced_options(&mut command, &matches);
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.format(&mut command).exit());
    match cli.command {
        Command::Dev(flags) => dev::run(flags),
        Command::Serve(flags) => serve::run(&flags),
        Command::Certificates(flags) => certificates::run(&flags),
        Command::Chaos(flags) => chaos::run(&flags),
        Command::Probe(flags) => serve::probe::run(&flags),
        Command::PrepareCompose(flags) => certificates::compose::run(&flags),
        Command::Client(command) => commands::run(command, cli.options),
    }
}
