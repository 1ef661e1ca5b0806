//! Logs a gRPC call in by its headers, so that a stranger's message is never buffered or decoded.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::future::BoxFuture;
use percent_encoding::percent_decode;
use skidway_model::{Error, ErrorCode};
use skidway_proto::to_status;
use skidway_tls::Peer;
use tonic::body::Body;
use tonic::codegen::Service;
use tonic::codegen::http::header::AUTHORIZATION;
use tonic::codegen::http::request::Parts;
use tonic::codegen::http::{Request, Response};
use tonic::server::NamedService;

use super::Caller;
use crate::node::Node;

const CLAIMED_NAME: &str = "skidway-user";

/// A service that only a caller who has logged in reaches, while logins are on.
#[derive(Clone)]
pub struct Entry<S> {
    node: Arc<Node>,
    service: S,
}

impl<S> Entry<S> {
    pub(crate) fn new(node: &Arc<Node>, service: S) -> Self {
        Self { node: Arc::clone(node), service }
    }
}

impl<S: NamedService> NamedService for Entry<S> {
    const NAME: &'static str = S::NAME;
}

impl<S> Service<Request<Body>> for Entry<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible> + Clone + Send + 'static,
    S::Future: Send,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    /// Generated services are always ready.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let Self { node, mut service } = self.clone();
        let (mut head, body) = request.into_parts();
        async move {
            let caller = match identify(&node, &head).await {
                Ok(caller) => caller,
                Err(error) => return Ok(to_status(error).into_http()),
            };
            head.headers.remove(AUTHORIZATION);
            head.extensions.insert(caller);
            service.call(Request::from_parts(head, body)).await
        }
        .boxed()
    }
}

async fn identify(node: &Node, head: &Parts) -> Result<Caller, Error> {
    // This says better than the gate can why a broker does not serve.
    node.metadata()?;
    let unknown = || Error::new(ErrorCode::Internal, "the listener does not say where the call comes from");
    let Peer { address, user, .. } = head.extensions.get().ok_or_else(unknown)?;
    let authorization = head.headers.get(AUTHORIZATION).map(|value| value.as_bytes());
    let principal = node.gate.admit(authorization, user.as_deref(), *address).await?;
    let claimed = head.headers.get(CLAIMED_NAME).map(|name| percent_decode(name.as_bytes()).decode_utf8_lossy());
    Ok(Caller { principal, claimed_name: claimed.unwrap_or_default().into_owned(), address: address.to_string() })
}
