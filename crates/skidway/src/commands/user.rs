//! `skidway user`: who can log in.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand, ValueEnum};
use serde_json::{Value, json};
use skidway_client::Admin;
use skidway_client::admin::access::{Identity, LoginMethod, NewUser, UserList, UserSummary};

use super::connection::password;
use super::output::{Format, counted, table};
use super::terminal::{Consent, escape, tell};
use super::{Options, acl};

const LOGINS_OFF: &str = "logins are off, so anybody may do anything; `skidway user logins on` turns them on";

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Create a user, who has no permissions
    #[command(after_help = "Examples:
  skidway user create ada
  skidway user create billing --new-password-file billing.password
  skidway user create edge-1 --no-password")]
    Create {
        /// 1 to 128 of A-Z a-z 0-9 . _ - @
        name: String,
        #[command(flatten)]
        password: NewPassword,
        /// Succeed, and change nothing, if the user exists
        #[arg(long)]
        if_not_exists: bool,
    },
    /// List the users
    List,
    /// Set or remove a user's password, and end the user's connections
    #[command(after_help = "Examples:
  skidway user passwd
  skidway user passwd billing --new-password-file billing.password")]
    Passwd {
        /// The user [default: yourself]
        name: Option<String>,
        #[command(flatten)]
        password: NewPassword,
    },
    /// Delete a user with its permissions, and end its connections
    Delete {
        /// The user
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Show whom you are logged in as, and what you may do
    Whoami,
    /// Make the cluster require logins, or stop requiring them
    #[command(after_help = "Either needs an administrator's login, also while logins are off.

Example:
  skidway user logins on --user admin --password-file admin.password")]
    Logins {
        /// Whether logins are required
        state: Switch,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Switch {
    On,
    Off,
}

#[derive(Args, Debug)]
pub struct NewPassword {
    /// A file with the password [default: SKIDWAY_NEW_PASSWORD, else a prompt on a terminal, else stdin]
    #[arg(long, value_name = "FILE")]
    new_password_file: Option<PathBuf>,
    /// No password: the user logs in with a client certificate that has the user's name
    #[arg(long, conflicts_with = "new_password_file")]
    no_password: bool,
}

impl NewPassword {
    fn obtain(&self, user: &str) -> Result<Option<String>> {
        (!self.no_password).then(|| password::new_for(user, self.new_password_file.as_deref())).transpose()
    }
}

pub async fn run(command: Command, options: &Options) -> Result<()> {
    let (admin, format) = (options.admin().await?, options.format);
    match command {
        Command::Create { name, password, if_not_exists } => {
            let mut user = NewUser::new(&name).if_not_exists(if_not_exists);
            if let Some(password) = password.obtain(&name)? {
                user = user.password(password);
            }
            let created = admin.create_user(user).await?;
            let text = if created { format!("created the user {name}") } else { format!("the user {name} exists") };
            format.show(&json!({"name": name, "created": created}), text)
        }
        Command::List => list(format, &admin.list_users().await?),
        Command::Passwd { name, password } => set_password(&admin, format, name, &password).await,
        Command::Delete { name, consent } => delete(&admin, format, &name, &consent).await,
        Command::Whoami => show_identity(format, &admin.who_am_i().await?),
        Command::Logins { state, consent } => switch_logins(&admin, format, state == Switch::On, &consent).await,
    }
}

fn list(format: Format, UserList { users, logins_required, .. }: &UserList) -> Result<()> {
    let entry = |user: &UserSummary| {
        json!({
            "name": user.name,
            "has_password": user.has_password,
            "administrator": user.administrator,
            "permissions": user.permissions,
        })
    };
    let word = |is_so| if is_so { "yes" } else { "no" }.to_owned();
    let row = |user: &UserSummary| {
        [user.name.clone(), word(user.has_password), word(user.administrator), user.permissions.to_string()]
    };
    let json = json!({"users": Value::from_iter(users.iter().map(entry)), "logins_required": logins_required});
    format.show(&json, table(["USER", "PASSWORD", "ADMINISTRATOR", "PERMISSIONS"], users.iter().map(row)))?;
    if !logins_required {
        tell(LOGINS_OFF);
    }
    Ok(())
}

async fn set_password(admin: &Admin, format: Format, name: Option<String>, password: &NewPassword) -> Result<()> {
    let name = match name {
        Some(name) => name,
        None => Some(admin.who_am_i().await?.user)
            .filter(|own| !own.is_empty())
            .context("you have not logged in, so name the user whose password to set")?,
    };
    let password = password.obtain(&name)?;
    match &password {
        Some(password) => admin.set_password(&name, password).await?,
        None => admin.remove_password(&name).await?,
    }
    let done = if password.is_some() { "set" } else { "removed" };
    format
        .show(&json!({"name": name, "has_password": password.is_some()}), format_args!("{done} the password of {name}"))
}

async fn delete(admin: &Admin, format: Format, name: &str, consent: &Consent) -> Result<()> {
    let user = admin.list_users().await?.users.into_iter().find(|user| user.name == name);
    let count = user.with_context(|| format!("user {name} does not exist; see `skidway user list`"))?.permissions;
    consent.obtain(&format!("this deletes the user {name} with {}", counted(count, "permission")))?;
    admin.delete_user(name).await?;
    format.show(&json!({"name": name, "permissions": count}), format_args!("deleted the user {name}"))
}

fn show_identity(format: Format, identity: &Identity) -> Result<()> {
    let Identity { user, permissions, logins_required, .. } = identity;
    let method = match identity.method() {
        LoginMethod::Password => Some("password"),
        LoginMethod::Certificate => Some("certificate"),
        LoginMethod::Unspecified => None,
    };
    let json = json!({
        "user": Some(user).filter(|user| !user.is_empty()),
        "method": method,
        "permissions": acl::to_json(permissions),
        "logins_required": logins_required,
    });
    let mut text = match method {
        _ if user.is_empty() => "not logged in".to_owned(),
        Some(method) => format!("{}, by {method}", escape(user.as_bytes())),
        None => escape(user.as_bytes()),
    };
    text.extend(permissions.iter().map(|permission| format!("\n  {}", acl::sentence(permission))));
    format.show(&json, text)?;
    if !logins_required {
        tell(LOGINS_OFF);
    }
    Ok(())
}

async fn switch_logins(admin: &Admin, format: Format, required: bool, consent: &Consent) -> Result<()> {
    let identity = admin.who_am_i().await?;
    ensure!(
        !identity.user.is_empty(),
        "log in as an administrator for this: give --user, and a password or certificate"
    );
    if identity.logins_required && !required {
        consent.obtain("this lets anybody who can reach a broker read, change and delete everything")?;
    }
    let changed = admin.require_logins(required).await?;
    let text =
        format!("logins are {} {}", if changed { "now" } else { "already" }, if required { "on" } else { "off" });
    format.show(&json!({"logins_required": required, "changed": changed}), text)
}
