//! The choice of compression. It is the client's own type, so that the batch format's codecs stay internal.

use std::fmt;
use std::str::FromStr;

use skidway_record::Codec;

use crate::{Error, ErrorCode, Result};

/// How a batch's records are compressed. It is written and parsed as in Kafka, such as `lz4`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compression {
    /// Not compressed.
    #[default]
    None,
    /// Compact, but slow.
    Gzip,
    /// Fast.
    Snappy,
    /// Fast.
    Lz4,
    /// As compact as gzip, and several times faster.
    Zstd,
}

impl Compression {
    pub(super) fn codec(self) -> Codec {
        match self {
            Self::None => Codec::None,
            Self::Gzip => Codec::Gzip,
            Self::Snappy => Codec::Snappy,
            Self::Lz4 => Codec::Lz4,
            Self::Zstd => Codec::Zstd,
        }
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.codec().name())
    }
}

impl FromStr for Compression {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let codec = text.parse::<Codec>().map_err(|error| Error::new(ErrorCode::InvalidSetting, error.to_string()))?;
        Ok(match codec {
            Codec::None => Self::None,
            Codec::Gzip => Self::Gzip,
            Codec::Snappy => Self::Snappy,
            Codec::Lz4 => Self::Lz4,
            Codec::Zstd => Self::Zstd,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_codec_can_be_chosen_by_its_name() {
        for codec in Codec::ALL {
            let compression: Compression = codec.name().parse().unwrap();
            assert_eq!((compression.codec(), compression.to_string()), (codec, codec.to_string()));
        }
        assert_eq!("brotli".parse::<Compression>().unwrap_err().code, ErrorCode::InvalidSetting);
    }
}
