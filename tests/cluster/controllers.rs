//! The controllers change under a running cluster, and every node says what it runs.

use serde_json::{Value, json};
use skidway::local::Role;
use skidway_model::NodeId;

use crate::harness::{Fixture, PATIENCE, eventually, lines};

/// Starts one more controller with these settings, and gives it as `controller add` takes it.
pub fn newcomer(fixture: &mut Fixture, settings: &[&str]) -> String {
    let node = fixture.cluster.add(Role::Controller).unwrap();
    settings.iter().for_each(|setting| node.add_arguments(["--set", *setting]));
    node.start().unwrap();
    eventually("the newcomer to serve", || node.log_tail(50), |log| log.contains("serving"));
    format!("{}@{}", node.id(), node.cluster_address())
}

fn change(fixture: &Fixture, command: &str) -> Value {
    fixture.run(&format!("controller {command} --timeout 80s --format json")).json()
}

fn in_state(fixture: &Fixture, state: &str) -> u32 {
    let find = || {
        let list = fixture.run("controller list --format json").json();
        list.as_array().unwrap().iter().find(|controller| controller["state"] == state)?["id"].as_u64()
    };
    eventually(&format!("a controller that is {state}"), find, Option::is_some).unwrap() as u32
}

#[test]
fn all_controllers_are_replaced_under_a_producer_and_the_cluster_restarts_with_its_first_flags() {
    let mut fixture = Fixture::new();
    fixture.run("topic create orders").ok();
    let producer = fixture.spawn("produce orders --timeout 80s");
    producer.send(&lines(0..500));

    let both = [(); 2].map(|()| newcomer(&mut fixture, &["num.partitions=4"])).join(" ");
    let (broker, first) = (fixture.node(1).cluster_address(), fixture.node(101).cluster_address());
    fixture.run(&format!("controller add 109@{broker}")).fails("start it with the controller role");
    fixture.run(&format!("controller add 109@{first}")).fails("is really node 101");
    fixture.run("controller add 109").fails_as_misuse("ID@HOST:PORT");
    fixture.run("controller remove 101").fails("would leave no controller");
    fixture.run(&format!("controller add {both}")).fails("num.partitions");
    assert_eq!(change(&fixture, &format!("add {both} --yes"))["controllers"], json!([101, 102, 103]));
    assert_eq!(change(&fixture, &format!("add {both}"))["changed"], false);
    let default = || fixture.run("cluster config get num.partitions").text();
    eventually("the majority's default", default, |shown| shown.contains('4'));
    assert!(fixture.run("cluster health").text().contains("controller 101 lists only itself"));
    producer.send(&lines(500..1000));

    fixture.kill(103);
    assert_eq!(in_state(&fixture, "down"), 103);
    fixture.run("controller remove 102").fails("no majority");
    let successor = newcomer(&mut fixture, &["num.partitions=4"]);
    assert_eq!(change(&fixture, &format!("replace 103 {successor}"))["controllers"], json!([101, 102, 104]));
    fixture.cluster.remove(NodeId(103));

    // Broker 3 misses this one, and must then find its way from those that it remembers.
    fixture.stop(3);
    let successor = newcomer(&mut fixture, &["num.partitions=4"]);
    assert_eq!(change(&fixture, &format!("replace 101 {successor}"))["controllers"], json!([102, 104, 105]));
    let removed = fixture.node(101);
    eventually("its reason", || format!("{:?}", removed.readiness()), |reason| reason.contains("has been removed"));
    fixture.stop(101);
    fixture.cluster.remove(NodeId(101));
    producer.send(&lines(1000..1500));
    producer.finish().ok();

    fixture.cluster.stop_all().unwrap();
    fixture.heal();
    fixture.assert_holds("orders", &lines(0..1500));
    let active = in_state(&fixture, "active");
    let rest: Vec<_> = [102, 104, 105].into_iter().filter(|id| *id != active).collect();
    assert_eq!(change(&fixture, &format!("remove {active} {}", rest[0]))["controllers"], json!([rest[1]]));
    fixture.run("topic create later").ok();
    assert_eq!(fixture.run("audit").text().matches("controllers  ").count(), 4);

    let versions = json!({
        "release": env!("CARGO_PKG_VERSION"),
        "protocols": {"min": 1, "max": 1},
        "formats": {"min": 1, "max": 1},
    });
    for role in ["broker", "controller"] {
        assert_eq!(fixture.run(&format!("{role} list --format json")).json()[0]["versions"], versions);
    }
    assert!(fixture.run("cluster upgrade").text().contains("stays at format level 1"));
    fixture.run("cluster upgrade --to 2 --yes").fails("which supports level 1");
}

#[test]
fn r17_no_broker_follows_a_cluster_that_a_wiped_controller_founds_by_mistake() {
    let mut fixture = Fixture::with(1, 1, &[]);
    let both = [(); 2].map(|()| newcomer(&mut fixture, &[])).join(" ");
    change(&fixture, &format!("add {both} --yes"));
    fixture.run("topic create orders --replicas 1").ok();
    fixture.run_with_input("produce orders", &lines(0..100)).ok();
    fixture.cluster.stop_all().unwrap();

    let directory = fixture.node(101).data_dir().to_owned();
    std::fs::remove_dir_all(&directory).unwrap();
    [101, 1].into_iter().for_each(|id| fixture.node(id).start().unwrap());
    let broker = fixture.node(1);
    eventually("its refusal", || format!("{:?}", broker.readiness()), |reason| reason.contains("belongs to cluster"));

    [102, 103].into_iter().for_each(|id| fixture.node(id).start().unwrap());
    assert!(!eventually("its exit", || fixture.node(101).poll_exit(), Option::is_some).unwrap().success());
    assert!(fixture.node(101).log_tail(5).contains("has founded a cluster of its own"));
    fixture.cluster.wait_ready(PATIENCE, || false).unwrap();
    assert_eq!(fixture.run("consume orders -e --timeout 80s").ok(), lines(0..100));
}
