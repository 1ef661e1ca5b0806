//! A caller, and the questions that are asked about it. Each is answered from the metadata as it is at that moment.

use std::sync::Arc;

use skidway_model::metadata::{Access, Metadata, User};
use skidway_model::{Error, ErrorCode, Result, TopicId};

use crate::{Action, Gate, Resource, rights, unauthenticated};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Password,
    Certificate,
}

/// Proof that somebody has logged in. Only a [`Gate`] makes one.
#[derive(Clone, Debug)]
pub struct Login {
    user: Arc<str>,
    epoch: u64,
    method: Method,
}

impl Login {
    pub(crate) fn new(user: &str, epoch: u64, method: Method) -> Self {
        Self { user: user.into(), epoch, method }
    }

    pub fn user(&self) -> &str {
        &self.user
    }

    /// The user's login epoch when it logged in.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    pub fn method(&self) -> Method {
        self.method
    }
}

#[derive(Clone, Debug)]
pub struct Principal {
    gate: Gate,
    login: Option<Login>,
}

impl Principal {
    pub(crate) fn new(gate: Gate, login: Option<Login>) -> Self {
        Self { gate, login }
    }

    pub fn login(&self) -> Option<&Login> {
        self.login.as_ref()
    }

    /// Fails if a login is needed and there is none, or if the login has ended.
    pub fn check_login(&self) -> Result<()> {
        self.gate.look(|metadata| self.restricted(&metadata.access).map(drop))
    }

    /// Fails, and counts a denial, unless the action is allowed.
    pub fn may(&self, action: Action, resource: Resource) -> Result<()> {
        self.gate.look(|metadata| match self.restricted(&metadata.access)? {
            Some(user) => self.judge(user, action, resource),
            None => Ok(()),
        })
    }

    /// [`Self::may`], for a topic whose name the caller has already been allowed to look up.
    pub fn may_by_id(&self, action: Action, id: TopicId) -> Result<()> {
        self.gate.look(|metadata| {
            let Some(user) = self.restricted(&metadata.access)? else { return Ok(()) };
            let deleted = || Error::new(ErrorCode::UnknownTopic, "the topic has been deleted");
            self.judge(user, action, Resource::Topic(&metadata.topics.get(&id).ok_or_else(deleted)?.name))
        })
    }

    /// [`Self::may`], for leaving something out rather than refusing it.
    pub fn can(&self, action: Action, resource: Resource) -> bool {
        let allows = |user: &User| rights::allow(&user.permissions, action, resource);
        self.gate.look(|metadata| Ok(self.restricted(&metadata.access)?.is_none_or(allows))).unwrap_or(false)
    }

    pub fn sees(&self, resource: Resource) -> bool {
        self.can(Action::Describe, resource)
    }

    /// Fails unless an administrator has logged in, even while logins are off.
    pub fn prove_administrator(&self) -> Result<()> {
        self.gate.look(|metadata| {
            let user = self.user(&metadata.access)?;
            let user =
                user.ok_or_else(|| unauthenticated("this needs an administrator's login, and the call has none"))?;
            self.judge(user, Action::Admin, Resource::Cluster)
        })
    }

    /// The metadata, for a rule that depends on more than the request.
    pub fn metadata(&self) -> Arc<Metadata> {
        Arc::clone(&self.gate.0.metadata.borrow())
    }

    /// Resolves, with its error, as soon as a check no longer passes. This is what ends an open stream.
    pub async fn until_refused(&self, check: impl Fn() -> Result<()>) -> Error {
        let mut metadata = self.gate.0.metadata.clone();
        loop {
            metadata.mark_unchanged();
            if let Err(error) = check() {
                return error;
            }
            if metadata.changed().await.is_err() {
                return Error::new(ErrorCode::Unavailable, "the node is stopping");
            }
        }
    }

    /// The user whose permissions decide, or `None` while logins are off.
    fn restricted<'a>(&self, access: &'a Access) -> Result<Option<&'a User>> {
        match (self.user(access)?, self.gate.requires(access)) {
            (_, false) => Ok(None),
            (Some(user), true) => Ok(Some(user)),
            (None, true) => {
                Err(unauthenticated("a login is needed; give a user and password, or a client certificate"))
            }
        }
    }

    fn user<'a>(&self, access: &'a Access) -> Result<Option<&'a User>> {
        let Some(Login { user: name, epoch, .. }) = &self.login else { return Ok(None) };
        match access.users.get(&**name) {
            Some(user) if user.login_epoch == *epoch => Ok(Some(user)),
            _ => Err(unauthenticated(format!(
                "the login of {name} has ended, because the user was deleted or its password changed; log in again"
            ))),
        }
    }

    fn judge(&self, user: &User, action: Action, resource: Resource) -> Result<()> {
        if rights::allow(&user.permissions, action, resource) {
            return Ok(());
        }
        self.gate.0.metrics.denials.inc();
        let message = format!("user {} lacks {action} on {resource}; see `skidway acl grant`", user.name);
        Err(Error::new(ErrorCode::PermissionDenied, message))
    }
}
