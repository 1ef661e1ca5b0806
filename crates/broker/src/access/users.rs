//! The calls that manage users and permissions. A password stops here: the controller gets only its hashes.

use std::ops::Bound;

use skidway_access::{Method, Password};
use skidway_model::Result;
use skidway_model::metadata::{AccessEdit, Permission, User, Verifier, check_user_name, encode};
use skidway_proto::cluster::AdministerResponse;
use skidway_proto::cluster::administer_request::Command;
use skidway_proto::v1::{self, alter_user_request::Change};

use super::Caller;
use crate::api::admin::administer_for;
use crate::api::invalid;
use crate::node::Node;

/// A page ends with the user who takes it past this.
const PAGE_PERMISSIONS: usize = 5000;

pub async fn create(node: &Node, request: v1::CreateUserRequest, caller: &Caller) -> Result<v1::CreateUserResponse> {
    let v1::CreateUserRequest { name, password, if_not_exists } = request;
    check_user_name(&name)?;
    let password = hashed(node, password, caller).await?;
    let done = submit(node, AccessEdit::CreateUser { name, password, if_not_exists }, caller).await?;
    Ok(v1::CreateUserResponse { created: done.changed })
}

pub async fn alter(node: &Node, request: v1::AlterUserRequest, caller: &Caller) -> Result<v1::AlterUserResponse> {
    let v1::AlterUserRequest { name, change } = request;
    let is_in_use = caller.login().is_some_and(|login| (login.user(), login.method()) == (&name, Method::Password));
    let password = match change {
        Some(Change::Password(password)) => Some(password),
        Some(Change::RemovePassword(true)) if is_in_use => {
            return Err(invalid("that would lock you out; log in with your certificate to remove your own password"));
        }
        Some(Change::RemovePassword(true)) => None,
        _ => return Err(invalid("the request changes nothing; give `password`, or set `remove_password`")),
    };
    let password = hashed(node, password, caller).await?;
    submit(node, AccessEdit::SetPassword { name, password }, caller).await.map(|_| v1::AlterUserResponse {})
}

pub async fn delete(node: &Node, request: v1::DeleteUserRequest, caller: &Caller) -> Result<v1::DeleteUserResponse> {
    submit(node, AccessEdit::DeleteUser { name: request.name }, caller).await.map(|_| v1::DeleteUserResponse {})
}

pub fn list(node: &Node) -> Result<v1::ListUsersResponse> {
    let metadata = node.metadata()?;
    let users = metadata.access.users.values().map(|user| v1::UserSummary {
        name: user.name.clone(),
        has_password: user.password.is_some(),
        administrator: user.is_administrator(),
        permissions: user.permissions.as_slice().len() as u32,
    });
    Ok(v1::ListUsersResponse { users: users.collect(), logins_required: metadata.access.logins_required })
}

pub async fn grant(
    node: &Node,
    request: v1::GrantPermissionsRequest,
    caller: &Caller,
) -> Result<v1::GrantPermissionsResponse> {
    let edit = AccessEdit::Grant { name: request.user, permissions: parsed(request.permissions)? };
    Ok(v1::GrantPermissionsResponse { granted: submit(node, edit, caller).await?.permissions })
}

pub async fn revoke(
    node: &Node,
    request: v1::RevokePermissionsRequest,
    caller: &Caller,
) -> Result<v1::RevokePermissionsResponse> {
    let edit = AccessEdit::Revoke { name: request.user, permissions: parsed(request.permissions)? };
    Ok(v1::RevokePermissionsResponse { revoked: submit(node, edit, caller).await?.permissions })
}

pub fn permissions(node: &Node, request: &v1::ListPermissionsRequest) -> Result<v1::ListPermissionsResponse> {
    let metadata = node.metadata()?;
    let range = match request.user.as_str() {
        "" => (Bound::Included(request.page_token.as_str()), Bound::Unbounded),
        name => metadata.access.user_named(name).map(|_| (Bound::Included(name), Bound::Included(name)))?,
    };
    let (mut response, mut count) = (v1::ListPermissionsResponse::default(), 0);
    for (name, user) in metadata.access.users.range::<str, _>(range) {
        if count > PAGE_PERMISSIONS {
            response.next_page_token.clone_from(name);
            break;
        }
        let permissions = shown(user);
        count += permissions.len();
        if !permissions.is_empty() {
            response.users.push(v1::UserPermissions { user: name.clone(), permissions });
        }
    }
    Ok(response)
}

pub fn who(node: &Node, caller: &Caller) -> Result<v1::WhoAmIResponse> {
    let mut response = v1::WhoAmIResponse { logins_required: node.gate.logins_required(), ..Default::default() };
    if let Some(login) = caller.login() {
        response.user = login.user().to_owned();
        response.permissions = shown(node.metadata()?.access.user_named(login.user())?);
        response.set_method(match login.method() {
            Method::Password => v1::LoginMethod::Password,
            Method::Certificate => v1::LoginMethod::Certificate,
        });
    }
    Ok(response)
}

pub async fn set_logins(node: &Node, request: v1::SetLoginsRequest, caller: &Caller) -> Result<v1::SetLoginsResponse> {
    let required = request.required.ok_or_else(|| invalid("`required` is required"))?;
    if !required && node.config.settings.logins_required {
        return Err(invalid(format!(
            "broker {} is configured with logins.required; take that out of every node's configuration first",
            node.id
        )));
    }
    Ok(v1::SetLoginsResponse { changed: submit(node, AccessEdit::SetLogins { required }, caller).await?.changed })
}

async fn submit(node: &Node, edit: AccessEdit, caller: &Caller) -> Result<AdministerResponse> {
    // The login may end before the change is decided, which only the controller can tell.
    let login_epoch = caller.login().map(|login| login.epoch());
    administer_for(node, Command::Access(encode(&(edit, login_epoch)).into()), Some(caller.actor())).await
}

async fn hashed(node: &Node, password: Option<String>, caller: &Caller) -> Result<Option<Verifier>> {
    let Some(text) = password else { return Ok(None) };
    node.gate.hash(Password::new(text)?, caller).await.map(Some)
}

fn parsed(permissions: Vec<v1::Permission>) -> Result<Vec<Permission>> {
    permissions.into_iter().map(Permission::try_from).collect()
}

fn shown(user: &User) -> Vec<v1::Permission> {
    user.permissions.as_slice().iter().cloned().map(Into::into).collect()
}
