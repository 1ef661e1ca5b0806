//! Where a client command connects, and as whom.
//!
//! Each setting is a flag, a variable and a key of the [`profile`], in that order of strength. All three become
//! entries that know their origin, so that a wrong value is reported where it was written. Nothing is read until a
//! command connects.

pub mod password;
mod profile;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use clap::Args;
use parking_lot::Mutex;
use skidway_client::{Client, ClientBuilder, Error, ErrorCode, Tls};
use skidway_model::settings::{Entry, env_name};
use skidway_proto::transport::check_address;

use self::profile::Profile;
use super::options::Usage;
use super::output::span;
use super::terminal::{tell, warn};

/// Where `skidway dev` and docker-compose put their brokers.
const DEFAULT_BROKERS: &str = "127.0.0.1:7400,127.0.0.1:7410,127.0.0.1:7420";
pub const HEADING: &str = "Connection options";

const BROKERS: &str = "brokers";
const USER: &str = "user";
const PASSWORD: &str = "password";
const PASSWORD_FILE: &str = "password.file";
const TLS: &str = "tls";
const TLS_CA: &str = "tls.ca";
const TLS_CERT: &str = "tls.cert";
const TLS_KEY: &str = "tls.key";
const TLS_SERVER_NAME: &str = "tls.server.name";
const PLAINTEXT_PASSWORD: &str = "allow.plaintext.password";

const KEYS: [&str; 10] =
    [BROKERS, USER, PASSWORD, PASSWORD_FILE, TLS, TLS_CA, TLS_CERT, TLS_KEY, TLS_SERVER_NAME, PLAINTEXT_PASSWORD];

#[derive(Args, Debug, Default)]
#[group(skip)]
pub struct Flags {
    /// Brokers to connect to; one that answers is enough [default: ports 7400, 7410 and 7420 of 127.0.0.1]
    #[arg(short, long, global = true, help_heading = HEADING, value_name = "HOST:PORT,...", env = "SKIDWAY_BROKERS")]
    brokers: Option<String>,

    /// A file that gives these options [default: ~/.config/skidway/profile.properties]
    #[arg(long, global = true, help_heading = HEADING, value_name = "FILE", env = "SKIDWAY_PROFILE")]
    profile: Option<String>,

    /// Whom to log in as. Without a login it is only a name for the audit log [default: your account's name]
    #[arg(long, global = true, help_heading = HEADING, value_name = "NAME", env = "SKIDWAY_USER")]
    user: Option<String>,

    /// A file with the user's password, or - for stdin [default: SKIDWAY_PASSWORD, or a prompt]
    #[arg(long, global = true, help_heading = HEADING, value_name = "FILE", env = "SKIDWAY_PASSWORD_FILE")]
    password_file: Option<String>,

    /// Connect over TLS. Any other TLS option implies it
    #[arg(long, global = true, help_heading = HEADING, hide_short_help = true, value_name = "BOOL")]
    #[arg(env = "SKIDWAY_TLS", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    tls: Option<String>,

    /// Trust the authorities in this PEM file [default: the system's]
    #[arg(long, global = true, help_heading = HEADING, hide_short_help = true, value_name = "FILE")]
    #[arg(env = "SKIDWAY_TLS_CA")]
    tls_ca: Option<String>,

    /// Present this client certificate, in PEM
    #[arg(long, global = true, help_heading = HEADING, hide_short_help = true, value_name = "FILE")]
    #[arg(env = "SKIDWAY_TLS_CERT")]
    tls_cert: Option<String>,

    /// The client certificate's key, in PEM
    #[arg(long, global = true, help_heading = HEADING, hide_short_help = true, value_name = "FILE")]
    #[arg(env = "SKIDWAY_TLS_KEY")]
    tls_key: Option<String>,

    /// The name that the brokers' certificates must have [default: the host of each address]
    #[arg(long, global = true, help_heading = HEADING, hide_short_help = true, value_name = "NAME")]
    #[arg(env = "SKIDWAY_TLS_SERVER_NAME")]
    tls_server_name: Option<String>,

    /// Send the password without TLS to other machines too
    #[arg(long, global = true, help_heading = HEADING, hide_short_help = true, value_name = "BOOL")]
    #[arg(env = "SKIDWAY_ALLOW_PLAINTEXT_PASSWORD", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    allow_plaintext_password: Option<String>,

    /// What has connected once, so that no password is asked for or read twice.
    #[arg(skip)]
    proven: Mutex<Option<ClientBuilder>>,
}

impl Flags {
    pub async fn connect(&self, timeout: Duration, wait_for_cluster: bool) -> Result<Client> {
        let proven = self.proven.lock().clone();
        if let Some(builder) = proven {
            return Ok(builder.wait_for_cluster(wait_for_cluster).connect().await?);
        }
        let profile = Profile::find(self.profile.as_deref()).map_err(|error| Usage(format!("{error:#}")))?;
        profile.iter().filter_map(Profile::exposure).for_each(warn);
        let settings = Settings::layer(self.entries(password::in_variable(password::VARIABLE)?), profile);
        let builder = settings.builder().map_err(|error| Usage(format!("{error:#}")))?;
        let mut builder = builder.timeout(timeout).wait_for_cluster(wait_for_cluster).on_wait(announcer(timeout));

        let mut connected = settings.connect(&builder).await;
        if let Some(user) = settings.value(USER).filter(|_| !settings.has_password() && password::can_prompt())
            && connected.as_ref().is_err_and(|error| error.code == ErrorCode::Unauthenticated)
        {
            builder = builder.login(user, password::prompt(&format!("Password of {user}"))?);
            connected = builder.clone().connect().await;
        }
        let client = connected.map_err(|error| settings.explain(error))?;
        *self.proven.lock() = Some(builder);
        Ok(client)
    }

    /// An empty variable counts as unset, as templates often leave them so. Empty brokers are an error, since the
    /// command would otherwise act on another cluster.
    fn entries(&self, password: Option<String>) -> Vec<Entry> {
        let password = password.filter(|_| self.password_file.as_ref().is_none_or(String::is_empty));
        let values = [
            &self.brokers,
            &self.user,
            &password,
            &self.password_file,
            &self.tls,
            &self.tls_ca,
            &self.tls_cert,
            &self.tls_key,
            &self.tls_server_name,
            &self.allow_plaintext_password,
        ];
        let entry = |(key, value): (&str, &Option<String>)| {
            let value = value.clone().filter(|value| key == BROKERS || !value.is_empty())?;
            let origin = match key {
                PASSWORD => env_name(key),
                _ => format!("--{} (or {})", key.replace('.', "-"), env_name(key)),
            };
            Some(Entry { name: key.to_owned(), value, origin })
        };
        KEYS.into_iter().zip(values).filter_map(entry).collect()
    }
}

/// For each key, the entry of the strongest source that gives it.
struct Settings {
    entries: BTreeMap<String, Entry>,
    profile: Option<PathBuf>,
}

impl Settings {
    fn layer(given: Vec<Entry>, profile: Option<Profile>) -> Self {
        let by_name = |entries: Vec<Entry>| entries.into_iter().map(|entry| (entry.name.clone(), entry)).collect();
        let mut given = Self { entries: by_name(given), profile: None };
        let Some(Profile { path, entries, .. }) = profile else { return given };
        let mut stored = Self { entries: by_name(entries), profile: Some(path) };

        // The profile's password and certificate are those of the profile's user, and of no other.
        let is_another = given.value(USER).zip(stored.value(USER)).is_some_and(|(given, stored)| given != stored);
        let is_by_certificate = given.value(TLS_CERT).is_some() && given.value(USER).is_none() && !given.has_password();
        let mut forget = |keys: &[&str]| stored.entries.retain(|key, _| !keys.contains(&key.as_str()));
        if is_another || is_by_certificate || given.has_password() {
            forget(&[PASSWORD, PASSWORD_FILE]);
        }
        if is_by_certificate {
            forget(&[USER]);
        }
        if is_another {
            forget(&[TLS_CERT, TLS_KEY]);
        }
        if given.implies_tls() {
            forget(&[TLS]);
        }
        stored.entries.append(&mut given.entries);
        stored
    }

    fn value(&self, key: &str) -> Option<&str> {
        self.entries.get(key).map(|entry| entry.value.as_str())
    }

    fn has_password(&self) -> bool {
        self.value(PASSWORD).or(self.value(PASSWORD_FILE)).is_some()
    }

    fn implies_tls(&self) -> bool {
        [TLS_CA, TLS_CERT, TLS_KEY, TLS_SERVER_NAME].iter().any(|key| self.entries.contains_key(*key))
    }

    fn switch(&self, key: &str) -> Result<Option<bool>> {
        let Some(Entry { value, origin, .. }) = self.entries.get(key) else { return Ok(None) };
        match value.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(Some(true)),
            "false" | "no" | "off" | "0" => Ok(Some(false)),
            _ => bail!("{origin}: {key} is true or false, not {value:?}"),
        }
    }

    fn builder(&self) -> Result<ClientBuilder> {
        let mut builder = Client::builder([self.brokers()?]).user(self.value(USER).map_or_else(account, str::to_owned));
        builder = builder.allow_plaintext_password(self.switch(PLAINTEXT_PASSWORD)?.unwrap_or(false));
        if self.switch(TLS)?.unwrap_or(self.implies_tls()) {
            builder = builder.tls(self.tls()?);
        }
        let Some(Entry { name, value, origin }) = self.entries.get(PASSWORD).or(self.entries.get(PASSWORD_FILE)) else {
            return Ok(builder);
        };
        let user = self.value(USER);
        let user = user.ok_or_else(|| anyhow!("{origin}: this gives a password, and no user is named; add --user"))?;
        if name == PASSWORD {
            return Ok(builder.login(user, value));
        }
        let password = password::read_file(Path::new(value)).map_err(|error| error.context(origin.clone()))?;
        Ok(builder.login(user, password))
    }

    fn brokers(&self) -> Result<&str> {
        let Some(Entry { value, origin, .. }) = self.entries.get(BROKERS) else { return Ok(DEFAULT_BROKERS) };
        let mut addresses = value.split(',').map(str::trim).filter(|address| !address.is_empty()).peekable();
        ensure!(addresses.peek().is_some(), "{origin} names no address");
        addresses.try_for_each(check_address).map_err(|error| anyhow!("{origin}: {error}"))?;
        Ok(value)
    }

    fn tls(&self) -> Result<Tls> {
        let mut tls = Tls::new();
        if let Some(file) = self.value(TLS_CA) {
            tls = tls.ca_file(file);
        }
        if let Some(name) = self.value(TLS_SERVER_NAME) {
            tls = tls.server_name(name);
        }
        match (self.entries.get(TLS_CERT), self.entries.get(TLS_KEY)) {
            (Some(certificate), Some(key)) => Ok(tls.certificate_files(&certificate.value, &key.value)),
            (Some(only), None) | (None, Some(only)) => {
                bail!("{}: a client certificate takes both {TLS_CERT} and {TLS_KEY}", only.origin)
            }
            (None, None) => Ok(tls),
        }
    }

    /// A certificate that names another user than the one who was asked for is no login.
    async fn connect(&self, builder: &ClientBuilder) -> Result<Client, Error> {
        let client = builder.clone().connect().await?;
        let by_certificate = self.value(TLS_CERT).is_some() && !self.has_password();
        let Some(wanted) = self.value(USER).filter(|_| by_certificate) else { return Ok(client) };
        let actual = client.admin().who_am_i().await?.user;
        if actual.is_empty() || actual == wanted {
            return Ok(client);
        }
        Err(Error::new(ErrorCode::Unauthenticated, format!("the client certificate is that of {actual}, not {wanted}")))
    }

    /// Adds to a failure to connect what the client library cannot know.
    fn explain(&self, mut error: Error) -> Error {
        if error.code == ErrorCode::Unauthenticated && !self.has_password() {
            error.message +=
                "\n  log in with --user and a prompt, --password-file or SKIDWAY_PASSWORD, or with a profile";
        }
        if error.code == ErrorCode::Unavailable {
            error.message += match self.value(BROKERS) {
                None => "\n  these are the addresses of `skidway dev`; name others with -b or SKIDWAY_BROKERS",
                Some(_) => "\n  each must be a running broker's port for clients, 7400 by default",
            };
        }
        if let Some(path) = &self.profile {
            error.message += &format!("\n  the profile {} is in use", path.display());
        }
        error
    }
}

fn account() -> String {
    let name = ["USER", "LOGNAME"].into_iter().flat_map(env::var).find(|name| !name.is_empty());
    name.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
}

/// Says what a command is waiting for, once for each kind of cause.
fn announcer(timeout: Duration) -> impl Fn(&Error) + Send + Sync + 'static {
    let announced = Mutex::new(BTreeSet::new());
    move |cause| {
        if announced.lock().insert(cause.code) {
            tell(format_args!("waiting for up to {} (--timeout): {cause}", span(timeout)));
        }
    }
}
