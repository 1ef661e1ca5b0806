//! Waiting for moves: their progress on a terminal, why they are stuck, and whether they ended where they were meant to.
//!
//! It asks again and again, so it does not mind which broker answers or which controller is active.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use skidway_client::Admin;
use skidway_client::admin::moves::{MoveList, PartitionMove, RunningMove};
use tokio_util::sync::CancellationToken;

use super::plan;
use crate::commands::options::Options;
use crate::commands::output::{counted, span};
use crate::commands::terminal::{progress, warn};

/// Each look asks every broker, so a long wait looks less often.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// An election or a restart is over by then, and is not worth a warning.
const STUCK_AFTER: Duration = Duration::from_secs(2);
/// From then on the estimate goes by the speed that has been seen.
const SPEED_KNOWN_AFTER: Duration = Duration::from_secs(5);

const GOES_ON: &str = "the moves go on: `skidway partition moves` shows them, and `--wait` waits for them";

/// What a command waits for.
pub enum Goal {
    Partitions(Vec<PartitionMove>),
    /// Every partition of the topic has that many.
    Replicas(String, u32),
    /// It has been removed.
    Broker(u32),
    /// Nothing moves, in the topic or at all.
    Calm(Option<String>),
}

/// Returns the last list, once the goal is met. Lists from before `version` may lack its moves.
pub async fn wait(
    admin: &Admin,
    goal: &Goal,
    version: u64,
    interrupted: &CancellationToken,
    options: &Options,
) -> Result<MoveList> {
    let list = tokio::select! {
        list = follow(admin, goal, version) => list.with_context(|| format!("lost sight of the moves; {GOES_ON}"))?,
        () = interrupted.cancelled() => bail!("interrupted; {GOES_ON}"),
        () = tokio::time::sleep(options.timeout()), if options.timeout.is_some() => {
            bail!("not done after {}; {GOES_ON}", span(options.timeout()))
        }
    };
    goal.confirm(admin).await?;
    Ok(list)
}

async fn follow(admin: &Admin, goal: &Goal, version: u64) -> Result<MoveList> {
    let (mut meter, mut pause) = (Meter::new(), FIRST_PAUSE);
    loop {
        let mut list = admin.list_moves(goal.topic()).await?;
        goal.narrow(&mut list);
        if list.metadata_version >= version {
            if list.moves.is_empty() && list.leaving_brokers.is_empty() {
                return Ok(list);
            }
            meter.show(&list);
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

impl Goal {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Partitions(moves) if moves.is_empty())
    }

    fn topic(&self) -> Option<&str> {
        match self {
            Self::Replicas(topic, _) | Self::Calm(Some(topic)) => Some(topic),
            _ => None,
        }
    }

    /// Leaves what stands between the cluster and the goal.
    fn narrow(&self, list: &mut MoveList) {
        match self {
            Self::Partitions(moves) => {
                let ours: BTreeSet<_> = moves.iter().map(|it| (it.topic.as_str(), it.partition())).collect();
                list.moves.retain(|it| ours.contains(&(it.topic.as_str(), it.partition)));
                list.leaving_brokers.clear();
            }
            Self::Broker(broker) => {
                list.moves.retain(|it| it.from_replicas.contains(broker) && !it.cancelled);
                list.leaving_brokers.retain(|it| it.broker == *broker);
            }
            Self::Replicas(..) | Self::Calm(Some(_)) => list.leaving_brokers.clear(),
            Self::Calm(None) => {}
        }
    }

    /// A move also ends when somebody cancels it. A dry run of the same request shows that, since it leaves out what
    /// has arrived; and it returns once every running broker knows as much.
    async fn confirm(&self, admin: &Admin) -> Result<()> {
        let again = match self {
            Self::Partitions(moves) if !moves.is_empty() => {
                admin.dry_run(true).move_partitions(still_wanted(admin, moves).await?).await
            }
            Self::Replicas(topic, replicas) => {
                admin.dry_run(true).set_replicas(topic, *replicas).await.map(|it| it.plan.unwrap_or_default())
            }
            Self::Broker(broker) => {
                let is_listed = admin.describe_cluster().await?.brokers.iter().any(|it| it.id == *broker);
                ensure!(!is_listed, "the decommissioning was cancelled: broker {broker} is still in the cluster");
                return Ok(());
            }
            Self::Partitions(_) | Self::Calm(_) => return Ok(()),
        };
        let again = again.context("the moves have ended, but not all of them can be shown to have arrived")?;
        // Another preferred leader is somebody's later choice.
        let lacks =
            |it: &&PartitionMove| BTreeSet::from_iter(&it.from_replicas) != BTreeSet::from_iter(&it.to_replicas);
        let astray = again.moves.iter().filter(lacks).count() as u64;
        ensure!(astray == 0, "somebody has cancelled or redirected {}; see `skidway audit`", counted(astray, "move"));
        Ok(())
    }
}

/// The moves whose topics have not been deleted, from wherever their partitions are now.
async fn still_wanted(admin: &Admin, moves: &[PartitionMove]) -> Result<Vec<PartitionMove>> {
    let topics: BTreeMap<_, _> = admin.list_topics().await?.into_iter().map(|it| (it.name, it.id)).collect();
    let exists =
        |it: &&PartitionMove| topics.get(&it.topic).is_some_and(|id| it.topic_id.is_empty() || it.topic_id == *id);
    Ok(moves.iter().filter(exists).map(|it| PartitionMove { from_replicas: Vec::new(), ..it.clone() }).collect())
}

pub fn left_bytes(moves: &[RunningMove]) -> u64 {
    moves.iter().map(|it| it.total_bytes.saturating_sub(it.copied_bytes)).sum()
}

/// One line for each cause, by its kind and its nodes, however many partitions it holds up.
pub fn obstacles(list: &MoveList) -> BTreeMap<(String, Vec<u32>), String> {
    let of_brokers = list.leaving_brokers.iter().filter_map(|it| it.obstacle.as_ref());
    let mut causes = BTreeMap::new();
    for finding in list.moves.iter().filter_map(|it| it.obstacle.as_ref()).chain(of_brokers) {
        causes.entry((finding.kind.clone(), finding.nodes.clone())).or_insert((&finding.message, 0_u64)).1 += 1;
    }
    let line = |message: &String, count| match count {
        1 => message.clone(),
        _ => format!("{message} (and {} more like it)", count - 1),
    };
    causes.into_iter().map(|(cause, (message, count))| (cause, line(message, count))).collect()
}

struct Meter {
    bar: ProgressBar,
    /// The first look, and what was left then.
    outset: Option<(Instant, u64)>,
    /// Since when each obstacle has stood, unless it has been told of.
    standing: BTreeMap<(String, Vec<u32>), Option<Instant>>,
}

impl Meter {
    fn new() -> Self {
        Self { bar: progress("moving", Some(0)), outset: None, standing: BTreeMap::new() }
    }

    fn show(&mut self, list: &MoveList) {
        let left = left_bytes(&list.moves);
        let (began, left_then) = *self.outset.get_or_insert((Instant::now(), left));
        let (copied, elapsed) = (left_then.saturating_sub(left), began.elapsed());
        let time = if elapsed >= SPEED_KNOWN_AFTER && copied > 0 {
            Duration::try_from_secs_f64(elapsed.as_secs_f64() * left as f64 / copied as f64).ok()
        } else {
            plan::estimate(list.bottleneck_bytes.min(left), list.throttle_bytes_per_second)
        };
        let obstacles = obstacles(list);
        let outlook = match time {
            _ if !obstacles.is_empty() => ", stuck".to_owned(),
            Some(time) => format!(", about {} left", plan::rough(time)),
            None => String::new(),
        };
        self.bar.set_message(format!("{}{outlook}", counted(list.moves.len() as u64, "move")));
        self.bar.set_length(copied + left);
        self.bar.set_position(copied);

        self.standing.retain(|cause, _| obstacles.contains_key(cause));
        for (cause, text) in obstacles {
            let since = self.standing.entry(cause).or_insert_with(|| Some(Instant::now()));
            if since.take_if(|since| since.elapsed() >= STUCK_AFTER).is_some() {
                self.bar.suspend(|| warn(format_args!("stuck: {text}")));
            }
        }
    }
}
