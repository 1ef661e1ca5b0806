//! A test's certificates, made by the command that users have for that.

use std::path::{Path, PathBuf};

use skidway::local::Node;
use skidway_tls::{Connector, Credentials, Source, Sources};

use super::{Process, skidway};

/// A directory with an authority.
pub struct Certificates(PathBuf);

impl Certificates {
    pub fn new(dir: &Path) -> Self {
        let certificates = Self(dir.to_owned());
        certificates.issue("");
        certificates
    }

    pub fn issue(&self, flags: &str) {
        Process::spawn(skidway(&format!("certificates {flags} --dir")).arg(&self.0)).finish().ok();
    }

    pub fn ca_file(&self) -> PathBuf {
        self.0.join("ca.crt")
    }

    /// The certificate and the key of `node` or `user`, which are made if there are none.
    pub fn files(&self, kind: &str, name: &str) -> (PathBuf, PathBuf) {
        self.issue(&format!("--if-not-exists --{kind} {name}"));
        (self.0.join(format!("{kind}-{name}.crt")), self.0.join(format!("{kind}-{name}.key")))
    }

    /// Makes a node use TLS on every listener from its next start.
    pub fn equip(&self, node: &mut Node) {
        let (certificate, key) = self.files("node", &node.id().to_string());
        for (name, path) in [("certificate", certificate), ("key", key), ("ca", self.ca_file())] {
            node.add_arguments(["--set".to_owned(), format!("tls.{name}.file={}", path.display())]);
        }
    }

    /// Trusts this authority, and shows these files.
    pub fn connector(&self, identity: Option<(PathBuf, PathBuf)>) -> Connector {
        let identity = identity.map(|(certificate, key)| (Source::File(certificate), Source::File(key)));
        let sources = Sources { identity, authorities: Some(Source::File(self.ca_file())), node: None };
        Connector::new(Credentials::load(sources).unwrap()).unwrap()
    }
}
