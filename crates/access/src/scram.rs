//! The server's side of SCRAM (RFC 5802), without channel binding.

use base64::prelude::{BASE64_STANDARD, Engine};
use skidway_model::metadata::ScramKeys;
use skidway_model::{Error, Result};
use subtle::ConstantTimeEq;

use crate::logins::Account;
use crate::{Mechanism, unauthenticated};

const MAX_MESSAGE_BYTES: usize = 4096;

/// A login that has been begun, and waits for the client's proof.
pub struct Exchange {
    pub(crate) account: Account,
    mechanism: Mechanism,
    /// What the client must repeat: the header of its first message, in base64, and both nonces.
    binding: String,
    nonce: String,
    /// Both first messages, which the proof covers.
    transcript: String,
}

impl Exchange {
    /// Reads the client's first message, and returns the server's.
    pub(crate) fn begin(
        mechanism: Mechanism,
        client_first: &[u8],
        server_nonce: &str,
        find: impl FnOnce(&str) -> Result<Account>,
    ) -> Result<(Self, String)> {
        let message = text(client_first)?;
        let mut parts = message.splitn(3, ',');
        let (Some(flag), Some(identity), Some(bare)) = (parts.next(), parts.next(), parts.next()) else {
            return Err(malformed("has no header"));
        };
        if !matches!(flag, "n" | "y") {
            return Err(malformed("asks for channel binding, which is not offered"));
        }
        let mut fields = bare.split(',');
        let (name, client_nonce) = (field(&mut fields, "n=")?, field(&mut fields, "r=")?);
        if !identity.is_empty() && identity.strip_prefix("a=") != Some(name) {
            return Err(malformed("asks to act as another user"));
        }
        // No user's name has a character that SCRAM escapes, so an escaped one is just unknown.
        let account = find(name)?;
        let nonce = format!("{client_nonce}{server_nonce}");
        let (salt, iterations) = (BASE64_STANDARD.encode(account.verifier.salt.bytes()), account.verifier.iterations);
        let server_first = format!("r={nonce},s={salt},i={iterations}");
        let binding = BASE64_STANDARD.encode(format!("{flag},{identity},"));
        Ok((Self { account, mechanism, binding, nonce, transcript: format!("{bare},{server_first}") }, server_first))
    }

    /// The server's last message, or `None` if the proof is wrong.
    pub(crate) fn finish(&self, client_final: &[u8]) -> Result<Option<String>> {
        let (signed, proof) = text(client_final)?.rsplit_once(",p=").ok_or_else(|| malformed("has no proof"))?;
        let proof = BASE64_STANDARD.decode(proof).map_err(|_| malformed("has a proof that is not base64"))?;
        let mut fields = signed.split(',');
        let (binding, nonce) = (field(&mut fields, "c=")?, field(&mut fields, "r=")?);
        // Before 2.6.1, librdkafka puts its own nonce in front once more.
        if binding != self.binding || !nonce.ends_with(&self.nonce) {
            return Err(malformed("does not continue this exchange"));
        }
        let (mechanism, transcript) = (self.mechanism, format!("{},{signed}", self.transcript));
        let ScramKeys { stored_key, server_key } = mechanism.keys(&self.account.verifier);
        let mask = mechanism.sign(stored_key.bytes(), transcript.as_bytes());
        let client_key: Vec<_> = proof.iter().zip(mask.as_ref()).map(|(proof, mask)| proof ^ mask).collect();
        let is_right = bool::from(mechanism.digest(&client_key).as_ref().ct_eq(stored_key.bytes()));
        let signature = || BASE64_STANDARD.encode(mechanism.sign(server_key.bytes(), transcript.as_bytes()));
        Ok((is_right && proof.len() == client_key.len()).then(|| format!("v={}", signature())))
    }
}

fn text(message: &[u8]) -> Result<&str> {
    if message.len() > MAX_MESSAGE_BYTES {
        return Err(malformed(&format!("is longer than {MAX_MESSAGE_BYTES} bytes")));
    }
    str::from_utf8(message).map_err(|_| malformed("is not UTF-8"))
}

fn field<'a>(fields: &mut impl Iterator<Item = &'a str>, key: &str) -> Result<&'a str> {
    let value = fields.next().and_then(|field| field.strip_prefix(key)).filter(|value| !value.is_empty());
    value.ok_or_else(|| malformed(&format!("lacks `{key}` in its place")))
}

fn malformed(fault: &str) -> Error {
    unauthenticated(format!("the client's SCRAM message {fault}"))
}
