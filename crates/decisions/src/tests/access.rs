//! Users, permissions and the last administrator.

use skidway_model::ErrorCode::{
    InvalidRequest, LimitReached, PermissionDenied, Unauthenticated, UnknownUser, UserExists,
};
use skidway_model::Result;
use skidway_model::metadata::{
    AccessEdit, Actor, Event, Permission, Record, ResourceType, Right, Secret, User, UserAction, Verifier,
};

use super::script::{Cluster, assert_refused, user};
use crate::access::{MAX_PERMISSIONS, MAX_USER_PERMISSIONS, MAX_USERS};
use crate::{Command, Outcome};

fn verifier(mark: u8) -> Verifier {
    Verifier { salt: [mark][..].into(), iterations: 1, sha256: Default::default(), sha512: Default::default() }
}

fn reading(topic: usize) -> Permission {
    Permission { resource: ResourceType::Topic, right: Right::Read, prefix: false, name: topic.to_string() }
}

fn create(name: &str) -> AccessEdit {
    AccessEdit::CreateUser { name: name.to_owned(), password: Some(verifier(0)), if_not_exists: false }
}

fn grant(name: &str, permissions: &[Permission]) -> AccessEdit {
    AccessEdit::Grant { name: name.to_owned(), permissions: permissions.to_vec() }
}

fn revoke(name: &str, permissions: &[Permission]) -> AccessEdit {
    AccessEdit::Revoke { name: name.to_owned(), permissions: permissions.to_vec() }
}

fn secure(name: &str) -> AccessEdit {
    AccessEdit::Secure { first_administrator: Some((name.to_owned(), verifier(1))) }
}

impl Cluster {
    /// Logins are on, and `ada`, for whom scripts act, is the administrator.
    fn secured() -> Self {
        let mut cluster = Self::new(0);
        cluster.edit_as(None, secure("ada")).unwrap();
        cluster
    }

    fn edit_as(&mut self, actor: Option<Actor>, edit: AccessEdit) -> Result<Outcome> {
        let known = actor.as_ref().and_then(|actor| self.metadata.access.users.get(&actor.name));
        let epoch = known.map(|user| user.login_epoch);
        self.edit_in(epoch, actor, edit)
    }

    fn edit_in(&mut self, login_epoch: Option<u64>, actor: Option<Actor>, edit: AccessEdit) -> Result<Outcome> {
        let command = Command::Access(edit, login_epoch, Secret::from(&self.metadata.version.0.to_be_bytes()[..]));
        self.round(|decider, draft| decider.administer(draft, &command, actor.as_ref()))
    }

    fn edit(&mut self, edit: AccessEdit) -> Result<Outcome> {
        self.edit_as(Some(user()), edit)
    }

    fn user(&self, name: &str) -> User {
        User::clone(&self.metadata.access.users[name])
    }
}

#[test]
fn the_first_administrator_is_made_only_while_there_is_none_and_recovery_at_any_time() {
    let mut cluster = Cluster::new(0);
    assert_refused(cluster.edit(AccessEdit::SetLogins { required: true }), InvalidRequest, "no administrator");
    cluster.edit_as(None, secure("ada")).unwrap();
    let (before, key) = (cluster.user("ada"), cluster.metadata.access.decoy_key.clone());
    assert!(cluster.metadata.access.logins_required && before.is_administrator() && !key.bytes().is_empty());
    for name in ["ada", "eve"] {
        assert!(!cluster.edit_as(None, secure(name)).unwrap().changed);
    }
    for name in ["ada", "new"] {
        cluster.edit_as(None, AccessEdit::Recover { name: name.to_owned(), password: verifier(2) }).unwrap();
        let after = cluster.user(name);
        assert!(after.is_administrator() && after.password == Some(verifier(2)));
        assert!(after.login_epoch > before.login_epoch);
    }
    assert_eq!(cluster.metadata.access.decoy_key, key);
}

#[test]
fn one_administrator_remains_and_a_former_one_cannot_come_back() {
    let mut cluster = Cluster::secured();
    let (all, delete) = ([Permission::ADMINISTRATOR], AccessEdit::DeleteUser { name: "ada".to_owned() });
    assert_refused(cluster.edit(delete), InvalidRequest, "last administrator");
    assert_refused(cluster.edit(revoke("ada", &all)), InvalidRequest, "last administrator");
    let claimed = Actor { verified: false, ..user() };
    assert_refused(cluster.edit_as(Some(claimed), create("eve")), Unauthenticated, "missing");

    for edit in [create("bob"), grant("bob", &all), revoke("ada", &all)] {
        cluster.edit(edit).unwrap();
    }
    let set_password = |name: &str| AccessEdit::SetPassword { name: name.to_owned(), password: Some(verifier(3)) };
    assert_refused(cluster.edit(grant("ada", &all)), PermissionDenied, "no administrator");
    assert_refused(cluster.edit(set_password("bob")), PermissionDenied, "no administrator");
    cluster.edit(set_password("ada")).unwrap();
}

#[test]
fn only_real_changes_are_made_and_audited_and_a_namesake_starts_with_nothing() {
    let mut cluster = Cluster::secured();
    assert_refused(cluster.edit(grant("bob", &[reading(1)])), UnknownUser, "bob");
    assert_refused(cluster.edit(create("a:b")), InvalidRequest, "':'");
    cluster.edit(create("bob")).unwrap();
    assert_refused(cluster.edit(create("bob")), UserExists, "bob");
    let epoch = cluster.user("bob").login_epoch;
    assert_eq!(cluster.edit(grant("bob", &[reading(1), reading(1)])).unwrap().permissions, [reading(1)]);
    assert!(!cluster.edit(grant("bob", &[reading(1)])).unwrap().changed);
    let starred = Permission { name: "a*".to_owned(), ..reading(0) };
    assert_refused(cluster.edit(grant("bob", &[reading(2), starred])), InvalidRequest, "'*'");
    assert_eq!(cluster.edit(revoke("bob", &[reading(1), reading(2)])).unwrap().permissions, [reading(1)]);
    cluster.edit(grant("bob", &[reading(3)])).unwrap();
    assert_eq!(cluster.user("bob").login_epoch, epoch);

    cluster.edit(AccessEdit::DeleteUser { name: "bob".to_owned() }).unwrap();
    cluster.edit(create("bob")).unwrap();
    assert!(cluster.user("bob").permissions.as_slice().is_empty() && cluster.user("bob").login_epoch > epoch);
    let actions = cluster.metadata.audit.changes.values().filter_map(|entry| match &entry.event {
        Event::UserChanged { user, action, .. } if user == "bob" => Some(*action),
        _ => None,
    });
    use UserAction::{Created, Deleted, Granted, Revoked};
    assert_eq!(Vec::from_iter(actions), [Created, Granted, Revoked, Granted, Deleted, Created]);
}

#[test]
fn users_and_permissions_are_bounded() {
    let mut cluster = Cluster::secured();
    let most: Vec<_> = (0..MAX_USER_PERMISSIONS).map(reading).collect();
    assert_refused(cluster.edit(grant("ada", &most)), LimitReached, "ada would have 1001");
    let ada = cluster.user("ada");
    cluster.round(|_, draft| {
        for number in 1..MAX_USERS {
            let permissions = if number <= MAX_PERMISSIONS / most.len() { most.clone() } else { Vec::new() };
            draft.record(Record::User(User {
                name: number.to_string(),
                permissions: permissions.into(),
                ..ada.clone()
            }));
        }
    });
    assert_refused(cluster.edit(grant("ada", &[reading(0)])), LimitReached, "the cluster would have");
    assert_refused(cluster.edit(create("bob")), LimitReached, "10000 users");
}

#[test]
fn a_change_that_was_on_its_way_does_not_undo_a_reset() {
    let mut cluster = Cluster::secured();
    let stolen = Some(cluster.user("ada").login_epoch);
    cluster.edit_as(None, AccessEdit::Recover { name: "ada".to_owned(), password: verifier(2) }).unwrap();
    for late in [AccessEdit::SetPassword { name: "ada".to_owned(), password: Some(verifier(3)) }, create("eve")] {
        assert_refused(cluster.edit_in(stolen, Some(user()), late), Unauthenticated, "has ended");
    }
}
