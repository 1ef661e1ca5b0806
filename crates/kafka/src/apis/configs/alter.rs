//! IncrementalAlterConfigs, and AlterConfigs, which replaces all of a resource's settings.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::incremental_alter_configs_request::AlterableConfig;
use kafka_protocol::messages::{
    AlterConfigsRequest, AlterConfigsResponse, IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse,
    alter_configs_response, incremental_alter_configs_response,
};
use skidway_broker::operations::Action;
use skidway_model::ErrorCode;
use skidway_model::settings::{Described, Source, canonical_cluster_name, canonical_topic_name};
use skidway_proto::v1;

use super::{Edit, Resource};
use crate::apis::Call;
use crate::errors::{Failure, Outcome};

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

pub(in crate::apis) async fn alter(
    call: &Call<'_>,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    let mut response = IncrementalAlterConfigsResponse::default();
    for asked in request.resources {
        let altered = async {
            let (resource, present) = look_up(call, asked.resource_type, &asked.resource_name)?;
            let mut edit = Edit::default();
            asked.configs.iter().try_for_each(|config| operate(&mut edit, config, &present))?;
            edit.check_bounds(&present)?;
            apply(call, resource, edit, &[], request.validate_only).await
        };
        let (code, message) = call.verdict(&altered.await);
        let result = incremental_alter_configs_response::AlterConfigsResourceResponse::default();
        let result = result.with_resource_type(asked.resource_type).with_resource_name(asked.resource_name);
        response.responses.push(result.with_error_code(code).with_error_message(message));
    }
    response
}

pub(in crate::apis) async fn replace(call: &Call<'_>, request: AlterConfigsRequest) -> AlterConfigsResponse {
    let mut response = AlterConfigsResponse::default();
    for asked in request.resources {
        let replaced = async {
            let (resource, mut own) = look_up(call, asked.resource_type, &asked.resource_name)?;
            let source = if resource == Resource::Cluster { Source::Cluster } else { Source::Topic };
            own.retain(|setting| setting.source == source);
            let mut edit = Edit::default();
            asked.configs.iter().try_for_each(|config| edit.set(&config.name, config.value.as_deref()))?;
            apply(call, resource, edit, &own, request.validate_only).await
        };
        let (code, message) = call.verdict(&replaced.await);
        let result = alter_configs_response::AlterConfigsResourceResponse::default();
        let result = result.with_resource_name(asked.resource_name).with_resource_type(asked.resource_type);
        response.responses.push(result.with_error_code(code).with_error_message(message));
    }
    response
}

fn look_up<'a>(call: &Call<'_>, kind: i8, name: &'a str) -> Outcome<(Resource<'a>, Vec<Described>)> {
    let resource = Resource::parse(call, kind, name)?;
    resource.authorize(call, Action::Admin)?;
    let metadata = call.operations.metadata().map_err(Failure::of_change)?;
    Ok((resource, resource.settings(&metadata)?))
}

fn operate(edit: &mut Edit, config: &AlterableConfig, present: &[Described]) -> Outcome<()> {
    let (name, value) = (config.name.as_str(), config.value.as_deref());
    match config.config_operation {
        SET => edit.set(name, value),
        DELETE => edit.unset(name),
        operation @ (APPEND | SUBTRACT) => {
            if Edit::has_no_effect(name) {
                return Ok(());
            }
            let list = present.iter().find(|setting| setting.name == name && name.ends_with("cleanup.policy"));
            let list = list.ok_or_else(|| Failure::new(Code::InvalidConfig, format!("{name:?} is not a list")))?;
            let given = value.unwrap_or_default().split(',').map(str::trim);
            let kept = list.value.split(',').filter(|item| !given.clone().any(|given| given == *item));
            let added = given.clone().filter(|_| operation == APPEND);
            edit.set(name, Some(&kept.chain(added).collect::<Vec<_>>().join(",")))
        }
        other => Err(Failure::new(Code::InvalidRequest, format!("{other} is no operation on a setting"))),
    }
}

/// Makes an edit, and drops those of the `replaced` settings that it does not set.
async fn apply(
    call: &Call<'_>,
    resource: Resource<'_>,
    edit: Edit,
    replaced: &[Described],
    dry_run: bool,
) -> Outcome<()> {
    match resource {
        Resource::Topic(name) => {
            let (set, unset) = edit.for_topic()?.replacing(replaced, canonical_topic_name);
            let (topic, set) = (name.to_owned(), set.into_iter().collect());
            let request = v1::AlterTopicRequest { name: topic, set, unset, dry_run, release_hold: false };
            call.admin().alter_topic(request).await.map(drop).map_err(|mut error| {
                if error.code == ErrorCode::RetentionHold {
                    error.message +=
                        &format!("; Kafka's tools cannot, so use `skidway topic alter {name} --release-hold`");
                }
                Failure::of_change(error)
            })
        }
        Resource::Cluster => {
            let (set, unset) = edit.replacing(replaced, canonical_cluster_name);
            let request = v1::AlterClusterConfigRequest { set: set.into_iter().collect(), unset, dry_run };
            call.admin().alter_cluster(request).await.map(drop).map_err(Failure::of_cluster)
        }
        Resource::ThisBroker => Err(Failure::new(
            Code::InvalidRequest,
            "a running broker's own settings cannot be changed; change the cluster's, with --entity-default",
        )),
    }
}
