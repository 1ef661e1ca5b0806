//! What a node is to be, from its file, its environment and its flags.
//!
//! Each source is a list of entries. Those that stand for flags are picked out and checked here, and the model checks
//! the rest. Nothing is bound or created on the way, so a mistake leaves no trace.

mod kafka;

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use skidway_model::NodeId;
use skidway_model::settings::{self, Entry, NodeSettings, env_name, parse_properties};
use skidway_proto::transport::check_address;

pub use self::kafka::KafkaListener;
use super::flags::{self, Flags, flag_of};
use super::logins::{self, FirstAdministrator};
use super::tls::Tls;

const DEFAULT_LISTEN: &str = "127.0.0.1:7400";
const DEFAULT_CLUSTER_LISTEN: &str = "127.0.0.1:7401";
pub const DEFAULT_HTTP_LISTEN: &str = "127.0.0.1:7402";

const MAX_FILE_BYTES: u64 = 1 << 20;
/// Kafka's protocol gives a node 31 bits.
const MAX_NODE_ID: u32 = i32::MAX as u32;
/// Below this similarity, the nearest name is no help.
const NEAR_ENOUGH: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Roles {
    pub broker: bool,
    pub controller: bool,
}

impl fmt::Display for Roles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = [self.broker.then_some("broker"), self.controller.then_some("controller")];
        f.write_str(&names.into_iter().flatten().collect::<Vec<_>>().join(","))
    }
}

#[derive(Debug)]
pub struct Config {
    pub node_id: NodeId,
    pub data_dir: PathBuf,
    pub roles: Roles,
    /// `None` in a cluster of one.
    pub controllers: Option<BTreeMap<NodeId, String>>,
    pub is_new_cluster: bool,
    pub listen: String,
    pub cluster_listen: String,
    pub http_listen: String,
    pub advertise: Option<String>,
    pub cluster_advertise: Option<String>,
    pub kafka: Vec<KafkaListener>,
    pub tls: Tls,
    pub first_administrator: Option<FirstAdministrator>,
    pub settings: NodeSettings,
}

impl Config {
    pub fn load(flags: &Flags, mut environment: Vec<Entry>) -> Result<Self> {
        let password = logins::take_password(&mut environment);
        let file = flags.config.as_deref().map(read_file).transpose()?.unwrap_or_default();
        let mut given = Given::default();
        let mut layers = Vec::new();
        for source in [file, environment, flags.entries()?] {
            layers.push(given.take_from(source)?);
        }
        let mut settings = NodeSettings::resolve(&layers)?;
        super::console::named_hosts(&settings.console)?;

        let node_id = given.require("node.id", parse_node_id)?;
        let roles = given.parse("roles", parse_roles)?.unwrap_or(Roles { broker: true, controller: true });
        let controllers = given.parse("controllers", parse_controllers)?;
        check_membership(node_id, roles, controllers.as_ref())?;
        let listed_address = controllers.as_ref().and_then(|controllers| controllers.get(&node_id).cloned());
        let listen = |name, default: &str| anyhow::Ok(given.parse(name, parse_listen)?.unwrap_or(default.to_owned()));
        let kafka = kafka::listeners(&given)?;
        let kafka_names: Vec<_> = kafka.iter().filter(|_| roles.broker).map(|listener| &*listener.name).collect();
        let tls = Tls::load(&settings.network, node_id, &kafka_names)?;
        Ok(Self {
            node_id,
            data_dir: given.require("data.dir", parse_directory)?,
            roles,
            controllers,
            is_new_cluster: flags.new_cluster,
            listen: listen("listen", DEFAULT_LISTEN)?,
            cluster_listen: listen("cluster.listen", DEFAULT_CLUSTER_LISTEN)?,
            http_listen: listen("http.listen", DEFAULT_HTTP_LISTEN)?,
            advertise: given.parse("advertise", parse_reachable)?,
            cluster_advertise: given.parse("cluster.advertise", parse_reachable)?.or(listed_address),
            kafka,
            tls,
            first_administrator: logins::first_administrator(&mut settings, password, roles.controller)?,
            settings,
        })
    }
}

/// Checks `--set` flags that are to be handed on to nodes.
pub fn check_settings(pairs: &[String]) -> Result<NodeSettings> {
    Ok(NodeSettings::resolve(&[flags::set_entries(pairs)?])?)
}

/// The names of all flags and settings, as the file spells them.
pub fn known_names() -> impl Iterator<Item = &'static str> {
    flags::NAMES.into_iter().chain(settings::names())
}

/// The name that was probably meant.
pub fn nearest<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed[..typed.floor_char_boundary(80)].to_ascii_lowercase();
    let scored = names.map(|name| (strsim::normalized_damerau_levenshtein(&typed, &name.to_ascii_lowercase()), name));
    scored.filter(|(score, _)| *score >= NEAR_ENOUGH).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

fn read_file(path: &Path) -> Result<Vec<Entry>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read the configuration file {}", path.display()))?;
    ensure!(
        bytes.len() as u64 <= MAX_FILE_BYTES,
        "{} is over 1 MiB, too large for a configuration file",
        path.display()
    );
    Ok(parse_properties(&bytes, &path.display().to_string())?)
}

/// For each flag, the entry of the strongest source that gives it.
#[derive(Default)]
struct Given(BTreeMap<String, Entry>);

impl Given {
    /// Keeps the flags of a source that is stronger than those before it, and returns its settings.
    fn take_from(&mut self, source: Vec<Entry>) -> Result<Vec<Entry>> {
        let mut settings = Vec::new();
        for entry in source {
            match nearest(&entry.name, known_names()).filter(|name| flags::NAMES.contains(name)) {
                Some(name) if name == entry.name => drop(self.0.insert(entry.name.clone(), entry)),
                Some(name) => bail!("{}: unknown setting {:?}; did you mean {name}?", entry.origin, entry.name),
                None => settings.push(entry),
            }
        }
        Ok(settings)
    }

    fn parse<T>(&self, name: &str, parse: fn(&str) -> Result<T>) -> Result<Option<T>> {
        let Some(entry) = self.0.get(name) else { return Ok(None) };
        let is_named = entry.origin == flag_of(name) || entry.origin == env_name(name);
        let place = if is_named { entry.origin.clone() } else { format!("{}: {name}", entry.origin) };
        parse(&entry.value).map(Some).context(place)
    }

    fn require<T>(&self, name: &str, parse: fn(&str) -> Result<T>) -> Result<T> {
        self.parse(name, parse)?.with_context(|| {
            format!("{} is required; or set {}, or {name} in the --config file", flag_of(name), env_name(name))
        })
    }
}

fn check_membership(node: NodeId, roles: Roles, controllers: Option<&BTreeMap<NodeId, String>>) -> Result<()> {
    match controllers.map(|controllers| controllers.contains_key(&node)) {
        None if !roles.controller => bail!("a node that is only a broker needs --controllers ID@HOST:PORT,..."),
        Some(true) if !roles.controller => {
            bail!("--controllers lists node {node}, which is only a broker; give it that role too, or another id")
        }
        _ => Ok(()),
    }
}

fn parse_node_id(text: &str) -> Result<NodeId> {
    let id = text.trim().parse().ok().filter(|id| *id <= MAX_NODE_ID);
    id.map(NodeId).ok_or_else(|| anyhow!("{text:?} is no node id; write a number from 0 to {MAX_NODE_ID}"))
}

fn parse_directory(text: &str) -> Result<PathBuf> {
    ensure!(!text.is_empty(), "the path is empty");
    Ok(text.into())
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn parse_roles(text: &str) -> Result<Roles> {
    let mut roles = Roles { broker: false, controller: false };
    for role in items(text) {
        match role {
            "broker" => roles.broker = true,
            "controller" => roles.controller = true,
            _ => bail!("{role:?} is no role; write broker, controller or broker,controller"),
        }
    }
    ensure!(roles.broker || roles.controller, "no role is given; write broker, controller or broker,controller");
    Ok(roles)
}

fn parse_controllers(text: &str) -> Result<BTreeMap<NodeId, String>> {
    let mut controllers = BTreeMap::new();
    for item in items(text) {
        let (id, address) = item
            .split_once('@')
            .with_context(|| format!("{item:?} has no node id; write ID@HOST:PORT, such as 1@127.0.0.1:7401"))?;
        let (id, address) = (parse_node_id(id)?, parse_reachable(address)?);
        ensure!(!controllers.values().any(|listed| *listed == address), "{address} is listed twice");
        ensure!(controllers.insert(id, address).is_none(), "node {id} is listed twice");
    }
    ensure!(!controllers.is_empty(), "no controller is given; write ID@HOST:PORT, such as 1@127.0.0.1:7401");
    Ok(controllers)
}

/// An address to bind, where port 0 asks for any free one.
fn parse_listen(text: &str) -> Result<String> {
    let text = text.trim();
    let has_port_zero = text.strip_suffix(":0").is_some_and(|host| check_address(&format!("{host}:1")).is_ok());
    if !has_port_zero {
        check_address(text)?;
    }
    Ok(text.to_owned())
}

/// An address that others will connect to.
fn parse_reachable(text: &str) -> Result<String> {
    let text = text.trim();
    check_address(text)?;
    let is_wildcard = text.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_unspecified());
    ensure!(!is_wildcard, "{text} is a wildcard, to which nobody can connect; give a name or address of the machine");
    Ok(text.to_owned())
}

#[cfg(test)]
mod tests;
