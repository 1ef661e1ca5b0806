//! What `skidway dev` tells its user. A closed output is ignored: the cluster runs on.

use std::env;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::Result;

use super::entrance::Entrance;
use super::{DEFAULT_BASE_PORT, instruction};
use crate::EXIT_USAGE;
use crate::local::{Cluster, Node, Plan, State, shell_word};

pub fn say(text: impl Display) {
    writeln!(io::stdout(), "{text}").ok();
}

pub fn warn(error: &anyhow::Error) {
    writeln!(io::stderr(), "error: {error:#}").ok();
}

pub struct Screen {
    /// What to type to run this binary.
    program: String,
    data_dir: PathBuf,
    /// The client commands find this cluster without being told where it is.
    is_default_cluster: bool,
    /// `NAME=VALUE`, quoted for a shell.
    variables: Vec<String>,
    http_scheme: &'static str,
}

impl Screen {
    pub fn new(plan: &Plan, entrance: &Entrance) -> Self {
        let variables = entrance.variables().into_iter().map(|(name, value)| format!("{name}={}", shell_word(&value)));
        Self {
            program: invocation(&plan.program),
            data_dir: plan.data_dir.clone(),
            is_default_cluster: plan.ports.base() == DEFAULT_BASE_PORT && env::var_os("SKIDWAY_BROKERS").is_none(),
            variables: variables.collect(),
            http_scheme: entrance.http_scheme,
        }
    }

    pub fn starting(&self, cluster: &Cluster) {
        let brokers = match cluster.bootstrap().len() {
            1 => "a broker".to_owned(),
            count => format!("{count} brokers"),
        };
        say(format_args!("Starting a controller and {brokers}, with their data in {}", self.data_dir.display()));
    }

    pub fn started(&self, cluster: &Cluster, problems: &Result<Vec<String>>) {
        say("");
        self.status(cluster);
        let verdict = match problems {
            Ok(problems) if problems.is_empty() => "The cluster is ready. ".to_owned(),
            Ok(problems) => format!("The cluster runs, but is not healthy:\n  {}\n\n", problems.join("\n  ")),
            Err(error) => format!("The nodes are ready, but the cluster's health cannot be checked: {error:#}\n\n"),
        };
        say(format_args!("\n{verdict}In another terminal, try:"));
        if !self.is_default_cluster {
            say(format_args!("  export SKIDWAY_BROKERS={}", cluster.bootstrap().join(",")));
        }
        for variable in &self.variables {
            say(format_args!("  export {variable}"));
        }
        let program = &self.program;
        say(format_args!("  {program} topic create demo --if-not-exists"));
        say(format_args!("  echo hello | {program} produce demo"));
        say(format_args!("  {program} consume demo -e"));
        say(format_args!("  {program} topic describe demo"));
        if let Some(broker) = cluster.nodes().iter().find(|node| node.client_address().is_some()) {
            say(format_args!("\nThe console is at {}://{}", self.http_scheme, broker.http_address()));
        }
        say(format_args!("\nKafka's clients and tools take bootstrap.servers={}", cluster.kafka_bootstrap().join(",")));
        say(format_args!("\n{}", instruction::HELP));
    }

    pub fn status(&self, cluster: &Cluster) {
        let row = |node: &str, state: &str, pid: &str, clients: &str, http: &str, log: &dyn Display| {
            say(format_args!("  {node:<15} {state:<10} {pid:<8} {clients:<16} {http:<23} {log}"));
        };
        row("NODE", "STATE", "PID", "CLIENTS", "HTTP", &"LOG");
        for node in cluster.nodes() {
            let pid = node.pid().map_or("-".to_owned(), |pid| pid.to_string());
            let clients = node.client_address().map_or("-".to_owned(), |address| address.to_string());
            let http = format!("{}://{}", self.http_scheme, node.http_address());
            row(&node.to_string(), state(node), &pid, &clients, &http, &node.log_path().display());
        }
    }

    pub fn died(&self, node: &Node, status: ExitStatus) {
        say(format_args!("{node} has ended ({status})."));
        if status.code().is_some_and(|code| code != 0) {
            say(node.log_tail(5));
        }
        // A restart alone does not help a node that was misconfigured or decommissioned.
        let lead = if status.code() == Some(EXIT_USAGE.into()) { "Once that is mended, type" } else { "Type" };
        say(format_args!("  {lead} `start {}` to bring it back, or run it yourself:", node.id()));
        say(format_args!("  {} {}", self.program, node.command_line()));
    }

    pub fn stopped(&self) {
        say(format_args!("Stopped. The data stays in {}; delete that to start afresh.", self.data_dir.display()));
    }
}

fn state(node: &Node) -> &'static str {
    match node.state() {
        State::Frozen => "frozen",
        State::Running if node.readiness().is_ok() => "up",
        State::Running => "not ready",
        // The user has run the node's command by hand.
        State::Down if node.readiness().is_ok() => "up outside",
        State::Down => "down",
    }
}

/// `skidway` if that finds this very file. Under `cargo run` it does not, and the shortest path that does is given.
fn invocation(program: &Path) -> String {
    let directories = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&directories).find_map(|directory| directory.join("skidway").canonicalize().ok());
    if on_path.is_some() && on_path == program.canonicalize().ok() {
        return "skidway".to_owned();
    }
    let relative = env::current_dir().ok().and_then(|here| Some(Path::new(".").join(program.strip_prefix(here).ok()?)));
    shell_word(relative.as_deref().unwrap_or(program).as_os_str())
}
