//! The encoding of metadata and control messages, on disk and between nodes: a version byte, then JSON.
//!
//! One encoding for both means that a broker replays exactly what the quorum committed. The volume is small, and JSON
//! lets fields be added and lets an operator read it.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The version that this release writes, and the newest that it reads.
pub const FORMAT_VERSION: u8 = 1;

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("the metadata has format version {0}, and this release reads up to {FORMAT_VERSION}; run a newer Skidway")]
    Newer(u8),
    #[error("the metadata is empty")]
    Empty,
    #[error("the metadata is malformed: {0}")]
    Malformed(#[from] serde_json::Error),
}

pub fn encode<T: Serialize>(value: &T) -> Vec<u8> {
    let mut bytes = vec![FORMAT_VERSION];
    serde_json::to_writer(&mut bytes, value).expect("metadata maps are keyed by numbers and strings");
    bytes
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    let (&version, body) = bytes.split_first().ok_or(DecodeError::Empty)?;
    if version > FORMAT_VERSION {
        return Err(DecodeError::Newer(version));
    }
    Ok(serde_json::from_slice(body)?)
}
