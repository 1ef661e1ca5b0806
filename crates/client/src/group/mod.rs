//! Reading topics as a member of a group.
//!
//! A `session` is one stream to any broker, and the `member` holds the protocol's state. Only the application's calls
//! drive the two: between calls nothing is committed, no life is shown and no group is joined. So an application that
//! hangs loses its partitions, and does not take them back until it asks for a record again.

mod builder;
mod event;
mod member;
mod offset;
mod session;

use std::fmt;
use std::time::Duration;

pub use builder::{Commits, GapPolicy, GroupConsumerBuilder, GroupStart};
pub use event::{GroupEvent, GroupGap, GroupRewind, TopicPartition};
use member::Member;
pub use offset::GroupOffset;
use session::{Arrival, Session};
use skidway_proto::v1::Join;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::retry::{Backoff, gave_up};
use crate::{Client, End, Error, ErrorCode, Result, StoredRecord};

/// One member of a consumer group. Each record of the group's topics goes to one member at least once, in order within
/// its partition, and only what was not committed is ever repeated.
///
/// If its broker dies or freezes, it reports its partitions as [lost](GroupEvent::Lost) and joins again through
/// another. End it with [`close`](Self::close): dropping it leaves the group too, but commits nothing more.
pub struct GroupConsumer {
    client: Client,
    join: Join,
    member: Member,
    session: Option<Session>,
    /// The broker of the session, or of the last one.
    broker: Option<u32>,
    /// Why the last session ended.
    cause: Option<Error>,
    backoff: Backoff,
    /// Since when `next` has been waiting for something that should not take long.
    stalled_since: Option<Instant>,
}

impl GroupConsumer {
    async fn join(client: Client, join: Join, member: Member, deadline: Instant) -> Result<Self> {
        let backoff = Backoff::new(Duration::from_millis(5), Duration::from_millis(250));
        let mut consumer =
            Self { client, join, member, session: None, broker: None, cause: None, backoff, stalled_since: None };
        while !consumer.member.is_joined() {
            consumer.member.check()?;
            if Instant::now() >= deadline {
                return Err(consumer.stall());
            }
            consumer.reconnect();
            consumer.wait(Some(deadline)).await;
        }
        Ok(consumer)
    }

    /// Waits for the next event. `None` means that a consumer that stops at the end has got there.
    ///
    /// Calling it says that the application has finished with every earlier event. Nothing is lost if the future is
    /// dropped, so it can be used with `select!` and timeouts.
    ///
    /// # Errors
    ///
    /// A [retriable](Error::is_retriable) error means that, for the client's timeout, the group could not be joined or
    /// a consumer that stops at the end got no nearer to it. Call again to go on waiting. Any other error is final,
    /// and is returned from then on.
    pub async fn next(&mut self) -> Result<Option<GroupEvent>> {
        // First, so that a revocation or a loss that is about to be taken in finds these finished.
        self.member.finish();
        loop {
            self.take_arrivals();
            let event = self.member.next_event();
            let now = self.send();
            if let Some(event) = event? {
                self.stalled_since = None;
                return Ok(Some(event));
            }
            if self.member.is_done() {
                return Ok(None);
            }
            let may_be_idle = self.member.is_joined() && self.member.ends().is_none();
            self.stalled_since = self.stalled_since.or(Some(now)).filter(|_| !may_be_idle);
            let deadline = self.stalled_since.map(|since| since + self.client.timeout);
            if deadline.is_some_and(|deadline| now >= deadline) {
                self.stalled_since = None;
                return Err(self.stall());
            }
            self.reconnect();
            self.wait(deadline).await;
        }
    }

    /// The next record, if it came with the last one. Unlike [`next`](Self::next) it finishes nothing, so records can
    /// be gathered with it and handled together.
    #[inline]
    pub fn next_buffered(&mut self) -> Result<Option<StoredRecord>> {
        let record = self.member.next_record();
        self.send();
        record
    }

    /// Commits every record that has been handed out, and waits until that is durable.
    ///
    /// # Errors
    ///
    /// [`MemberFenced`](ErrorCode::MemberFenced) means that some of them belong to a partition that has been lost; the
    /// others are committed. No error ends the consumer: what is not committed is delivered again.
    pub async fn commit(&mut self) -> Result<()> {
        self.member.finish();
        self.commit_finished().await
    }

    /// Commits chosen offsets of partitions that it owns, and waits until they are durable. It is for
    /// [manual](Commits::Manual) commits where records are finished later than they are taken.
    pub async fn commit_offsets(&mut self, offsets: impl IntoIterator<Item = GroupOffset>) -> Result<()> {
        let offsets = Vec::from_iter(offsets);
        self.store(|_| offsets.clone()).await
    }

    /// Leaves the group, whose other members take over at once. With automatic commits, it first commits every record
    /// that has been handed out, and fails if it cannot.
    pub async fn close(mut self) -> Result<()> {
        self.member.finish();
        self.abandon().await
    }

    /// Like [`close`](Self::close), for an application that could not handle the records that it has been handed since
    /// it last called [`next`](Self::next). Those are not committed.
    pub async fn abandon(mut self) -> Result<()> {
        self.member.abandon();
        let committed = if self.member.commits_by_itself() { self.commit_finished().await } else { Ok(()) };
        if let Some(session) = self.session.as_mut().filter(|_| self.member.is_joined() && committed.is_ok()) {
            session.leave();
            // A stream that breaks instead ends the membership just the same.
            let ended = async { while !matches!(session.receive().await, Arrival::Ended(_)) {} };
            let _ = timeout_at(Instant::now() + self.client.timeout, ended).await;
        }
        committed
    }

    /// The partitions that it owns, as far as it has heard.
    pub fn partitions(&self) -> Vec<TopicPartition> {
        self.member.partitions().cloned().collect()
    }

    /// Where it stops in the partitions of `topic` that it owns; empty unless it
    /// [stops at the end](GroupConsumerBuilder::stop_at_end).
    pub fn ends(&self, topic: &str) -> Vec<End> {
        let owned = self.member.partitions().filter(|key| &*key.topic == topic);
        owned.filter_map(|key| self.member.ends()?.get(key).copied()).collect()
    }

    async fn commit_finished(&mut self) -> Result<()> {
        self.store(Member::uncommitted).await?;
        self.member.check_nothing_forfeited()
    }

    /// Commits, and tries again for as long as that may help.
    async fn store(&mut self, offsets: impl Fn(&Member) -> Vec<GroupOffset>) -> Result<()> {
        let deadline = Instant::now() + self.client.timeout;
        let mut backoff = Backoff::quick();
        let mut unknown = false;
        loop {
            self.take_arrivals();
            let offsets = offsets(&self.member);
            self.member.begin_commit(offsets);
            let mut error = match self.commit_outcome(deadline).await {
                Ok(()) => return Ok(()),
                Err(error) => error,
            };
            unknown |= error.outcome_unknown;
            error.outcome_unknown = unknown;
            let retry_at = Instant::now() + backoff.pause();
            if !error.is_retriable() || !self.member.is_joined() {
                return Err(error);
            }
            if retry_at >= deadline {
                return Err(gave_up(error, self.client.timeout));
            }
            sleep_until(retry_at).await;
        }
    }

    async fn commit_outcome(&mut self, deadline: Instant) -> Result<()> {
        loop {
            let now = self.send();
            if let Some(outcome) = self.member.commit_outcome() {
                return outcome;
            }
            if now >= deadline {
                let message = format!("the coordinator of the group {} did not answer a commit", self.join.group);
                return Err(Error::new(ErrorCode::Timeout, message).with_unknown_outcome());
            }
            self.wait(Some(deadline)).await;
        }
    }

    /// Sends what is due, and returns the time.
    #[inline]
    fn send(&mut self) -> Instant {
        let now = Instant::now();
        if let Some(session) = &self.session {
            self.member.requests(now).for_each(|request| session.send(request));
        }
        now
    }

    fn reconnect(&mut self) {
        self.session.get_or_insert_with(|| {
            let pause = if self.cause.is_some() { self.backoff.pause() } else { Duration::ZERO };
            let join = Join { previous_member_id: self.member.id.clone(), ..self.join.clone() };
            Session::open(self.client.pool.clone(), join, pause, self.broker.take())
        });
    }

    /// Takes one arrival in, unless the deadline or the time for a request comes first.
    async fn wait(&mut self, deadline: Option<Instant>) {
        let Some(session) = &mut self.session else { return };
        let arrival = match deadline.into_iter().chain(self.member.next_due()).min() {
            Some(limit) => timeout_at(limit, session.receive()).await.ok(),
            None => Some(session.receive().await),
        };
        if let Some(arrival) = arrival {
            self.take(arrival);
        }
    }

    #[inline]
    fn take_arrivals(&mut self) {
        while let Some(arrival) = self.session.as_mut().and_then(Session::try_receive) {
            self.take(arrival);
        }
    }

    fn take(&mut self, arrival: Arrival) {
        match arrival {
            Arrival::Opened(broker) => self.broker = Some(broker),
            Arrival::Response(response) => {
                // A stream that is only ever greeted and then ended must not be opened again at full speed.
                if self.member.partitions().next().is_some() {
                    self.backoff.reset();
                }
                self.member.receive(response, Instant::now());
            }
            Arrival::Ended(failure) => {
                let mut cause =
                    failure.unwrap_or_else(|| Error::new(ErrorCode::Unavailable, "the broker ended the stream"));
                cause.outcome_unknown = false;
                tracing::debug!(group = self.join.group, %cause, "a member's stream has ended");
                self.member.disconnect(&cause);
                if !cause.is_retriable() && cause.code != ErrorCode::MemberFenced {
                    self.member.fail(cause.clone());
                }
                (self.session, self.cause) = (None, Some(cause));
            }
        }
    }

    /// The error for having waited for the client's timeout.
    fn stall(&self) -> Error {
        let group = &self.join.group;
        let silence = |what: &str| Error::new(ErrorCode::Timeout, format!("{what}; see `skidway cluster health`"));
        let cause = match &self.cause {
            _ if self.member.is_joined() => {
                silence(&format!("the group {group} has more to read, and is sent nothing"))
            }
            Some(cause) if cause.is_retriable() => cause.clone(),
            _ if self.broker.is_none() => self.client.pool.unreachable(),
            _ => silence(&format!("the coordinator of the group {group} did not answer")),
        };
        gave_up(cause, self.client.timeout)
    }
}

impl fmt::Debug for GroupConsumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("GroupConsumer");
        fields.field("group", &self.join.group).field("member", &self.member.id).finish_non_exhaustive()
    }
}
