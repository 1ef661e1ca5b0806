//! `skidway acl`: what each user may do.

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand, ValueEnum};
use serde_json::{Value, json};
use skidway_client::Admin;
use skidway_client::admin::access::{self, Permission, PermissionSet, ResourceType};
use skidway_model::metadata;

use super::Options;
use super::output::{Format, table};
use super::terminal::{escape, warn};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Give a user rights on topics, groups or the cluster
    #[command(after_help = "Examples:
  skidway acl grant shop write --topic orders
  skidway acl grant billing read --topic orders --group 'billing-*'
  skidway acl grant ada admin --cluster")]
    Grant(Change),
    /// Take rights away, named as they were granted
    #[command(after_help = "Example:\n  skidway acl revoke billing read --group 'billing-*'")]
    Revoke(Change),
    /// List the permissions of one user, or of all
    List {
        /// The user [default: all]
        #[arg(id = "name", value_name = "USER")]
        user: Option<String>,
    },
}

#[derive(Args, Debug)]
#[command(group = ArgGroup::new("resources").args(["topic", "group", "cluster"]).required(true).multiple(true))]
pub struct Change {
    /// The user
    #[arg(id = "name", value_name = "USER")]
    user: String,
    /// One right, or several with commas between them
    #[arg(required = true, num_args = 1, value_delimiter = ',', action = clap::ArgAction::Set, ignore_case = true)]
    rights: Vec<Right>,
    /// On this topic, or with a * at the end, on all that begin so; may be repeated
    #[arg(long, value_name = "NAME|PREFIX*")]
    topic: Vec<String>,
    /// On this consumer group, or with a * at the end, on all that begin so; may be repeated
    #[arg(long, value_name = "NAME|PREFIX*")]
    group: Vec<String>,
    /// On the cluster
    #[arg(long)]
    cluster: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Right {
    /// Consume a topic, join a group, or see the whole cluster
    Read,
    /// Produce to a topic, move a group's offsets, or move partitions
    Write,
    /// Both, and create, change and delete. On the cluster: everything
    Admin,
}

impl Change {
    fn permissions(&self) -> PermissionSet {
        let mut set = PermissionSet::new();
        for right in &self.rights {
            let right = match right {
                Right::Read => access::Right::Read,
                Right::Write => access::Right::Write,
                Right::Admin => access::Right::Admin,
            };
            for (name, is_prefix) in self.topic.iter().map(|pattern| parse_pattern(pattern)) {
                set = if is_prefix { set.topic_prefix(right, name) } else { set.topic(right, name) };
            }
            for (name, is_prefix) in self.group.iter().map(|pattern| parse_pattern(pattern)) {
                set = if is_prefix { set.group_prefix(right, name) } else { set.group(right, name) };
            }
            if self.cluster {
                set = set.cluster(right);
            }
        }
        set
    }
}

/// A name, and whether it is a prefix. A group's name may end in a star, which is then written `\*`.
fn parse_pattern(pattern: &str) -> (String, bool) {
    match (pattern.strip_suffix(r"\*"), pattern.strip_suffix('*')) {
        (Some(start), _) => (format!("{start}*"), false),
        (None, Some(prefix)) => (prefix.to_owned(), true),
        (None, None) => (pattern.to_owned(), false),
    }
}

fn pattern(permission: &Permission) -> String {
    match permission.name.strip_suffix('*') {
        _ if permission.prefix => format!("{}*", permission.name),
        Some(start) => format!(r"{start}\*"),
        None if permission.name.is_empty() => "-".to_owned(),
        None => permission.name.clone(),
    }
}

pub async fn run(command: Command, options: &Options) -> Result<()> {
    let (admin, format) = (options.admin().await?, options.format);
    match command {
        Command::Grant(change) => {
            let granted = admin.grant(&change.user, change.permissions()).await?;
            show_change(format, &change.user, "granted", &granted)
        }
        Command::Revoke(change) => revoke(&admin, format, &change).await,
        Command::List { user } => {
            let users = admin.list_permissions(user.as_deref()).await?;
            let all = || users.iter().flat_map(|user| user.permissions.iter().map(|it| (&user.user, it)));
            let entries = all().map(|(user, permission)| {
                let mut entry = entry(permission);
                entry["user"] = json!(user);
                entry
            });
            let rows = all().map(|(user, it)| [user.clone(), right(it).into(), resource(it).into(), pattern(it)]);
            format.show(&Value::from_iter(entries), table(["USER", "RIGHT", "RESOURCE", "NAME"], rows))
        }
    }
}

/// A revocation that leaves the user able to do the same must not pass in silence.
async fn revoke(admin: &Admin, format: Format, change: &Change) -> Result<()> {
    let (user, asked) = (&change.user, change.permissions());
    let revoked = admin.revoke(user, asked.clone()).await?;
    show_change(format, user, "revoked", &revoked)?;
    for unknown in asked.permissions().iter().filter(|asked| !revoked.contains(asked)) {
        warn(format_args!("{user} had not been granted {}", sentence(unknown)));
    }
    for held in admin.list_permissions(Some(user)).await?.iter().flat_map(|user| &user.permissions) {
        if asked.permissions().iter().any(|asked| overlaps(held, asked)) {
            warn(format_args!("{user} still has {}", sentence(held)));
        }
    }
    Ok(())
}

/// Whether `held` allows some of what `other` does.
fn overlaps(held: &Permission, other: &Permission) -> bool {
    let is_admin = held.right() == access::Right::Admin;
    let begins = |one: &Permission, name: &str| one.prefix && name.starts_with(&one.name);
    let shares_names = held.name == other.name || begins(held, &other.name) || begins(other, &held.name);
    (is_admin && held.resource() == ResourceType::Cluster)
        || (held.resource == other.resource && (is_admin || held.right == other.right) && shares_names)
}

fn show_change(format: Format, user: &str, done: &str, changed: &[Permission]) -> Result<()> {
    let lines: Vec<_> = changed.iter().map(|permission| format!("{user}: {done} {}", sentence(permission))).collect();
    let text = if lines.is_empty() { format!("{user}: no change") } else { lines.join("\n") };
    format.show(&json!({"user": user, done: to_json(changed)}), text)
}

pub fn to_json(permissions: &[Permission]) -> Value {
    permissions.iter().map(entry).collect()
}

fn entry(permission: &Permission) -> Value {
    json!({
        "right": right(permission),
        "resource": resource(permission),
        "name": Some(&permission.name).filter(|_| permission.resource() != ResourceType::Cluster),
        "prefix": permission.prefix,
    })
}

/// In the words of the brokers' denials.
pub fn sentence(permission: &Permission) -> String {
    let known = metadata::Permission::try_from(permission.clone());
    escape(known.map_or_else(|_| "a permission of a later release".to_owned(), |known| known.to_string()).as_bytes())
}

fn right(permission: &Permission) -> &'static str {
    match permission.right() {
        access::Right::Read => "read",
        access::Right::Write => "write",
        access::Right::Admin => "admin",
        access::Right::Unspecified => "unknown",
    }
}

fn resource(permission: &Permission) -> &'static str {
    match permission.resource() {
        ResourceType::Cluster => "cluster",
        ResourceType::Topic => "topic",
        ResourceType::Group => "group",
        ResourceType::Unspecified => "unknown",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn group(right: access::Right, typed: &str) -> Permission {
        let (name, prefix) = parse_pattern(typed);
        Permission { right: right.into(), resource: ResourceType::Group.into(), name, prefix }
    }

    #[test]
    fn what_is_listed_can_be_typed_back() {
        for (typed, name, prefix) in [("a", "a", false), ("a*", "a", true), ("*", "", true), (r"a\*", "a*", false)] {
            let permission = group(access::Right::Read, typed);
            assert_eq!((permission.name.as_str(), permission.prefix), (name, prefix));
            assert_eq!(pattern(&permission), typed);
        }
    }

    #[test]
    fn a_revocation_is_undone_by_a_wider_or_a_narrower_permission() {
        use access::Right::{Admin, Read, Write};
        let undoes = |right, held, revoked| overlaps(&group(right, held), &group(Read, revoked));
        assert!(undoes(Read, "a*", "ab") && undoes(Read, "ab", "a*") && undoes(Admin, "ab", "ab"));
        assert!(!undoes(Write, "ab", "ab") && !undoes(Read, "a", "ab") && !undoes(Read, "b*", "a*"));
        assert!(overlaps(&PermissionSet::new().cluster(Admin).permissions()[0], &group(Read, "a")));
    }
}
