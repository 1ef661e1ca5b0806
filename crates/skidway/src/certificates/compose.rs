//! `skidway prepare-compose`: the secrets of `deploy/compose.secure.yml`, whose image has no shell to make them with.
//!
//! The authority, the administrator's password and a client's profile are made once, in a directory of the host. Each
//! node gets a new certificate at every run, in a volume that no other node sees.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use rand::distr::{Alphanumeric, SampleString};
use skidway_tls::authority::{Holder, valid_for};

use super::folder::{PRIVATE, PUBLIC, Pair, write};
use super::{open_or_generate, parse_node};
use crate::{EXIT_FAILURE, fail};

const NODE_LIFE: Duration = Duration::from_secs(365 * 24 * 60 * 60);
const PASSWORD_CHARS: usize = 32;
const PASSWORD_FILE: &str = "admin.password";

#[derive(clap::Args)]
pub struct Flags {
    /// The host's directory, whose owner gets what is made there
    #[arg(long, value_name = "DIR")]
    dir: PathBuf,
    /// Holds a volume for each node, under its id
    #[arg(long, value_name = "DIR")]
    volumes: PathBuf,
    /// The user id under which the nodes run
    #[arg(long, value_name = "UID")]
    node_user: u32,
    /// A broker and its names
    #[arg(long, value_name = "ID@HOST,...", value_parser = parse_node)]
    broker: Vec<Holder>,
    /// A controller and its names
    #[arg(long, value_name = "ID@HOST,...", value_parser = parse_node)]
    controller: Vec<Holder>,
    /// The brokers' addresses on the host, for the profile
    #[arg(long, value_name = "HOST:PORT,...")]
    published: String,
}

pub fn run(flags: &Flags) -> ExitCode {
    prepare(flags).map_or_else(|error| fail(&error, EXIT_FAILURE), |()| ExitCode::SUCCESS)
}

fn prepare(flags: &Flags) -> Result<()> {
    let host = fs::metadata(&flags.dir).with_context(|| format!("cannot read {}", flags.dir.display()))?;
    let (authority, _) = open_or_generate(Pair::named(&flags.dir, "ca"), NODE_LIFE)?;
    let profile =
        format!("brokers = {}\ntls.ca = ca.crt\nuser = admin\npassword.file = {PASSWORD_FILE}\n", flags.published);
    for (name, text, mode) in [
        ("ca.key", &authority.own().key, PRIVATE),
        ("ca.crt", &authority.own().certificate, PUBLIC),
        (PASSWORD_FILE, &Alphanumeric.sample_string(&mut rand::rng(), PASSWORD_CHARS), PRIVATE),
        ("profile.properties", &profile, PRIVATE),
    ] {
        if !flags.dir.join(name).exists() {
            hand_over(&flags.dir.join(name), text.as_bytes(), mode, (host.uid(), host.gid()))?;
        }
    }

    let password = fs::read(flags.dir.join(PASSWORD_FILE)).context("cannot read the administrator's password")?;
    for holder in flags.broker.iter().chain(&flags.controller) {
        let Holder::Node(id, _) = holder else { continue };
        let issued = authority.issue(holder, valid_for(NODE_LIFE))?;
        let texts =
            [("ca.crt", &authority.own().certificate), ("node.key", &issued.key), ("node.crt", &issued.certificate)];
        let for_controller = flags.controller.contains(holder).then_some((PASSWORD_FILE, &password[..]));
        for (name, bytes) in texts.map(|(name, text)| (name, text.as_bytes())).into_iter().chain(for_controller) {
            let path = flags.volumes.join(id.to_string()).join(name);
            hand_over(&path, bytes, PRIVATE, (flags.node_user, flags.node_user))?;
        }
    }
    Ok(())
}

fn hand_over(path: &Path, bytes: &[u8], mode: u32, (user, group): (u32, u32)) -> Result<()> {
    write(path, bytes, mode, true)?;
    chown(path, Some(user), Some(group)).with_context(|| format!("cannot give {} to user {user}", path.display()))
}
