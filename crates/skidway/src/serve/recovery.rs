//! The way back in: a request, left in a controller's data directory, to make a user an administrator.
//!
//! Being able to write there is the proof of authority. The request holds only the password's hashes. The controller
//! removes it once the change is committed, and it expires, so that a copy in a backup does nothing.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use skidway_controller::Controller;
use skidway_model::metadata::{AccessEdit, Verifier, decode};
use tokio::fs;

/// In the data directory.
pub const FILE_NAME: &str = "recover-admin";

const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub name: String,
    pub password: Verifier,
    pub expires: SystemTime,
}

pub async fn watch(controller: Controller, data_dir: PathBuf) {
    let path = data_dir.join(FILE_NAME);
    let mut last_trouble = None;
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let outcome = async {
            let Request { name, password, expires } = match fs::read(&path).await {
                Err(error) if error.kind() == ErrorKind::NotFound => return anyhow::Ok(()),
                bytes => decode(&bytes?)?,
            };
            if SystemTime::now() < expires {
                controller.secure(AccessEdit::Recover { name: name.clone(), password }).await?;
                tracing::warn!(user = name, "made a user an administrator with a new password, as asked on this host");
            }
            Ok(fs::remove_file(&path).await?)
        };
        let trouble = outcome.await.err().map(|error| error.to_string());
        if let Some(trouble) = trouble.as_ref().filter(|_| trouble != last_trouble) {
            tracing::warn!("cannot carry out {}: {trouble}", path.display());
        }
        last_trouble = trouble;
    }
}
