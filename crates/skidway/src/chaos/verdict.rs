//! The result of a run, as text and as JSON.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

use super::attack::Impacts;
use super::check::{Anomaly, AnomalyKind, Findings};
use super::faults::Kind;
use super::flags::Flags;
use super::watch::Changes;
use crate::commands::output::{counted, or_dash, table};
use crate::commands::terminal::escape;

const ANOMALIES_SHOWN: usize = 10;

/// What a run found out, besides its history.
#[derive(Default)]
pub struct Observations {
    pub impacts: Impacts,
    pub changes: Changes,
    /// How long the load ran.
    pub duration: Duration,
    pub interrupted: bool,
    pub consumers_killed: u64,
    /// What went wrong outside the history, such as a node that crashed or a cluster that did not recover.
    pub problems: Vec<String>,
}

#[derive(Serialize)]
pub struct Verdict {
    pub passed: bool,
    interrupted: bool,
    seed: u64,
    acks: String,
    min_insync_replicas: u32,
    partitions: u32,
    duration_ms: u128,
    acknowledged: u64,
    refused: u64,
    unknown: u64,
    lost: u64,
    duplicated: u64,
    reordered: u64,
    unchecked: u64,
    group_commits: u64,
    redelivered: u64,
    consumers_killed: u64,
    longest_pause_ms: u128,
    #[serde(flatten)]
    changes: Changes,
    faults: Vec<FaultRow>,
    anomalies: Vec<Anomaly>,
    problems: Vec<String>,
    /// Where the history and the nodes' files are, if they were kept.
    pub kept: Option<PathBuf>,
}

#[derive(Serialize)]
struct FaultRow {
    kind: String,
    /// Like the median, absent for the time without a fault.
    count: Option<usize>,
    median_pause_ms: Option<u128>,
    longest_pause_ms: u128,
    errors: u64,
}

impl Verdict {
    pub fn new(flags: &Flags, seed: u64, findings: Findings, observations: Observations) -> Self {
        let Observations { impacts, changes, duration, interrupted, consumers_killed, mut problems } = observations;
        if findings.acknowledged == findings.unchecked {
            problems.push("no acknowledged write was checked, so the run shows nothing".to_owned());
        }
        let rows = impacts.into_iter().map(|(kind, mut impacts)| {
            impacts.sort_by_key(|impact| impact.pause);
            let pause = |index: usize| impacts.get(index).map(|impact| impact.pause.as_millis());
            FaultRow {
                kind: kind.to_string(),
                count: (kind != Kind::None).then_some(impacts.len()),
                median_pause_ms: pause(impacts.len() / 2).filter(|_| kind != Kind::None),
                longest_pause_ms: pause(impacts.len().saturating_sub(1)).unwrap_or(0),
                errors: impacts.iter().map(|impact| impact.errors).sum(),
            }
        });
        let faults: Vec<_> = rows.collect();
        Self {
            passed: findings.anomalies.is_empty() && problems.is_empty(),
            interrupted,
            seed,
            acks: flags.acks.to_string(),
            min_insync_replicas: flags.min_insync_replicas,
            partitions: flags.partitions,
            duration_ms: duration.as_millis(),
            acknowledged: findings.acknowledged,
            refused: findings.refused,
            unknown: findings.unknown,
            lost: findings.count(AnomalyKind::Lost),
            duplicated: findings.count(AnomalyKind::Duplicated),
            reordered: findings.count(AnomalyKind::Reordered),
            unchecked: findings.unchecked,
            group_commits: findings.commits,
            redelivered: findings.redelivered,
            consumers_killed,
            longest_pause_ms: faults.iter().map(|row| row.longest_pause_ms).max().unwrap_or(0),
            changes,
            faults,
            anomalies: findings.anomalies,
            problems,
            kept: None,
        }
    }

    /// Whether the whole run was made, and passed.
    pub fn is_success(&self) -> bool {
        self.passed && !self.interrupted
    }

    fn conclusion(&self) -> String {
        match (self.anomalies.len(), self.passed) {
            (0, true) if self.interrupted => "INTERRUPTED: nothing was wrong until then".to_owned(),
            (0, true) => "PASSED: nothing was lost, duplicated or reordered".to_owned(),
            (0, false) => "FAILED: the history has no anomaly, but see the problem above".to_owned(),
            _ if self.lost > 0 => format!("FAILED: {} lost", counted(self.lost, "acknowledged record")),
            _ => "FAILED: the history has anomalies".to_owned(),
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let milliseconds = |time: u128| format!("{time}ms");
        let rows = self.faults.iter().map(|row| {
            let (median, longest) = (row.median_pause_ms.map(milliseconds), milliseconds(row.longest_pause_ms));
            [row.kind.clone(), or_dash(row.count), or_dash(median), longest, row.errors.to_string()]
        });
        writeln!(f, "{}\n", table(["FAULT", "TIMES", "MEDIAN PAUSE", "LONGEST PAUSE", "ERRORS"], rows))?;

        let Self { seed, acks, min_insync_replicas, partitions, .. } = self;
        let (partitions, seconds) = (counted(*partitions, "partition"), self.duration_ms / 1000);
        writeln!(f, "seed {seed}, {seconds} s, acks={acks}, min.insync.replicas={min_insync_replicas}, {partitions}")?;
        for (name, value) in [
            ("acknowledged", self.acknowledged.to_string()),
            ("refused", self.refused.to_string()),
            ("unknown", self.unknown.to_string()),
            ("lost", self.lost.to_string()),
            ("duplicated", self.duplicated.to_string()),
            ("reordered", self.reordered.to_string()),
            ("unchecked", self.unchecked.to_string()),
            ("group commits", self.group_commits.to_string()),
            ("redelivered", self.redelivered.to_string()),
            ("consumers killed", self.consumers_killed.to_string()),
            ("longest pause", milliseconds(self.longest_pause_ms)),
            ("elections", self.changes.elections.to_string()),
            ("ISR changes", self.changes.isr_changes.to_string()),
            ("controller changes", self.changes.controller_changes.to_string()),
            ("metadata changes", self.changes.metadata_changes.to_string()),
        ] {
            writeln!(f, "{name:<19} {value}")?;
        }
        writeln!(f)?;

        for anomaly in self.anomalies.iter().take(ANOMALIES_SHOWN) {
            writeln!(f, "anomaly in partition {}: {}", anomaly.partition, escape(anomaly.message.as_bytes()))?;
        }
        if self.anomalies.len() > ANOMALIES_SHOWN {
            writeln!(f, "and {} more, in verdict.json", self.anomalies.len() - ANOMALIES_SHOWN)?;
        }
        for problem in &self.problems {
            let lines: Vec<_> = problem.lines().map(|line| escape(line.as_bytes())).collect();
            writeln!(f, "problem: {}", lines.join("\n"))?;
        }
        if let Some(dir) = &self.kept {
            writeln!(f, "the history and the nodes' files are in {}", dir.display())?;
        }
        f.write_str(&self.conclusion())
    }
}
