//! DescribeConfigs.

use std::collections::HashSet;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use kafka_protocol::protocol::StrBytes;
use skidway_broker::operations::Action;
use skidway_model::metadata::Metadata;
use skidway_model::settings::{DEFINITIONS, Described, Kind, SettingMap, Source, describe_topic};

use super::Resource;
use super::edit::FIXED;
use crate::apis::{Call, text};
use crate::connection::Close;
use crate::errors::{Failure, Outcome};

/// In one reply, where each takes about 300 bytes of memory.
const MAX_SETTINGS: usize = 200_000;

/// A topic's settings, with those of Kafka's that have only one value here.
pub(in crate::apis) fn of_topic(metadata: &Metadata, own: &SettingMap, replicas: u32) -> Vec<Described> {
    let mut settings = describe_topic(own, &metadata.overrides, &metadata.configured, replicas);
    let fixed = FIXED.iter().map(|(name, value, _)| (name.to_string(), value.to_string()));
    settings.extend(fixed.map(|(name, value)| Described { name, value, source: Source::Default }));
    settings
}

pub(in crate::apis) fn source_code(source: Source) -> i8 {
    match source {
        Source::Topic => 1,
        Source::Cluster => 3,
        Source::Configuration => 4,
        Source::Default => 5,
    }
}

pub(in crate::apis) fn describe(
    call: &Call<'_>,
    request: &DescribeConfigsRequest,
) -> Result<DescribeConfigsResponse, Close> {
    let metadata = call.metadata()?;
    let mut response = DescribeConfigsResponse::default();
    let (mut seen, mut listed) = (HashSet::new(), 0);
    for asked in request.resources.iter().filter(|asked| seen.insert((asked.resource_type, &asked.resource_name))) {
        let settings = if listed < MAX_SETTINGS {
            settings(call, &metadata, asked)
        } else {
            Err(Failure::new(Code::InvalidRequest, "the reply is full; ask about fewer topics at a time"))
        };
        let (code, message) = call.verdict(&settings);
        let is_read_only =
            matches!(Resource::parse(call, asked.resource_type, &asked.resource_name), Ok(Resource::ThisBroker));
        let entries = settings.into_iter().flatten().map(|it| entry(request, it).with_read_only(is_read_only));
        let configs: Vec<_> = entries.collect();
        listed += configs.len();
        response.results.push(
            DescribeConfigsResult::default()
                .with_resource_type(asked.resource_type)
                .with_resource_name(asked.resource_name.clone())
                .with_error_code(code)
                .with_error_message(message)
                .with_configs(configs),
        );
    }
    Ok(response)
}

fn settings(call: &Call<'_>, metadata: &Metadata, asked: &DescribeConfigsResource) -> Outcome<Vec<Described>> {
    let resource = Resource::parse(call, asked.resource_type, &asked.resource_name)?;
    resource.authorize(call, Action::Describe)?;
    let mut settings = resource.settings(metadata)?;
    if resource == Resource::Cluster {
        settings.retain(|setting| setting.source == Source::Cluster);
    }
    if !matches!(resource, Resource::Topic(_)) {
        // The one setting whose name on Kafka's brokers is not the cluster's own.
        let largest_batch = settings.iter_mut().filter(|setting| setting.name == "max.message.bytes");
        largest_batch.for_each(|setting| setting.name = "message.max.bytes".to_owned());
    }
    if let Some(names) = asked.configuration_keys.as_ref().filter(|names| !names.is_empty()) {
        settings.retain(|setting| names.iter().any(|name| name.as_str() == setting.name));
    }
    Ok(settings)
}

fn entry(request: &DescribeConfigsRequest, setting: Described) -> DescribeConfigsResourceResult {
    let definition = DEFINITIONS.iter().find(|known| known.spellings().any(|spelling| spelling.name == setting.name));
    let (boolean, string, int, long, double, list) = (1, 2, 3, 5, 6, 7);
    let kind = match definition.map(|definition| definition.kind) {
        Some(Kind::Count { .. }) => int,
        Some(Kind::Duration { max, .. } | Kind::Size { max, .. }) if i32::try_from(max).is_ok() => int,
        Some(Kind::Duration { .. } | Kind::Size { .. } | Kind::Local(_)) => long,
        Some(Kind::Ratio) => double,
        Some(Kind::Policy) => list,
        _ if setting.value.parse::<bool>().is_ok() => boolean,
        _ => string,
    };
    let documentation = definition.filter(|_| request.include_documentation);
    let (name, value, source) = (text(setting.name), Some(text(setting.value)), source_code(setting.source));
    let synonym = || DescribeConfigsSynonym::default().with_name(name.clone()).with_value(value.clone());
    DescribeConfigsResourceResult::default()
        .with_synonyms(request.include_synonyms.then(|| synonym().with_source(source)).into_iter().collect())
        .with_name(name)
        .with_value(value)
        .with_config_source(source)
        .with_config_type(kind)
        .with_documentation(documentation.map(|definition| StrBytes::from_static_str(definition.doc)))
}
