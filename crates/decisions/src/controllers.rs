//! An operator's change of the controllers. Only the wish is decided here: the quorum carries it out, step by step.

use std::collections::{BTreeMap, BTreeSet};

use skidway_model::metadata::{Controller, ControllerChange, Event, Metadata, Profile, Record, SettingChange};
use skidway_model::{Error, ErrorCode, NodeId, Result};

use super::{Draft, audit, settings, upgrade};

pub const MAX_CONTROLLERS: usize = 5;

/// A change, with what the active controller has found out for it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ControllerRequest {
    pub add: BTreeMap<NodeId, String>,
    pub remove: BTreeSet<NodeId>,
    /// The voters that are in touch.
    pub running: BTreeSet<NodeId>,
    /// What each of `add` says of itself, or why it is no use.
    pub newcomers: BTreeMap<NodeId, Result<Profile>>,
    pub dry_run: bool,
}

/// Returns who will vote, and how the defaults will change by that.
pub(super) fn change(draft: &mut Draft, request: &ControllerRequest) -> Result<(BTreeSet<NodeId>, Vec<SettingChange>)> {
    let metadata = draft.metadata();
    let asked = ControllerChange { add: request.add.clone(), remove: request.remove.clone(), cancelled: false };
    let outcome = asked.outcome(metadata.controllers.keys().copied());
    match &metadata.controller_change {
        Some(pending) if *pending == asked => return Ok((outcome, Vec::new())),
        Some(pending) if pending.cancelled => {
            return Err(Error::new(ErrorCode::Unavailable, "a cancelled change of the controllers is being wound up"));
        }
        Some(_) => {
            return Err(refusal(
                "another change of the controllers is under way; see `skidway controller list`, and wait for it or \
                 `skidway controller cancel` it",
            ));
        }
        None => {}
    }
    let is_there =
        |(id, address): (&NodeId, &String)| metadata.controllers.get(id).is_some_and(|it| it.address == *address);
    if outcome.iter().eq(metadata.controllers.keys()) && asked.add.iter().all(is_there) {
        return Ok((outcome, Vec::new()));
    }
    check_names(metadata, request, &outcome)?;
    let newcomers = checked_newcomers(metadata, request)?;
    check_majority(request, &outcome)?;

    let profile_of =
        |id: &NodeId| newcomers.get(id).copied().or_else(|| metadata.controllers.get(id)?.profile.as_ref());
    let configured = settings::by_majority(metadata, &outcome.iter().map(profile_of).collect::<Vec<_>>());
    let changes = SettingChange::between(&metadata.configured, &configured);

    let event = Event::ControllersChanged { added: asked.add.clone(), removed: asked.remove.clone(), cancelled: false };
    let record = match asked.add.iter().find_map(|(id, address)| Some((metadata.controllers.get(id)?, address))) {
        // The quorum treats whoever answers there as it does a controller that has lost its disk.
        Some((moved, address)) => Record::Controller(Controller { address: address.clone(), ..moved.clone() }),
        None => Record::ControllerChange(Some(asked)),
    };
    draft.record(record);
    audit::note(draft, None, event);
    Ok((outcome, changes))
}

pub(super) fn cancel(draft: &mut Draft) {
    if let Some(pending) = draft.metadata().controller_change.clone().filter(|pending| !pending.cancelled) {
        draft.record(Record::ControllerChange(Some(ControllerChange { cancelled: true, ..pending.clone() })));
        let event = Event::ControllersChanged { added: pending.add, removed: pending.remove, cancelled: true };
        audit::note(draft, None, event);
    }
}

fn check_names(metadata: &Metadata, request: &ControllerRequest, outcome: &BTreeSet<NodeId>) -> Result<()> {
    let ControllerRequest { add, remove, running, .. } = request;
    if let Some(stranger) = remove.iter().find(|id| !metadata.controllers.contains_key(id)) {
        return Err(refusal(format!("node {stranger} is not a controller; see `skidway controller list`")));
    }
    for (id, present) in add.keys().filter_map(|id| Some((id, &metadata.controllers.get(id)?.address))) {
        let fault = if !remove.contains(id) {
            format!("node {id} is a controller already, at {present}; `skidway controller replace` moves it")
        } else if running.contains(id) {
            format!("controller {id} is running at {present}; stop it first, or give its successor another id")
        } else if add.len() + remove.len() > 2 {
            format!("controller {id} can keep its id only in a change that does nothing else")
        } else {
            continue;
        };
        return Err(refusal(fault));
    }
    match outcome.len() {
        0 => Err(refusal("that would leave no controller; add another first")),
        1..=MAX_CONTROLLERS => Ok(()),
        count => Err(refusal(format!(
            "that would make {count} controllers, and the limit is {MAX_CONTROLLERS}; `skidway controller replace` \
             swaps one for another"
        ))),
    }
}

fn checked_newcomers<'a>(metadata: &Metadata, request: &'a ControllerRequest) -> Result<BTreeMap<NodeId, &'a Profile>> {
    let mut profiles = BTreeMap::new();
    for (&id, answer) in &request.newcomers {
        let profile = answer.as_ref().map_err(Clone::clone)?;
        upgrade::check_fit(metadata, id, &profile.versions)?;
        profiles.insert(id, profile);
    }
    Ok(profiles)
}

fn check_majority(request: &ControllerRequest, outcome: &BTreeSet<NodeId>) -> Result<()> {
    let is_up = |id: &&NodeId| request.running.contains(id) || request.newcomers.contains_key(id);
    let (up, down): (Vec<&NodeId>, Vec<&NodeId>) = outcome.iter().partition(is_up);
    if up.len() > down.len() {
        return Ok(());
    }
    let down: Vec<_> = down.iter().map(ToString::to_string).collect();
    Err(refusal(format!(
        "that would leave {} of {} controllers running, which is no majority; first start or remove those that are \
         down: {}",
        up.len(),
        outcome.len(),
        down.join(", ")
    )))
}

fn refusal(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidRequest, message)
}
