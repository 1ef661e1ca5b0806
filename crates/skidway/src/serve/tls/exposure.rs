//! Warns of listeners that other machines can reach without TLS.

use skidway_listener::Kind;
use tokio::net::TcpListener;

use super::Tls;
use crate::serve::listeners::Listeners;

impl Tls {
    /// Logins can be turned on while the node runs, so the warning about passwords does not wait for them.
    pub fn warn_of_plain(&self, listeners: &Listeners) {
        let Listeners { client, cluster, http, kafka } = listeners;
        if let Some(address) = beyond_loopback(&cluster.socket).filter(|_| self.cluster.is_none()) {
            tracing::warn!(
                "THE CLUSTER LISTENER ON {address} HAS NO TLS: whoever reaches it can read and change everything, \
                 whatever the logins and permissions; set tls.certificate.file, tls.key.file and tls.ca.file"
            );
        }
        let fixed = client.iter().map(|it| (&it.socket, Kind::Client)).chain([(http, Kind::Http)]);
        let fixed = fixed.map(|(socket, kind)| (socket, self.acceptor(kind)));
        let public = fixed.chain(kafka.iter().map(|(name, it)| (&it.socket, self.kafka_acceptor(name))));
        let plain: Vec<_> = public.filter(|(_, tls)| tls.is_none()).filter_map(|it| beyond_loopback(it.0)).collect();
        if !plain.is_empty() {
            tracing::warn!(
                "NO TLS ON {}: passwords and records cross the network in clear; \
                 set tls.certificate.file and tls.key.file, and see tls.listeners",
                plain.join(", ")
            );
        }
    }
}

fn beyond_loopback(socket: &TcpListener) -> Option<String> {
    let address = socket.local_addr().ok()?;
    (!address.ip().to_canonical().is_loopback()).then(|| address.to_string())
}
