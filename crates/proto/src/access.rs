//! Permissions on the wire, and the messages that hold a password, which their `Debug` leaves out.

use std::fmt;

use skidway_model::metadata::{Permission, ResourceType, Right, UserAction};
use skidway_model::{Error, ErrorCode};

use crate::v1;

impl From<Permission> for v1::Permission {
    fn from(Permission { resource, right, prefix, name }: Permission) -> Self {
        let right = match right {
            Right::Read => v1::Right::Read,
            Right::Write => v1::Right::Write,
            Right::Admin => v1::Right::Admin,
        };
        let resource = match resource {
            ResourceType::Cluster => v1::ResourceType::Cluster,
            ResourceType::Topic => v1::ResourceType::Topic,
            ResourceType::Group => v1::ResourceType::Group,
        };
        Self { right: right.into(), resource: resource.into(), name, prefix }
    }
}

impl TryFrom<v1::Permission> for Permission {
    type Error = Error;

    fn try_from(wire: v1::Permission) -> Result<Self, Error> {
        let lacking = |field: &str| {
            Error::new(ErrorCode::InvalidRequest, format!("a permission's `{field}` is missing, or is not a known one"))
        };
        let right = match wire.right() {
            v1::Right::Read => Right::Read,
            v1::Right::Write => Right::Write,
            v1::Right::Admin => Right::Admin,
            v1::Right::Unspecified => return Err(lacking("right")),
        };
        let resource = match wire.resource() {
            v1::ResourceType::Cluster => ResourceType::Cluster,
            v1::ResourceType::Topic => ResourceType::Topic,
            v1::ResourceType::Group => ResourceType::Group,
            v1::ResourceType::Unspecified => return Err(lacking("resource")),
        };
        Ok(Self { resource, right, prefix: wire.prefix, name: wire.name })
    }
}

impl From<UserAction> for v1::UserAction {
    fn from(action: UserAction) -> Self {
        match action {
            UserAction::Created => Self::Created,
            UserAction::PasswordSet => Self::PasswordSet,
            UserAction::PasswordRemoved => Self::PasswordRemoved,
            UserAction::Deleted => Self::Deleted,
            UserAction::Granted => Self::Granted,
            UserAction::Revoked => Self::Revoked,
            UserAction::Recovered => Self::Recovered,
        }
    }
}

impl fmt::Debug for v1::CreateUserRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CreateUserRequest").field("name", &self.name).finish_non_exhaustive()
    }
}

impl fmt::Debug for v1::AlterUserRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AlterUserRequest").field("name", &self.name).field("change", &self.change).finish()
    }
}

impl fmt::Debug for v1::alter_user_request::Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Password(_) => f.debug_tuple("Password").finish_non_exhaustive(),
            Self::RemovePassword(remove) => f.debug_tuple("RemovePassword").field(remove).finish(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_request_shows_its_password() {
        let (name, password) = ("ada".to_owned(), "open sesame".to_owned());
        let change = Some(v1::alter_user_request::Change::Password(password.clone()));
        let create = v1::CreateUserRequest { name: name.clone(), password: Some(password), if_not_exists: false };
        let shown = format!("{create:?} {:?}", v1::AlterUserRequest { name, change });
        assert!(shown.contains("ada") && !shown.contains("sesame"), "{shown}");
    }
}
