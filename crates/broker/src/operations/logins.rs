//! Logging in, and asking what the login allows.

use std::net::SocketAddr;
use std::sync::Arc;

use skidway_access::{Action, Exchange, Login, Mechanism, Resource};
use skidway_model::{Error, Result};

use super::Operations;

impl Operations {
    pub fn logins_required(&self) -> bool {
        self.0.gate.logins_required()
    }

    /// The same broker, for a caller who has logged in.
    pub fn acting_as(&self, login: Login) -> Self {
        Self(Arc::clone(&self.0), self.0.gate.principal(Some(login)))
    }

    pub fn user(&self) -> Option<&str> {
        self.1.login().map(Login::user)
    }

    pub async fn log_in_with_password(&self, user: &str, password: &str, peer: SocketAddr) -> Result<Login> {
        self.0.gate.log_in_with_password(user, password, peer).await
    }

    /// The listener must have verified the certificate.
    pub fn log_in_with_certificate(&self, common_name: &str) -> Result<Login> {
        self.0.gate.log_in_with_certificate(common_name)
    }

    /// Takes the client's first message, and gives the server's.
    pub fn begin_scram(&self, mechanism: Mechanism, client_first: &[u8]) -> Result<(Exchange, String)> {
        self.0.gate.begin_scram(mechanism, client_first)
    }

    /// Takes the client's last message, and gives the server's.
    pub async fn finish_scram(&self, exchange: Exchange, message: &[u8], peer: SocketAddr) -> Result<(Login, String)> {
        self.0.gate.finish_scram(exchange, message, peer).await
    }

    /// `Unauthenticated` if a login is needed and there is none, or if it has ended. `Unavailable` without metadata.
    pub fn check_login(&self) -> Result<()> {
        self.1.check_login()
    }

    /// Resolves when [`Self::check_login`] fails for good.
    pub async fn login_ended(&self) -> Error {
        self.1.until_refused(|| self.check_login().or_else(|it| if it.is_retriable() { Ok(()) } else { Err(it) })).await
    }

    pub fn may(&self, action: Action, resource: Resource) -> Result<()> {
        self.1.may(action, resource)
    }

    /// [`Self::may`], for leaving something out rather than refusing it.
    pub fn can(&self, action: Action, resource: Resource) -> bool {
        self.1.can(action, resource)
    }

    /// Whether a listing may show it.
    pub fn sees(&self, resource: Resource) -> bool {
        self.1.sees(resource)
    }
}
