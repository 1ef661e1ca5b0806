//! `skidway certificates`: a certificate authority in a directory, and certificates from it for nodes and users.
//!
//! Everything is checked and issued before the first file is written, so a mistake leaves the directory as it was.

pub mod compose;
mod folder;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use skidway_model::NodeId;
use skidway_model::settings::parse_duration;
use skidway_tls::authority::{Authority, Holder, Issued, valid_for};

use self::folder::Pair;
use crate::commands::output::{Format, or_dash, table};
use crate::{EXIT_FAILURE, fail};

const AUTHORITY_LIFE: Duration = Duration::from_secs(3650 * 24 * 60 * 60);
/// X.509's own limit on a common name.
const MAX_NAME_CHARS: usize = 64;

#[derive(clap::Args)]
#[command(after_help = "\
The first run in a directory makes the authority: ca.crt, which everybody gets, and ca.key, which only this command \
needs. Each node gets node-ID.crt and node-ID.key, and each user user-NAME.crt and user-NAME.key.

  skidway certificates --dir certs --node 1@kv1,10.0.0.1 --node 2@kv2 --user alice")]
pub struct Flags {
    /// Where the authority and the certificates are; created if it is missing
    #[arg(long, value_name = "DIR")]
    dir: PathBuf,
    /// A node, with the names and addresses under which clients reach it; may be repeated
    #[arg(long, value_name = "ID[@HOST,...]", value_parser = parse_node)]
    node: Vec<Holder>,
    /// A user who is to log in with a certificate; may be repeated
    #[arg(long, value_name = "NAME", value_parser = parse_user)]
    user: Vec<Holder>,
    /// How long the certificates last. A new authority lasts ten years, or as long as they do
    #[arg(long, value_name = "DURATION", default_value = "365d", value_parser = parse_life)]
    valid_for: Duration,
    /// Renew those of the named certificates that exist, with new keys
    #[arg(long, conflicts_with = "if_not_exists")]
    replace: bool,
    /// Leave those of the named certificates that exist as they are
    #[arg(long)]
    if_not_exists: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Serialize)]
struct Entry {
    #[serde(flatten)]
    files: Pair,
    /// `created`, `replaced` or `kept`.
    action: &'static str,
    /// In milliseconds since 1970; `None` for one that was kept.
    expiry_time: Option<i64>,
    #[serde(skip)]
    issued: Option<Issued>,
}

impl Entry {
    fn kept(files: Pair) -> Self {
        Self { files, action: "kept", expiry_time: None, issued: None }
    }

    fn new(files: Pair, issued: Issued, expiry: SystemTime) -> Self {
        let expiry_time = jiff::Timestamp::try_from(expiry).ok().map(|time| time.as_second() * 1000);
        let action = if files.any_exists() { "replaced" } else { "created" };
        Self { files, action, expiry_time, issued: Some(issued) }
    }
}

pub fn run(flags: &Flags) -> ExitCode {
    generate(flags).map_or_else(|error| fail(&error, EXIT_FAILURE), |()| ExitCode::SUCCESS)
}

fn generate(flags: &Flags) -> Result<()> {
    let entries = issue(flags)?;
    for entry in &entries {
        entry.issued.iter().try_for_each(|issued| entry.files.write(issued, entry.action == "replaced"))?;
    }
    let rows = entries.iter().map(|Entry { files, action, expiry_time, .. }| {
        let expiry = expiry_time.and_then(|time| jiff::Timestamp::from_millisecond(time).ok());
        let [certificate, key] = [&files.certificate, &files.key].map(|path| path.display().to_string());
        [certificate, key, (*action).to_owned(), or_dash(expiry)]
    });
    flags.format.show(&entries, table(["CERTIFICATE", "KEY", "ACTION", "EXPIRES"], rows))
}

fn issue(flags: &Flags) -> Result<Vec<Entry>> {
    let (authority, own) = open_or_generate(Pair::named(&flags.dir, "ca"), flags.valid_for)?;
    let mut validity = valid_for(flags.valid_for);
    validity.end = validity.end.min(authority.not_after());

    let (mut entries, mut stems) = (vec![own], BTreeSet::new());
    for holder in flags.node.iter().chain(&flags.user) {
        let stem = match holder {
            Holder::Node(id, _) => format!("node-{id}"),
            Holder::User(name) => format!("user-{name}"),
        };
        let files = Pair::named(&flags.dir, &stem);
        ensure!(stems.insert(stem.clone()), "{stem} is named twice; give a node's hosts together, as in 1@a,b");
        let is_kept = flags.if_not_exists && files.both_exist();
        if files.any_exists() && !is_kept && !flags.replace {
            let path = files.certificate.display();
            bail!("{path} or its key exists, so nothing was written; --replace renews it, --if-not-exists keeps it");
        }
        entries.push(if is_kept {
            Entry::kept(files)
        } else {
            Entry::new(files, authority.issue(holder, validity.clone())?, validity.end)
        });
    }
    Ok(entries)
}

/// A new authority lasts at least `life`, and is left to the caller to write.
fn open_or_generate(files: Pair, life: Duration) -> Result<(Authority, Entry)> {
    if files.any_exists() {
        return Ok((files.open_authority()?, Entry::kept(files)));
    }
    let authority = Authority::generate(valid_for(AUTHORITY_LIFE.max(life)))?;
    let entry = Entry::new(files, authority.own().clone(), authority.not_after());
    Ok((authority, entry))
}

fn parse_node(text: &str) -> Result<Holder> {
    let (id, hosts) = text.split_once('@').unwrap_or((text, ""));
    let id = id.trim().parse().ok().context("write a node's id, or ID@HOST,HOST...")?;
    let hosts = hosts.split(',').map(str::trim).filter(|host| !host.is_empty());
    Ok(Holder::Node(NodeId(id), hosts.map(str::to_owned).collect()))
}

fn parse_user(name: &str) -> Result<Holder> {
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "._-@+".contains(c));
    ensure!(
        is_plain && (1..=MAX_NAME_CHARS).contains(&name.chars().count()),
        "a name in a certificate is 1 to {MAX_NAME_CHARS} letters, digits and . _ - @ +"
    );
    Ok(Holder::User(name.to_owned()))
}

fn parse_life(text: &str) -> Result<Duration> {
    let life = parse_duration(text)?;
    ensure!(life >= Duration::from_secs(60), "it must be a minute or more; give a unit, as in 365d");
    Ok(life)
}
