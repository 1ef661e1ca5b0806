//! The profile: a file of connection settings, in the same properties form as a node's configuration.
//!
//! It may hold a password, so no error quotes a line of it, or a key that is not nearly a known one.

use std::env;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use skidway_model::settings::{Entry, parse_properties};

use super::{KEYS, PASSWORD, PASSWORD_FILE, TLS_CA, TLS_CERT, TLS_KEY};
use crate::serve::nearest;

const MAX_BYTES: u64 = 1 << 20;
const PATHS: [&str; 4] = [PASSWORD_FILE, TLS_CA, TLS_CERT, TLS_KEY];
const READABLE_BY_OTHERS: u32 = 0o044;

pub struct Profile {
    pub path: PathBuf,
    /// With known keys, and with paths that no longer depend on where the file is.
    pub entries: Vec<Entry>,
    mode: u32,
}

impl Profile {
    /// The named profile, which must exist, or else the default one if there is one.
    pub fn find(named: Option<&str>) -> Result<Option<Self>> {
        let named = named.filter(|path| !path.is_empty()).map(PathBuf::from);
        let Some(path) = named.clone().or_else(default_path) else { return Ok(None) };
        let mut bytes = Vec::new();
        let read = File::open(&path).and_then(|file| {
            (&file).take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
            file.metadata()
        });
        // A service's account often has a home that it cannot enter.
        let is_absent = |kind| kind == ErrorKind::NotFound || !path.exists();
        if named.is_none() && read.as_ref().is_err_and(|error| is_absent(error.kind())) {
            return Ok(None);
        }
        let mode = read.with_context(|| format!("cannot read the profile {}", path.display()))?.mode();
        ensure!(bytes.len() as u64 <= MAX_BYTES, "{} is over 1 MiB, too large for a profile", path.display());
        Self::parse(&bytes, path, mode).map(Some)
    }

    pub(super) fn parse(bytes: &[u8], path: PathBuf, mode: u32) -> Result<Self> {
        let mut entries = parse_properties(bytes, &path.display().to_string())?;
        for Entry { name, value, origin } in &mut entries {
            if !KEYS.contains(&name.as_str()) {
                match nearest(name, KEYS.into_iter()) {
                    Some(meant) => bail!("{origin}: a profile has no key {name:?}; did you mean {meant}?"),
                    None => bail!("{origin}: a profile has no such key; it takes {}", KEYS.join(", ")),
                }
            }
            ensure!(!value.is_empty(), "{origin}: {name} has no value; give one, or remove the line");
            if PATHS.contains(&name.as_str()) {
                *value = resolve(value, &path).display().to_string();
            }
        }
        let entry = |key| entries.iter().find(|entry| entry.name == key);
        if let (Some(_), Some(file)) = (entry(PASSWORD), entry(PASSWORD_FILE)) {
            bail!("{}: the profile has both {PASSWORD} and {PASSWORD_FILE}; keep one", file.origin);
        }
        Ok(Self { path, entries, mode })
    }

    /// A warning, if the file gives a password away.
    pub fn exposure(&self) -> Option<String> {
        let is_exposed = self.mode & READABLE_BY_OTHERS != 0 && self.entries.iter().any(|it| it.name == PASSWORD);
        is_exposed.then(|| format!("others can read the password in {0}; run `chmod 600 {0}`", self.path.display()))
    }
}

fn default_path() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(chosen.or_else(|| Some(env::home_dir()?.join(".config")))?.join("skidway/profile.properties"))
}

/// No shell has seen the path, so `~/` is expanded here.
fn resolve(path: &str, profile: &Path) -> PathBuf {
    match path.strip_prefix("~/").zip(env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => profile.with_file_name(path),
    }
}
