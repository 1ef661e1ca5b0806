//! The `SKIDWAY_` variables.
//!
//! An unknown one is a warning rather than an error, because others put variables under the same prefix: Kubernetes
//! does for every service whose name begins with `skidway`.

use std::collections::BTreeMap;
use std::ffi::OsString;

use anyhow::{Result, anyhow};
use clap::CommandFactory;
use skidway_model::settings::{Entry, env_name};

use super::config::{known_names, nearest};
use super::logging::FILTER_VARIABLE;
use super::logins::ADMIN_PASSWORD;
use crate::commands::connection::password;

/// The flags and settings among the variables. An empty variable counts as unset, as templates often leave them so.
pub fn entries(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Result<Vec<Entry>> {
    let (names, others) = (names_by_variable(), other_variables());
    let mut entries = Vec::new();
    for (variable, value) in variables {
        let variable = variable.to_string_lossy().into_owned();
        if !variable.starts_with("SKIDWAY_") || value.is_empty() {
            continue;
        }
        if let Some(name) = names.get(&variable) {
            let value = value.into_string().map_err(|_| anyhow!("{variable}: the value is not UTF-8"))?;
            entries.push(Entry { name: (*name).to_owned(), value: value.trim().to_owned(), origin: variable });
        } else if !others.contains(&variable) && !is_service_link(&variable, &value.to_string_lossy()) {
            let advice = nearest(&variable, names.keys().chain(&others).map(String::as_str))
                .map_or_else(String::new, |name| format!("; did you mean {name}?"));
            tracing::warn!("the variable {variable:?} is no flag or setting, and is ignored{advice}");
        }
    }
    Ok(entries)
}

/// The variables that stand for a node's flags and settings, each with the name that it has in a file.
pub fn names_by_variable() -> BTreeMap<String, &'static str> {
    known_names().chain([ADMIN_PASSWORD]).map(|name| (env_name(name), name)).collect()
}

/// All the other variables that some command reads.
pub fn other_variables() -> Vec<String> {
    let mut others = variables_of(&crate::Cli::command());
    others.extend([password::VARIABLE, password::NEW_VARIABLE, FILTER_VARIABLE].map(str::to_owned));
    others
}

/// The variables that the command line reads by itself, the client's among them.
fn variables_of(command: &clap::Command) -> Vec<String> {
    let own = command.get_arguments().filter_map(clap::Arg::get_env).map(|name| name.to_string_lossy().into_owned());
    own.chain(command.get_subcommands().flat_map(variables_of)).collect()
}

/// Kubernetes sets `X_SERVICE_HOST`, `X_SERVICE_PORT...`, `X_PORT=tcp://...` and `X_PORT_7400_TCP...` for a service X.
fn is_service_link(variable: &str, value: &str) -> bool {
    let names_a_port = variable.split("_PORT_").skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    names_a_port
        || variable.ends_with("_SERVICE_HOST")
        || variable.contains("_SERVICE_PORT")
        || (variable.ends_with("_PORT") && value.contains("://"))
}
