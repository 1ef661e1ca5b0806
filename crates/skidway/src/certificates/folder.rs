//! A certificate and its key as files. Each appears whole, as a running node may be reading it, and a key is never
//! readable by others, not even for a moment.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use skidway_tls::Source;
use skidway_tls::authority::{Authority, Issued};
use tempfile::NamedTempFile;

pub const PRIVATE: u32 = 0o600;
pub const PUBLIC: u32 = 0o644;

#[derive(Serialize)]
pub struct Pair {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Pair {
    pub fn named(dir: &Path, stem: &str) -> Self {
        Self { certificate: dir.join(format!("{stem}.crt")), key: dir.join(format!("{stem}.key")) }
    }

    pub fn any_exists(&self) -> bool {
        self.certificate.exists() || self.key.exists()
    }

    pub fn both_exist(&self) -> bool {
        self.certificate.exists() && self.key.exists()
    }

    pub fn open_authority(&self) -> Result<Authority> {
        Authority::open(&Source::File(self.certificate.clone()), &Source::File(self.key.clone()))
            .context("cannot use the directory's authority; for a new one, name another --dir")
    }

    pub fn write(&self, issued: &Issued, replace: bool) -> Result<()> {
        for (path, text, mode) in [(&self.key, &issued.key, PRIVATE), (&self.certificate, &issued.certificate, PUBLIC)]
        {
            write(path, text.as_bytes(), mode, replace)?;
        }
        Ok(())
    }
}

pub fn write(path: &Path, bytes: &[u8], mode: u32, replace: bool) -> Result<()> {
    write_whole(path, bytes, mode, replace).with_context(|| format!("cannot write {}", path.display()))
}

fn write_whole(path: &Path, bytes: &[u8], mode: u32, replace: bool) -> io::Result<()> {
    let dir = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(dir)?;
    let mut file = NamedTempFile::new_in(dir)?;
    file.as_file().set_permissions(Permissions::from_mode(mode))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    let persisted = if replace { file.persist(path) } else { file.persist_noclobber(path) };
    persisted.map(drop).map_err(|failure| failure.error)
}
