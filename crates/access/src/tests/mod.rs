//! The crate's tests, and what they share.

mod logins;
mod passwords;
mod rights;
mod scram;
mod throttle;

use std::net::SocketAddr;
use std::sync::Arc;

use skidway_model::metadata::{Metadata, Permission, Record, Secret, User};
use skidway_model::{ClusterId, ErrorCode, Result};
use tokio::sync::watch;

use crate::{Gate, password};

const PASSWORD: &str = "open sesame";

/// A gate, and the metadata behind it.
struct Rig {
    gate: Gate,
    metadata: watch::Sender<Arc<Metadata>>,
}

impl Rig {
    fn new(insists: bool) -> Self {
        let metadata = watch::Sender::default();
        Self { gate: Gate::new(metadata.subscribe(), insists), metadata }
    }

    /// A cluster that needs logins, and has the user `ada`.
    fn secured() -> Self {
        let rig = Self::new(false);
        rig.found();
        rig.replay(Record::DecoyKey(Secret::random()));
        rig.replay(Record::LoginsRequired(true));
        rig.set_user("ada", Some(PASSWORD), Vec::new());
        rig
    }

    fn found(&self) {
        self.replay(Record::Founded { cluster: ClusterId::from_u128(1), controllers: Vec::new() });
    }

    fn set_user(&self, name: &str, password: Option<&str>, permissions: Vec<Permission>) {
        let login_epoch = self.metadata.borrow().access.last_login_epoch + 1;
        let password = password.map(|text| password::hash(text, password::fresh_salt(), 1));
        self.replay(Record::User(User {
            name: name.to_owned(),
            login_epoch,
            password,
            permissions: permissions.into(),
        }));
    }

    fn replay(&self, record: Record) {
        self.metadata.send_modify(|metadata| Arc::make_mut(metadata).replay(&record));
    }
}

fn peer(host: u8, port: u16) -> SocketAddr {
    SocketAddr::from(([127, 0, 0, host], port))
}

fn refusal<T>(result: Result<T>) -> Option<ErrorCode> {
    result.err().map(|error| error.code)
}
