//! Framing a response. Large batches go to the socket from where the log holds them, without a copy.

use std::sync::Arc;

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::protocol::Encodable;

use super::Header;
use crate::connection::Close;
use crate::memory::{Charge, Pool};

/// Copying a smaller batch is cheaper than giving it a place of its own in a vectored write.
const LEAST_SHARED_BYTES: usize = 8 << 10;

/// A whole frame, in pieces that are not empty.
pub struct Reply {
    pub chunks: Vec<Bytes>,
    pub charge: Charge,
}

pub struct ReplyWriter {
    chunks: Vec<Bytes>,
    pub tail: BytesMut,
    is_flexible: bool,
}

impl ReplyWriter {
    pub fn new(request: &Header) -> Self {
        let mut tail = BytesMut::new();
        tail.put_i32(request.correlation_id);
        if request.api.key.response_header_version(request.version) >= 1 {
            tail.put_u8(0);
        }
        Self { chunks: Vec::new(), tail, is_flexible: request.api.is_flexible(request.version) }
    }

    pub fn encode(request: &Header, response: &impl Encodable, pool: &Arc<Pool>) -> Result<Reply, Close> {
        let mut writer = Self::new(request);
        response.encode(&mut writer.tail, request.version).map_err(|cause| {
            Close::Internal(format!("cannot encode version {} of {}: {cause}", request.version, request.api.name))
        })?;
        Ok(writer.finish(pool))
    }

    /// The count of an array, or the size of a run of bytes.
    pub fn length(&mut self, length: usize) {
        if !self.is_flexible {
            return self.tail.put_u32(length as u32);
        }
        let mut rest = length + 1;
        while rest >= 0x80 {
            self.tail.put_u8(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.tail.put_u8(rest as u8);
    }

    pub fn text(&mut self, text: &str) {
        if self.is_flexible {
            self.length(text.len());
        } else {
            self.tail.put_u16(text.len() as u16);
        }
        self.tail.put_slice(text.as_bytes());
    }

    pub fn batches(&mut self, batches: &[Bytes]) {
        self.length(batches.iter().map(Bytes::len).sum());
        for batch in batches {
            if batch.len() < LEAST_SHARED_BYTES {
                self.tail.put_slice(batch);
            } else {
                self.chunks.extend([self.tail.split().freeze(), batch.clone()]);
            }
        }
    }

    pub fn end_structure(&mut self) {
        if self.is_flexible {
            let tagged_fields = 0;
            self.tail.put_u8(tagged_fields);
        }
    }

    pub fn finish(mut self, pool: &Arc<Pool>) -> Reply {
        self.chunks.push(self.tail.freeze());
        self.chunks.retain(|chunk| !chunk.is_empty());
        let size: usize = self.chunks.iter().map(Bytes::len).sum();
        self.chunks.insert(0, Bytes::copy_from_slice(&(size as u32).to_be_bytes()));
        Reply { chunks: self.chunks, charge: pool.charge(size) }
    }
}
