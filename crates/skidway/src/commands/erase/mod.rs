//! `skidway erase`: orders the erasure of a key, and follows its receipts.
//!
//! The order and the wait are separate calls, so that the user learns the erasure's number whatever ends the wait.

mod key;
pub mod receipts;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::Args;
use skidway_client::Admin;
use skidway_client::admin::retention::{Erasure, KeyToErase, ReceiptState};
use skidway_client::admin::{TopicDescription, TopicRef};

use super::options::Options;
use super::output::{counted, ids, size};
use super::terminal::{Consent, interruption, tally, warn};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Args, Debug)]
#[command(override_usage = "skidway erase <TOPIC> <--key <KEY>|--key-base64 <KEY>|--key-file <FILE>> [OPTIONS]
       skidway erase --status <NUMBER> [--wait]")]
#[command(
    after_help = "It returns when the running replicas have rewritten their files. One that is down is listed as \
pending, and erases before it serves anything.

Examples:
  skidway erase users --key customer-1041
  skidway erase users --key-file key.txt --yes --format json > receipts.json
  skidway erase --status 17 --wait --timeout 10m"
)]
pub struct Flags {
    /// The topic
    #[arg(required_unless_present = "status", requires = "key_source")]
    topic: Option<String>,
    #[command(flatten)]
    key: key::Source,
    /// Erase only in these partitions [default: all]
    #[arg(short, long, value_name = "N[,N...]", value_delimiter = ',')]
    partition: Vec<u32>,
    #[command(flatten)]
    consent: Consent,
    /// Show the receipts of an earlier erasure instead
    #[arg(long, value_name = "NUMBER", conflicts_with_all = ["topic", "key_source", "partition"])]
    status: Option<u64>,
    /// With --status: wait up to --timeout until it is gone everywhere, and fail if it is not
    #[arg(long, conflicts_with = "topic")]
    wait: bool,
}

pub async fn run(flags: Flags, options: &Options) -> Result<()> {
    match flags.status {
        Some(number) => status(number, flags.wait, options).await,
        None => erase(flags, options).await,
    }
}

async fn erase(mut flags: Flags, options: &Options) -> Result<()> {
    flags.partition.sort_unstable();
    flags.partition.dedup();
    let (name, key) = (flags.topic.unwrap_or_default(), flags.key.read()?);
    let admin = options.admin().await?;
    let topic = admin.describe_topic(&name).await?;
    flags.consent.obtain(&loss(&topic, &flags.partition)?)?;
    let order = KeyToErase::new(TopicRef::with_id(&name, &topic.id), key).partitions(flags.partition);
    let erasure = admin.erase_key(order).await?;

    // Rewriting a long log takes as long as it takes, so the default timeout ends only a wait that is held up.
    let deadline = Instant::now() + options.timeout();
    let is_over = |erasure: &Erasure| {
        let is_held_up = receipts::all(erasure).any(|it| it.state() == ReceiptState::Overdue && !it.broker_down);
        erasure.unreadable || (Instant::now() >= deadline && (is_held_up || options.timeout.is_some()))
    };
    let erasure = follow(&admin, erasure, is_over).await?;
    receipts::show(options.format, &erasure)?;
    if !erasure.unreadable {
        bail!("the running replicas have not finished; {}", carries_on(erasure.number));
    }
    if receipts::records(&erasure) == 0 {
        warn("no replica has reported a record with that key; keys are compared byte for byte");
    }
    Ok(())
}

async fn status(number: u64, wait: bool, options: &Options) -> Result<()> {
    let admin = options.admin().await?;
    let deadline = Instant::now() + options.timeout();
    let erasure = admin.erasure(number, Duration::ZERO).await?;
    let erasure = follow(&admin, erasure, |it| !wait || receipts::is_over(it) || Instant::now() >= deadline).await?;
    receipts::show(options.format, &erasure)?;
    if wait && !erasure.gone_everywhere && receipts::is_over(&erasure) {
        bail!("a disk that was written off may still hold the records; wipe or destroy it");
    }
    if wait && !erasure.gone_everywhere {
        bail!("the records are not yet gone everywhere; {}", carries_on(number));
    }
    Ok(())
}

/// The erasure as it stands once `is_over`, or at Ctrl-C.
async fn follow(admin: &Admin, mut erasure: Erasure, is_over: impl Fn(&Erasure) -> bool) -> Result<Erasure> {
    let (interrupted, number) = (interruption()?, erasure.number);
    let bar = tally("erasing", receipts::all(&erasure).count() as u64);
    while !is_over(&erasure) {
        bar.set_position(receipts::all(&erasure).filter(|receipt| receipts::is_done(receipt)).count() as u64);
        // A broker waits only for the running replicas, and answers at once thereafter.
        let pause = if erasure.unreadable { POLL_INTERVAL } else { Duration::ZERO };
        let poll = async {
            tokio::time::sleep(pause).await;
            admin.erasure(number, POLL_INTERVAL).await
        };
        let Some(latest) = interrupted.run_until_cancelled(poll).await else { break };
        erasure = latest.with_context(|| format!("{}\n  its state is unknown", carries_on(number)))?;
    }
    Ok(erasure)
}

fn carries_on(number: u64) -> String {
    format!("the erasure carries on: see `skidway erase --status {number}`")
}

/// How many records have the key is not known before the logs are read, so this says how much is searched.
fn loss(topic: &TopicDescription, chosen: &[u32]) -> Result<String> {
    let name = &topic.name;
    if let Some(partition) = chosen.iter().find(|&&partition| partition as usize >= topic.partitions.len()) {
        let last = topic.partitions.len().saturating_sub(1);
        bail!("the topic {name} has no partition {partition}; its partitions are 0 to {last}");
    }
    let searched = || topic.partitions.iter().filter(|it| chosen.is_empty() || chosen.contains(&it.partition));
    let records: u64 = searched().filter_map(|it| Some(it.high_watermark?.saturating_sub(it.start_offset?))).sum();
    let bytes = size(searched().filter_map(|partition| partition.size_bytes).sum());
    let place = if chosen.is_empty() { name.clone() } else { format!("{name}/{}", ids(chosen)) };
    Ok(format!(
        "this erases for good every record with that key among the {} of {place} ({bytes} on a broker)",
        counted(records, "offset")
    ))
}
