//! A node's life: bind, recover, serve, stop.
//!
//! The listeners outlive the broker and the controller, because handing leadership over takes calls in both
//! directions.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::{OptionFuture, join_all};
use skidway_access::Gate;
use skidway_broker::{Broker, BrokerConfig};
use skidway_controller::{Controller, ControllerConfig};
use skidway_listener::{Arrivals, Connection, Kind, Requests, Tasks, grpc};
use skidway_model::versions::Versions;
use skidway_proto::PUBLIC_DESCRIPTORS;
use skidway_storage::{DataDir, KnownCluster};
use tonic::service::RoutesBuilder;

use super::config::Config;
use super::gates::Gates;
use super::health::{Readiness, health_service};
use super::listeners::{Listener, Listeners};
use super::{console, http, logins, methods, process_metrics, recovery, reserve, stop_signal};

/// How long the last replies get to leave. A client that keeps a call open is not waited for.
const FLUSH_TIME: Duration = Duration::from_millis(200);
/// Accepting fails at once while descriptors are short, and would otherwise spin.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// A caller is better off waiting this long for a node to start than being turned away.
const SHORT_RECOVERY: Duration = Duration::from_millis(500);

pub async fn run(mut config: Config) -> Result<()> {
    let stop = stop_signal()?;
    let listeners = Listeners::bind(&config).await?;
    config.tls.warn_of_plain(&listeners);
    let console = console::open(&mut config, &listeners)?;
    let Listeners { client, cluster, http, kafka } = listeners;
    let public = client.iter().chain(kafka.values()).map(|listener| &listener.socket).chain([&http]);
    let public = public.map(|socket| socket.local_addr()).collect::<Result<_, _>>()?;
    let kafka_addresses: BTreeMap<_, _> =
        kafka.iter().map(|(name, it)| (name.clone(), it.advertised.clone())).collect();
    let data_dir = Arc::new(DataDir::open(&config.data_dir, config.node_id)?);
    reserve::keep(config.data_dir.clone());
    tracing::info!(
        version = %env!("CARGO_PKG_VERSION"),
        node = %config.node_id,
        roles = %config.roles,
        data_dir = ?config.data_dir,
        client = client.as_ref().map(|client| tracing::field::display(&client.advertised)),
        cluster = %cluster.advertised,
        kafka = (!kafka.is_empty()).then(|| tracing::field::debug(&kafka_addresses)),
        http = %http.local_addr()?,
        console = config.settings.console.url.as_ref().filter(|_| client.is_some()).map(tracing::field::display),
        tls = config.tls.listeners().map(tracing::field::display),
        "starting"
    );

    let readiness = Readiness::new(stop.clone());
    let metrics = http::Metrics::default();
    process_metrics::register(&config, &mut *metrics.lock().await);
    let gates = Gates::start(&config, &mut *metrics.lock().await);
    let (routes, probes) = (
        http::router(readiness.clone(), metrics.clone(), &console, config.settings.logins_required),
        http::probes(readiness.clone()),
    );
    // It answers until the process ends.
    skidway_listener::http::serve(gates.listener(Kind::Http, http), routes, probes, &Tasks::default());

    // A first signal lets recovery finish, so that the stop is a clean one (R9).
    let parts = tokio::select! {
        parts = Parts::start(config, data_dir, client.as_ref(), &cluster, kafka_addresses) => Arc::new(parts?),
        never = turn_away(client.as_ref()) => match never {},
        never = turn_away(Some(&cluster)) => match never {},
        Some(never) = async { join_all(kafka.values().map(Some).map(turn_away)).await.pop() } => match never {},
    };

    let (grpc_tasks, mut kafka_server) = (Tasks::default(), None);
    let mut cluster_routes = RoutesBuilder::default();
    if let Some(gate) = parts.gates().next() {
        gate.register_metrics(&mut *metrics.lock().await);
        tokio::spawn(logins::warn_while_open(gate.clone(), public));
    }
    if let Some(controller) = &parts.controller {
        controller.register_metrics(&mut *metrics.lock().await);
        controller.add_routes(&mut cluster_routes);
    }
    if let Some((broker, client)) = parts.broker.as_ref().zip(client) {
        broker.register_metrics(&mut *metrics.lock().await);
        broker.add_cluster_routes(&mut cluster_routes);
        console.attach(broker.operations());
        let arrivals = Arrivals::new(gates.settings.arriving_bytes, &mut *metrics.lock().await);
        let requests = Requests::new(methods::all()?, &mut *metrics.lock().await);
        let routes = client_routes(broker, readiness.clone())?.routes();
        grpc::serve(
            gates.listener(Kind::Client, client.socket),
            routes,
            grpc::Meters { arrivals, requests },
            &grpc_tasks,
        );
        let server = skidway_kafka::Server::new(broker.operations(), &mut *metrics.lock().await);
        let gated = gates.kafka();
        kafka.into_iter().for_each(|(name, listener)| server.listen(name.clone(), gated(&name, listener.socket)));
        kafka_server = Some(server);
    }
    let broker = parts.broker.clone();
    let replicate = move |Connection { stream, peer, .. }| {
        let broker = broker.clone();
        async move {
            if let Some(broker) = broker {
                broker.serve_follower(stream, (&peer).into()).await;
            }
        }
    };
    grpc::serve_cluster(gates.listener(Kind::Cluster, cluster.socket), cluster_routes.routes(), replicate, &grpc_tasks);
    readiness.started(parts.clone());
    tracing::info!("serving");

    let outcome = tokio::select! {
        () = stop.cancelled() => Ok(()),
        error = parts.failed() => Err(error),
    };
    match &outcome {
        Ok(()) => tracing::info!("stopping; a second signal exits at once"),
        Err(error) => tracing::error!(%error, "stopping after a fault"),
    }
    stop.cancel();
    parts.shutdown().await;
    tokio::join!(grpc_tasks.close(FLUSH_TIME), OptionFuture::from(kafka_server.map(skidway_kafka::Server::close)));
    tracing::info!("stopped");
    Ok(outcome?)
}

/// What runs in this node, by its roles.
pub struct Parts {
    broker: Option<Broker>,
    controller: Option<Controller>,
    controller_gate: Option<Gate>,
}

impl Parts {
    /// The broker comes first. Its recovery may be long, and a controller that ran meanwhile could win an election
    /// while nobody can reach it.
    async fn start(
        config: Config,
        data_dir: Arc<DataDir>,
        client: Option<&Listener>,
        cluster: &Listener,
        kafka_addresses: BTreeMap<String, String>,
    ) -> Result<Self> {
        let (insists, path) = (config.settings.logins_required, config.data_dir.clone());
        let Config { first_administrator, node_id, roles, controllers, settings, tls, is_new_cluster, .. } = config;
        let dialer = tls.dialer()?;
        let controllers = controllers.unwrap_or_else(|| BTreeMap::from([(node_id, cluster.advertised.clone())]));
        let known = Arc::new(KnownCluster::open(&data_dir, controllers, &cluster.advertised, Versions::current())?);
        let mut parts = Self { broker: None, controller: None, controller_gate: None };
        if let Some(client) = client {
            let config = BrokerConfig {
                data_dir: data_dir.clone(),
                known: known.clone(),
                client_address: client.advertised.clone(),
                cluster_address: cluster.advertised.clone(),
                kafka_addresses,
                settings: settings.clone(),
                dialer: dialer.clone(),
            };
            parts.broker = Some(Broker::start(config).await?);
        }
        if roles.controller {
            match Controller::start(ControllerConfig { data_dir, known, settings, dialer, is_new_cluster }).await {
                Ok(controller) => parts.controller = Some(controller),
                Err(error) => {
                    parts.shutdown().await;
                    return Err(error.into());
                }
            }
        }
        if let Some(controller) = &parts.controller {
            parts.controller_gate = Some(Gate::new(controller.metadata(), insists));
            tokio::spawn(recovery::watch(controller.clone(), path));
            if insists {
                tokio::spawn(logins::keep_required(controller.clone(), first_administrator));
            }
        }
        Ok(parts)
    }

    /// A controller goes on without a broker that the cluster has turned away.
    fn present_broker(&self) -> Option<&Broker> {
        self.broker.as_ref().filter(|broker| self.controller.is_none() || !broker.is_turned_away())
    }

    /// The broker's comes first. A controller has metadata from its own disk, which a broker beside it may still lack.
    pub fn gates(&self) -> impl Iterator<Item = &Gate> {
        self.present_broker().map(Broker::gate).into_iter().chain(&self.controller_gate)
    }

    /// A broker serves without a quorum, so a node with both roles is as ready as its broker, while it has one.
    pub fn readiness(&self) -> skidway_model::Result<()> {
        match self.present_broker() {
            Some(broker) => broker.readiness()?,
            None => self.controller.as_ref().map_or(Ok(()), Controller::readiness)?,
        }
        self.gates().next().map_or(Ok(()), Gate::readiness)
    }

    async fn failed(&self) -> skidway_model::Error {
        tokio::select! {
            Some(error) = self.broker_failed() => error,
            Some(error) = async { Some(self.controller.as_ref()?.failed().await) } => error,
            else => pending().await,
        }
    }

    /// A broker that has been decommissioned does not take its node's controller with it.
    async fn broker_failed(&self) -> Option<skidway_model::Error> {
        let broker = self.broker.as_ref()?;
        let error = broker.failed().await;
        if self.controller.is_none() || !broker.is_turned_away() {
            return Some(error);
        }
        tracing::error!(%error, "this node goes on as a controller only; start it with --roles controller from now on");
        broker.shutdown().await;
        None
    }

    /// The broker comes first, since it needs a controller to hand its partitions over.
    async fn shutdown(&self) {
        if let Some(broker) = &self.broker {
            broker.shutdown().await;
        }
        if let Some(controller) = &self.controller {
            controller.shutdown().await;
        }
    }
}

/// Closes the connections that arrive during a long recovery, so that their callers try another node rather than wait.
async fn turn_away(listener: Option<&Listener>) -> std::convert::Infallible {
    let Some(listener) = listener else { return pending().await };
    tokio::time::sleep(SHORT_RECOVERY).await;
    loop {
        if listener.socket.accept().await.is_err() {
            tokio::time::sleep(ACCEPT_BACKOFF).await;
        }
    }
}

fn client_routes(broker: &Broker, readiness: Readiness) -> Result<RoutesBuilder> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(PUBLIC_DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let mut routes = RoutesBuilder::default();
    broker.add_client_routes(&mut routes);
    routes
        .add_service(health_service(readiness))
        .add_service(broker.behind_login(reflection().build_v1().context("cannot describe the API")?))
        .add_service(broker.behind_login(reflection().build_v1alpha().context("cannot describe the API")?));
    Ok(routes)
}
