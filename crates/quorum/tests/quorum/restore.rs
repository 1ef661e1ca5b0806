//! R17: controllers whose files are copies.

use std::fs;
use std::path::Path;

use skidway_model::NodeId;

use crate::cluster::{Cluster, eventually, topic};

fn copy(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy(&entry.path(), &target);
        } else {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

/// Leaves a copy in place of a stopped controller's files, and the files themselves as its backup.
fn swap_for_copy(cluster: &Cluster, id: u32) {
    fs::rename(cluster.path(id), cluster.path(id).with_extension("backup")).unwrap();
    copy(&cluster.path(id).with_extension("backup"), &cluster.path(id));
}

/// The very files come back, as with a snapshot of the volume.
fn roll_back(cluster: &Cluster, id: u32) {
    fs::remove_dir_all(cluster.path(id)).unwrap();
    fs::rename(cluster.path(id).with_extension("backup"), cluster.path(id)).unwrap();
}

/// Gives 3 a backup that lacks `second`, which it then stores.
fn with_old_backup() -> Cluster {
    let mut cluster = Cluster::new(3).founded();
    let member = cluster.probe(3).member;
    cluster.stop(3);
    swap_for_copy(&cluster, 3);
    cluster.start(3);
    cluster.commit(topic("between"));
    cluster.agreed();
    assert_eq!(cluster.probe(3).member, member, "a copy that lacks nothing keeps its identity");
    cluster
}

/// Only 1 and 3 ever had `second`, and 2 cannot know of it. The two that run would be a majority without it.
#[test]
fn r17_an_old_copy_waits_for_whoever_may_have_counted_on_it() {
    let mut cluster = Cluster::new(3).founded();
    let member = cluster.probe(3).member;
    cluster.kill(2);
    cluster.stop(3);
    let backup = cluster.path(3).with_extension("backup");
    copy(&cluster.path(3), &backup);
    cluster.start(3);
    cluster.commit(topic("second"));
    cluster.stop(1);
    cluster.stop(3);
    roll_back(&cluster, 3);

    (2..=3).for_each(|id| cluster.start(id));
    cluster.assert_nobody_is_active(&[2, 3]);
    cluster.start(1);
    rejoins(&mut cluster, &member);
}

#[test]
fn r17_a_volume_that_is_rolled_back_is_found_out_by_a_controller_that_has_restarted_since() {
    let mut cluster = with_old_backup();
    let member = cluster.probe(3).member;
    cluster.kill(2);
    cluster.commit(topic("second"));
    cluster.stop(1);
    cluster.stop(3);
    roll_back(&cluster, 3);

    // These two would be a majority, had the old copy its vote.
    [1, 3].into_iter().for_each(|id| cluster.start(id));
    eventually("it gives up its identity", || (cluster.probe(3).member != member).then_some(()));
    cluster.start(2);
    rejoins(&mut cluster, &member);
}

/// An operator who is told that all three are up may stop any of them.
#[test]
fn r17_a_controller_counts_only_while_it_can_stand_in_for_another() {
    let mut cluster = Cluster::new(3).founded();
    let count_up = |cluster: &Cluster| {
        let status = cluster.runtime.block_on(cluster.quorum(cluster.active().0).call_roll()).ok()?;
        Some(status.controllers.iter().filter(|controller| controller.is_up()).count())
    };
    let await_three = |cluster: &Cluster| eventually("three are up", || count_up(cluster).filter(|up| *up == 3));
    await_three(&cluster);
    let lost = cluster.active().1[0];
    cluster.wipe(lost);
    assert!(eventually("a roll call", || count_up(&cluster)) < 3);

    cluster.start(lost);
    await_three(&cluster);
    let (active, others) = cluster.active();
    cluster.kill(if active == lost { others[0] } else { active });
    cluster.commit(topic("second"));
}

fn rejoins(cluster: &mut Cluster, old: &Option<skidway_proto::cluster::RaftMember>) {
    eventually("it gives up its identity", || (cluster.probe(3).member != *old).then_some(()));
    cluster.await_vote(3);
    cluster.kill(1);
    cluster.commit(topic("third"));
    assert!(cluster.agreed().topic_ids.contains_key("second"));
}

#[test]
fn a_whole_quorum_is_restored_at_other_addresses_and_one_of_it_moves_again_by_itself() {
    let mut cluster = Cluster::new(3).founded();
    let members: Vec<_> = (1..=3).map(|id| cluster.probe(id).member).collect();
    (1..=3).for_each(|id| cluster.stop(id));
    for id in 1..=3 {
        swap_for_copy(&cluster, id);
        cluster.give_address(id);
    }
    let await_addresses = |cluster: &Cluster| {
        let recorded = || (1..=3).all(|id| cluster.agreed().controllers[&NodeId(id)].address == cluster.address(id));
        eventually("the new addresses are recorded", || recorded().then_some(()));
    };
    cluster.start_all();
    await_addresses(&cluster);

    cluster.stop(3);
    cluster.bind(3);
    cluster.start(3);
    await_addresses(&cluster);
    assert_eq!((1..=3).map(|id| cluster.probe(id).member).collect::<Vec<_>>(), members);
    assert_eq!(cluster.agreed().topics.len(), 1);
}

/// By their own files, 2 and 3 are a majority.
fn former_members_revive_nothing(retire: impl Fn(&mut Cluster)) {
    let mut cluster = Cluster::new(3).founded();
    (2..=3).for_each(|id| cluster.stop(id));
    (2..=3).for_each(|id| copy(&cluster.path(id), &cluster.path(id).with_extension("backup")));
    (2..=3).for_each(|id| cluster.start(id));
    retire(&mut cluster);
    cluster.commit(topic("second"));
    eventually("1 has it", || cluster.metadata(1).topic_ids.contains_key("second").then_some(()));
    (2..=3).for_each(|id| cluster.kill(id));
    (2..=3).for_each(|id| roll_back(&cluster, id));
    (2..=3).for_each(|id| cluster.start(id));
    (0..2).for_each(|_| cluster.assert_nobody_is_active(&[2, 3]));
    assert_eq!(cluster.metadata(1).topics.len(), 2);
}

#[test]
fn r17_old_copies_of_members_that_were_rebuilt_since_form_no_quorum() {
    former_members_revive_nothing(|cluster| {
        for id in 2..=3 {
            cluster.wipe(id);
            cluster.start(id);
            cluster.await_vote(id);
        }
    });
}

#[test]
fn r17_old_copies_of_controllers_that_were_removed_since_form_no_quorum() {
    former_members_revive_nothing(|cluster| assert_eq!(cluster.change(&[], &[2, 3]), [1]));
}
