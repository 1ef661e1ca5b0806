//! `consume -g`, which commits what it has printed and nothing else.
//!
//! The consumer's automatic commits cover only the records from before the last call of `next`, and the printer is
//! flushed ahead of every such call.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use skidway_client::{Client, Commits, ErrorCode, GapPolicy, GroupConsumer, GroupEvent, GroupStart, Start};
use tokio_util::sync::CancellationToken;

use super::printer::Printer;
use crate::commands::options::{Options, Usage, positive_duration};
use crate::commands::output::{counted, ids};
use crate::commands::terminal::{interruption, warn};

/// A consumer that is killed has about this much of its output printed again by the next.
const COMMIT_INTERVAL: Duration = Duration::from_millis(100);
const HEADING: &str = "Consumer groups";

#[derive(Args, Debug)]
#[group(id = "membership")]
pub struct Flags {
    /// Share the topic with this group's other members, resume where it stopped, and commit what is printed
    #[arg(short, long, help_heading = HEADING)]
    pub group: Option<String>,

    /// What to do where the group's offset has been deleted [default: earliest]
    #[arg(long, help_heading = HEADING, value_name = "POLICY", requires = "group")]
    on_gap: Option<OnGap>,

    /// How long stdout may stay blocked before the other members take over [default: 30s]
    #[arg(long, help_heading = HEADING, value_name = "DURATION", value_parser = positive_duration, requires = "group")]
    stall_timeout: Option<Duration>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum OnGap {
    /// Go on from the first record that remains
    Earliest,
    /// Go on from the end
    Latest,
    /// Stop, and leave the offset where it is
    Fail,
}

/// Returns false if it was interrupted.
pub async fn run(group: &str, flags: &super::Flags, options: &Options, printer: &mut Printer) -> Result<bool> {
    let start = start(flags)?;
    let policy = match flags.membership.on_gap {
        None | Some(OnGap::Earliest) => GapPolicy::Earliest,
        Some(OnGap::Latest) => GapPolicy::Latest,
        Some(OnGap::Fail) => GapPolicy::Fail,
    };
    let client = options.connect().await?;
    let mut builder = client.group_consumer(group, [&flags.topic]).start(start).on_gap(policy).stop_at_end(flags.exit);
    if let Some(timeout) = flags.membership.stall_timeout {
        builder = builder.stall_timeout(timeout);
    }
    let name = format!("skidway-consume-{}", std::process::id());
    let consumer = builder.name(name).commits(Commits::Automatic(COMMIT_INTERVAL)).build().await?;

    let mut member = Member { client, topic: &flags.topic, consumer, printer };
    let result = member.print_all(&interruption()?).await;
    let Member { consumer, printer, .. } = member;
    let flushed = printer.flush();
    let left = if printer.has_failed() { consumer.abandon().await } else { consumer.close().await };
    let left = left.context("the last commit failed, so the group may be given some of this output again");
    match (flushed.and(result), left) {
        (Err(first), Err(second)) => {
            warn(format_args!("{second:#}"));
            Err(first)
        }
        (result, left) => left.and(result),
    }
}

fn start(flags: &super::Flags) -> Result<GroupStart> {
    let chosen = "-p cannot be used with -g: the group decides which partitions each member reads";
    ensure!(flags.partition.is_empty(), Usage(chosen.to_owned()));
    let moved = "with -g, -o is start or end, and applies only where the group has no offset; to move a group, use \
                 `skidway group seek`";
    match flags.offset {
        Start::Beginning => Ok(GroupStart::Beginning),
        Start::End => Ok(GroupStart::End),
        _ => bail!(Usage(moved.to_owned())),
    }
}

struct Member<'a> {
    client: Client,
    topic: &'a str,
    consumer: GroupConsumer,
    printer: &'a mut Printer,
}

impl Member<'_> {
    async fn print_all(&mut self, interrupted: &CancellationToken) -> Result<bool> {
        while self.printer.wants_more() {
            if self.printer.has_room()
                && let Some(record) = self.consumer.next_buffered()?
            {
                self.printer.add(&record)?;
                continue;
            }
            self.printer.flush()?;
            let Some(event) = interrupted.run_until_cancelled(self.consumer.next()).await else { return Ok(false) };
            let Some(event) = event? else {
                self.printer.warn_of_provisional(&self.consumer.ends(self.topic));
                break;
            };
            self.handle(event).await?;
        }
        Ok(true)
    }

    async fn handle(&mut self, event: GroupEvent) -> Result<()> {
        let topic = self.topic;
        match event {
            GroupEvent::Record(record) => self.printer.add(&record)?,
            GroupEvent::Gap(gap) => {
                self.printer.warn_of_gap(gap.partition, gap.from_offset..gap.to_offset);
                if let Some(resume) = gap.resume_offset.filter(|resume| *resume > gap.to_offset) {
                    let skipped = counted(resume - gap.to_offset, "offset");
                    warn(format_args!("{topic}/{}: skipped {skipped} more, to the end", gap.partition));
                }
            }
            GroupEvent::Rewind(rewind) => {
                if let Some(resume) = rewind.resume_offset {
                    warn(format_args!("{}; going on from offset {resume}", rewind.cause));
                }
            }
            GroupEvent::Lost(lost) => {
                let partitions = ids(&Vec::from_iter(lost.iter().map(|lost| lost.partition)));
                warn(format_args!("lost {topic}/{partitions}; what was not committed will be printed again"));
            }
            // The broker says no more than this when the topic is deleted.
            GroupEvent::Revoked(revoked) if revoked.len() == self.consumer.partitions().len() => {
                let routes = self.client.admin().routes(&[topic]).await;
                let is_gone = routes.is_err_and(|error| error.code == ErrorCode::UnknownTopic);
                ensure!(!is_gone, "the topic {topic} has been deleted");
            }
            _ => {}
        }
        Ok(())
    }
}
