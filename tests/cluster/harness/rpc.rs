//! Generated stubs on a default channel, as a program in any language has them.

use std::net::SocketAddr;
use std::sync::LazyLock;

use skidway_model::{NodeId, Result};
use skidway_proto::from_status;
use skidway_proto::transport::Dialer;
use skidway_proto::v1::admin_service_client::AdminServiceClient;
use skidway_proto::v1::record_service_client::RecordServiceClient;
use skidway_proto::v1::{self, produce_result};
use skidway_tls::Connector;
use tokio::runtime::Runtime;
use tonic::transport::{Channel, Endpoint};
use tonic::{Response, Status};

use super::PATIENCE;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// A connection to one broker.
#[derive(Clone)]
pub struct Rpc {
    pub channel: Channel,
}

impl Rpc {
    pub fn new(address: SocketAddr) -> Self {
        let _context = RUNTIME.enter();
        Self { channel: Endpoint::from_shared(format!("http://{address}")).unwrap().connect_lazy() }
    }

    /// To any gRPC listener of a node.
    pub fn over_tls(node: u32, address: SocketAddr, connector: Connector) -> Self {
        let _context = RUNTIME.enter();
        Self { channel: Dialer::new(Some(connector)).channel(NodeId(node), &address.to_string()).unwrap() }
    }

    pub fn admin(&self) -> AdminServiceClient<Channel> {
        AdminServiceClient::new(self.channel.clone())
    }

    pub fn records(&self) -> RecordServiceClient<Channel> {
        RecordServiceClient::new(self.channel.clone())
    }

    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, work).await }).expect("a call got no answer")
    }

    pub fn call<T>(&self, call: impl Future<Output = std::result::Result<Response<T>, Status>>) -> Result<T> {
        self.wait(call).map(Response::into_inner).map_err(|status| from_status(&status))
    }

    /// Writes to one partition, and gives the first offset.
    pub fn produce(&self, request: v1::ProduceRequest) -> Result<u64> {
        match self.call(self.records().produce(request))?.results.remove(0).result.unwrap() {
            produce_result::Result::Appended(appended) => Ok(appended.base_offset.unwrap()),
            produce_result::Result::Error(error) => Err(error.into()),
        }
    }

    pub fn fetch(&self, request: v1::FetchRequest) -> Result<v1::RecordSet> {
        Ok(self.call(self.records().fetch(request))?.record_set.unwrap())
    }
}

/// One batch of plain records for the first partition.
pub fn produce_request(topic: &str, values: &[&str]) -> v1::ProduceRequest {
    let record = |value: &&str| v1::Record { value: Some(value.to_string().into()), ..Default::default() };
    let records = values.iter().map(record).collect();
    v1::ProduceRequest { topic: topic.to_owned(), partition: Some(0), records, ..Default::default() }
}

pub fn fetch_request(topic: &str, offset: u64) -> v1::FetchRequest {
    v1::FetchRequest { topic: topic.to_owned(), offset: Some(offset), ..Default::default() }
}
