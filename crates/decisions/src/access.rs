//! Changes to users and permissions. Whatever their order, one administrator remains.

use skidway_model::metadata::{
    AccessEdit, Event, Permission, Permissions, Record, Secret, User, UserAction, Verifier, check_user_name,
};
use skidway_model::{Error, ErrorCode, Result};

use super::{Draft, audit};

pub(super) const MAX_USERS: usize = 10_000;
pub(super) const MAX_USER_PERMISSIONS: usize = 1_000;
pub(super) const MAX_PERMISSIONS: usize = 50_000;

/// Returns the permissions that were granted or revoked. `fresh` becomes the decoy key, if there is none yet.
pub(super) fn edit(
    draft: &mut Draft,
    edit: &AccessEdit,
    epoch: Option<u64>,
    fresh: &Secret,
) -> Result<Vec<Permission>> {
    check_actor(draft, edit, epoch)?;
    match edit {
        AccessEdit::CreateUser { name, password, if_not_exists } => {
            if !draft.metadata().access.users.contains_key(name) {
                create(draft, name, password.clone())?;
            } else if !if_not_exists {
                return Err(Error::new(ErrorCode::UserExists, format!("user {name} already exists")));
            }
        }
        AccessEdit::SetPassword { name, password } => {
            let user = with_password(draft, existing(draft, name)?, password.clone());
            let action = if password.is_some() { UserAction::PasswordSet } else { UserAction::PasswordRemoved };
            store(draft, user, action, Vec::new());
        }
        AccessEdit::DeleteUser { name } => {
            check_not_last(draft, &existing(draft, name)?)?;
            draft.record(Record::UserDeleted { name: name.clone() });
            note(draft, name, UserAction::Deleted, Vec::new());
        }
        AccessEdit::Grant { name, permissions } => return grant(draft, name, permissions),
        AccessEdit::Revoke { name, permissions } => return revoke(draft, name, permissions),
        AccessEdit::SetLogins { required } => set_logins(draft, *required)?,
        AccessEdit::Secure { first_administrator } => {
            let has_none = draft.metadata().access.administrators().next().is_none();
            if let Some((name, password)) = first_administrator.as_ref().filter(|_| has_none) {
                install(draft, name, password, UserAction::Created)?;
            }
            set_logins(draft, true)?;
        }
        AccessEdit::Recover { name, password } => install(draft, name, password, UserAction::Recovered)?,
    }
    let access = &draft.metadata().access;
    if access.decoy_key.bytes().is_empty() && !access.users.is_empty() {
        draft.record(Record::DecoyKey(fresh.clone()));
    }
    Ok(Vec::new())
}

/// The broker has checked this, but on its own copy of the metadata. Rights that were lost since then must not be good
/// for granting them again, nor a password that has been reset for undoing the reset.
fn check_actor(draft: &Draft, edit: &AccessEdit, login_epoch: Option<u64>) -> Result<()> {
    let access = &draft.metadata().access;
    let Some(actor) = draft.actor().filter(|_| access.logins_required) else { return Ok(()) };
    let is_own = |user: &User| matches!(edit, AccessEdit::SetPassword { name, .. } if *name == user.name);
    match access.users.get(&actor.name).filter(|user| actor.verified && Some(user.login_epoch) == login_epoch) {
        None => Err(Error::new(
            ErrorCode::Unauthenticated,
            "the caller's login is missing or has ended; nothing was changed",
        )),
        Some(user) if user.is_administrator() || is_own(user) => Ok(()),
        _ => Err(Error::new(ErrorCode::PermissionDenied, "the caller is no administrator; nothing was changed")),
    }
}

fn existing(draft: &Draft, name: &str) -> Result<User> {
    draft.metadata().access.user_named(name).map(|user| User::clone(user))
}

fn blank(name: &str) -> Result<User> {
    check_user_name(name)?;
    Ok(User { name: name.to_owned(), login_epoch: 0, password: None, permissions: Permissions::default() })
}

fn with_password(draft: &Draft, user: User, password: Option<Verifier>) -> User {
    User { login_epoch: draft.metadata().access.last_login_epoch + 1, password, ..user }
}

fn create(draft: &mut Draft, name: &str, password: Option<Verifier>) -> Result<()> {
    let user = with_password(draft, blank(name)?, password);
    if draft.metadata().access.users.len() >= MAX_USERS {
        let message = format!("the cluster has {MAX_USERS} users, which is the limit; delete some");
        return Err(Error::new(ErrorCode::LimitReached, message));
    }
    store(draft, user, UserAction::Created, Vec::new());
    Ok(())
}

/// No limit applies, as this is the way back in.
fn install(draft: &mut Draft, name: &str, password: &Verifier, action: UserAction) -> Result<()> {
    let mut user = with_password(draft, existing(draft, name).or_else(|_| blank(name))?, Some(password.clone()));
    user.permissions = [user.permissions.as_slice(), &[Permission::ADMINISTRATOR]].concat().into();
    store(draft, user, action, vec![Permission::ADMINISTRATOR]);
    Ok(())
}

fn grant(draft: &mut Draft, name: &str, asked: &[Permission]) -> Result<Vec<Permission>> {
    let mut user = existing(draft, name)?;
    let new: Vec<_> = checked(asked)?.as_slice().iter().filter(|it| !user.permissions.contains(it)).cloned().collect();
    if new.is_empty() {
        return Ok(new);
    }
    let own = user.permissions.as_slice().len();
    let all: usize = draft.metadata().access.users.values().map(|user| user.permissions.as_slice().len()).sum();
    for (holder, count, limit) in [(name, own, MAX_USER_PERMISSIONS), ("the cluster", all, MAX_PERMISSIONS)] {
        if count + new.len() > limit {
            let message = format!(
                "{holder} would have {} permissions, and the limit is {limit}; revoke some, or grant by prefix",
                count + new.len()
            );
            return Err(Error::new(ErrorCode::LimitReached, message));
        }
    }
    user.permissions = [user.permissions.as_slice(), &new].concat().into();
    store(draft, user, UserAction::Granted, new.clone());
    Ok(new)
}

fn revoke(draft: &mut Draft, name: &str, asked: &[Permission]) -> Result<Vec<Permission>> {
    let (mut user, asked) = (existing(draft, name)?, checked(asked)?);
    if asked.contains(&Permission::ADMINISTRATOR) {
        check_not_last(draft, &user)?;
    }
    let (gone, kept): (Vec<_>, Vec<_>) = user.permissions.as_slice().iter().cloned().partition(|it| asked.contains(it));
    if !gone.is_empty() {
        user.permissions = kept.into();
        store(draft, user, UserAction::Revoked, gone.clone());
    }
    Ok(gone)
}

fn checked(asked: &[Permission]) -> Result<Permissions> {
    if asked.is_empty() {
        return Err(Error::new(ErrorCode::InvalidRequest, "the request names no permission"));
    }
    asked.iter().try_for_each(Permission::check)?;
    Ok(asked.to_vec().into())
}

fn check_not_last(draft: &Draft, user: &User) -> Result<()> {
    if user.is_administrator() && draft.metadata().access.administrators().nth(1).is_none() {
        let message = format!("{} is the last administrator; first grant another user admin on the cluster", user.name);
        return Err(Error::new(ErrorCode::InvalidRequest, message));
    }
    Ok(())
}

fn set_logins(draft: &mut Draft, required: bool) -> Result<()> {
    let access = &draft.metadata().access;
    if required && access.administrators().next().is_none() {
        let message = "the cluster has no administrator, so nobody could log in; give the controllers \
                       logins.admin.password.file";
        return Err(Error::new(ErrorCode::InvalidRequest, message));
    }
    if access.logins_required != required {
        draft.record(Record::LoginsRequired(required));
        audit::note(draft, None, Event::LoginsChanged { required });
    }
    Ok(())
}

fn store(draft: &mut Draft, user: User, action: UserAction, permissions: Vec<Permission>) {
    note(draft, &user.name, action, permissions);
    draft.record(Record::User(user));
}

fn note(draft: &mut Draft, name: &str, action: UserAction, permissions: Vec<Permission>) {
    audit::note(draft, None, Event::UserChanged { user: name.to_owned(), action, permissions });
}
