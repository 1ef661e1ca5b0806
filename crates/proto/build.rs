//! Compiles the protos with protox, so that building needs no `protoc`.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use prost::Message;
use prost_types::FileDescriptorSet;

const ROOT: &str = "../../proto";
const MAY_GROW: &str = r#"#[cfg_attr(not(feature = "exhaustive"), non_exhaustive)]"#;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed={ROOT}");
    let public = protos_in("skidway/v1")?;
    let all = [public.clone(), protos_in("skidway/cluster/v1")?].concat();

    // Reflection shows the public API alone.
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let public = protox::compile(public, [ROOT])?;
    fs::write(out.join("public.binpb"), public.encode_to_vec())?;

    fs::write(out.join("cluster.binpb"), protox::compile(protos_in("skidway/cluster/v1")?, [ROOT])?.encode_to_vec())?;

    admin_answers(&public)
        .into_iter()
        .fold(tonic_prost_build::configure(), |builder, name| builder.type_attribute(name, MAY_GROW))
        .codec_path("crate::codec::Codec")
        .bytes(".")
        .btree_map(".")
        // They hold a password, and have a `Debug` that leaves it out.
        .skip_debug([".skidway.v1.CreateUserRequest", ".skidway.v1.AlterUserRequest"])
        .compile_fds(protox::compile(all, [ROOT])?)?;
    Ok(())
}

/// The messages and enums in the admin service's answers, which `skidway-client` hands to its callers as they are.
fn admin_answers(public: &FileDescriptorSet) -> BTreeSet<&str> {
    let services = public.file.iter().flat_map(|file| &file.service);
    let methods = services.filter(|service| service.name() == "AdminService").flat_map(|service| &service.method);
    let mut unvisited: Vec<_> = methods.map(|method| method.output_type()).collect();
    let mut found = BTreeSet::new();
    while let Some(name) = unvisited.pop() {
        let Some(short_name) = name.strip_prefix(".skidway.v1.") else { continue };
        let mut messages = public.file.iter().flat_map(|file| &file.message_type);
        if found.insert(name)
            && let Some(message) = messages.find(|message| message.name() == short_name)
        {
            // A map's key and value are the fields of a nested message.
            let fields = message.field.iter().chain(message.nested_type.iter().flat_map(|entry| &entry.field));
            unvisited.extend(fields.map(|field| field.type_name()));
        }
    }
    found
}

fn protos_in(folder: &str) -> Result<Vec<PathBuf>, Box<dyn Error>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(Path::new(ROOT).join(folder))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "proto") {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
