//! A member's place in its group: finding the coordinator, again whenever it moves, and keeping the lease.
//!
//! The lease is counted from when the answered message was sent, so it is over here before the coordinator, or any
//! successor, gives the partitions away.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, pending};
use skidway_group::{Attachment, Grant, LEASE, Message, Notice, Output, PING_INTERVAL};
use skidway_model::{Error, ErrorCode, PartitionId, Result};
use tokio::time::{Instant, sleep_until, timeout};

use super::line::Line;
use crate::groups::shard::moved;
use crate::node::Node;

/// How long a member without a lease tries to join before its stream ends and says why.
const JOIN_PATIENCE: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub struct Tether {
    node: Arc<Node>,
    attachment: Attachment,
    state: State,
    has_joined: bool,
    has_lease: bool,
    /// When the lease is over or, without one, when to give up.
    deadline: Instant,
    /// When the last attachment or ping was sent, and whether it has been answered.
    asked: Instant,
    answered: bool,
    leaving: bool,
    pause: Duration,
    /// Why the last line broke.
    cause: Option<Error>,
}

enum State {
    Idle,
    Opening(BoxFuture<'static, Result<Line>>),
    Open { line: Line, accepted: bool },
}

pub enum News {
    /// With how many more are promised.
    Granted(Vec<Grant>, usize),
    Revoked(Vec<PartitionId>),
    Committed(Result<()>),
    /// What was sent and not answered may or may not have been done. The partitions are still held.
    Interrupted,
    /// After this and the two below, the tether is idle.
    Lost,
    Left,
    Failed(Error),
}

impl Tether {
    pub fn new(node: Arc<Node>, attachment: Attachment) -> Self {
        let now = Instant::now();
        Self {
            node,
            attachment,
            state: State::Idle,
            has_joined: false,
            has_lease: false,
            deadline: now,
            asked: now,
            answered: false,
            leaving: false,
            pause: FIRST_PAUSE,
            cause: None,
        }
    }

    pub fn member(&self) -> &str {
        &self.attachment.member
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.state, State::Idle)
    }

    /// Whether the coordinator can be spoken to.
    pub fn is_ready(&self) -> bool {
        matches!(self.state, State::Open { accepted: true, .. })
    }

    /// Enters the group, holding nothing.
    pub fn join(&mut self) {
        self.deadline = Instant::now() + JOIN_PATIENCE;
        self.open(Duration::ZERO);
    }

    pub fn say(&mut self, message: Message) {
        match &message {
            Message::Release(partitions) => partitions.iter().for_each(|id| _ = self.attachment.held.remove(id)),
            Message::Leave => {
                self.attachment.held.clear();
                self.leaving = true;
            }
            Message::Ping | Message::Commit(_) => {}
        }
        if let State::Open { line, .. } = &self.state {
            line.say(&self.node, message);
        }
    }

    /// Safe to cancel. It must be polled for the lease to be kept.
    pub async fn next(&mut self) -> News {
        loop {
            if self.is_idle() {
                return pending().await;
            }
            let now = Instant::now();
            if now >= self.deadline {
                let news = if self.has_lease { News::Lost } else { News::Failed(self.unreachable()) };
                return self.end(news);
            }
            if self.answered && now >= self.asked + PING_INTERVAL {
                (self.asked, self.answered) = (now, false);
                self.say(Message::Ping);
            }
            let wake = if self.answered { self.deadline.min(self.asked + PING_INTERVAL) } else { self.deadline };
            let output = tokio::select! {
                biased;
                output = self.state.next(&self.node) => output,
                () = sleep_until(wake) => continue,
            };
            if let Some(news) = self.interpret(output) {
                return news;
            }
        }
    }

    fn interpret(&mut self, output: Output) -> Option<News> {
        Some(match output {
            Output::Notice(Notice::Granted { grants, pending }) => {
                if let State::Open { accepted: accepted @ false, .. } = &mut self.state {
                    *accepted = true;
                    self.has_joined = true;
                    (self.pause, self.cause, self.attachment.replaces) = (FIRST_PAUSE, None, None);
                    self.renew();
                }
                if !self.leaving {
                    self.attachment.held.extend(grants.iter().map(|grant| grant.id));
                }
                News::Granted(grants, pending)
            }
            Output::Notice(Notice::Revoked(partitions)) => News::Revoked(partitions),
            Output::Notice(Notice::Committed) => News::Committed(Ok(())),
            Output::Notice(Notice::Pong) => {
                self.renew();
                return None;
            }
            Output::Refused(error) => News::Committed(Err(error)),
            Output::Finished(Ok(())) if self.leaving => self.end(News::Left),
            Output::Finished(Err(error)) if error.code == ErrorCode::MemberFenced => self.end(News::Lost),
            Output::Finished(Err(error)) if self.is_final(&error) => self.end(News::Failed(error)),
            Output::Finished(outcome) => {
                self.cause = Some(outcome.err().unwrap_or_else(moved));
                let pause = self.pause;
                self.pause = LONGEST_PAUSE.min(pause * 2);
                self.open(pause);
                News::Interrupted
            }
            Output::Classic(_) => return None,
        })
    }

    /// A newcomer has nothing to lose, and is better off hearing at once why the group takes no writes.
    fn is_final(&self, error: &Error) -> bool {
        let is_lasting = matches!(error.code, ErrorCode::NotEnoughReplicas | ErrorCode::StorageFull);
        !error.is_retriable() || (is_lasting && !self.has_joined)
    }

    fn open(&mut self, pause: Duration) {
        self.attachment.attempt += 1;
        (self.asked, self.answered) = (Instant::now(), false);
        let (node, attachment) = (Arc::clone(&self.node), self.attachment.clone());
        let mut applied = node.applied.subscribe();
        let opening = async move {
            timeout(pause, applied.changed()).await.ok();
            Line::open(&node, attachment).await
        };
        self.state = State::Opening(opening.boxed());
    }

    fn renew(&mut self) {
        (self.has_lease, self.answered, self.deadline) = (true, true, self.asked + LEASE);
    }

    fn end(&mut self, news: News) -> News {
        (self.state, self.has_lease, self.leaving) = (State::Idle, false, false);
        self.attachment.held.clear();
        news
    }

    fn unreachable(&mut self) -> Error {
        let cause = self.cause.take().unwrap_or_else(|| Error::new(ErrorCode::Timeout, "it does not answer"));
        let group = &self.attachment.group;
        Error::new(
            cause.code,
            format!("the coordinator of group {group:?} took no member for {JOIN_PATIENCE:?}: {cause}"),
        )
    }
}

impl State {
    async fn next(&mut self, node: &Node) -> Output {
        loop {
            match self {
                Self::Idle => return pending().await,
                Self::Open { line, .. } => return line.hear(node).await,
                Self::Opening(opening) => match opening.await {
                    Ok(line) => *self = Self::Open { line, accepted: false },
                    Err(error) => return Output::Finished(Err(error)),
                },
            }
        }
    }
}
