//! A group's stream with no consumer behind it, which `skidway bench groups` needs in order to stall one.

use futures::channel::mpsc::UnboundedReceiver;
use skidway_proto::from_status;
use skidway_proto::transport::endpoint;
use skidway_proto::v1::group_service_client::GroupServiceClient;
use skidway_proto::v1::{SubscribeRequest, SubscribeResponse};
use tonic::Streaming;

use super::link::open;
use crate::{Client, Error, ErrorCode, Result};

impl Client {
    /// Subscribes on a connection of its own, with this client's TLS and login. It is no part of the stable API.
    #[doc(hidden)]
    pub async fn subscribe_bare(
        &self,
        address: &str,
        window_bytes: u32,
        requests: UnboundedReceiver<SubscribeRequest>,
    ) -> Result<Streaming<SubscribeResponse>> {
        let endpoint = endpoint(address)?.initial_stream_window_size(window_bytes);
        let channel = open(endpoint, address, self.pool.tls.as_ref(), &self.pool.user).await.map_err(|failure| {
            Error::new(ErrorCode::Unavailable, format!("cannot connect to {address}: {}", failure.cause))
        })?;
        let opened = GroupServiceClient::with_interceptor(channel, self.pool.user.clone()).subscribe(requests).await;
        Ok(opened.map_err(|status| from_status(&status))?.into_inner())
    }
}
