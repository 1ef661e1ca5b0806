//! The table of crates in `docs/architecture.md`, against the manifests.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use serde_json::Value;

const PAGE: &str = include_str!("../../docs/architecture.md");

/// The crates that a client shares with a node. All others are the server's.
const SHARED_WITH_CLIENT: [&str; 4] = ["model", "proto", "record", "tls"];

/// The libraries through which no crate reaches a file, a socket or a thread. Check a library before you list it.
const WITHOUT_IO: &str = "base64 bytes bytesize crc32c flate2 futures hashbrown humantime lz4_flex memchr parking_lot \
    prometheus-client rand ring serde serde_json sha2 snap strsim subtle thiserror tracing uuid zstd";

/// What the table owns up to: the real disk, the threads that hash passwords, and the simulation's command line.
const ADMITTED_IO: [(&str, &str); 3] = [("storage", "rustix"), ("access", "tokio"), ("simulation", "clap")];

struct Row {
    name: &'static str,
    does_io: bool,
}

struct Manifest {
    description: String,
    /// The workspace's crates that it uses, without their prefix. Those of its tests and build script do not count.
    crates: BTreeSet<String>,
    libraries: BTreeSet<String>,
}

fn table() -> Vec<Row> {
    let (_, section) = PAGE.split_once("## The crates").unwrap();
    let row = |line: &'static str| {
        let (name, cells) = line.strip_prefix("| `")?.split_once('`')?;
        Some(Row { name, does_io: cells.ends_with("| Yes |") })
    };
    section.lines().filter_map(row).collect()
}

fn manifests() -> BTreeMap<String, Manifest> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]).current_dir(env!("CARGO_MANIFEST_DIR"));
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let name = |item: &Value| item["name"].as_str().unwrap().trim_start_matches("skidway-").to_owned();
    let manifest = |package: &Value| {
        let used = package["dependencies"].as_array().unwrap().iter().filter(|used| used["kind"].is_null());
        let crates = used.clone().filter(|used| used["path"].is_string()).map(name).collect();
        let libraries = used.filter(|used| used["path"].is_null()).map(name).collect();
        let description = package["description"].as_str().unwrap_or_default().to_owned();
        (name(package), Manifest { description, crates, libraries })
    };
    metadata["packages"].as_array().unwrap().iter().map(manifest).collect()
}

#[test]
fn every_crate_is_listed_and_depends_only_on_those_above_it() {
    let (table, manifests) = (table(), manifests());
    let mut listed: Vec<&str> = table.iter().map(|row| row.name).collect();
    listed.sort_unstable();
    assert_eq!(listed, manifests.keys().map(String::as_str).collect::<Vec<_>>(), "the table, and the workspace");
    for (place, Row { name, .. }) in table.iter().enumerate() {
        for used in &manifests[*name].crates {
            assert!(table[..place].iter().any(|row| row.name == used), "{name} uses {used}, which is below it");
        }
    }
}

#[test]
fn the_client_depends_on_no_server_crate() {
    let manifests = manifests();
    for name in SHARED_WITH_CLIENT.into_iter().chain(["client"]) {
        for used in &manifests[name].crates {
            assert!(SHARED_WITH_CLIENT.contains(&used.as_str()), "{name} brings {used} into the client");
        }
    }
}

#[test]
fn a_crate_that_claims_no_io_depends_on_nothing_that_does_any() {
    let manifests = manifests();
    let cores: BTreeSet<&str> = table().into_iter().filter(|row| !row.does_io).map(|row| row.name).collect();
    assert!(cores.contains("replica") && !cores.contains("broker"), "the last column was misread: {cores:?}");
    for &name in &cores {
        let Manifest { crates, libraries, .. } = &manifests[name];
        for used in crates.iter().chain(libraries).map(String::as_str) {
            let is_free = cores.contains(used) || WITHOUT_IO.split_whitespace().any(|library| library == used);
            assert!(is_free || ADMITTED_IO.contains(&(name, used)), "{name} claims no I/O, but uses {used}");
        }
    }
}

#[test]
fn every_crate_is_described_and_the_internal_ones_say_so() {
    for (name, Manifest { description, .. }) in manifests() {
        let is_internal = !matches!(name.as_str(), "client" | "skidway");
        assert!(!description.is_empty(), "{name} has no description");
        assert_eq!(description.starts_with("Internal to Skidway: "), is_internal, "{name}: {description}");
    }
}
