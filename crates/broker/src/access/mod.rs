//! Where every request of a client is checked. `skidway-access` decides; this makes sure that it is asked.
//!
//! - `entry` logs a gRPC call in before its body is read;
//! - `rules` says what each kind of request needs;
//! - a public service holds the broker only inside a [`Door`], which hands it out for a request that has passed its
//!   rule, so a method without a rule does not compile;
//! - `caller` is who asks, for the handlers that filter their answers or write to the audit log;
//! - `users` serves the calls that manage all this.
//!
//! A request is checked at the broker that the client called. Those that it forwards are trusted, as a member's.

mod caller;
mod entry;
mod rules;
pub mod users;

use std::sync::Arc;
use std::task::Poll;

use futures::{StreamExt, stream};
use skidway_model::{Error, ErrorCode};
use skidway_proto::to_status;
use tonic::{Request, Status};

pub use self::caller::Caller;
pub use self::entry::Entry;
pub use self::rules::{Rule, may_produce};
use crate::api::answers::Answers;
use crate::node::Node;

pub struct Door(Arc<Node>);

impl Door {
    pub fn new(node: &Arc<Node>) -> Self {
        Self(Arc::clone(node))
    }

    /// A request that has come by no [`Entry`] has no caller, and is refused.
    pub fn admit<T: Rule>(&self, request: Request<T>) -> Result<(&Arc<Node>, T, Caller), Status> {
        let (_, mut extensions, message) = request.into_parts();
        let unchecked = || to_status(Error::new(ErrorCode::Unauthenticated, "the call's login has not been checked"));
        let caller = extensions.remove::<Caller>().ok_or_else(unchecked)?;
        self.0.metadata().and_then(|_| message.check(&caller)).map_err(to_status)?;
        Ok((&self.0, message, caller))
    }
}

/// Ends a stream with the refusal as soon as that comes, ahead of any answers that are waiting to be sent.
pub fn until<T: Send + 'static>(
    answers: Answers<T>,
    refusal: impl Future<Output = Error> + Send + 'static,
) -> Answers<T> {
    let mut open = Some((answers, Box::pin(refusal)));
    let next = stream::poll_fn(move |context| {
        let Some((answers, refusal)) = &mut open else { return Poll::Ready(None) };
        let Poll::Ready(error) = refusal.as_mut().poll(context) else { return answers.poll_next_unpin(context) };
        open = None;
        Poll::Ready(Some(Err(to_status(error))))
    });
    next.boxed()
}
