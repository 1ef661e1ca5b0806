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
use skidway_broker::Broker;
use skidway_listener::{Arrivals, Connection, Kind, Requests, Tasks, grpc};
use skidway_proto::PUBLIC_DESCRIPTORS;
use skidway_storage::DataDir;
use tonic::service::RoutesBuilder;

use super::config::Config;
use super::gates::Gates;
use super::health::{Readiness, health_service};
use super::listeners::{Listener, Listeners};
use super::parts::Parts;
use super::{console, http, logins, methods, process_metrics, reserve, stop_signal};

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
    let public = listeners.client.iter().chain(listeners.kafka.values());
    let public = public.map(|listener| &listener.socket).chain([&listeners.http]);
    let public = public.map(|socket| socket.local_addr()).collect::<Result<_, _>>()?;
    let kafka_addresses: BTreeMap<_, _> =
        listeners.kafka.iter().map(|(name, it)| (name.clone(), it.advertised.clone())).collect();
    let data_dir = Arc::new(DataDir::open(&config.data_dir, config.node_id)?);
    reserve::keep(config.data_dir.clone());
    log_start(&config, &listeners, &kafka_addresses)?;
    let Listeners { client, cluster, http, kafka } = listeners;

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
    let replicate = move |connection: Connection| serve_follower(broker.clone(), connection);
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

fn log_start(config: &Config, listeners: &Listeners, kafka_addresses: &BTreeMap<String, String>) -> Result<()> {
    let Listeners { client, cluster, http, kafka } = listeners;
    tracing::info!(
        version = %env!("CARGO_PKG_VERSION"),
        node = %config.node_id,
        roles = %config.roles,
        data_dir = %config.data_dir.display(),
        client = client.as_ref().map(|client| tracing::field::display(&client.advertised)),
        cluster = %cluster.advertised,
        kafka = (!kafka.is_empty()).then(|| tracing::field::debug(kafka_addresses)),
        http = %http.local_addr()?,
        tls = config.tls.listeners().map(tracing::field::display),
        "starting"
    );
    // A line of its own, to be found among those of six nodes under `docker compose up`.
    if let Some(url) = config.settings.console.url.as_ref().filter(|_| client.is_some()) {
        tracing::info!("the console is at {url}");
    }
    Ok(())
}

/// A node without a broker closes the connection.
async fn serve_follower(broker: Option<Broker>, Connection { stream, peer, .. }: Connection) {
    if let Some(broker) = broker {
        broker.serve_follower(stream, (&peer).into()).await;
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
