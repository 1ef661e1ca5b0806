//! Passwords, and the salted hashes that are kept in their place.
//!
//! The hashes are those of SCRAM (RFC 5802), one for each mechanism. A password is taken as its UTF-8 bytes, without
//! SASLprep, as Kafka's clients take it.

use std::fmt;
use std::num::NonZeroU32;

use ring::{digest, hmac, pbkdf2};
use skidway_model::metadata::{ScramKeys, Secret, Verifier};
use skidway_model::settings::decode_text;
use skidway_model::{Error, ErrorCode, Result};
use subtle::ConstantTimeEq;

/// The most that Kafka allows. A client of SCRAM does as many for each connection.
pub(crate) const ITERATIONS: u32 = 16_384;
const MIN_CHARACTERS: usize = 8;
const MAX_BYTES: usize = 1024;

/// The hash function of a SCRAM mechanism.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Sha256,
    Sha512,
}

/// A password that is fit to be given to a user.
#[derive(Clone, PartialEq, Eq)]
pub struct Password(String);

impl Password {
    /// No refusal quotes the text.
    pub fn new(text: String) -> Result<Self> {
        let fault = if text.len() > MAX_BYTES {
            format!("is longer than {MAX_BYTES} bytes")
        } else if text.chars().count() < MIN_CHARACTERS {
            format!("is shorter than {MIN_CHARACTERS} characters")
        } else if text.chars().any(char::is_control) {
            "contains a control character".to_owned()
        } else if text.trim() != text {
            "begins or ends with a space, which a password file would lose".to_owned()
        } else {
            return Ok(Self(text));
        };
        Err(invalid(format!("the password {fault}; choose another")))
    }

    /// Takes tens of milliseconds, and gives another salt each time.
    pub fn hash(&self) -> Verifier {
        hash(&self.0, fresh_salt(), ITERATIONS)
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<password>")
    }
}

/// The one line of a password file, without what editors put around it.
pub fn password_in_file(bytes: &[u8]) -> Result<String> {
    let text = decode_text(bytes);
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return Err(invalid("the password file is not text; save it as UTF-8"));
    }
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Err(invalid("the password file is empty")),
        lines if lines.contains(['\n', '\r']) => Err(invalid("the password file has several lines; keep only one")),
        line => Ok(line.to_owned()),
    }
}

/// SCRAM shows a salt to anybody, so it must have none of the fixed bits by which it could be told from a decoy's.
pub(crate) fn fresh_salt() -> Secret {
    Mechanism::Sha256.digest(Secret::random().bytes()).as_ref().into()
}

pub(crate) fn hash(password: &str, salt: Secret, iterations: u32) -> Verifier {
    let keys = |mechanism: Mechanism| mechanism.derive(password, &salt, iterations).1;
    Verifier { sha256: keys(Mechanism::Sha256), sha512: keys(Mechanism::Sha512), salt, iterations }
}

/// Takes as long whatever the answer is.
pub(crate) fn matches(verifier: &Verifier, password: &str) -> bool {
    let (_, keys) = Mechanism::Sha256.derive(password, &verifier.salt, verifier.iterations);
    keys.stored_key.bytes().ct_eq(verifier.sha256.stored_key.bytes()).into()
}

/// What stands in for the password of a user who has none, or does not exist. Its salt looks like any other, and is the
/// same at every broker and every time. Nothing matches its empty keys.
pub(crate) fn decoy(key: &Secret, name: &str) -> Verifier {
    let salt = Mechanism::Sha256.sign(key.bytes(), name.as_bytes()).as_ref().into();
    Verifier { salt, iterations: ITERATIONS, sha256: ScramKeys::default(), sha512: ScramKeys::default() }
}

impl Mechanism {
    fn algorithms(self) -> (hmac::Algorithm, pbkdf2::Algorithm) {
        match self {
            Self::Sha256 => (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
            Self::Sha512 => (hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512),
        }
    }

    pub(crate) fn keys(self, verifier: &Verifier) -> &ScramKeys {
        match self {
            Self::Sha256 => &verifier.sha256,
            Self::Sha512 => &verifier.sha512,
        }
    }

    pub(crate) fn sign(self, key: &[u8], message: &[u8]) -> hmac::Tag {
        hmac::sign(&hmac::Key::new(self.algorithms().0, key), message)
    }

    pub(crate) fn digest(self, bytes: &[u8]) -> digest::Digest {
        digest::digest(self.algorithms().0.digest_algorithm(), bytes)
    }

    /// The key that only the client has, and those that the server keeps.
    pub(crate) fn derive(self, password: &str, salt: &Secret, iterations: u32) -> (hmac::Tag, ScramKeys) {
        let (mac, stretch) = self.algorithms();
        let mut salted = vec![0; mac.digest_algorithm().output_len()];
        let iterations = NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN);
        pbkdf2::derive(stretch, iterations, salt.bytes(), password.as_bytes(), &mut salted);
        let client_key = self.sign(&salted, b"Client Key");
        let stored_key = self.digest(client_key.as_ref()).as_ref().into();
        (client_key, ScramKeys { stored_key, server_key: self.sign(&salted, b"Server Key").as_ref().into() })
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidRequest, message)
}
