//! What a client needs to get into a `dev` cluster whose `--set` flags turn TLS or logins on.

use std::ffi::OsString;
use std::path::{Path, PathBuf, absolute};

use anyhow::Result;
use skidway_client::{Client, ClientBuilder, Tls};
use skidway_model::settings::NodeSettings;

use crate::commands::connection::password;

pub struct Entrance {
    has_tls: bool,
    /// `None` is the system's.
    authorities: Option<PathBuf>,
    /// The first administrator's name and password file.
    login: Option<(String, PathBuf)>,
    pub http_scheme: &'static str,
}

impl Entrance {
    pub fn of(settings: &NodeSettings) -> Result<Self> {
        let network = &settings.network;
        let has_tls = |listener: &str| match &network.tls_listeners {
            Some(list) => list.split(',').any(|name| name.trim().eq_ignore_ascii_case(listener)),
            None => network.tls.certificate.is_some(),
        };
        // The other terminal may be in another directory.
        let password_file = settings.admin_password_file.as_ref().map(absolute).transpose()?;
        Ok(Self {
            has_tls: has_tls("client"),
            authorities: network.tls.authorities.as_ref().map(absolute).transpose()?,
            login: password_file.map(|file| (settings.admin_user.clone(), file)),
            http_scheme: if has_tls("http") { "https" } else { "http" },
        })
    }

    pub fn client(&self, brokers: &[String]) -> Result<ClientBuilder> {
        let mut builder = Client::builder(brokers);
        if self.has_tls {
            builder = builder.tls(self.authorities.iter().fold(Tls::new(), Tls::ca_file));
        }
        if let Some((user, file)) = &self.login {
            builder = builder.login(user, password::read_file(file)?);
        }
        Ok(builder)
    }

    /// The same for the client commands.
    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        let text = |path: &Path| path.as_os_str().to_owned();
        let mut variables = Vec::new();
        match &self.authorities {
            _ if !self.has_tls => {}
            Some(file) => variables.push(("SKIDWAY_TLS_CA", text(file))),
            None => variables.push(("SKIDWAY_TLS", OsString::from("true"))),
        }
        if let Some((user, file)) = &self.login {
            variables.extend([("SKIDWAY_USER", OsString::from(user)), ("SKIDWAY_PASSWORD_FILE", text(file))]);
        }
        variables
    }
}
