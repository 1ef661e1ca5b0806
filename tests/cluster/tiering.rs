//! Tiered storage in a directory. `tests/tiering.sh` does the same against an S3 server, at size.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use skidway_model::ErrorCode;
use skidway_proto::v1;
use tempfile::TempDir;

use crate::harness::{Fixture, Process, eventually, fetch_request};

const TIERED: &str = "-p 1 -c remote.storage.enable=true -c local.retention.bytes=32KiB -c segment.bytes=16KiB \
                      -c max.message.bytes=4KiB";
const EPOCH_MS: usize = 1_700_000_000_000;

struct Tiered {
    fixture: Fixture,
    store: TempDir,
}

fn value(offset: usize) -> String {
    format!("<{offset}>{}", "-".repeat(200))
}

fn values(offsets: impl Iterator<Item = usize>) -> Vec<u8> {
    offsets.map(|offset| value(offset) + "\n").collect::<String>().into_bytes()
}

fn files(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> = paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

impl Tiered {
    /// A topic `events` of 1,000 records, of which the brokers have kept only the last few hundred.
    fn new() -> Self {
        let store = TempDir::new().unwrap();
        let url = format!("remote.storage.url=file://{}/a store%", store.path().display());
        let tiered = Self { fixture: Fixture::with(1, 3, &[&url]), store };
        tiered.fixture.run(&format!("topic create events {TIERED} -c retention.ms=-1")).ok();
        tiered.produce(0..1000);
        tiered.wait_until_uploaded(1000);
        tiered
    }

    /// Every hundredth record has a key, and the timestamps count up.
    fn produce(&self, offsets: Range<usize>) {
        let line = |offset: usize| {
            let key = (offset % 100 == 50).then_some("customer-1041");
            serde_json::json!({"key": key, "value": value(offset), "timestamp": EPOCH_MS + offset}).to_string() + "\n"
        };
        self.fixture
            .run_with_input("produce events --input jsonl", offsets.map(line).collect::<String>().as_bytes())
            .ok();
    }

    fn wait_until_uploaded(&self, end: u64) {
        self.fixture.partition_when("events", "every replica to hold only the last records", |partition| {
            let is_settled = |log: &v1::ReplicaLog| log.end_offset == end && log.size_bytes < 48 << 10;
            partition.logs.len() == 3 && partition.logs.iter().all(is_settled)
        });
    }

    fn objects(&self, kind: &str) -> Vec<PathBuf> {
        let mut objects = files(self.store.path());
        objects.retain(|path| path.to_string_lossy().ends_with(kind));
        objects
    }

    fn stores(&self, text: &str) -> bool {
        let mut contents = self.objects("").into_iter().filter_map(|path| fs::read(path).ok());
        contents.any(|bytes| memchr::memmem::find(&bytes, text.as_bytes()).is_some())
    }

    /// Not even an empty directory may be left beside it.
    fn wait_for_the_marker_alone(&self) {
        let cluster = self.objects("/marker").remove(0).with_file_name("");
        eventually("an empty store", || fs::read_dir(&cluster).unwrap().count(), |count| *count == 1);
    }

    fn wait_for_problem(&self, kind: &str) -> String {
        let rpc = self.fixture.any_rpc();
        let problems = || rpc.call(rpc.admin().check_health(v1::CheckHealthRequest {})).unwrap().problems;
        let found = || problems().into_iter().find(|problem| problem.kind == kind);
        eventually(kind, found, Option::is_some).unwrap().message
    }

    /// Waits until `retention explain` shows segments in each tier, and only the open one on the brokers alone.
    fn wait_for_every_closed_segment(&self) {
        let tiers = || {
            let explained = self.fixture.run("retention explain events --format json").json();
            let segments = explained["partitions"][0]["segments"].as_array().unwrap().iter();
            let mut tiers: Vec<_> = segments.map(|segment| segment["tier"].as_str().unwrap().to_owned()).collect();
            tiers.dedup_by(|next, previous| next == previous && next != "local");
            tiers
        };
        eventually("every closed segment to be uploaded", tiers, |tiers| tiers == &["remote", "both", "local"]);
    }
}

#[test]
fn both_tiers_read_as_one_log_also_from_a_rebuilt_replica() {
    let mut tiered = Tiered::new();
    tiered.fixture.assert_holds("events", &values(0..1000));
    for offset in [0, 1, 333, 999] {
        let expected = value(offset) + "\n";
        assert_eq!(tiered.fixture.run(&format!("consume events -n 1 -o {offset}")).text(), expected);
        assert_eq!(tiered.fixture.run(&format!("consume events -n 1 -o @{}", EPOCH_MS + offset)).text(), expected);
    }
    tiered.wait_for_every_closed_segment();

    // The preferred leader comes back empty, copies only the local part, and leads again.
    let preferred = tiered.fixture.partition_when("events", "its replicas", |_| true).replicas[0];
    tiered.fixture.kill(preferred);
    fs::remove_dir_all(tiered.fixture.node(preferred).data_dir()).unwrap();
    tiered.produce(1000..1500);
    tiered.fixture.heal();
    tiered.fixture.partition_when("events", "the rebuilt leader", |partition| partition.leader == Some(preferred));
    tiered.produce(1500..2000);
    tiered.wait_until_uploaded(2000);
    tiered.fixture.assert_holds("events", &values(0..2000));
    eventually("one manifest", || tiered.objects(".manifest").len(), |count| *count == 1);
}

#[test]
fn trims_erasures_expiry_and_deletion_reach_the_store() {
    let tiered = Tiered::new();
    let fixture = &tiered.fixture;
    // What a crash in the middle of a write leaves in a directory.
    let staged = tiered.objects(".part").remove(0).with_extension("part#1");
    fs::write(staged, "customer-1041").unwrap();

    fixture.run("topic trim events -p 0 --before 133 --yes").ok();
    fixture.assert_holds("events", &values(133..1000));
    eventually(
        "the trimmed records to go",
        || ["<0>", "<100>", "<133>"].map(|it| tiered.stores(it)),
        |found| *found == [false, false, true],
    );

    assert!(tiered.stores("customer-1041"));
    let erasure = fixture.run("erase events --key customer-1041 --yes --format json").json();
    assert_eq!(erasure["gone_everywhere"], Value::Bool(true), "{erasure}");
    assert!(!tiered.stores("customer-1041") && !tiered.stores("<450>"));
    fixture.assert_holds("events", &values((133..1000).filter(|offset| offset % 100 != 50)));

    fixture.run("topic alter events -c retention.bytes=100KiB --yes").ok();
    eventually("older records to go by size", || tiered.stores("<400>"), |stored| !stored);
    let start = fixture.partition_when("events", "its start", |it| it.start_offset.is_some()).start_offset.unwrap();
    assert!((401..600).contains(&start), "{start}");
    assert_eq!(fixture.any_rpc().fetch(fetch_request("events", 400)).unwrap_err().code, ErrorCode::OffsetDeleted);

    fixture.run("topic alter events -c retention.max.ms=1s --yes").ok();
    tiered.wait_for_the_marker_alone();
    fixture.assert_holds("events", b"");

    fixture.run("topic alter events --unset retention.max.ms --unset retention.bytes --yes").ok();
    tiered.produce(1000..1500);
    tiered.wait_until_uploaded(1500);
    fixture.assert_holds("events", &values(1000..1500));
    fixture.run("topic delete events --yes").ok();
    tiered.wait_for_the_marker_alone();
}

#[test]
fn turning_tiering_off_keeps_the_records_until_they_are_given_up() {
    let tiered = Tiered::new();
    let fixture = &tiered.fixture;
    fixture.run("topic alter events -c cleanup.policy=compact --yes").refuses("compact");
    fixture.run("topic create keyed -c cleanup.policy=compact -c remote.storage.enable=true").refuses("compact");

    fixture.run("topic alter events -c remote.storage.enable=false --yes").ok();
    tiered.produce(1000..1500);
    fixture.assert_holds("events", &values(0..1500));
    assert!(!tiered.stores("<1200>"));

    fixture.run("topic alter events -c remote.log.delete.on.disable=true --yes").ok();
    tiered.wait_for_the_marker_alone();
    let start = fixture.partition_when("events", "its start", |it| it.start_offset.is_some()).start_offset.unwrap();
    assert!((700..1000).contains(&start), "{start}");
    fixture.assert_holds("events", &values(start as usize..1500));

    fixture.run("topic alter events -c remote.storage.enable=true --yes").ok();
    tiered.wait_until_uploaded(1500);
    fixture.assert_holds("events", &values(start as usize..1500));
}

#[test]
fn a_lost_store_is_retriable_and_a_damaged_object_is_named() {
    let tiered = Tiered::new();
    let (fixture, rpc) = (&tiered.fixture, tiered.fixture.any_rpc());
    let first_part = tiered.objects(".part").remove(0);
    let (name, intact) = (first_part.file_name().unwrap().to_str().unwrap(), fs::read(&first_part).unwrap());

    let mut flipped = intact.clone();
    flipped[intact.len() / 2] ^= 1;
    for (contents, problem) in [(Some(flipped), "corrupt"), (Some(Vec::new()), "corrupt"), (None, "missing")] {
        contents.map_or_else(|| fs::remove_file(&first_part), |bytes| fs::write(&first_part, bytes)).unwrap();
        let error = rpc.fetch(fetch_request("events", 0)).unwrap_err();
        assert_eq!(error.code, ErrorCode::RemoteDamaged, "{error}");
        assert!(error.message.contains(&format!("{name} is {problem}")), "{error}");
    }
    fixture.run("consume events -e").fails(name);
    fs::write(&first_part, intact).unwrap();

    // As when a mount goes away: the path answers, and nothing is there.
    let (mounted, away) = (tiered.store.path().join("a store%"), tiered.store.path().join("away"));

    tiered.wait_for_every_closed_segment();
    fs::rename(&mounted, &away).unwrap();
    tiered.produce(1000..1500);
    assert!(tiered.wait_for_problem("upload_backlog").contains("marker is missing"));
    assert_eq!(rpc.fetch(fetch_request("events", 0)).unwrap_err().code, ErrorCode::RemoteUnavailable);
    assert!(!mounted.exists(), "a broker has written to the empty mount point");
    fixture.run(&format!("topic create more {TIERED}")).refuses("lacks the cluster's objects");

    fs::rename(&away, &mounted).unwrap();
    tiered.wait_until_uploaded(1500);
    fixture.assert_holds("events", &values(0..1500));
}

#[test]
#[cfg(target_os = "linux")]
fn tiering_is_refused_unless_every_broker_sees_the_same_store() {
    let mut fixture = Fixture::with(1, 2, &["remote.storage.url=file:///proc/self/cwd/store"]);
    let create = "topic create events -r 1 -c remote.storage.enable=true";
    let homes = [TempDir::new().unwrap(), TempDir::new().unwrap()];
    let commands = [1, 2].map(|id| format!("exec \"$0\" {}", fixture.node(id).command_line()));
    let start = |id: usize, home: &TempDir| {
        let arguments = ["-c", &commands[id - 1], env!("CARGO_BIN_EXE_skidway")];
        Process::spawn(Command::new("sh").args(arguments).current_dir(home.path()))
    };
    let wait_for = |fixture: &Fixture, id| {
        let rpc = fixture.rpc(id);
        let serves = || rpc.call(rpc.admin().get_cluster_config(v1::GetClusterConfigRequest {}));
        eventually("the broker to serve", serves, Result::is_ok).unwrap();
    };
    fixture.stop(1);
    fixture.stop(2);

    let _first = start(1, &homes[0]);
    wait_for(&fixture, 1);
    fixture.run(create).refuses("broker 2: it must be running");
    let second = start(2, &homes[1]);
    wait_for(&fixture, 2);
    fixture.run(create).refuses("another mount or endpoint");
    assert_eq!(homes.each_ref().map(|home| files(home.path()).len()), [0, 0]);

    drop(second);
    let _second = start(2, &homes[0]);
    wait_for(&fixture, 2);
    fixture.run(create).ok();
}
