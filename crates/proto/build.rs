//! Compiles the protos with protox, so that building needs no `protoc`.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use prost::Message;

const ROOT: &str = "../../proto";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed={ROOT}");
    let public = protos_in("skidway/v1")?;
    let all = [public.clone(), protos_in("skidway/cluster/v1")?].concat();

    // Reflection shows the public API alone.
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("public.binpb"), protox::compile(public, [ROOT])?.encode_to_vec())?;

    fs::write(out.join("cluster.binpb"), protox::compile(protos_in("skidway/cluster/v1")?, [ROOT])?.encode_to_vec())?;

    tonic_prost_build::configure()
        .codec_path("crate::codec::Codec")
        .bytes(".")
        .btree_map(".")
        // They hold a password, and have a `Debug` that leaves it out.
        .skip_debug([".skidway.v1.CreateUserRequest", ".skidway.v1.AlterUserRequest"])
        .compile_fds(protox::compile(all, [ROOT])?)?;
    Ok(())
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
