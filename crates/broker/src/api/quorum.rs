//! Changes of the controllers and of the format level, and what is amiss with the controllers.

use skidway_model::Result;
use skidway_model::metadata::Metadata;
use skidway_proto::cluster::administer_request::Command;
use skidway_proto::v1;

use super::admin::administer_for;
use super::health::finding;
use crate::node::Node;

pub async fn change(
    node: &Node,
    request: v1::ChangeControllersRequest,
    actor: v1::Actor,
) -> Result<v1::ChangeControllersResponse> {
    let done = administer_for(node, Command::ChangeControllers(request), Some(actor)).await?;
    Ok(v1::ChangeControllersResponse {
        controllers: done.controllers,
        begun: done.changed,
        setting_changes: done.changes,
    })
}

pub async fn cancel(
    node: &Node,
    request: v1::CancelControllerChangeRequest,
    actor: v1::Actor,
) -> Result<v1::CancelControllerChangeResponse> {
    let done = administer_for(node, Command::CancelControllerChange(request), Some(actor)).await?;
    Ok(v1::CancelControllerChangeResponse { cancelled: done.changed })
}

pub async fn finalize(
    node: &Node,
    request: v1::FinalizeUpgradeRequest,
    actor: v1::Actor,
) -> Result<v1::FinalizeUpgradeResponse> {
    Ok(administer_for(node, Command::FinalizeUpgrade(request), Some(actor)).await?.upgrade.unwrap_or_default())
}

pub fn warnings(metadata: &Metadata) -> Vec<v1::Finding> {
    let (count, mut findings) = (metadata.controllers.len(), Vec::new());
    if let Some(change) = &metadata.controller_change {
        let message = "a change of the controllers is under way; see `skidway controller list`".to_owned();
        findings.push(finding("controllers_changing", message, change.add.keys().chain(&change.remove)));
    } else if count.is_multiple_of(2) {
        let message = format!("{count} controllers outlive no more losses than {}; add or remove one", count - 1);
        findings.push(finding("controllers_even", message, metadata.controllers.keys()));
    }
    for controller in metadata.controllers.values().filter(|_| count > 1) {
        if controller.profile.as_ref().is_some_and(|profile| profile.lists_only_itself) {
            let message = format!(
                "controller {} lists only itself in --controllers: with an empty directory, and out of the others' \
                 reach, it would found a second cluster. Add the others before its next start",
                controller.id
            );
            findings.push(finding("controller_lists_only_itself", message, [&controller.id]));
        }
    }
    findings
}
