//! What `retention.min.ms` forbids, and how it is lowered.

use std::time::Duration;

use skidway_model::metadata::Event;
use skidway_model::{ErrorCode, LeaderEpoch, Offset, Timestamp};

use super::erasure::{erase, erasure};
use super::script::{Cluster, assert_refused, deletion, setting};
use crate::{Clearance, Command, NewErasure, SettingsEdit};

const HOUR: Duration = Duration::from_secs(60 * 60);

fn cleared_deletion(epochs: &[u32], expires: i64) -> Command {
    let leader_epochs = epochs.iter().copied().map(LeaderEpoch).collect();
    let clearance = Some(Clearance { minimum: HOUR, leader_epochs, expires: Timestamp(expires) });
    Command::DeleteTopic { name: "t".into(), id: None, clearance }
}

/// A trim, an erasure and a deletion, each checked under a minimum of an hour.
fn removals(cluster: &Cluster) -> [Command; 3] {
    let (from, before, leader_epoch) = (Offset(0), Offset(5), LeaderEpoch(0));
    [
        Command::Trim { partition: cluster.id(), from, before, leader_epoch, minimum: HOUR },
        Command::Erase(NewErasure { minimum: HOUR, ..erasure(cluster, 1) }),
        cleared_deletion(&[0], 1000),
    ]
}

#[test]
fn a_removal_counts_only_if_it_was_checked_under_the_present_minimum() {
    for (minimum, cause) in [("2h", "not checked against"), ("forever", "legal hold")] {
        let mut cluster = Cluster::with_topic(&[("retention.min.ms", minimum)]);
        for command in removals(&cluster) {
            assert_refused(cluster.administer(command), ErrorCode::RetentionHold, cause);
        }
    }
    let mut cluster = Cluster::with_topic(&[("retention.min.ms", "1h")]);
    for unchecked in [cluster.trim_of(5), Command::Erase(erasure(&cluster, 1)), deletion("t")] {
        assert_refused(cluster.administer(unchecked), ErrorCode::RetentionHold, "not checked against");
    }
    for command in removals(&cluster) {
        assert!(cluster.administer(command).unwrap().changed);
    }
}

#[test]
fn a_clearance_lapses_with_time_a_new_leader_or_a_new_partition() {
    let lapses: [fn(&mut Cluster); 3] = [
        |cluster| cluster.pass(1100),
        |cluster| cluster.kill(&[1]),
        |cluster| {
            assert!(cluster.administer(Command::AddPartitions { name: "t".into(), total: 2, dry_run: false }).is_ok())
        },
    ];
    for lapse in lapses {
        let mut cluster = Cluster::with_topic(&[("retention.min.ms", "1h")]);
        lapse(&mut cluster);
        assert_refused(
            cluster.administer(cleared_deletion(&[0], 1000)),
            ErrorCode::RetentionHold,
            "since it was checked",
        );
    }
}

#[test]
fn under_a_minimum_an_erasure_needs_a_leader_to_check_it() {
    let mut cluster = Cluster::with_topic(&[("retention.min.ms", "1h")]);
    cluster.kill(&[1, 2, 3]);
    let new = NewErasure { minimum: HOUR, ..erasure(&cluster, 1) };
    assert_refused(erase(&mut cluster, new), ErrorCode::RetentionHold, "has no leader");
}

#[test]
fn lowering_the_minimum_takes_a_release_and_is_audited_as_one() {
    let mut cluster = Cluster::with_topic(&[("retention.min.ms", "1h")]);
    let was_released = |cluster: &Cluster| {
        let last = cluster.metadata.audit.changes.values().next_back().unwrap();
        matches!(last.event, Event::SettingsChanged { hold_released: true, .. })
    };
    cluster.alter(&[("retention.min.ms", "forever")]).unwrap();
    assert!(!was_released(&cluster));

    let unset = SettingsEdit { unset: vec!["retention.min.ms".into()], ..SettingsEdit::default() };
    for edit in [setting(&[("retention.min.ms", "100d")]), setting(&[("retention.min.ms", "1h")]), unset] {
        let alter = |release_hold| Command::AlterTopic {
            name: "t".into(),
            edit: SettingsEdit { release_hold, ..edit.clone() },
        };
        assert_refused(cluster.administer(alter(false)), ErrorCode::RetentionHold, "--release-hold");
        cluster.administer(alter(true)).unwrap();
        assert!(was_released(&cluster));
    }
}

#[test]
fn a_lower_bound_may_not_pass_its_upper_one_unless_it_is_a_hold() {
    let mut cluster = Cluster::with_topic(&[("retention.max.ms", "1h")]);
    assert_refused(
        cluster.alter(&[("retention.min.ms", "2h")]),
        ErrorCode::InvalidSetting,
        "above its retention.max.ms",
    );
    cluster.alter(&[("retention.min.ms", "1h")]).unwrap();
    cluster.alter(&[("retention.min.ms", "forever")]).unwrap();

    let lags = [("cleanup.policy", "compact"), ("max.compaction.lag.ms", "1s"), ("min.compaction.lag.ms", "2s")];
    assert_refused(cluster.create("u", 1, 1, &lags), ErrorCode::InvalidSetting, "above its max.compaction.lag.ms");
    cluster.create("u", 1, 1, &lags[..2]).unwrap();
    assert_refused(
        cluster.administer(Command::AlterCluster(setting(&lags[2..]))),
        ErrorCode::InvalidSetting,
        "topic u",
    );
}
