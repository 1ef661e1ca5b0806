//! Who is asking whom, what the caller may see, and where the brokers' consoles are.

use serde_json::{Value, json};
use skidway_access::{Principal, Resource};
use skidway_model::Result;

use super::{acting_for, each, records};
use crate::Console;

pub fn answer(console: &Console, caller: &Principal) -> Result<Value> {
    let operations = console.0.config.is_broker.then(|| acting_for(console, caller)).transpose()?;
    // Any user may learn the brokers' addresses, as `GetRoutes` gives them.
    let metadata = caller.metadata();
    let consoles = each(
        metadata.brokers.values(),
        |broker| json!({"broker": broker.id.0, "url": broker.console_url, "up": metadata.is_active(broker.id)}),
    );
    Ok(json!({
        "broker": operations.as_ref().map(|operations| operations.node_id().0),
        "version": env!("CARGO_PKG_VERSION"),
        "user": caller.login().map(|login| login.user()),
        "sees_cluster": caller.sees(Resource::Cluster),
        "records_refusal": operations.and_then(|it| records::check_allowed(console, &it).err()).map(|it| it.message),
        "consoles": consoles,
    }))
}
