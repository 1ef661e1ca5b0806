//! What a node's own configuration says about logins: the first administrator, and the warning where there are none.

use std::fs::File;
use std::io::Read;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use skidway_access::{Gate, Password, password_in_file};
use skidway_controller::Controller;
use skidway_model::metadata::{AccessEdit, Verifier, check_user_name};
use skidway_model::settings::{Entry, NodeSettings, env_name};

/// This is no setting, so that it can be in no listing. Only the environment gives it.
pub const ADMIN_PASSWORD: &str = "logins.admin.password";

const MAX_FILE_BYTES: u64 = 16 << 10;
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const REFUSAL_PAUSE: Duration = Duration::from_secs(10);

/// A name, and the hashes of its password.
pub type FirstAdministrator = (String, Verifier);

/// Takes the password out of the environment's entries, before anything that quotes entries sees them.
pub fn take_password(environment: &mut Vec<Entry>) -> Option<String> {
    environment.extract_if(.., |entry| entry.name == ADMIN_PASSWORD).last().map(|entry| entry.value)
}

/// A node that is given the password in either way needs logins. Only a controller reads it.
pub fn first_administrator(
    settings: &mut NodeSettings,
    variable: Option<String>,
    is_controller: bool,
) -> Result<Option<FirstAdministrator>> {
    settings.logins_required |= variable.is_some() || settings.admin_password_file.is_some();
    let password = match (variable, &settings.admin_password_file) {
        _ if !is_controller => return Ok(None),
        (None, None) => return Ok(None),
        (Some(text), None) => Password::new(text).context(env_name(ADMIN_PASSWORD))?,
        (None, Some(path)) => read_password(path).with_context(|| format!("{ADMIN_PASSWORD}.file {path:?}"))?,
        (Some(_), Some(_)) => bail!("both {} and {ADMIN_PASSWORD}.file are given; keep one", env_name(ADMIN_PASSWORD)),
    };
    check_user_name(&settings.admin_user).context("logins.admin.user")?;
    Ok(Some((settings.admin_user.clone(), password.hash())))
}

fn read_password(path: &str) -> Result<Password> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(Password::new(password_in_file(&bytes)?)?)
}

/// For a controller that needs logins: turns them on for the cluster whenever they are off and can be.
pub async fn keep_required(controller: Controller, first: Option<FirstAdministrator>) {
    let mut metadata = controller.metadata();
    loop {
        let due = metadata.wait_for(|it| {
            let can_be_secured = || first.is_some() || it.access.administrators().next().is_some();
            it.cluster.is_some() && !it.access.logins_required && can_be_secured()
        });
        if due.await.is_err() {
            return;
        }
        match controller.secure(AccessEdit::Secure { first_administrator: first.clone() }).await {
            Err(error) if !error.is_retriable() => {
                tracing::warn!("cannot turn logins on: {error}");
                tokio::time::sleep(REFUSAL_PAUSE).await;
            }
            _ => tokio::time::sleep(RETRY_PAUSE).await,
        }
    }
}

/// Says so whenever listeners that other machines can reach come to be without logins.
pub async fn warn_while_open(gate: Gate, mut listeners: Vec<SocketAddr>) {
    listeners.retain(|address| !address.ip().to_canonical().is_loopback());
    while !listeners.is_empty() && gate.await_logins(false).await {
        tracing::warn!(
            ?listeners,
            "LOGINS ARE OFF, and this node listens beyond loopback: whoever can reach the cluster may read, change and \
             delete everything; see logins.required and docs/security.md"
        );
        gate.await_logins(true).await;
    }
}
