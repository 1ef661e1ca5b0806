//! The flags of `skidway serve`.
//!
//! They stay text here: each becomes an entry of the same kind as a variable or a line of the file, and all three are
//! checked in one place.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use skidway_model::settings::{Entry, env_name};

use super::logging::FORMAT_VARIABLE;
use super::logins::ADMIN_PASSWORD;

/// The flags' names in the file. `node.id` is `--node-id` and `SKIDWAY_NODE_ID`.
pub const NAMES: [&str; 11] = [
    "node.id",
    "data.dir",
    "roles",
    "controllers",
    "listen",
    "cluster.listen",
    "http.listen",
    "advertise",
    "cluster.advertise",
    "kafka.listen",
    "kafka.advertise",
];

#[derive(clap::Args, Default)]
#[command(after_help = "\
Every flag and setting can also be given in the environment (SKIDWAY_NODE_ID, SKIDWAY_LOG_RETENTION_HOURS) or in the \
file (node.id = 1, log.retention.hours = 24). Flags beat the environment, which beats the file.

Examples:
  skidway serve --node-id 1 --data-dir /var/lib/skidway
  skidway serve --config /etc/skidway/node.properties")]
pub struct Flags {
    /// This node's number, which no other node of the cluster has (required)
    #[arg(long, value_name = "N")]
    pub node_id: Option<String>,
    /// Where this node keeps its data; created if it is missing (required)
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<String>,
    /// broker, controller or both [default: broker,controller]
    #[arg(long, value_name = "ROLE,...")]
    pub roles: Option<String>,
    /// The cluster listeners of a new cluster's 1, 3 or 5 controllers; later, any of them [default: this node alone]
    #[arg(long, value_name = "ID@HOST:PORT,...")]
    pub controllers: Option<String>,
    /// Where a broker listens for clients [default: 127.0.0.1:7400]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,
    /// Where to listen for other nodes [default: 127.0.0.1:7401]
    #[arg(long, value_name = "ADDR")]
    pub cluster_listen: Option<String>,
    /// Where to serve the console, /metrics, /healthz and /readyz [default: 127.0.0.1:7402]
    #[arg(long, value_name = "ADDR")]
    pub http_listen: Option<String>,
    /// Where a broker listens for Kafka's clients; several as NAME=ADDR,...; or off [default: 127.0.0.1:9092]
    #[arg(long, value_name = "ADDR")]
    pub kafka_listen: Option<String>,
    /// Where clients reach this broker [default: from --listen]
    #[arg(long, value_name = "ADDR")]
    pub advertise: Option<String>,
    /// Where other nodes reach this one [default: its entry in --controllers, else from --cluster-listen]
    #[arg(long, value_name = "ADDR")]
    pub cluster_advertise: Option<String>,
    /// Where Kafka's clients reach this broker; for several listeners NAME=ADDR,... [default: from --kafka-listen]
    #[arg(long, value_name = "ADDR")]
    pub kafka_advertise: Option<String>,
    /// A file of NAME = VALUE lines
    #[arg(long, value_name = "FILE", env = "SKIDWAY_CONFIG")]
    pub config: Option<PathBuf>,
    /// A setting, such as log.retention.hours=24; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    pub set: Vec<String>,
    /// text, or json for one object on each line; it has no name in the file [default: text]
    #[arg(long, value_name = "FORMAT", env = FORMAT_VARIABLE)]
    pub log_format: Option<String>,
    /// Exit at once when standard input closes, which ties a child's life to its parent's
    #[arg(long, hide = true)]
    pub exit_with_stdin: bool,
    /// Do not listen for an existing cluster before founding one or trusting this directory; for a parent that has seen
    /// that none exists
    #[arg(long, hide = true, requires = "exit_with_stdin")]
    pub new_cluster: bool,
}

impl Flags {
    /// What the command line gives, `--set` first.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let values = [
            &self.node_id,
            &self.data_dir,
            &self.roles,
            &self.controllers,
            &self.listen,
            &self.cluster_listen,
            &self.http_listen,
            &self.advertise,
            &self.cluster_advertise,
            &self.kafka_listen,
            &self.kafka_advertise,
        ];
        let mut entries = set_entries(&self.set)?;
        for (name, value) in NAMES.into_iter().zip(values) {
            entries.extend(value.clone().map(|value| Entry { name: name.to_owned(), value, origin: flag_of(name) }));
        }
        Ok(entries)
    }
}

/// The entries of `--set NAME=VALUE` flags.
pub fn set_entries(pairs: &[String]) -> Result<Vec<Entry>> {
    let entry = |pair: &String| {
        let (name, value) = pair.split_once('=').with_context(|| format!("--set {pair:?}: write NAME=VALUE"))?;
        ensure!(
            name.trim() != ADMIN_PASSWORD,
            "--set takes no password, since others can see a process's arguments; give {ADMIN_PASSWORD}.file or {}, \
             with another password than this one",
            env_name(ADMIN_PASSWORD)
        );
        Ok(Entry { name: name.trim().to_owned(), value: value.trim().to_owned(), origin: "--set".to_owned() })
    };
    pairs.iter().map(entry).collect()
}

/// `--node-id` for `node.id`.
pub fn flag_of(name: &str) -> String {
    format!("--{}", name.replace('.', "-"))
}
