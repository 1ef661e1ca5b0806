//! A cluster that changes most of its nodes while it is in use.

use serde_json::Value;
use skidway_model::NodeId;

use super::count_logs;
use super::workload::{PARTITIONS, TOPIC, Workload};
use crate::controllers::newcomer;
use crate::harness::{Fixture, column, eventually};

fn gap(counts: &[Value]) -> u64 {
    let counts = || counts.iter().map(|count| count.as_u64().unwrap());
    counts().max().unwrap() - counts().min().unwrap()
}

#[test]
fn r20_a_cluster_grows_rebalances_shrinks_and_replaces_a_controller_under_load() {
    let mut fixture = Fixture::with(3, 3, &[]);
    fixture.run(&format!("topic create {TOPIC} -p {PARTITIONS}")).ok();
    // Both of these will go, so the clients have to find the other brokers by themselves.
    let mut workload = Workload::start(&fixture.cluster.bootstrap()[..2]);
    workload.assert_flows();

    fixture.add_broker(&[]);
    fixture.add_broker(&[]);
    let plan = fixture.ask("cluster rebalance --yes");
    let after = Value::from(column(&plan["brokers"], "after"));
    assert!(gap(&column(&after, "replicas")) <= 1 && gap(&column(&after, "leaders")) <= 1, "{plan:#}");
    let loads = || fixture.ask("broker list");
    eventually("the planned load", loads, |it| {
        ["replicas", "leaders"].iter().all(|n| column(it, n) == column(&after, n))
    });
    assert_eq!(fixture.ask("cluster rebalance")["move_count"], 0);
    workload.assert_flows();

    assert!(count_logs(fixture.node(1).data_dir()) > 0);
    fixture.ask("broker decommission 1");
    assert_eq!(count_logs(fixture.node(1).data_dir()), 0);
    eventually("the end of broker 1", || fixture.node(1).poll_exit(), Option::is_some);
    fixture.cluster.remove(NodeId(1));
    workload.assert_flows();

    fixture.kill(2);
    fixture.cluster.remove(NodeId(2));
    eventually("broker 2 to be down", || fixture.ask("broker list"), |brokers| brokers[0]["state"] == "down");
    fixture.run("broker decommission 2").fails("writes its disk off");
    fixture.ask("broker decommission 2 --yes");
    workload.assert_flows();

    let active = fixture.ask("cluster info")["active_controller"].as_u64().unwrap() as u32;
    let successor = newcomer(&mut fixture, &[]);
    fixture.ask(&format!("controller replace {active} {successor}"));
    fixture.stop(active);
    fixture.cluster.remove(NodeId(active));
    let controllers = column(&fixture.ask("cluster info")["controllers"], "id");
    assert!(controllers.len() == 3 && controllers.contains(&104.into()) && !controllers.contains(&active.into()));
    workload.assert_flows();

    fixture.ask("cluster health --wait");
    assert_eq!(column(&fixture.ask("broker list"), "id"), [3, 4, 5]);
    workload.finish();
}
