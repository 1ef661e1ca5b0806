//! Users, what proves who they are, and whether the cluster asks for that.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use uuid::Uuid;

use super::{Permission, Permissions};
use crate::{Error, ErrorCode, Result};

const MAX_NAME_BYTES: usize = 128;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub logins_required: bool,
    pub users: Arc<BTreeMap<String, Arc<User>>>,
    pub last_login_epoch: u64,
    /// From this, every broker makes up the same salt for a user who does not exist. It comes with the first user.
    pub decoy_key: Secret,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub name: String,
    /// A login lasts while this stands. It is new with each password, and no two users ever share one.
    pub login_epoch: u64,
    /// Without one, only a certificate logs the user in.
    pub password: Option<Verifier>,
    pub permissions: Permissions,
}

/// What is kept of a password: SCRAM's keys (RFC 5802), against which a plain password can be checked too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verifier {
    pub salt: Secret,
    pub iterations: u32,
    pub sha256: ScramKeys,
    pub sha512: ScramKeys,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScramKeys {
    pub stored_key: Secret,
    pub server_key: Secret,
}

/// Bytes that are stored, but never shown.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret(Arc<[u8]>);

/// A change that the controller is asked for. No password is in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AccessEdit {
    CreateUser {
        name: String,
        password: Option<Verifier>,
        if_not_exists: bool,
    },
    SetPassword {
        name: String,
        password: Option<Verifier>,
    },
    DeleteUser {
        name: String,
    },
    Grant {
        name: String,
        permissions: Vec<Permission>,
    },
    Revoke {
        name: String,
        permissions: Vec<Permission>,
    },
    SetLogins {
        required: bool,
    },
    /// From a controller's configuration: creates the administrator if there is none, and then turns logins on.
    Secure {
        first_administrator: Option<(String, Verifier)>,
    },
    /// From a controller's host: the user becomes an administrator with this password, and is created if need be.
    Recover {
        name: String,
        password: Verifier,
    },
}

/// What the audit log says was done to a user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UserAction {
    Created,
    PasswordSet,
    PasswordRemoved,
    Deleted,
    Granted,
    Revoked,
    Recovered,
}

impl Access {
    /// The user of that name, or an error fit for an administrator.
    pub fn user_named(&self, name: &str) -> Result<&Arc<User>> {
        check_user_name(name)?;
        self.users.get(name).ok_or_else(|| {
            let message = format!("user {name} does not exist; see `skidway user list` and `skidway user create`");
            Error::new(ErrorCode::UnknownUser, message)
        })
    }

    pub fn administrators(&self) -> impl Iterator<Item = &Arc<User>> {
        self.users.values().filter(|user| user.is_administrator())
    }
}

impl User {
    pub fn is_administrator(&self) -> bool {
        self.permissions.contains(&Permission::ADMINISTRATOR)
    }
}

/// Accepts 1 to 128 of `A-Z a-z 0-9 . _ - @`, so that no two names look alike and none needs escaping.
pub fn check_user_name(name: &str) -> Result<()> {
    let is_stray = |c: &char| !c.is_ascii_alphanumeric() && !matches!(c, '.' | '_' | '-' | '@');
    let fault = if name.is_empty() {
        "is empty".to_owned()
    } else if name.len() > MAX_NAME_BYTES {
        format!("is {} bytes long", name.len())
    } else if let Some(stray) = name.chars().find(is_stray) {
        format!("contains {stray:?}")
    } else {
        return Ok(());
    };
    let message = format!("the user name {fault}; use 1 to {MAX_NAME_BYTES} of A-Z a-z 0-9 . _ - @");
    Err(Error::new(ErrorCode::InvalidRequest, message))
}

impl Secret {
    /// From the system's randomness. The state machines never call this.
    pub fn random() -> Self {
        Self([Uuid::new_v4().into_bytes(), Uuid::new_v4().into_bytes()].concat().into())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

impl From<&[u8]> for Secret {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
        bytes.map(|bytes| Self(bytes.into())).map_err(|_| serde::de::Error::custom("a secret is not base64"))
    }
}
