//! Checking credentials.
//!
//! gRPC and HTTP send the password with every request, and hashing it takes milliseconds. So the node remembers
//! fingerprints, under a key that dies with the process, of what it has found right and wrong. A connection that has
//! logged in passes on its fingerprint alone, whatever its neighbours do. Any other attempt goes through the throttle
//! even where the answer is remembered, since a free answer would be a free guess.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use ring::hmac;
use skidway_model::metadata::{Secret, Verifier};
use skidway_model::{Error, ErrorCode, Result};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::recent::Recent;
use crate::throttle::{Rate, Throttle, Turn};
use crate::{
    Action, Exchange, Gate, Login, Mechanism, Method, Password, Principal, Resource, password, unauthenticated,
};

/// How long a login waits for its address's turn, and then for a thread.
const PATIENCE: Duration = Duration::from_secs(5);
/// Hashing gets one thread for each so many cores.
const CORES_PER_THREAD: usize = 4;
const REMEMBERED: usize = 16_384;
/// How many failures go to the log. The metrics count them all.
const LOGGED: Rate = Rate { burst: 10, interval: Duration::from_secs(10) };

type Fingerprint = [u8; 32];

/// A name that somebody tries to log in under, and what to check the attempt against.
pub(crate) struct Account {
    pub name: String,
    /// `None` if the verifier is a decoy.
    pub epoch: Option<u64>,
    pub verifier: Verifier,
}

pub(crate) struct Checker {
    key: hmac::Key,
    memory: Mutex<Memory>,
    throttle: Throttle,
    threads: Arc<Semaphore>,
    /// New passwords wait here, so that they have two places in the queue for a thread. Administrators have one to
    /// themselves, which keeps a user from holding up the reset of its own password.
    new_passwords: Semaphore,
    new_passwords_by_administrators: Semaphore,
    log_debt: Mutex<Option<Instant>>,
}

struct Memory {
    right: Recent<Fingerprint, ()>,
    /// A client that keeps sending an old password makes no new guess, and must not use up its neighbours' attempts.
    wrong: Recent<(IpAddr, Fingerprint), ()>,
    /// What each connection has logged in with, by the user's login epoch.
    connections: Recent<(SocketAddr, Option<u64>), Fingerprint>,
}

impl Checker {
    pub fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let (right, wrong, connections) = (Recent::new(REMEMBERED), Recent::new(REMEMBERED), Recent::new(REMEMBERED));
        Self {
            key: hmac::Key::new(hmac::HMAC_SHA256, Secret::random().bytes()),
            memory: Mutex::new(Memory { right, wrong, connections }),
            throttle: Throttle::new(),
            threads: Arc::new(Semaphore::new((cores / CORES_PER_THREAD).max(1))),
            new_passwords: Semaphore::new(1),
            new_passwords_by_administrators: Semaphore::new(1),
            log_debt: Mutex::default(),
        }
    }

    fn fingerprint(&self, name: &str, epoch: Option<u64>, password: &str) -> Fingerprint {
        let mut context = hmac::Context::with_key(&self.key);
        context.update(&epoch.unwrap_or_default().to_be_bytes());
        context.update(&name.len().to_be_bytes());
        context.update(name.as_bytes());
        context.update(password.as_bytes());
        context.sign().as_ref().try_into().expect("SHA-256 gives 32 bytes")
    }

    /// A connection that sends anything else loses its standing, so that it gets one free guess at most.
    fn has_logged_in(&self, connection: (SocketAddr, Option<u64>), fingerprint: Fingerprint) -> bool {
        let connections = &mut self.memory.lock().connections;
        let is_same = connections.get(connection) == Some(&fingerprint);
        if !is_same {
            connections.remove(connection);
        }
        is_same
    }
}

impl Gate {
    /// An unknown user gets the same answer as a wrong password, after as long.
    pub async fn log_in_with_password(&self, name: &str, password: &str, peer: SocketAddr) -> Result<Login> {
        let checker = &self.0.checker;
        let epoch = self.look(|metadata| Ok(metadata.access.users.get(name).map(|user| user.login_epoch)))?;
        let fingerprint = checker.fingerprint(name, epoch, password);
        if let Some(epoch) = epoch.filter(|_| checker.has_logged_in((peer, epoch), fingerprint)) {
            return Ok(Login::new(name, epoch, Method::Password));
        }

        let mut turn = self.turn(peer, name).await?;
        // The password may have changed during the wait.
        let Account { epoch, verifier, .. } = self.account(name)?;
        let fingerprint = checker.fingerprint(name, epoch, password);
        if checker.memory.lock().wrong.get((peer.ip(), fingerprint)).is_some() {
            return Err(self.failure(epoch.map(|_| name), peer));
        }
        self.charge(&mut turn)?;
        let is_known = checker.memory.lock().right.get(fingerprint).is_some();
        let password = password.to_owned();
        let is_right = is_known || self.stretch(move || password::matches(&verifier, &password)).await?;

        let mut memory = checker.memory.lock();
        let Some(epoch) = epoch.filter(|_| is_right) else {
            memory.wrong.insert((peer.ip(), fingerprint), ());
            drop(memory);
            return Err(self.failure(epoch.map(|_| name), peer));
        };
        memory.right.insert(fingerprint, ());
        memory.connections.insert((peer, Some(epoch)), fingerprint);
        turn.refund();
        Ok(Login::new(name, epoch, Method::Password))
    }

    /// The listener must have verified the certificate.
    pub fn log_in_with_certificate(&self, common_name: &str) -> Result<Login> {
        self.readiness()?;
        self.look(|metadata| match metadata.access.users.get(common_name) {
            Some(user) => Ok(Login::new(common_name, user.login_epoch, Method::Certificate)),
            None => Err(unauthenticated(format!(
                "the client certificate names {common_name:?}, who is no user; see `skidway user create`"
            ))),
        })
    }

    /// Takes the client's first message, and gives the server's. An unknown user fails only at the end.
    pub fn begin_scram(&self, mechanism: Mechanism, client_first: &[u8]) -> Result<(Exchange, String)> {
        // Some clients take only letters and digits in a nonce.
        let nonce = BASE64_STANDARD.encode(Secret::random().bytes()).replace(['+', '/', '='], "");
        Exchange::begin(mechanism, client_first, &nonce, |name| self.account(name))
    }

    /// Takes the client's last message, and gives the server's.
    pub async fn finish_scram(&self, exchange: Exchange, message: &[u8], peer: SocketAddr) -> Result<(Login, String)> {
        let Account { name, epoch, .. } = &exchange.account;
        let mut turn = self.turn(peer, name).await?;
        self.charge(&mut turn)?;
        let Some((server_final, epoch)) = exchange.finish(message)?.zip(*epoch) else {
            return Err(self.failure(epoch.map(|_| name.as_str()), peer));
        };
        let login = Login::new(name, epoch, Method::Password);
        // The proof is for the password as it was at the first message.
        self.principal(Some(login.clone())).check_login()?;
        turn.refund();
        Ok((login, server_final))
    }

    /// Hashes a new password, away from the async workers.
    pub async fn hash(&self, password: Password, caller: &Principal) -> Result<Verifier> {
        let (checker, is_administrator) = (&self.0.checker, caller.can(Action::Admin, Resource::Cluster));
        let queue = if is_administrator { &checker.new_passwords_by_administrators } else { &checker.new_passwords };
        let _place = timeout(PATIENCE, queue.acquire()).await.map_err(|_| self.busy())?;
        caller.check_login()?;
        self.stretch(move || password.hash()).await
    }

    fn account(&self, name: &str) -> Result<Account> {
        self.readiness()?;
        self.look(|metadata| {
            let decoy = password::decoy(&metadata.access.decoy_key, name);
            let real = metadata.access.users.get(name).and_then(|it| Some((it.login_epoch, it.password.clone()?)));
            let (epoch, verifier) = real.map_or((None, decoy), |(epoch, verifier)| (Some(epoch), verifier));
            Ok(Account { name: name.to_owned(), epoch, verifier })
        })
    }

    async fn turn(&self, peer: SocketAddr, name: &str) -> Result<Turn> {
        timeout(PATIENCE, self.0.checker.throttle.turn(peer.ip(), name)).await.map_err(|_| self.busy())
    }

    fn charge(&self, turn: &mut Turn) -> Result<()> {
        if turn.charge(Instant::now()) {
            return Ok(());
        }
        Err(self.throttled("too many logins from this address have failed; wait a moment, and try again"))
    }

    /// The thread's place goes with the job, which runs on if its caller gives up.
    async fn stretch<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let place = Arc::clone(&self.0.checker.threads).acquire_owned();
        let place = timeout(PATIENCE, place).await.map_err(|_| self.busy())?;
        let done = tokio::task::spawn_blocking(move || (job(), place).0).await;
        done.map_err(|_| Error::new(ErrorCode::Unavailable, "the node is stopping"))
    }

    fn busy(&self) -> Error {
        self.throttled("too many passwords are waiting to be hashed; try again")
    }

    fn throttled(&self, message: &str) -> Error {
        self.0.metrics.throttled.inc();
        Error::new(ErrorCode::TooManyLogins, message)
    }

    /// A name that is no user's stays out of the log, as it may be a password in the wrong field.
    fn failure(&self, user: Option<&str>, peer: SocketAddr) -> Error {
        self.0.metrics.failures.inc();
        let mut debt = self.0.checker.log_debt.lock();
        if let Some(clear) = LOGGED.charge(*debt, Instant::now()) {
            *debt = Some(clear);
            tracing::warn!(user, %peer, "a login failed");
        }
        let advice = if self.logins_required() { "" } else { "; this cluster needs no login, so it can be left out" };
        unauthenticated(format!("the user name or the password is wrong{advice}"))
    }
}
