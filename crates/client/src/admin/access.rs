//! The calls that manage users and their permissions.
//!
//! A change returns once the running brokers know of it, so a client can use a new login or permission at once.

use std::sync::Arc;

use skidway_proto::v1;
use skidway_proto::v1::alter_user_request::Change;
pub use skidway_proto::v1::{
    ListUsersResponse as UserList, LoginMethod, Permission, ResourceType, Right, UserPermissions, UserSummary,
    WhoAmIResponse as Identity,
};

use super::Admin;
use crate::routing::{Effect, Link};
use crate::{Error, ErrorCode, Result};

/// A user for [`Admin::create_user`]. Its `Debug` leaves the password out.
#[derive(Clone, Debug)]
#[must_use]
pub struct NewUser(v1::CreateUserRequest);

impl NewUser {
    /// A user who logs in with a client certificate whose common name is `name`.
    pub fn new(name: impl Into<String>) -> Self {
        Self(v1::CreateUserRequest { name: name.into(), ..Default::default() })
    }

    /// Lets the user log in with this password too.
    pub fn password(mut self, password: impl Into<String>) -> Self {
        self.0.password = Some(password.into());
        self
    }

    /// Whether a user of this name counts as success. It then keeps its own password. The default is false.
    pub fn if_not_exists(mut self, allowed: bool) -> Self {
        self.0.if_not_exists = allowed;
        self
    }
}

/// Permissions to grant or to revoke together. Those that were listed can be collected into one.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PermissionSet(Vec<Permission>);

impl PermissionSet {
    /// An empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a right on one topic, which need not exist.
    pub fn topic(self, right: Right, name: impl Into<String>) -> Self {
        self.with(right, ResourceType::Topic, name.into(), false)
    }

    /// Adds a right on every topic whose name begins with `prefix`, which may be empty.
    pub fn topic_prefix(self, right: Right, prefix: impl Into<String>) -> Self {
        self.with(right, ResourceType::Topic, prefix.into(), true)
    }

    /// Adds a right on one consumer group, which need not exist.
    pub fn group(self, right: Right, name: impl Into<String>) -> Self {
        self.with(right, ResourceType::Group, name.into(), false)
    }

    /// Adds a right on every consumer group whose name begins with `prefix`, which may be empty.
    pub fn group_prefix(self, right: Right, prefix: impl Into<String>) -> Self {
        self.with(right, ResourceType::Group, prefix.into(), true)
    }

    /// Adds a right on the cluster. [`Right::Admin`] allows everything.
    pub fn cluster(self, right: Right) -> Self {
        self.with(right, ResourceType::Cluster, String::new(), false)
    }

    /// What has been added.
    pub fn permissions(&self) -> &[Permission] {
        &self.0
    }

    fn with(mut self, right: Right, resource: ResourceType, name: String, prefix: bool) -> Self {
        let mut permission = Permission::default();
        permission.set_right(right);
        permission.set_resource(resource);
        (permission.name, permission.prefix) = (name, prefix);
        self.0.push(permission);
        self
    }
}

impl FromIterator<Permission> for PermissionSet {
    fn from_iter<T: IntoIterator<Item = Permission>>(permissions: T) -> Self {
        Self(permissions.into_iter().collect())
    }
}

impl Admin {
    /// Creates a user without permissions. Gives false if it existed, and [that is allowed](NewUser::if_not_exists).
    pub async fn create_user(&self, user: NewUser) -> Result<bool> {
        let creation = call!(self, self.access_change()?, create_user(user.0)).map_err(|mut error| {
            if error.code == ErrorCode::UserExists && error.outcome_unknown {
                error.message.push_str("; an attempt of this call whose answer was lost may have created it");
            }
            error
        });
        Ok(creation?.created)
    }

    /// Sets a user's password. Clients that use the old one fail from then on, and this one may be among them.
    pub async fn set_password(&self, user: &str, password: &str) -> Result<()> {
        self.alter_user(user, Change::Password(password.to_owned())).await
    }

    /// Leaves a user only its client certificate to log in with.
    pub async fn remove_password(&self, user: &str) -> Result<()> {
        self.alter_user(user, Change::RemovePassword(true)).await
    }

    /// Deletes a user with its permissions, and ends its streams and connections.
    pub async fn delete_user(&self, name: &str) -> Result<()> {
        match call!(self, self.access_change()?, delete_user(v1::DeleteUserRequest { name: name.to_owned() })) {
            // An attempt whose answer was lost has deleted it.
            Err(error) if error.code == ErrorCode::UnknownUser && error.outcome_unknown => Ok(()),
            result => result.map(drop),
        }
    }

    /// All users, by name, and whether the cluster requires logins.
    pub async fn list_users(&self) -> Result<UserList> {
        call!(self, Effect::None, list_users(v1::ListUsersRequest {}))
    }

    /// Whom the brokers take this client for, and what it may do.
    pub async fn who_am_i(&self) -> Result<Identity> {
        call!(self, Effect::None, who_am_i(v1::WhoAmIRequest {}))
    }

    /// Gives a user permissions, all or none. Returns those that it did not have.
    pub async fn grant(&self, user: &str, permissions: PermissionSet) -> Result<Vec<Permission>> {
        let request = v1::GrantPermissionsRequest { user: user.to_owned(), permissions: permissions.0 };
        Ok(call!(self, self.access_change()?, grant_permissions(request))?.granted)
    }

    /// Takes permissions away, each spelled as it was granted. Returns those that the user had.
    pub async fn revoke(&self, user: &str, permissions: PermissionSet) -> Result<Vec<Permission>> {
        let request = v1::RevokePermissionsRequest { user: user.to_owned(), permissions: permissions.0 };
        Ok(call!(self, self.access_change()?, revoke_permissions(request))?.revoked)
    }

    /// The permissions of one user, or of all who have any.
    pub async fn list_permissions(&self, user: Option<&str>) -> Result<Vec<UserPermissions>> {
        let user = user.unwrap_or_default().to_owned();
        let mut request = v1::ListPermissionsRequest { user, page_token: String::new() };
        let mut all = Vec::new();
        loop {
            let page = call!(self, Effect::None, list_permissions(request))?;
            all.extend(page.users);
            if page.next_page_token.is_empty() {
                return Ok(all);
            }
            request.page_token = page.next_page_token;
        }
    }

    /// Turns logins on or off for the whole cluster, and says whether that was a change. This client must have logged
    /// in as an administrator, even while they are off.
    pub async fn require_logins(&self, required: bool) -> Result<bool> {
        Ok(call!(self, self.access_change()?, set_logins(v1::SetLoginsRequest { required: Some(required) }))?.changed)
    }

    async fn alter_user(&self, name: &str, change: Change) -> Result<()> {
        let request = v1::AlterUserRequest { name: name.to_owned(), change: Some(change) };
        call!(self, self.access_change()?, alter_user(request)).map(drop)
    }

    fn access_change(&self) -> Result<Effect> {
        if self.dry_run {
            let message = "changes to users and permissions have no dry run; nothing was changed";
            return Err(Error::new(ErrorCode::InvalidRequest, message));
        }
        Ok(Effect::Repeatable)
    }
}
