//! The handle to a cluster, from which producers, consumers and admin calls are made.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use skidway_proto::transport::check_address;

use crate::offsets::SeenEpochs;
use crate::retry::{Herald, bounded};
use crate::routing::{Pool, User};
use crate::{Admin, ConsumerBuilder, Error, ErrorCode, GroupConsumerBuilder, ProducerBuilder, Result, Tls};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// A connection to one cluster. Clones are cheap, and share their connections.
///
/// One reachable broker is enough. The client learns of the others from it, goes straight to those that it can reach,
/// and goes through a reachable one to the rest.
#[derive(Clone)]
pub struct Client {
    pub(crate) pool: Arc<Pool>,
    pub(crate) epochs: Arc<SeenEpochs>,
    pub(crate) timeout: Duration,
    pub(crate) herald: Herald,
}

impl Client {
    /// Connects with the default options; see [`ClientBuilder::connect`].
    pub async fn connect(addresses: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        Self::builder(addresses).connect().await
    }

    /// Starts to describe a client of the brokers at `addresses`. Each is `HOST:PORT`, or several of those with commas
    /// between them.
    pub fn builder(addresses: impl IntoIterator<Item = impl AsRef<str>>) -> ClientBuilder {
        let mut distinct: Vec<String> = Vec::new();
        for list in addresses {
            for address in list.as_ref().split(',').map(str::trim) {
                if !address.is_empty() && !distinct.iter().any(|known| known == address) {
                    distinct.push(address.to_owned());
                }
            }
        }
        ClientBuilder {
            addresses: distinct,
            timeout: DEFAULT_TIMEOUT,
            wait_for_cluster: false,
            user: User::default(),
            tls: None,
            herald: Herald::default(),
        }
    }

    /// Starts to describe a producer to `topic`.
    pub fn producer(&self, topic: impl Into<String>) -> ProducerBuilder {
        ProducerBuilder::new(self.clone(), topic.into())
    }

    /// Starts to describe a consumer of `topic`.
    pub fn consumer(&self, topic: impl Into<String>) -> ConsumerBuilder {
        ConsumerBuilder::new(self.clone(), topic.into())
    }

    /// Starts to describe a member of `group`, which shares the partitions of `topics` with the other members.
    pub fn group_consumer(
        &self,
        group: impl Into<String>,
        topics: impl IntoIterator<Item = impl Into<String>>,
    ) -> GroupConsumerBuilder {
        GroupConsumerBuilder::new(self.clone(), group.into(), topics.into_iter().map(Into::into).collect())
    }

    /// The calls that manage topics and the cluster.
    pub fn admin(&self) -> Admin {
        Admin::new(self.clone())
    }

    /// The id of the cluster. The client never talks to another, whatever comes to answer at its addresses.
    pub fn cluster_id(&self) -> String {
        self.pool.cluster_id()
    }

    /// See [`ClientBuilder::timeout`].
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// A client with another timeout that shares this one's connections.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout: bounded(timeout), ..self.clone() }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("cluster_id", &self.cluster_id()).finish_non_exhaustive()
    }
}

/// The options of a [`Client`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientBuilder {
    addresses: Vec<String>,
    timeout: Duration,
    wait_for_cluster: bool,
    user: User,
    tls: Option<Tls>,
    herald: Herald,
}

impl ClientBuilder {
    /// How long a call is retried, a consumer waits for a partition that it cannot read, and, unless its producer
    /// says otherwise, a record may take to be delivered. The default is 30 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = bounded(timeout);
        self
    }

    /// Whether [`connect`](Self::connect) keeps trying until the timeout when no broker is there at all, as for a
    /// cluster that is being started. The default is false.
    pub fn wait_for_cluster(mut self, wait: bool) -> Self {
        self.wait_for_cluster = wait;
        self
    }

    /// Calls `listener` with the cause when connecting, or a call, has been held up for two seconds, and again when a
    /// call's cause gets another code. It must not block. Records on their way are not covered.
    pub fn on_wait(mut self, listener: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        self.herald = Herald(Arc::new(listener));
        self
    }

    /// Logs in as `user`, on every call and stream. A client with a certificate needs no password.
    ///
    /// Without [TLS](Self::tls) the password is sent only to loopback addresses, unless
    /// [that is allowed](Self::allow_plaintext_password).
    pub fn login(mut self, user: impl AsRef<str>, password: impl AsRef<str>) -> Self {
        self.user.set_login(user.as_ref(), password.as_ref());
        self
    }

    /// Whether the password may go to other machines without TLS, where the network can read it. The default is false.
    pub fn allow_plaintext_password(mut self, allowed: bool) -> Self {
        self.user.allows_plaintext_password = allowed;
        self
    }

    /// Who is acting, for the audit log, where the client does not log in. It is cut to 256 bytes, and is not
    /// verified. The default is nobody.
    pub fn user(mut self, name: impl AsRef<str>) -> Self {
        self.user.set_name(name.as_ref());
        self
    }

    /// Uses TLS for every connection. The default is none.
    pub fn tls(mut self, tls: Tls) -> Self {
        self.tls = Some(tls);
        self
    }

    /// Connects to the first of the addresses at which a broker answers.
    ///
    /// Fails as soon as every address has, naming each with its cause. A broker that says it is starting is waited
    /// for until the timeout. If one has refused the login and none has taken it, the error is
    /// [`Unauthenticated`](ErrorCode::Unauthenticated).
    pub async fn connect(self) -> Result<Client> {
        if self.addresses.is_empty() {
            let message = "no broker address was given; write HOST:PORT, such as 127.0.0.1:7400";
            return Err(Error::new(ErrorCode::InvalidRequest, message));
        }
        self.addresses.iter().try_for_each(|address| check_address(address))?;
        self.user.check()?;
        let tls = OptionFuture::from(self.tls.map(Tls::load)).await.transpose()?;
        let pool = Pool::new(self.addresses, tls, self.user);
        self.herald.during(pool.connect(self.timeout, self.wait_for_cluster), || pool.unreachable()).await?;
        Ok(Client { pool, epochs: Arc::default(), timeout: self.timeout, herald: self.herald })
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;
    use tokio::net::{TcpListener, TcpSocket};

    use super::*;

    /// Connecting must fail without waiting for this timeout.
    async fn failure(addresses: &str) -> Error {
        Client::builder([addresses]).timeout(Duration::MAX).connect().await.unwrap_err()
    }

    #[tokio::test]
    async fn a_malformed_or_missing_address_is_named() {
        assert!(failure("no-port").await.message.contains("\"no-port\" has no port"));
        assert!(failure(" , ").await.message.contains("no broker address"));
    }

    #[tokio::test]
    async fn each_address_that_fails_is_named_with_its_cause() {
        // Bound but not listening: it refuses connections, and nobody else can take its port.
        let closed = TcpSocket::new_v4().unwrap();
        closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let web = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (closed_address, web_address) = (closed.local_addr().unwrap(), web.local_addr().unwrap());
        tokio::spawn(async move {
            while let Ok((mut socket, _)) = web.accept().await {
                let _ = socket.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").await;
            }
        });

        let error = failure(&format!("{closed_address}, {web_address}")).await;
        assert_eq!((error.code, error.outcome_unknown), (ErrorCode::Unavailable, false));
        assert!(error.message.contains(&format!("{closed_address}: Connection refused")), "{error}");
        assert!(error.message.contains(&format!("{web_address}: it is no broker's client port")), "{error}");
    }
}
