//! A running controller, called as brokers call it.

use skidway_model::control::{Registration, Report, ReportKind};
use skidway_model::metadata::encode;
use skidway_model::{ClusterId, ErrorCode, IncarnationId, NodeId};
use skidway_proto::cluster::administer_request::Command;
use skidway_proto::cluster::{DescribeQuorumRequest, RegisterRequest, ReportRequest, Sender};
use skidway_proto::{from_status, v1};

use crate::broker::{Broker, on_active, register, registration_request};
use crate::cluster::{self, active, eventually};

/// With this, no test can see a broker fenced for its silence.
const ENDLESS_SESSION: (&str, &str) = ("broker.session.timeout.ms", "1h");

fn create(name: &str, partitions: u32, replicas: u32) -> Command {
    let (name, partitions, replicas) = (name.to_owned(), Some(partitions), Some(replicas));
    Command::CreateTopic(v1::CreateTopicRequest {
        name,
        partitions,
        replicas,
        if_not_exists: true,
        ..Default::default()
    })
}

#[tokio::test]
async fn a_broker_whose_port_refuses_is_fenced_at_once_and_one_that_listens_only_by_its_session() {
    let members = cluster::start(&[&[ENDLESS_SESSION]]).await;
    let (dead, silent, witness) =
        tokio::join!(Broker::start(1, &members), Broker::start(2, &members), Broker::start(3, &members));
    witness.administer(create("t", 6, 3)).await.unwrap();

    let _ports = (silent.fall_silent(), dead.die());
    let metadata = witness.sees(|metadata| !metadata.is_active(NodeId(1))).await;
    assert!(metadata.partitions().all(|(_, state)| state.isr == [NodeId(2), NodeId(3)].into()));

    let set = [("broker.session.timeout.ms".to_owned(), "2s".to_owned())].into();
    let shorten = Command::AlterClusterConfig(v1::AlterClusterConfigRequest { set, ..Default::default() });
    witness.administer(shorten).await.unwrap();
    witness.sees(|metadata| metadata.partitions().all(|(_, state)| state.leader == Some(NodeId(3)))).await;
    assert!(members[0].metrics().contains("skidway_controller_brokers{state=\"down\"} 2\n"));
}

#[tokio::test]
async fn concurrent_commands_and_reports_are_answered_once_committed() {
    let members = cluster::start(&[&[ENDLESS_SESSION]]).await;
    let broker = Broker::start(1, &members).await;
    let names: Vec<_> = (0..40).map(|number| format!("t{}", number % 20)).collect();
    let replies = futures::future::join_all(names.iter().map(|name| broker.administer(create(name, 1, 1)))).await;
    let replies: Vec<_> = replies.into_iter().map(Result::unwrap).collect();
    assert_eq!(replies.iter().filter(|reply| reply.changed).count(), 20);

    let latest = replies.iter().map(|reply| reply.metadata_version).max().unwrap();
    let metadata = broker.sees(|metadata| metadata.version.0 >= latest).await;
    for (name, reply) in names.iter().zip(replies) {
        assert_eq!(reply.topic.unwrap().id, metadata.topic_ids[name].to_string());
    }

    let failed = metadata.partitions().map(|(partition, state)| Report {
        partition,
        partition_epoch: state.partition_epoch,
        kind: ReportKind::Failed,
    });
    let request =
        ReportRequest { sender: Some(broker.sender.clone()), reports: encode(&failed.collect::<Vec<_>>()).into() };
    members[0].client.clone().report(request).await.unwrap();
    assert!(members[0].metrics().contains("\nskidway_controller_offline_partitions 20\n"));
    assert_eq!(broker.sees(|now| now.version > metadata.version).await.version, metadata.version.next());
}

#[tokio::test]
async fn wrong_calls_are_refused_with_their_cause() {
    let members = cluster::start(&[&[ENDLESS_SESSION]]).await;
    let mut client = members[0].client.clone();
    let broker = Broker::start(1, &members).await;

    for (registration, cause) in [(&b"\x01{"[..], "malformed"), (b"\x09{}", "newer Skidway"), (b"", "empty")] {
        let error = from_status(
            &client
                .register(RegisterRequest { registration: registration.into(), ..Default::default() })
                .await
                .unwrap_err(),
        );
        assert!(error.code == ErrorCode::InvalidRequest && error.message.contains(cause), "{error}");
    }
    let portless = Registration { cluster_address: "nowhere".into(), ..broker.registration.clone() };
    assert!(register(client.clone(), &portless).await.unwrap_err().message.contains("has no port"));
    let request = Some(v1::DeleteTopicRequest { name: "t".into(), topic_id: "x".into() });
    let delete = Command::DeleteTopic(skidway_proto::cluster::DeleteCommand { request, clearance: None });
    assert!(broker.administer(delete).await.unwrap_err().message.contains("not a UUID"));

    let restarted = Registration { incarnation: IncarnationId::random(), ..broker.registration.clone() };
    let sender = register(client.clone(), &restarted).await.unwrap();
    let foreign = Sender { cluster_id: ClusterId::from_u128(1).as_bytes().to_vec().into(), ..sender.clone() };
    for (sender, code) in [
        (None, ErrorCode::InvalidRequest),
        (Some(broker.sender.clone()), ErrorCode::StaleBroker),
        (Some(foreign), ErrorCode::WrongIdentity),
        (Some(Sender { broker_epoch: 99, ..sender }), ErrorCode::NoController),
    ] {
        let status = client.describe_quorum(DescribeQuorumRequest { sender }).await.unwrap_err();
        assert_eq!(from_status(&status).code, code);
    }
}

#[tokio::test]
async fn r6_a_registration_that_outlives_its_process_does_not_displace_the_next() {
    let members = cluster::start(&[&[ENDLESS_SESSION]]).await;
    let mut client = members[0].client.clone();
    let first = Broker::start(1, &members).await;
    let process = || Registration { incarnation: IncarnationId::random(), ..first.registration.clone() };
    let delayed = registration_request(&mut client, &process()).await.unwrap();
    let running = register(client.clone(), &process()).await.unwrap();

    let refusal = from_status(&client.register(delayed).await.unwrap_err());
    assert!(refusal.is_retriable() && refusal.message.contains("since this request was made"), "{refusal}");
    client.describe_quorum(DescribeQuorumRequest { sender: Some(running) }).await.unwrap();
}

#[tokio::test]
async fn a_broker_that_has_seen_later_metadata_than_the_controllers_have_is_refused() {
    let members = cluster::start(&[&[ENDLESS_SESSION]]).await;
    let mut client = members[0].client.clone();
    let broker = Broker::start(1, &members).await;
    let restarted = Registration { cluster: broker.metadata().cluster, ..broker.registration.clone() };
    let request = registration_request(&mut client, &restarted).await.unwrap();
    let watch = skidway_proto::cluster::WatchMetadataRequest { sender: Some(broker.sender.clone()), version: 1000 };
    for status in [
        client.register(RegisterRequest { seen_metadata_version: 1000, ..request }).await.unwrap_err(),
        client.watch_metadata(watch).await.unwrap_err(),
    ] {
        let refusal = from_status(&status);
        assert!(!refusal.is_retriable() && refusal.message.contains("restored from an older backup"), "{refusal}");
    }
}

#[tokio::test]
async fn a_successor_carries_on_and_without_a_majority_changes_are_refused() {
    let most = [ENDLESS_SESSION, ("num.partitions", "4")];
    let mut members = cluster::start(&[&[ENDLESS_SESSION, ("num.partitions", "9")], &most, &most]).await;
    let (broker, doomed) = tokio::join!(Broker::start(1, &members), Broker::start(2, &members));
    let metadata = broker.sees(|metadata| metadata.controllers.values().all(|found| found.profile.is_some())).await;
    assert_eq!(metadata.cluster_settings().num_partitions, 4);
    broker.administer(create("before", 1, 2)).await.unwrap();

    eventually("a standby refers to the active controller", async || {
        let standby = members.iter().find(|member| !member.is_active() && member.controller.readiness().is_ok())?;
        let error = register(standby.client.clone(), &broker.registration).await.err()?;
        (error.code == ErrorCode::NoController && error.message.contains("is not the active one")).then_some(())
    })
    .await;

    members.remove(active(&members).await).stop().await;
    let _port = doomed.die();
    broker.administer(create("after", 1, 1)).await.unwrap();
    broker.sees(|metadata| metadata.topics.len() == 2 && !metadata.is_active(NodeId(2))).await;
    assert_eq!(broker.metadata().cluster_settings().num_partitions, 4);

    let clients: Vec<_> = members.iter().map(|member| member.client.clone()).collect();
    let request = DescribeQuorumRequest { sender: Some(broker.sender.clone()) };
    let describe = async |mut client: cluster::Client| {
        client.describe_quorum(request.clone()).await.map_err(|status| from_status(&status))
    };
    eventually("one controller is described as down", async || {
        let quorum = on_active(&clients, &describe).await.unwrap().into_inner();
        (quorum.controllers.iter().filter(|controller| controller.up == Some(false)).count() == 1).then_some(())
    })
    .await;

    members.remove(1 - active(&members).await).stop().await;
    eventually("the last controller is unready", async || members[0].controller.readiness().err()).await;
    let error = register(members[0].client.clone(), &broker.registration).await.unwrap_err();
    assert!(error.code == ErrorCode::NoController && !error.outcome_unknown, "{error:?}");
}
