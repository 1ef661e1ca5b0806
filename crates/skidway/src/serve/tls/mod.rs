//! Which listeners use TLS, and with which files. The files are read before anything is bound, and then watched.
//!
//! Whatever could leave a listener plain by a slip, such as a key without its certificate, is an error.

mod exposure;
mod metrics;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use skidway_listener::Kind;
use skidway_model::NodeId;
use skidway_model::settings::{ClientCertificates, NetworkSettings, TlsFiles};
use skidway_proto::transport::Dialer;
use skidway_tls::{Acceptor, Connector, Credentials, Source, Sources};

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);
const PUBLIC: [Kind; 3] = [Kind::Client, Kind::Http, Kind::Kafka];

#[derive(Clone, Debug)]
pub struct Tls {
    /// As `tls.listeners` names them.
    listeners: BTreeSet<String>,
    clients: ClientCertificates,
    public: Option<Credentials>,
    cluster: Option<Credentials>,
}

impl Tls {
    pub fn load(settings: &NetworkSettings, node: NodeId, kafka_names: &[&str]) -> Result<Self> {
        let NetworkSettings { tls, cluster_tls, client_certificates: clients, .. } = settings;
        let own = identity(tls, "tls")?;
        let for_nodes = identity(cluster_tls, "tls.cluster")?.or(own.clone());
        let listeners = match &settings.tls_listeners {
            Some(list) => parse_listeners(list, kafka_names)?,
            None => {
                let public = PUBLIC.into_iter().filter(|_| own.is_some());
                public.chain(for_nodes.as_ref().map(|_| Kind::Cluster)).map(|kind| kind.name().to_owned()).collect()
            }
        };
        ensure!(
            !listeners.is_empty() || (tls.authorities.is_none() && cluster_tls.authorities.is_none()),
            "a CA file is set, but the node has no certificate; set tls.certificate.file and tls.key.file"
        );

        let (mut public, mut cluster) = (None, None);
        let asks_clients = *clients != ClientCertificates::Off;
        if let Some(listener) = listeners.iter().find(|name| *name != Kind::Cluster.name()) {
            ensure!(own.is_some(), "tls.listeners has {listener}, which needs tls.certificate.file and tls.key.file");
            let authorities = file(&tls.authorities).filter(|_| asks_clients);
            ensure!(
                authorities.is_some() == asks_clients,
                "tls.client.certificates needs tls.ca.file to check them by"
            );
            public = Some(Credentials::load(Sources { identity: own, authorities, node: None })?);
        }
        ensure!(
            public.is_some() || !asks_clients,
            "tls.client.certificates is set, but no listener for clients uses TLS; set tls.certificate.file"
        );
        if listeners.contains(Kind::Cluster.name()) {
            let authorities = file(&cluster_tls.authorities).or(file(&tls.authorities));
            ensure!(
                for_nodes.is_some(),
                "tls.listeners has cluster, which needs tls.certificate.file and tls.key.file"
            );
            ensure!(
                authorities.is_some(),
                "TLS between nodes needs tls.ca.file or tls.cluster.ca.file; or leave cluster out of tls.listeners"
            );
            let sources = Sources { identity: for_nodes, authorities, node: Some(node) };
            cluster = Some(Credentials::load(sources).context("TLS between nodes")?);
        }
        Ok(Self { listeners, clients: *clients, public, cluster })
    }

    pub fn acceptor(&self, kind: Kind) -> Option<Acceptor> {
        if kind == Kind::Cluster {
            return Some(Acceptor::new(self.cluster.clone()?, ClientCertificates::Required));
        }
        self.public_acceptor(kind.name())
    }

    pub fn kafka_acceptor(&self, name: &str) -> Option<Acceptor> {
        self.acceptor(Kind::Kafka).or_else(|| self.public_acceptor(&format!("kafka:{name}")))
    }

    fn public_acceptor(&self, listener: &str) -> Option<Acceptor> {
        Some(Acceptor::new(self.public.clone().filter(|_| self.listeners.contains(listener))?, self.clients))
    }

    pub fn dialer(&self) -> Result<Dialer> {
        Ok(Dialer::new(self.cluster.clone().map(Connector::new).transpose()?))
    }

    /// For the log.
    pub fn listeners(&self) -> Option<String> {
        (!self.listeners.is_empty()).then(|| self.listeners.iter().cloned().collect::<Vec<_>>().join(","))
    }

    /// A thread of its own does this, since a file on a network may hang.
    pub fn keep_reloading(&self) {
        let watched: Vec<_> = self.credentials().cloned().collect();
        if !watched.is_empty() {
            thread::spawn(move || {
                loop {
                    thread::sleep(RELOAD_INTERVAL);
                    watched.iter().for_each(Credentials::reload);
                }
            });
        }
    }

    fn credentials(&self) -> impl Iterator<Item = &Credentials> {
        self.public.iter().chain(&self.cluster)
    }
}

fn file(path: &Option<PathBuf>) -> Option<Source> {
    path.clone().map(Source::File)
}

fn identity(files: &TlsFiles, prefix: &str) -> Result<Option<(Source, Source)>> {
    match (file(&files.certificate), file(&files.key)) {
        (Some(_), None) => bail!("{prefix}.certificate.file is set without {prefix}.key.file"),
        (None, Some(_)) => bail!("{prefix}.key.file is set without {prefix}.certificate.file"),
        (certificate, key) => Ok(certificate.zip(key)),
    }
}

fn parse_listeners(list: &str, kafka_names: &[&str]) -> Result<BTreeSet<String>> {
    let mut known: Vec<_> = PUBLIC.into_iter().chain([Kind::Cluster]).map(|kind| kind.name().to_owned()).collect();
    known.extend(kafka_names.iter().map(|name| format!("kafka:{name}")));
    let items = list.split(',').map(|item| item.trim().to_ascii_lowercase());
    let listeners: BTreeSet<_> = items.filter(|item| !item.is_empty()).collect();
    // A controller has no Kafka listeners, and may share its settings with brokers that do.
    let is_known = |name: &String| known.contains(name) || (kafka_names.is_empty() && name.starts_with("kafka:"));
    if let Some(stray) = listeners.iter().find(|name| !is_known(name)) {
        bail!("tls.listeners: {stray:?} is no listener; this node's are {}", known.join(", "));
    }
    ensure!(!listeners.is_empty(), "tls.listeners names no listener; this node's are {}", known.join(", "));
    Ok(listeners)
}
