//! The commands that move partitions: `partition move`, `cluster rebalance`, `broker decommission` and
//! `topic set-replicas`.
//!
//! Each gets a plan from a dry run and shows it, asks where that is due, starts the moves, and watches them. The
//! cluster carries them out, so they do not depend on the command.

pub mod events;
mod list;
mod plan;
mod watch;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use skidway_client::Admin;
use skidway_client::admin::moves::{Departure, Destination, MovePlan, PartitionMove};
use skidway_client::admin::{BrokerState, SettingChanges};
use skidway_model::settings::parse_size;

pub use self::list::{ListFlags, list};
use self::watch::Goal;
use super::options::Options;
use super::output::{self, Format, counted, ids};
use super::terminal::{Consent, interruption, tell, warn};

const THROTTLE_SETTING: &str = "replica.move.bytes.per.second";

/// The flags of every command that starts moves.
#[derive(Args, Debug)]
pub struct Pace {
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Return once the moves have begun; `partition moves` shows how they go
    #[arg(long)]
    no_wait: bool,
    /// The bytes a second that each broker sends for moves, such as 50MiB, or `unlimited`. This sets the cluster's
    /// replica.move.bytes.per.second, for all moves and until it is changed again
    #[arg(long, value_name = "RATE", value_parser = throttle)]
    throttle: Option<Throttle>,
}

/// Bytes a second, unless there is no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Throttle(Option<u64>);

fn throttle(text: &str) -> Result<Throttle> {
    if text == "unlimited" {
        return Ok(Throttle(None));
    }
    let rate = parse_size(text.strip_suffix("/s").unwrap_or(text))?;
    ensure!(rate > 0, "give a rate above 0, or `unlimited`");
    Ok(Throttle(Some(rate)))
}

impl Throttle {
    async fn set(self, admin: &Admin) -> Result<()> {
        let value = self.0.map_or_else(|| "-1".to_owned(), |rate| rate.to_string());
        let changes = SettingChanges::new().set(THROTTLE_SETTING, value);
        admin.alter_cluster_config(changes).await.context("cannot set the throttle")?;
        tell(format_args!("{THROTTLE_SETTING} is now {}, for all moves", plan::rate(self.0)));
        Ok(())
    }
}

pub async fn relocate(topic: &str, partition: u32, to: Vec<u32>, pace: &Pace, options: &Options) -> Result<()> {
    let admin = options.admin().await?;
    let start = async |admin: &Admin| admin.move_partitions([Destination::new(topic, partition, to.clone())]).await;
    let wanted = PartitionMove {
        topic: topic.to_owned(),
        partition: Some(partition),
        to_replicas: to.clone(),
        ..Default::default()
    };
    let job = Job {
        plan: start(&admin.dry_run(true)).await?,
        question: None,
        goal: Goal::Partitions(vec![wanted]),
        success: format!("{topic}/{partition} is on {}", ids(&to)),
    };
    job.run(&admin, start, pace, options).await
}

pub async fn rebalance(consent: &Consent, pace: &Pace, options: &Options) -> Result<()> {
    let admin = options.admin().await?;
    let plan = admin.plan_rebalance().await?;
    let moves = plan.moves.clone();
    let success = match plan.move_count {
        0 => "no move would make the cluster more even".to_owned(),
        count => format!("moved {}", counted(count, "partition")),
    };
    let question = format!("this moves {}", counted(plan.move_count, "partition"));
    let question = (!moves.is_empty()).then_some((question, consent));
    let job = Job { plan, question, goal: Goal::Partitions(moves.clone()), success };
    job.run(&admin, async |admin: &Admin| admin.move_partitions(moves.clone()).await, pace, options).await
}

pub async fn decommission(broker: u32, consent: &Consent, pace: &Pace, options: &Options) -> Result<()> {
    let admin = options.admin().await?;
    let brokers = admin.describe_cluster().await?.brokers;
    let is_down = brokers.iter().any(|listed| listed.id == broker && listed.state() != BrokerState::Up);
    let departure = if is_down { Departure::dead(broker) } else { broker.into() };
    let start = async |admin: &Admin| admin.decommission_broker(departure.clone()).await;
    let question = format!(
        "broker {broker} is down, and this writes its disk off for good\n  \
         records that only it holds are lost, and nothing will delete those on that disk"
    );
    let job = Job {
        plan: start(&admin.dry_run(true)).await?,
        question: is_down.then_some((question, consent)),
        goal: Goal::Broker(broker),
        success: format!("broker {broker} has left the cluster"),
    };
    job.run(&admin, start, pace, options).await
}

pub async fn set_replicas(topic: &str, replicas: u32, consent: &Consent, pace: &Pace, options: &Options) -> Result<()> {
    let admin = options.admin().await?;
    let preview = admin.dry_run(true).set_replicas(topic, replicas).await?;
    let job = Job {
        plan: preview.plan.unwrap_or_default(),
        question: fewer_replicas(topic, preview.old_replicas, replicas).map(|question| (question, consent)),
        goal: Goal::Replicas(topic.to_owned(), replicas),
        success: format!("{topic} has {}", counted(replicas, "replica")),
    };
    let start =
        async |admin: &Admin| admin.set_replicas(topic, replicas).await.map(|change| change.plan.unwrap_or_default());
    job.run(&admin, start, pace, options).await
}

/// What to ask before a topic goes down to that many replicas.
pub fn fewer_replicas(topic: &str, old: u32, new: u32) -> Option<String> {
    (new < old).then(|| format!("this deletes {} of the {old} replicas of each partition of {topic}", old - new))
}

/// Moves that have passed a dry run.
struct Job<'a> {
    plan: MovePlan,
    question: Option<(String, &'a Consent)>,
    goal: Goal,
    /// What is so once they are done.
    success: String,
}

impl Job<'_> {
    async fn run(
        mut self,
        admin: &Admin,
        start: impl AsyncFn(&Admin) -> skidway_client::Result<MovePlan>,
        pace: &Pace,
        options: &Options,
    ) -> Result<()> {
        if let Some(Throttle(rate)) = pace.throttle {
            self.plan.throttle_bytes_per_second = rate;
        }
        if options.format == Format::Table && self.plan.move_count > 0 {
            output::print(format!("{}\n", plan::to_text(&self.plan)).as_bytes())?;
        }
        self.plan.warnings.iter().for_each(|warning| warn(&warning.message));
        let show = |plan: &MovePlan, state: &str, text: &str| {
            let mut json = plan::to_json(plan);
            json["state"] = state.into();
            options.format.show(&json, text)
        };
        if pace.dry_run {
            let nothing = if self.plan.move_count == 0 { "nothing would move\n" } else { "" };
            return show(&self.plan, "dry_run", &format!("{nothing}dry run: nothing was changed"));
        }
        if let Some((question, consent)) = &self.question {
            consent.obtain(question)?;
        }
        // Before the moves, which would otherwise set off at the old rate.
        if let Some(throttle) = pace.throttle {
            throttle.set(admin).await?;
        }
        let interrupted = interruption()?;
        let started = tokio::select! {
            started = start(admin) => started?,
            () = interrupted.cancelled() => bail!("interrupted; `skidway partition moves` shows what has begun"),
        };
        // Only the first plan tells what a rebalancing has left out.
        let started = MovePlan { warnings: self.plan.warnings, ..started };
        if pace.no_wait && !self.goal.is_empty() {
            return show(&started, "started", "started; `skidway partition moves` shows how it goes");
        }
        watch::wait(admin, &self.goal, started.metadata_version, &interrupted, options).await?;
        show(&started, "done", &self.success)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_throttle_is_a_size_with_or_without_its_second() {
        let rates = ["1024", "1KiB", "1KiB/s", "unlimited"].map(|text| throttle(text).unwrap().0);
        assert_eq!(rates, [Some(1024), Some(1024), Some(1024), None]);
        assert!(["0", "fast", "1KiB/m", ""].iter().all(|text| throttle(text).is_err()));
    }
}
