//! The encoding of metadata and control messages, on disk and between nodes: a version byte, then JSON.
//!
//! One encoding for both means that a broker replays exactly what the quorum committed. The volume is small, and JSON
//! lets fields be added and lets an operator read it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::versions::{FORMATS, FormatLevel};

/// The version of the encoding itself. What is encoded changes with the format level, and leaves this alone.
pub const FORMAT_VERSION: u8 = 1;

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("the metadata has format version {0}, and this release reads up to {FORMAT_VERSION}; run a newer Skidway")]
    Newer(u8),
    #[error("the metadata is at format level {0}, and this release supports level {FORMATS}; run a newer Skidway")]
    NewerLevel(FormatLevel),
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
    serde_json::from_slice(body).map_err(|problem| match serde_json::from_slice(body) {
        Ok(Levelled { format }) if format.0 > FORMATS.max => DecodeError::NewerLevel(format),
        _ => problem.into(),
    })
}

/// What any release can read of any other's metadata, so that a newer one is not taken for damage.
#[derive(Deserialize)]
struct Levelled {
    format: FormatLevel,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metadata::{Change, Metadata};

    #[test]
    fn what_a_later_release_writes_is_never_misread() {
        let known = String::from_utf8(encode(&Metadata::default())).unwrap();
        let with_field = known.replacen('{', r#"{"novelty":1,"#, 1);
        assert_eq!(decode::<Metadata>(with_field.as_bytes()).unwrap(), Metadata::default());

        let reshaped = known.replace(r#""brokers":{}"#, r#""brokers":7"#);
        assert!(matches!(decode::<Metadata>(reshaped.as_bytes()), Err(DecodeError::Malformed(_))));
        let later = reshaped.replace(r#""format":1"#, r#""format":99"#);
        assert!(matches!(decode::<Metadata>(later.as_bytes()), Err(DecodeError::NewerLevel(FormatLevel(99)))));
        assert!(decode::<Change>(b"\x01{\"version\":1,\"records\":[{\"novelty\":1}]}").is_err());
    }
}
