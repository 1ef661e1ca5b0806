//! The methods of the cluster listener, as the descriptors list them, and a way to call any of them.

use bytes::{Buf, BufMut, Bytes};
use prost::Message;
use prost::encoding::{bytes as bytes_field, uint32};
use prost_types::{DescriptorProto, FileDescriptorSet};
use skidway_proto::{CLUSTER_DESCRIPTORS, from_status};
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::{Request, Status};

use crate::harness::Rpc;

const PACKAGE: &str = "skidway.cluster.v1";

pub struct Method {
    pub path: String,
    /// The numbers of the fields that lead to the sender's id, if its request has one.
    claim: Option<Vec<u32>>,
}

pub fn all() -> Vec<Method> {
    let mut files = FileDescriptorSet::decode(CLUSTER_DESCRIPTORS).unwrap().file;
    files.retain(|file| file.package() == PACKAGE);
    let messages: Vec<_> = files.iter().flat_map(|file| &file.message_type).collect();
    let mut methods = Vec::new();
    for service in files.iter().flat_map(|file| &file.service) {
        methods.extend(service.method.iter().map(|method| Method {
            path: format!("/{PACKAGE}.{}/{}", service.name(), method.name()),
            claim: claim_in(&messages, method.input_type(), true),
        }));
    }
    methods
}

/// An id counts as the sender's if it is a request's own `node_id`, or is at or under a field called `sender`.
fn claim_in(messages: &[&DescriptorProto], type_name: &str, is_senders: bool) -> Option<Vec<u32>> {
    let name = type_name.strip_prefix(&format!(".{PACKAGE}."))?;
    let message = messages.iter().find(|message| message.name() == name)?;
    message.field.iter().find_map(|field| {
        let rest = match (field.name(), field.type_name()) {
            ("sender", "") => Vec::new(),
            ("node" | "node_id", "") if is_senders => Vec::new(),
            (name, inner) => claim_in(messages, inner, name == "sender")?,
        };
        Some([vec![field.number().unsigned_abs()], rest].concat())
    })
}

impl Method {
    /// A request that says nothing but who has sent it.
    pub fn claiming(&self, node: u32) -> Option<Vec<u8>> {
        let (innermost, outer) = self.claim.as_ref()?.split_last()?;
        let mut message = Vec::new();
        uint32::encode(*innermost, &node, &mut message);
        for field in outer.iter().rev() {
            bytes_field::encode(*field, &std::mem::take(&mut message), &mut message);
        }
        Some(message)
    }

    /// Sends one message, and gives the error's text, which is empty if the call was answered.
    pub fn refusal(&self, rpc: &Rpc, message: Vec<u8>) -> String {
        let mut grpc = tonic::client::Grpc::new(rpc.channel.clone());
        let answer = rpc.wait(async {
            grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
            let request = Request::new(futures::stream::iter([message]));
            grpc.streaming(request, self.path.parse().unwrap(), Raw).await?.into_inner().message().await
        });
        answer.err().map(|status| from_status(&status).message).unwrap_or_default()
    }
}

struct Raw;

impl Codec for Raw {
    type Encode = Vec<u8>;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Raw {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Raw {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }
}
