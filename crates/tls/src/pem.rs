//! Certificates and keys in PEM, however an editor or a template has saved them.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use skidway_model::Result;
use skidway_model::settings::decode_text;

use crate::invalid;

/// A system's whole bundle of authorities takes about 200 KiB.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// Where PEM text comes from. Neither way of showing it reveals the text, which may be a key.
#[derive(Clone)]
pub enum Source {
    File(PathBuf),
    Memory(Arc<[u8]>),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Memory(_) => f.write_str("the given PEM text"),
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Source {
    /// The text, without byte order marks, indentation or blank lines.
    pub(crate) fn read(&self) -> Result<String> {
        let text = match self {
            Self::Memory(bytes) => decode_text(bytes),
            Self::File(path) => {
                let mut bytes = Vec::new();
                File::open(path)
                    .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
                    .map_err(|error| invalid(format!("cannot read {self}: {error}")))?;
                if bytes.len() as u64 > MAX_FILE_BYTES {
                    return Err(invalid(format!("{self} is over 4 MiB, too large for certificates or a key")));
                }
                decode_text(&bytes)
            }
        };
        // Joining files that lack a final line break puts two of them on one line.
        let text = text.replace('\u{feff}', "").replace("----------", "-----\n-----");
        let lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
        Ok(lines.flat_map(|line| [line, "\n"]).collect())
    }

    /// At least one.
    pub(crate) fn certificates(&self, text: &str) -> Result<Vec<CertificateDer<'static>>> {
        let found: Vec<_> = CertificateDer::pem_slice_iter(text.as_bytes())
            .collect::<std::result::Result<_, _>>()
            .map_err(|_| self.damaged())?;
        if found.is_empty() {
            return Err(invalid(format!("{self} holds no certificate; it must be PEM, with BEGIN CERTIFICATE")));
        }
        Ok(found)
    }

    pub(crate) fn key(&self, text: &str) -> Result<PrivateKeyDer<'static>> {
        if text.contains("BEGIN ENCRYPTED") || text.contains("4,ENCRYPTED") {
            return Err(invalid(format!("the key in {self} has a passphrase; remove that with `openssl pkey`")));
        }
        PrivateKeyDer::from_pem_slice(text.as_bytes()).map_err(|error| match error {
            pem::Error::NoItemsFound => {
                invalid(format!("{self} holds no private key; it must be PEM, with BEGIN PRIVATE KEY"))
            }
            _ => self.damaged(),
        })
    }

    /// The parser's own words are left out, as they may quote a line of a key.
    pub(crate) fn damaged(&self) -> skidway_model::Error {
        invalid(format!("{self} is cut short or damaged"))
    }
}
