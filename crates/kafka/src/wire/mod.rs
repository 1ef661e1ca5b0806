//! From a frame to a request, and from a response to a frame.
//!
//! `kafka-protocol` does the decoding, but it allocates whatever an array's count claims. So a frame is first
//! [`Checked`] against the shape of its API, which allocates nothing, and tells what decoding it will cost.

mod offer;
mod reply;
mod shape;
#[cfg(test)]
mod tests;

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest};

pub use self::offer::{APIS, Api, Body};
pub use self::reply::{Reply, ReplyWriter};
use self::shape::Walk;
use crate::connection::Close;

/// The largest batch that a topic can take, and room for the request around it.
const MAX_PRODUCE_BYTES: usize = 65 << 20;
const MAX_OTHER_BYTES: usize = 8 << 20;
const LEAST_FRAME_BYTES: usize = 10;

/// About what an element of an array takes once it is decoded, worked on and answered.
const ELEMENT_COST_BYTES: usize = 512;

/// Kafka 4 offers the versions before this one but does not serve them. librdkafka compresses only if they are offered.
const FIRST_SERVED_PRODUCE: i16 = 3;

const MAX_CLIENT_ID_BYTES: usize = 255;

pub struct Header {
    pub api: &'static Api,
    pub version: i16,
    pub correlation_id: i32,
    pub client_id: String,
    /// An ApiVersions request of a version that is not on offer. It is answered as one of version 0.
    pub is_too_new: bool,
}

pub struct Request {
    pub header: Header,
    pub body: Body,
}

/// A frame that is safe to decode.
pub struct Checked {
    header: Header,
    body: Bytes,
    elements: usize,
}

/// The size that a frame's first four bytes give.
pub fn frame_size(prefix: [u8; 4]) -> Result<usize, Close> {
    let size = u32::from_be_bytes(prefix) as usize;
    Err(Close::Malformed(match prefix {
        _ if (LEAST_FRAME_BYTES..=MAX_PRODUCE_BYTES).contains(&size) => return Ok(size),
        _ if matches!(&prefix, b"PRI " | b"GET " | b"POST") => {
            "it speaks HTTP or gRPC, which have ports of their own".to_owned()
        }
        _ => format!("its request claims {size} bytes, outside {LEAST_FRAME_BYTES} to {MAX_PRODUCE_BYTES}"),
    }))
}

/// Refuses a frame that is too large for its API, as soon as its start shows which that is.
pub fn check_size(start: &[u8], size: usize) -> Result<(), Close> {
    match start.first_chunk().copied().map(i16::from_be_bytes) {
        Some(key) if key != ApiKey::Produce as i16 && size > MAX_OTHER_BYTES => {
            Err(Close::Malformed(format!("its request has {size} bytes, above the limit of {MAX_OTHER_BYTES}")))
        }
        _ => Ok(()),
    }
}

impl Checked {
    pub fn new(frame: Bytes) -> Result<Self, Close> {
        let mut walk = Walk::new(&frame);
        let (key, version, correlation_id, client_id) =
            walk.header().map_err(|fault| Close::Malformed(format!("the header of its request {fault}")))?;
        let Some(api) = APIS.iter().find(|api| api.key as i16 == key) else {
            let name = ApiKey::try_from(key).map_or_else(|_| format!("API {key}"), |key| format!("{key:?}"));
            return Err(Close::Unsupported(format!("it asked for {name}, which is not offered")));
        };
        let client_id = String::from_utf8_lossy(&client_id[..client_id.len().min(MAX_CLIENT_ID_BYTES)]).into_owned();
        let mut header = Header { api, version, correlation_id, client_id, is_too_new: false };
        if !api.serves(version) {
            if api.key != ApiKey::ApiVersions {
                return Err(Close::Unsupported(format!("it asked for version {version} of {}", api.name)));
            }
            (header.version, header.is_too_new) = (0, true);
            return Ok(Self { header, body: Bytes::new(), elements: 0 });
        }
        let malformed = |fault| Close::Malformed(format!("its {} request of version {version} {fault}", api.name));
        let (body, elements) = walk.body(api, version).map_err(malformed)?;
        Ok(Self { header, body: frame.slice_ref(body), elements })
    }

    /// The memory that the request needs beyond its frame.
    pub fn cost(&self) -> usize {
        (self.elements + 1) * ELEMENT_COST_BYTES
    }

    /// Whether later requests may start before this one is answered.
    pub fn is_pipelined(&self) -> bool {
        self.header.api.key == ApiKey::Produce
    }

    pub fn decode(self) -> Result<Request, Close> {
        let Self { header, mut body, .. } = self;
        if header.is_too_new {
            return Ok(Request { header, body: Body::ApiVersions(ApiVersionsRequest::default()) });
        }
        let name = header.api.name;
        match (header.api.decode)(&mut body, header.version) {
            Ok(decoded) if body.is_empty() => Ok(Request { header, body: decoded }),
            Ok(_) => Err(Close::Malformed(format!("its {name} request has a field of the wrong size"))),
            Err(cause) => Err(Close::Malformed(format!("its {name} request cannot be read: {cause}"))),
        }
    }
}

/// Takes a frame, without its size, as far as a connection does before it calls the broker. For fuzzing.
pub fn check_request(frame: Bytes) -> bool {
    Checked::new(frame).and_then(Checked::decode).is_ok()
}
