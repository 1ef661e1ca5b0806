//! `skidway recover-admin`: leaves a request in a controller's data directory, and waits for the controller to take it.

use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::json;
use skidway_access::Password;
use skidway_model::metadata::{check_user_name, encode};
use tempfile::NamedTempFile;

use super::connection::password;
use super::options::Options;
use crate::serve::recovery::{FILE_NAME, Request};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Args, Debug)]
#[command(after_help = "Run it on the host of a running controller. A majority of the controllers must be up.

Example:
  skidway recover-admin admin --data-dir /var/lib/skidway")]
pub struct Flags {
    /// The user, who is created if need be
    name: String,
    /// The controller's data directory
    #[arg(long, value_name = "DIR", env = "SKIDWAY_DATA_DIR")]
    data_dir: PathBuf,
    /// A file with the new password [default: SKIDWAY_NEW_PASSWORD, else a prompt or stdin]
    #[arg(long, value_name = "FILE")]
    new_password_file: Option<PathBuf>,
}

pub async fn run(Flags { name, data_dir, new_password_file }: Flags, options: &Options) -> Result<()> {
    check_user_name(&name)?;
    let shown = data_dir.display();
    let mut quorum = fs::read_dir(data_dir.join("quorum"))
        .with_context(|| format!("cannot read {shown}/quorum; give a controller's --data-dir, as its owner or root"))?;
    ensure!(quorum.next().is_some(), "{shown} belongs to no controller; run this on a controller's host");
    let password = Password::new(password::new_for(&name, new_password_file.as_deref())?)?.hash();

    let expires = SystemTime::now() + options.timeout();
    let path = leave(&data_dir, &Request { name: name.clone(), password, expires })?;
    loop {
        let is_taken = !path.try_exists()?;
        // The controller also removes a request that has expired.
        if SystemTime::now() >= expires {
            fs::remove_file(&path).ok();
            bail!(
                "the controller of {shown} has not confirmed the change, which may yet have been made; check that it \
                 runs and that a majority of the controllers is up, and see its log"
            );
        }
        if is_taken {
            return options
                .format
                .show(&json!({"user": name}), format!("{name} is an administrator, with the new password"));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// The file is whole when it appears, and only the directory's owner can read it.
fn leave(data_dir: &Path, request: &Request) -> Result<PathBuf> {
    let path = data_dir.join(FILE_NAME);
    let written = NamedTempFile::new_in(data_dir).and_then(|mut file| {
        fchown(&file, Some(fs::metadata(data_dir)?.uid()), None)?;
        file.write_all(&encode(request))?;
        file.persist_noclobber(&path).map_err(|error| error.error)
    });
    match written {
        Ok(_) => Ok(path),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("another recovery is waiting; if none is running, delete {}", path.display())
        }
        Err(error) => bail!("cannot write {}: {error}; run this as the directory's owner, or as root", path.display()),
    }
}
