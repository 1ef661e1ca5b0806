//! The methods of the client listener, by which its calls are counted.

use anyhow::{Context, Result};
use prost::Message;
use prost_types::FileDescriptorSet;
use skidway_listener::Method;
use skidway_proto::PUBLIC_DESCRIPTORS;

const DESCRIPTORS: [&[u8]; 4] = [
    PUBLIC_DESCRIPTORS,
    tonic_health::pb::FILE_DESCRIPTOR_SET,
    tonic_reflection::pb::v1::FILE_DESCRIPTOR_SET,
    tonic_reflection::pb::v1alpha::FILE_DESCRIPTOR_SET,
];

/// Call this once: the names are never freed.
pub fn all() -> Result<Vec<Method>> {
    let mut methods = Vec::new();
    for descriptors in DESCRIPTORS {
        for file in FileDescriptorSet::decode(descriptors).context("cannot list the API's methods")?.file {
            for service in &file.service {
                let full_name: &'static str = format!("{}.{}", file.package(), service.name()).leak();
                methods.extend(service.method.iter().map(|method| Method {
                    service: full_name,
                    name: method.name().to_owned().leak(),
                    is_timed: !method.client_streaming() && !method.server_streaming(),
                }));
            }
        }
    }
    Ok(methods)
}
