//! The files that each release wrote, in tests/releases, are opened by this version. scripts/record-data made them.
//!
//! Controller 101 and broker 1 were stopped cleanly. Broker 2 was killed in the middle of a rewrite, and has an erasure
//! to catch up on.

mod kinds;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use skidway::local::Role;
use skidway_proto::v1;
use skidway_record::{BatchHeader, Codec};
use skidway_storage::versioned;

use crate::harness::{Fixture, Process, eventually, fetch_request, skidway};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const ERASED_KEYS: &[u8] = b"forget-";

fn releases() -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(REPOSITORY).join("tests/releases")).unwrap();
    let releases: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    assert!(!releases.is_empty());
    releases
}

fn copy_of(release: &Path) -> Fixture {
    let fixture = Fixture::on_copy_of(&release.join("data"), 1, 2, &["default.replication.factor=2"]);
    // Git keeps no empty directory, and without it the controller would not trust sled's files.
    fs::create_dir(fixture.data_dir().join("controller-101/quorum/applied/blobs")).unwrap();
    fixture
}

fn has_rebuilt_its_metadata(fixture: &mut Fixture) -> bool {
    fs::read_to_string(fixture.node(101).log_path()).unwrap().contains("rebuilding the applied metadata")
}

fn files(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

fn files_with(dir: &Path, bytes: &[u8]) -> Vec<PathBuf> {
    let holds = |path: &PathBuf| fs::read(path).is_ok_and(|it| memchr::memmem::find(&it, bytes).is_some());
    files(dir).into_iter().filter(holds).collect()
}

/// Objects may have gained fields, and the audit log entries.
fn includes(shown: &Value, noted: &Value, may_grow: bool) -> bool {
    match (shown, noted) {
        (Value::Object(shown), Value::Object(noted)) => {
            noted.iter().all(|(key, noted)| shown.get(key).is_some_and(|it| includes(it, noted, key == "entries")))
        }
        (Value::Array(shown), Value::Array(noted)) => {
            (shown.len() == noted.len() || (may_grow && shown.len() > noted.len()))
                && shown.iter().zip(noted).all(|(shown, noted)| includes(shown, noted, false))
        }
        _ => shown == noted,
    }
}

/// Every record, offset, setting, user, permission and audit entry, as the commands showed them at the time.
fn check_contents(fixture: &Fixture, release: &Path) {
    let notes: Vec<Value> = serde_json::from_slice(&fs::read(release.join("contents.json")).unwrap()).unwrap();
    assert!(!notes.is_empty());
    for note in notes {
        let (command, noted) = (note["command"].as_str().unwrap(), &note["output"]);
        let output = fixture.run(&format!("{command} --format json --timeout 80s")).ok();
        let shown: Value = serde_json::Deserializer::from_slice(&output).into_iter::<Value>().flatten().collect();
        assert!(includes(&shown, noted, false), "`{command}` shows\n{shown}\nand showed\n{noted}");
    }
}

/// Sends each stored batch again, as its producer would after a lost answer. Any other write would expire them first.
fn check_producers(fixture: &Fixture) {
    let (rpc, mut codecs) = (fixture.any_rpc(), Vec::new());
    for partition in 0..2 {
        let format = v1::RecordFormat::Batches.into();
        let fetch = v1::FetchRequest { partition, format, ..fetch_request("plain", 0) };
        // Leaders are still returning to their preferred replicas.
        for batch in eventually("the batches", || rpc.fetch(fetch.clone()), Result::is_ok).unwrap().batches {
            let header = BatchHeader::parse(&batch).unwrap();
            let topic = "plain".to_owned();
            let retry = v1::ProduceRequest { topic, partition: Some(partition), batch, ..Default::default() };
            let offset = eventually("an answer", || rpc.produce(retry.clone()), Result::is_ok).unwrap();
            assert_eq!(offset, header.base_offset as u64);
            codecs.push(header.codec);
        }
    }
    assert!([Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd].iter().all(|it| codecs.contains(it)));
}

fn write_more(fixture: &Fixture) {
    for topic in ["plain -p 0", "indexed", "compacted", "tiered", "trimmed", "held", "erased"] {
        let read = || fixture.run(&format!("consume {topic} -e --timeout 80s")).ok();
        let before = read();
        fixture.run_with_input(&format!("produce {topic} -k later --timeout 80s"), b"more\n").ok();
        assert!(read() == [&before[..], b"more\n"].concat(), "{topic}");
    }
    assert_eq!(fixture.run("consume trimmed -g billing -e --timeout 80s").text(), "8\n9\n10\nmore\n");
    fixture.run("topic delete held --yes").fails("retention.min.ms");
    fixture.run("erase tiered --key a --yes --timeout 80s").ok();
    assert_eq!(fixture.run("consume tiered -e -f %k, --timeout 80s").text(), "c,d,later,");
}

fn check_logins(fixture: &Fixture) {
    let run_as = |user: &str, password: &str, command: &str| {
        let mut command = skidway(&format!("{command} --user {user} -b {}", fixture.cluster.bootstrap()[0]));
        Process::spawn(command.env("SKIDWAY_PASSWORD", password)).finish()
    };
    run_as("keeper", "timber yard", "user logins on").ok();
    run_as("ada", "timber yard", "topic describe plain").ok();
    run_as("ada", "timber yard", "consume held -e").fails("user ada lacks");
    run_as("ada", "another yard", "topic list").fails("password");
}

fn verify_logs(fixture: &Fixture) {
    for broker in fixture.cluster.nodes().iter().filter(|node| node.role() == Role::Broker) {
        Process::spawn(skidway("log verify").arg(broker.data_dir())).finish().ok();
    }
}

/// Gives a file that is one envelope the highest version there can be, and returns its new contents.
fn make_newer(path: &Path) -> Vec<u8> {
    let bytes = fs::read(path).unwrap();
    let magic = *bytes.first_chunk().unwrap();
    let newer = versioned::seal(magic, u16::MAX, versioned::unseal(&bytes, path, 0, magic, u16::MAX).unwrap().1);
    fs::write(path, &newer).unwrap();
    newer
}

#[test]
fn a_cluster_starts_on_each_releases_files_has_all_that_they_held_and_goes_on() {
    for release in releases() {
        let mut fixture = copy_of(&release);
        verify_logs(&fixture);
        assert!(!files_with(fixture.data_dir(), ERASED_KEYS).is_empty());
        fixture.heal();
        assert!(!has_rebuilt_its_metadata(&mut fixture));
        check_producers(&fixture);
        eventually("the open erasures", || files_with(fixture.data_dir(), ERASED_KEYS), Vec::is_empty);
        let request = fixture.node(101).data_dir().join("recover-admin");
        eventually("the expired request to be read", || request.exists(), |exists| !exists);
        check_contents(&fixture, &release);

        write_more(&fixture);
        check_logins(&fixture);
        fixture.cluster.stop_all().unwrap();
        verify_logs(&fixture);
        kinds::assert_recorded(fixture.data_dir());
    }
}

#[test]
fn the_snapshot_and_the_raft_log_hold_the_same_without_sled_and_a_newer_store_is_left_alone() {
    for release in releases() {
        let mut fixture = copy_of(&release);
        // As a crash leaves it.
        fs::remove_file(fixture.node(101).data_dir().join("quorum/applied.seal")).unwrap();
        fixture.heal();
        assert!(has_rebuilt_its_metadata(&mut fixture));
        check_contents(&fixture, &release);

        let marker = files(fixture.data_dir()).into_iter().find(|path| path.ends_with("marker")).unwrap();
        let newer = make_newer(&marker);
        fixture.run("topic create later -c remote.storage.enable=true").fails("has format version 65535");
        assert_eq!(fs::read(marker).unwrap(), newer);
    }
}

#[test]
fn a_node_names_a_file_of_a_newer_format_and_leaves_it_alone() {
    for (id, name) in [(1, "identity"), (1, "cluster"), (101, "cluster"), (101, "quorum/snapshot")] {
        let mut fixture = copy_of(&releases()[0]);
        let node = fixture.node(id);
        let path = node.data_dir().join(name);
        let newer = make_newer(&path);
        node.start().unwrap();
        assert!(!eventually("the node's exit", || node.poll_exit(), Option::is_some).unwrap().success());
        let said = node.log_tail(5);
        assert!(said.contains(&format!("{} has format version 65535", path.display())), "{said}");
        assert_eq!(fs::read(path).unwrap(), newer);
    }
}
