//! The `docker` and `docker compose` programs, and the part of their JSON that is needed.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// How much of a failed command's output is quoted.
const QUOTED_LINES: usize = 15;

/// Runs `docker`, and gives its output.
pub fn docker<S: AsRef<OsStr>>(arguments: impl IntoIterator<Item = S>) -> Result<String> {
    run(Command::new("docker").args(arguments))
}

fn run(command: &mut Command) -> Result<String> {
    let words = [command.get_program()].into_iter().chain(command.get_args()).map(OsStr::to_string_lossy);
    let line = words.collect::<Vec<_>>().join(" ");
    // In a process group of its own, Ctrl-C cannot stop it halfway through a change.
    let output = command.stdin(Stdio::null()).process_group(0).output();
    let output = output.with_context(|| format!("cannot run `{line}`; --compose needs Docker and Docker Compose"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    let lines: Vec<_> = complaint.lines().collect();
    let quoted = &lines[lines.len().saturating_sub(QUOTED_LINES)..];
    ensure!(output.status.success(), "`{line}` failed: {}", quoted.join("\n  "));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// A compose file, with the environment's project name and variables.
pub struct Project {
    file: PathBuf,
    is_plugin: bool,
}

impl Project {
    pub fn new(file: &Path) -> Result<Self> {
        ensure!(file.is_file(), "there is no compose file {}; give its path to --compose", file.display());
        Ok(Self { file: file.to_owned(), is_plugin: docker(["compose", "version"]).is_ok() })
    }

    pub fn compose<S: AsRef<OsStr>>(&self, arguments: impl IntoIterator<Item = S>) -> Result<String> {
        let mut command = Command::new(if self.is_plugin { "docker" } else { "docker-compose" });
        run(command.args(self.is_plugin.then_some("compose")).arg("--file").arg(&self.file).args(arguments))
    }

    pub fn config(&self) -> Result<Config> {
        let json = self.compose(["config", "--format", "json"])?;
        serde_json::from_str(&json).with_context(|| format!("cannot understand {}", self.file.display()))
    }

    /// All its containers, running or not.
    pub fn containers(&self) -> Result<Vec<Container>> {
        inspect(self.compose(["ps", "--all", "--quiet"])?.split_whitespace())
    }
}

#[derive(Deserialize)]
pub struct Config {
    pub name: String,
    pub services: BTreeMap<String, Service>,
}

#[derive(Deserialize)]
pub struct Service {
    #[serde(default)]
    pub environment: BTreeMap<String, Option<String>>,
}

pub fn inspect<'a>(ids: impl IntoIterator<Item = &'a str>) -> Result<Vec<Container>> {
    let mut ids = ids.into_iter().peekable();
    if ids.peek().is_none() {
        return Ok(Vec::new());
    }
    let json = docker(["container", "inspect"].into_iter().chain(ids))?;
    serde_json::from_str(&json).context("cannot understand `docker container inspect`")
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Container {
    pub id: String,
    pub state: State,
    /// How often the restart policy has started it since anybody else did.
    pub restart_count: u32,
    config: ContainerConfig,
    network_settings: NetworkSettings,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct State {
    pub running: bool,
    pub paused: bool,
    pub exit_code: i32,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ContainerConfig {
    env: Option<Vec<String>>,
    labels: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct NetworkSettings {
    networks: BTreeMap<String, Endpoint>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Endpoint {
    /// The names under which the other containers find it.
    pub aliases: Option<Vec<String>>,
}

impl Container {
    pub fn service(&self) -> &str {
        self.config.labels.get("com.docker.compose.service").map_or("", String::as_str)
    }

    pub fn variable(&self, name: &str) -> Result<&str> {
        let value = self.config.env.iter().flatten().find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='));
        value.with_context(|| format!("the service {} does not set {name}", self.service()))
    }

    pub fn networks(&self) -> &BTreeMap<String, Endpoint> {
        &self.network_settings.networks
    }
}
