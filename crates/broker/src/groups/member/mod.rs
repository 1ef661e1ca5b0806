//! One `Subscribe` stream. This broker is the member as far as the coordinator knows, and the client only sees events.
//!
//! One task runs the whole of it, and never waits on any one thing, so a client that does not read holds up neither
//! commits nor hand-overs. Its parts:
//!
//! - `tether` holds the place in the group, under a lease, over whichever `line` leads to the coordinator;
//! - `errands` queues what the coordinator is to do, in the client's order, across changes of the coordinator;
//! - `delivery` turns grants and what `reading` brings into responses, and `requests` takes the client's messages;
//! - `outlet` numbers the responses and keeps the window, within the `budget` of all streams.

mod budget;
mod delivery;
mod errands;
mod line;
mod outlet;
mod reading;
mod requests;
mod terms;
mod tether;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, future, stream};
use skidway_group::{GroupOffset, Position};
use skidway_model::{Error, ErrorCode, PartitionId, Result};
use skidway_proto::v1::subscribe_request::Request;
use skidway_proto::v1::subscribe_response::Event;
use skidway_proto::{from_status, to_status, v1};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep_until, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;

pub use budget::Streams;

use self::budget::Account;
use self::errands::{Errand, Errands, Purpose};
use self::outlet::Outlet;
use self::reading::Reading;
use self::terms::Terms;
use self::tether::{News, Tether};
use crate::access::{Caller, Rule};
use crate::api::answers::Answers;
use crate::api::invalid;
use crate::node::Node;

const JOIN_PATIENCE: Duration = Duration::from_secs(30);

/// The client is not listened to while this much of its commits is unanswered, or answered and unread.
const MAX_BACKLOG_BYTES: usize = 256 << 10;

struct Session {
    node: Arc<Node>,
    terms: Terms,
    standing: Standing,
    tether: Tether,
    errands: Errands,
    reading: Reading,
    outlet: Outlet,
    /// How far the client's Progress has got in each partition, where that is not yet committed.
    handled: BTreeMap<PartitionId, Position>,
    /// How many partitions the coordinator has promised, and how many the client was last told to expect.
    promised: usize,
    expected: Option<usize>,
    /// How many have been granted and are not yet announced.
    starting: usize,
    /// The announced partitions, by the topic name and index that the client knows them by.
    names: BTreeMap<(String, u32), PartitionId>,
    /// Those of a topic that was created again, which wait until the client has given up their namesakes.
    withheld: Vec<(PartitionId, GroupOffset)>,
    greeted: bool,
    /// The error to end with, once the client's Progress reaches this sequence.
    doom: Option<(u64, Error)>,
}

enum Standing {
    Member,
    /// Out of the group, until the client's Progress reaches this sequence.
    Absent(u64),
    /// The stream ends like this, once the member has left and all is sent.
    Closing(Result<()>),
}

pub fn open(
    node: &Arc<Node>,
    requests: Streaming<v1::SubscribeRequest>,
    caller: Caller,
) -> Result<Answers<v1::SubscribeResponse>> {
    let account = Account::open(&node.groups.streams, node.id)?;
    let (responses, outgoing) = mpsc::channel(1);
    let (verdict, outcome) = oneshot::channel();
    let session = serve(Arc::clone(node), requests, responses, caller, Arc::clone(&account));
    node.spawn(async move { drop(verdict.send(session.await)) });
    let stopped = node.stopped();
    let ending = stream::once(async move {
        let outcome = outcome.await.unwrap_or(Err(stopped));
        // Only now has the transport taken all that was charged to it.
        drop(account);
        outcome.err().map(|error| Err(to_status(error)))
    });
    Ok(ReceiverStream::new(outgoing).map(Ok).chain(ending.filter_map(future::ready)).boxed())
}

async fn serve(
    node: Arc<Node>,
    mut requests: Streaming<v1::SubscribeRequest>,
    responses: mpsc::Sender<v1::SubscribeResponse>,
    caller: Caller,
    account: Arc<Account>,
) -> Result<()> {
    let first = timeout(JOIN_PATIENCE, requests.message()).await.unwrap_or(Ok(None));
    let Some(Request::Join(mut join)) = first.map_err(|status| from_status(&status))?.and_then(|first| first.request)
    else {
        return Err(invalid(format!("the first message of Subscribe must be a Join, sent within {JOIN_PATIENCE:?}")));
    };
    // It is kept, and checked again whenever the metadata changes, so repeats must not add to it.
    join.topics.sort_unstable();
    join.topics.dedup();
    join.topics.shrink_to_fit();
    join.check(&caller)?;
    let (terms, attachment) = Terms::of(&node, join.clone(), caller.address.clone(), account.number).await?;
    let session = Session {
        standing: Standing::Member,
        tether: Tether::new(Arc::clone(&node), attachment),
        errands: Errands::default(),
        reading: Reading::new(Arc::clone(&node), &terms),
        outlet: Outlet::new(&terms, account),
        handled: BTreeMap::new(),
        promised: 0,
        expected: None,
        starting: 0,
        names: BTreeMap::new(),
        withheld: Vec::new(),
        greeted: false,
        doom: None,
        terms,
        node,
    };
    session.run(requests, responses, caller.until_refused(|| join.check(&caller))).await
}

impl Session {
    async fn run(
        mut self,
        mut requests: Streaming<v1::SubscribeRequest>,
        responses: mpsc::Sender<v1::SubscribeResponse>,
        refusal: impl Future<Output = Error>,
    ) -> Result<()> {
        let mut refusal = std::pin::pin!(refusal);
        let mut stopping = self.node.stopping.subscribe();
        self.tether.join();
        loop {
            self.advance();
            let is_open = !matches!(self.standing, Standing::Closing(_));
            let has_mail = self.outlet.has_queued() && !responses.is_closed();
            if let (Standing::Closing(outcome), true, false) = (&self.standing, self.tether.is_idle(), has_mail) {
                return outcome.clone();
            }
            let listens = is_open && self.errands.size_bytes() + self.outlet.answer_bytes() < MAX_BACKLOG_BYTES;
            tokio::select! {
                // The tether comes first, so that nothing is sent under a lease that has run out.
                biased;
                news = self.tether.next() => self.on_news(news),
                refusal = &mut refusal, if is_open => self.close(Err(refusal)),
                () = async { drop(stopping.wait_for(|stopping| *stopping).await) }, if is_open => {
                    self.close(Err(self.node.stopped()));
                }
                place = responses.reserve(), if has_mail => {
                    if let (Ok(place), Some(response)) = (place, self.outlet.pop()) {
                        place.send(response);
                    }
                }
                request = requests.message(), if listens => match request {
                    Ok(Some(request)) => self.on_request(request).unwrap_or_else(|error| self.close(Err(error))),
                    Ok(None) => self.close(Ok(())),
                    Err(status) => self.close(Err(from_status(&status))),
                },
                () = responses.closed(), if is_open => self.close(Ok(())),
                () = sleep_until(self.outlet.deadline()), if matches!(self.standing, Standing::Member) => self.on_silence(),
                step = self.reading.next() => step.into_iter().for_each(|(id, step)| self.on_step(id, step)),
            }
        }
    }

    /// Does whatever the last event has made possible.
    fn advance(&mut self) {
        while let Some((purpose, error)) = self.errands.run(&mut self.tether) {
            self.on_committed(purpose, Err(error));
        }
        match self.standing {
            Standing::Member => self.start_reads(),
            Standing::Absent(sequence) if self.outlet.passed() >= sequence && self.tether.is_idle() => {
                self.standing = Standing::Member;
                self.tether.join();
            }
            Standing::Absent(_) | Standing::Closing(_) => {}
        }
        self.outlet.account_for(self.reading.reserved_bytes());
    }

    fn on_news(&mut self, news: News) {
        let is_member = matches!(self.standing, Standing::Member);
        match news {
            News::Granted(grants, promised) => {
                if !std::mem::replace(&mut self.greeted, true) {
                    self.outlet.push(Some(Event::Joined(v1::Joined { member_id: self.tether.member().to_owned() })));
                }
                if is_member {
                    self.on_granted(grants, promised);
                }
            }
            News::Revoked(partitions) => self.on_revoked(&partitions),
            News::Committed(outcome) => {
                for purpose in self.errands.finish_commit() {
                    self.on_committed(purpose, outcome.clone());
                }
            }
            News::Interrupted => self.errands.repeat(),
            News::Lost => self.lose(),
            News::Left => {}
            News::Failed(error) => self.close(Err(error)),
        }
    }

    fn on_committed(&mut self, purpose: Purpose, outcome: Result<()>) {
        match purpose {
            Purpose::Answer { id, offsets, covered, chosen } => {
                for (partition, offset) in chosen.into_iter().filter(|_| outcome.is_err()) {
                    self.retract(partition, offset);
                }
                for (partition, position) in covered.into_iter().filter(|_| outcome.is_err()) {
                    self.reopen(partition, position);
                }
                self.outlet.push(Some(Event::Committed(v1::Committed {
                    id,
                    offsets,
                    error: outcome.err().map(Into::into),
                })));
            }
            Purpose::Start(_, tenure) if tenure.is_cancelled() => {}
            Purpose::Start(id, _) => match outcome {
                Ok(()) => self.on_started(id),
                Err(error) => self.close(Err(error)),
            },
        }
    }

    /// The client has said nothing for a while.
    fn on_silence(&mut self) {
        if !self.outlet.is_owed() {
            self.outlet.push(None);
        } else if self.errands.size_bytes() > 0
            && self.errands.size_bytes() + self.outlet.answer_bytes() >= MAX_BACKLOG_BYTES
        {
            // It may well have spoken. The coordinator is the slow one, and the lease limits that.
            self.outlet.restart_clock();
        } else {
            tracing::info!(group = ?self.terms.group, member = self.tether.member(), "a member has stalled");
            self.node.groups.metrics.stalls.inc();
            self.errands.push(Errand::Leave);
            self.lose();
        }
    }

    /// The partitions are gone, without a hand-over.
    fn lose(&mut self) {
        if !matches!(self.standing, Standing::Member) {
            return;
        }
        let partitions = self.drop_partitions();
        let event = (!partitions.is_empty()).then_some(Event::Revoked(v1::Revoked { partitions, lost: true }));
        self.standing = Standing::Absent(self.outlet.push(event));
        if self.doom.is_some() {
            self.close(Ok(()));
        }
    }

    /// Begins to end the stream. What the client has asked for is still done.
    fn close(&mut self, outcome: Result<()>) {
        match &mut self.standing {
            Standing::Closing(first @ Ok(())) => *first = outcome,
            Standing::Closing(Err(_)) => {}
            standing => {
                *standing = Standing::Closing(self.doom.take().map_or(outcome, |(_, error)| Err(error)));
                self.drop_partitions();
                self.errands.push(Errand::Leave);
            }
        }
    }
}

fn fenced(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::MemberFenced, message)
}
