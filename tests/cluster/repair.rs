//! Files are lost or damaged, and the cluster mends them by itself, or says what it is waiting for.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use skidway_proto::v1;

use crate::harness::{Fixture, eventually, lines, produce_request};

const RECORDS: usize = 3000;

/// A cluster with a topic of several segments, and what is in it.
fn filled(controllers: u16, options: &str) -> (Fixture, Vec<u8>) {
    let fixture = Fixture::with(controllers, 3, &[]);
    fixture.run(&format!("topic create file -c segment.bytes=128KiB -c max.message.bytes=32KiB {options}")).ok();
    let text = lines(0..RECORDS);
    fixture.run_with_input("produce file --timeout 80s", &text).ok();
    fixture.wait_for_replicas("file", 0, RECORDS as u64);
    (fixture, text)
}

/// The files under `dir` whose names end so, in order.
fn files(dir: &Path, ending: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(files(&path, ending));
        } else if path.to_string_lossy().ends_with(ending) {
            found.push(path);
        }
    }
    found.sort();
    found
}

fn segments(dir: &Path) -> Vec<PathBuf> {
    let segments = files(&dir.join("logs"), ".log");
    assert!(segments.len() > 3, "too few segments: {segments:?}");
    segments
}

fn flip_a_bit(path: &Path) {
    let file = File::options().read(true).write(true).open(path).unwrap();
    let (middle, mut byte) = (file.metadata().unwrap().len() / 2, [0]);
    file.read_exact_at(&mut byte, middle).unwrap();
    file.write_all_at(&[byte[0] ^ 4], middle).unwrap();
}

fn halve(path: &Path) {
    let file = File::options().write(true).open(path).unwrap();
    file.set_len(file.metadata().unwrap().len() / 2).unwrap();
}

fn problems(fixture: &Fixture, condition: impl Fn(&v1::Finding) -> bool) -> v1::Finding {
    let rpc = fixture.any_rpc();
    let find =
        || rpc.call(rpc.admin().check_health(v1::CheckHealthRequest {})).ok()?.problems.into_iter().find(&condition);
    eventually("a problem in the cluster's health", find, Option::is_some).unwrap()
}

#[test]
fn a_replica_is_rebuilt_whatever_became_of_its_files() {
    let harms: [fn(&Path); 7] = [
        |dir| halve(segments(dir).last().unwrap()),
        |dir| halve(&segments(dir)[1]),
        |dir| fs::remove_file(&segments(dir)[0]).unwrap(),
        |dir| files(dir, ".index").iter().for_each(|index| flip_a_bit(index)),
        |dir| fs::remove_file(&files(dir, "checkpoint")[0]).unwrap(),
        |dir| fs::remove_dir_all(dir.join("logs")).unwrap(),
        |dir| fs::remove_dir_all(dir).unwrap(),
    ];
    let (mut fixture, text) = filled(1, "");
    for harm in harms {
        let (leader, _) = fixture.leader_and_followers("file");
        fixture.stop(leader);
        harm(fixture.node(leader).data_dir());
        fixture.heal();
        fixture.wait_for_replicas("file", 0, RECORDS as u64);
    }
    fixture.assert_holds("file", &text);
    fixture.assert_replicas_equal(RECORDS);
}

#[test]
fn r10_the_last_leaders_shortened_log_does_not_win() {
    let (mut fixture, text) = filled(1, "");
    let (leader, followers) = fixture.leader_and_followers("file");
    for (follower, left) in followers.iter().zip([2, 1]) {
        fixture.kill(*follower);
        fixture.partition_when("file", "a smaller ISR", |partition| partition.isr.len() == left);
    }
    fixture.kill(leader);
    halve(&segments(fixture.node(leader).data_dir())[0]);
    fixture.node(leader).start().unwrap();
    problems(&fixture, |problem| problem.kind == "no_leader" && problem.nodes == followers[1..]);

    fixture.heal();
    fixture.assert_holds("file", &text);
    fixture.assert_replicas_equal(RECORDS);
}

#[test]
fn r15_rot_under_a_running_leader_is_never_served() {
    let (mut fixture, text) = filled(1, "");
    let (leader, _) = fixture.leader_and_followers("file");
    // Restarting the leader leaves it with nothing in memory to serve instead.
    fixture.stop(leader);
    fixture.heal();
    fixture.partition_when("file", "the preferred leader", |partition| partition.leader == Some(leader));
    flip_a_bit(&segments(fixture.node(leader).data_dir())[1]);

    fixture.assert_holds("file", &text);
    fixture.heal();
    fixture.assert_replicas_equal(RECORDS);
}

#[test]
fn r15_the_scrub_finds_rot_that_nobody_reads() {
    let (mut fixture, _) = filled(1, "");
    let (_, followers) = fixture.leader_and_followers("file");
    let segment = segments(fixture.node(followers[0]).data_dir()).remove(1);
    let sound = fs::read(&segment).unwrap();
    flip_a_bit(&segment);

    eventually("the segment's repair", || fs::read(&segment).is_ok_and(|bytes| bytes == sound), |repaired| *repaired);
    fixture.heal();
    fixture.assert_replicas_equal(RECORDS);
}

#[test]
fn r19_the_only_copy_stays_as_it_is_until_an_operator_accepts_the_loss() {
    let (mut fixture, text) = filled(1, "-r 1");
    let (leader, _) = fixture.leader_and_followers("file");
    fixture.stop(leader);
    let before = segments(fixture.node(leader).data_dir());
    halve(&before[1]);
    fixture.node(leader).start().unwrap();

    let fault = problems(&fixture, |problem| problem.kind == "replica_fault");
    assert!(fault.message.contains(before[1].file_name().unwrap().to_str().unwrap()), "{fault:?}");
    assert_eq!(problems(&fixture, |problem| problem.kind == "no_leader").nodes, [leader]);
    assert!(before.iter().all(|segment| segment.exists()));

    let request =
        v1::ElectLeaderRequest { topic: "file".into(), partition: Some(0), brokers: vec![leader], dry_run: true };
    let rpc = fixture.any_rpc();
    let loss = rpc.call(rpc.admin().elect_leader(request)).unwrap();
    assert!(loss.end_offset > 0 && loss.end_offset + loss.lost_records == RECORDS as u64, "{loss:?}");
    fixture.run(&format!("partition elect file -p 0 --to {leader}")).refuses("--yes");
    fixture.run(&format!("partition elect file -p 0 --to {leader} --yes")).ok();
    fixture.heal();
    fixture.assert_holds("file", &text[..lines(0..loss.end_offset as usize).len()]);
}

#[test]
fn r17_controllers_come_back_from_an_empty_disk_and_from_a_damaged_store() {
    let (mut fixture, text) = filled(3, "");
    fixture.stop(101);
    files(&fixture.node(101).data_dir().join("quorum/applied"), "db").iter().for_each(|file| halve(file));
    fixture.kill(102);
    fs::remove_dir_all(fixture.node(102).data_dir()).unwrap();
    fixture.heal();

    // Only if both are voters again can they carry on without the third.
    let rpc = fixture.any_rpc();
    let warnings = || rpc.call(rpc.admin().check_health(v1::CheckHealthRequest {})).map(|health| health.warnings);
    eventually("three voters", warnings, |warnings| warnings.as_ref().is_ok_and(Vec::is_empty)).unwrap();
    fixture.kill(103);
    fixture.run("topic create later --if-not-exists --timeout 80s").ok();
    fixture.assert_holds("file", &text);
}

#[test]
fn a_broker_at_its_size_limit_refuses_writes_until_there_is_room() {
    let fixture = Fixture::with(1, 3, &["storage.max.bytes=256KiB"]);
    fixture.run("topic create file -c segment.bytes=64KiB -c max.message.bytes=32KiB").ok();
    let (rpc, value) = (fixture.any_rpc(), "x".repeat(30_000));
    let write = || rpc.produce(produce_request("file", &[&value]));
    let is_full = |outcome: &skidway_model::Result<u64>| {
        outcome.as_ref().is_err_and(|error| error.is_retriable() && error.message.contains("storage.max.bytes"))
    };
    eventually("a refusal", write, is_full).unwrap_err();
    problems(&fixture, |problem| problem.kind == "storage_full");
    assert!(fixture.run("consume file -n 8").ok().len() > 8 * value.len());

    fixture.run("topic alter file -c retention.bytes=64KiB --yes").ok();
    eventually("room", write, Result::is_ok).unwrap();
}
