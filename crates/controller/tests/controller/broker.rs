//! The broker's side of `ControlService`, with no replicas behind it.

use std::time::Duration;

use futures::StreamExt;
use skidway_model::control::Registration;
use skidway_model::metadata::{Metadata, decode, encode};
use skidway_model::versions::Versions;
use skidway_model::{BrokerEpoch, ClusterId, DirectoryId, IncarnationId, NodeId, Result};
use skidway_proto::cluster::administer_request::Command;
use skidway_proto::cluster::watch_metadata_response::Update;
use skidway_proto::cluster::{
    AdministerRequest, AdministerResponse, HeartbeatRequest, IntroduceRequest, RegisterRequest, Sender,
    WatchMetadataRequest,
};
use skidway_proto::from_status;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::cluster::{Client, Member, PATIENCE, eventually};

pub struct Broker {
    pub registration: Registration,
    pub sender: Sender,
    metadata: watch::Receiver<Metadata>,
    clients: Vec<Client>,
    listener: TcpListener,
    /// Keeps the port from going to another test once the listener is closed.
    port: TcpSocket,
    link: AbortOnDropHandle<()>,
}

impl Broker {
    /// Returns once it is active.
    pub async fn start(node: u32, members: &[Member]) -> Self {
        let port = bind("127.0.0.1:0");
        let address = port.local_addr().unwrap().to_string();
        let listener = bind(&address).listen(128).unwrap();
        let registration = Registration {
            node: NodeId(node),
            cluster: None,
            directory: DirectoryId::from_u128(node.into()),
            incarnation: IncarnationId::random(),
            client_address: address.clone(),
            cluster_address: address,
            settings: Default::default(),
            kafka_addresses: Default::default(),
            console_url: None,
            rack: None,
            versions: Versions::current(),
            clean_shutdown: None,
        };
        let clients: Vec<_> = members.iter().map(|member| member.client.clone()).collect();
        let sender = on_active(&clients, async |client| register(client, &registration).await).await.unwrap();

        let (publisher, metadata) = watch::channel(Metadata::default());
        let link = AbortOnDropHandle::new(tokio::spawn(stay_linked(clients.clone(), sender.clone(), publisher)));
        let broker = Self { registration, sender, metadata, clients, listener, port, link };
        broker.sees(|metadata| metadata.is_active(NodeId(node))).await;
        broker
    }

    pub fn metadata(&self) -> Metadata {
        self.metadata.borrow().clone()
    }

    pub async fn sees(&self, condition: impl FnMut(&Metadata) -> bool) -> Metadata {
        let mut metadata = self.metadata.clone();
        timeout(PATIENCE, metadata.wait_for(condition)).await.expect("the metadata never showed it").unwrap().clone()
    }

    pub async fn administer(&self, command: Command) -> Result<AdministerResponse> {
        let request = AdministerRequest { sender: Some(self.sender.clone()), command: Some(command), actor: None };
        on_active(&self.clients, async |mut client| {
            Ok(client.administer(request.clone()).await.map_err(|status| from_status(&status))?.into_inner())
        })
        .await
    }

    /// Its streams break, and its port refuses connections for as long as the result is held.
    pub fn die(self) -> TcpSocket {
        drop((self.listener, self.link));
        self.port
    }

    /// Its streams break, but its port takes connections for as long as the result is held.
    pub fn fall_silent(self) -> TcpListener {
        self.listener
    }
}

pub async fn registration_request(client: &mut Client, registration: &Registration) -> Result<RegisterRequest> {
    let introduction = client.introduce(IntroduceRequest::default()).await.map_err(|status| from_status(&status))?;
    let last_broker_epoch = introduction.into_inner().last_broker_epoch;
    Ok(RegisterRequest { registration: encode(registration).into(), last_broker_epoch, seen_metadata_version: 0 })
}

pub async fn register(mut client: Client, registration: &Registration) -> Result<Sender> {
    let request = registration_request(&mut client, registration).await?;
    let reply = client.register(request).await.map_err(|status| from_status(&status))?.into_inner();
    let cluster = ClusterId::from_slice(&reply.cluster_id).unwrap();
    Ok(Sender::new(cluster, registration.node, BrokerEpoch(reply.broker_epoch)))
}

/// Tries the controllers in turn until one gives a final answer.
pub async fn on_active<T>(clients: &[Client], call: impl AsyncFn(Client) -> Result<T>) -> Result<T> {
    let mut clients = clients.iter().cycle();
    eventually("a controller answers", async || {
        let result = call(clients.next()?.clone()).await;
        Some(result).filter(|result| !result.as_ref().is_err_and(|error| error.is_retriable()))
    })
    .await
}

fn bind(address: &str) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(address.parse().unwrap()).unwrap();
    socket
}

async fn stay_linked(clients: Vec<Client>, sender: Sender, metadata: watch::Sender<Metadata>) {
    for turn in 0.. {
        let client = &clients[turn % clients.len()];
        tokio::select! {
            _ = follow(client.clone(), sender.clone(), &metadata) => {}
            _ = beat(client.clone(), sender.clone(), metadata.subscribe()) => {}
        }
        sleep(Duration::from_millis(10)).await;
    }
}

async fn follow(mut client: Client, sender: Sender, metadata: &watch::Sender<Metadata>) -> Option<()> {
    let request = WatchMetadataRequest { sender: Some(sender), version: metadata.borrow().version.0 };
    let mut updates = client.watch_metadata(request).await.ok()?.into_inner();
    loop {
        let update = updates.message().await.ok()??.update?;
        metadata.send_modify(|metadata| match update {
            Update::Snapshot(bytes) => *metadata = decode(&bytes).unwrap(),
            Update::Change(bytes) => assert!(metadata.apply(&decode(&bytes).unwrap()), "a change was out of order"),
        });
    }
}

async fn beat(mut client: Client, sender: Sender, mut metadata: watch::Receiver<Metadata>) -> Option<()> {
    // The requests end with this future, as a process's do with it.
    let (requests, outgoing) = futures::channel::mpsc::unbounded();
    let mut replies = client.heartbeat(outgoing).await.ok()?.into_inner();
    loop {
        let metadata_version = metadata.borrow_and_update().version.0;
        requests
            .unbounded_send(HeartbeatRequest { sender: Some(sender.clone()), metadata_version, stopping: false })
            .ok()?;
        replies.next().await?.ok()?;
        let _ = timeout(Duration::from_millis(100), metadata.changed()).await;
    }
}
