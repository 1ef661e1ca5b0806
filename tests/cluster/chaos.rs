//! `skidway chaos` on its own cluster: it passes under the promise, and finds what weaker settings lose.

use std::fs;
use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{Process, Turn, skidway};

/// The first fault of every default schedule is a kill or a stranding; with this seed it is the stranding.
const STRANDING_SEED: u64 = 1;

fn chaos(words: &str, files: &TempDir) -> Process {
    let mut command = skidway(&format!("chaos --rate 200 --format json {words}"));
    // A busy machine must not add faults of its own.
    let timers = [("SKIDWAY_BROKER_SESSION_TIMEOUT_MS", "60s"), ("SKIDWAY_REPLICA_LAG_TIME_MAX_MS", "60s")];
    Process::spawn(command.envs(timers).env("TMPDIR", files.path()))
}

fn faults(verdict: &Value) -> Vec<&str> {
    verdict["faults"].as_array().unwrap().iter().map(|row| row["kind"].as_str().unwrap()).collect()
}

#[test]
fn nothing_is_lost_with_acks_all_and_no_files_are_left() {
    let (_turn, files) = (Turn::take(), TempDir::new().unwrap());
    let verdict = chaos(&format!("--seed {STRANDING_SEED} --duration 1s"), &files).finish().json();
    assert_eq!(faults(&verdict), ["none", "strand-leader"]);
    for count in ["lost", "duplicated", "reordered", "unchecked"] {
        assert_eq!(verdict[count], 0, "{verdict:#}");
    }
    for count in ["acknowledged", "elections", "isr_changes", "longest_pause_ms", "group_commits"] {
        assert!(verdict[count].as_u64().unwrap() > 0, "{verdict:#}");
    }
    assert_eq!(fs::read_dir(files.path()).unwrap().count(), 0);
}

#[test]
fn a_group_loses_no_record_and_no_commit_with_its_coordinator() {
    let (_turn, files) = (Turn::take(), TempDir::new().unwrap());
    let run = chaos("--seed 1 --duration 1s --faults kill-coordinator", &files);
    let verdict = run.finish().json();
    assert_eq!(faults(&verdict), ["none", "kill-coordinator"]);
    assert_eq!((&verdict["partitions"], &verdict["anomalies"]), (&12.into(), &serde_json::json!([])));
    for count in ["elections", "group_commits", "consumers_killed"] {
        assert!(verdict[count].as_u64().unwrap() > 0, "{verdict:#}");
    }
}

#[test]
fn the_same_schedule_loses_writes_with_acks_1_and_the_evidence_is_kept() {
    let (_turn, files) = (Turn::take(), TempDir::new().unwrap());
    let mut run = chaos(&format!("--seed {STRANDING_SEED} --duration 1s --acks 1"), &files);
    run.wait_until("the verdict", |run| run.stdout().ends_with("\n}\n"));
    let verdict: Value = serde_json::from_str(&run.stdout()).unwrap();
    run.finish().fails("kill broker");
    assert!(verdict["lost"].as_u64().unwrap() > 0, "{verdict:#}");
    assert_eq!(verdict["problems"], serde_json::json!([]));
    let kept = Path::new(verdict["kept"].as_str().unwrap());
    for name in ["history.json", "verdict.json", "timeline.log", "broker-1.log", "broker-1/logs"] {
        assert!(kept.join(name).exists(), "{name}");
    }
}

#[test]
fn what_cannot_be_done_is_refused_before_anything_starts() {
    let refusal = |words: &str| Process::spawn(&mut skidway(&format!("chaos {words}"))).finish();
    refusal("--faults kill-leader,cut-leader").fails_as_misuse("cut-leader cuts the network, which needs --compose");
    refusal("--compose --faults wipe-leader").fails_as_misuse("never done with --compose");
    refusal("--faults kill-leeder").fails_as_misuse("kill-leader");
    refusal("--duration 60").fails_as_misuse("a plain number means milliseconds");
    refusal("--rate 0").fails_as_misuse("or `max`");
    refusal("--min-insync-replicas 4").fails_as_misuse("1..=3");
    refusal("--compose /no/such.yml").fails("there is no compose file /no/such.yml");
}
