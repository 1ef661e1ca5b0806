//! `topic alter` and `topic apply`: make a dry run, ask if records would be deleted, and then make the change.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::Value;
use skidway_client::Admin;
use skidway_client::admin::{SettingChanges, TopicAction, TopicAlteration, TopicDiff, TopicSet};

use super::diff;
use super::file::{self, Entry};
use crate::commands::loss::{self, Loss};
use crate::commands::moves::fewer_replicas;
use crate::commands::options::Options;
use crate::commands::settings;
use crate::commands::terminal::Consent;
use crate::commands::yaml::Source;

/// The flags that `alter` and `apply` share.
#[derive(Args, Debug)]
pub struct Caution {
    /// Show what would change and how many records would be deleted, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Allow retention.min.ms to be lowered or dropped; the audit log records it
    #[arg(long)]
    release_hold: bool,
    #[command(flatten)]
    consent: Consent,
}

pub async fn alter(name: &str, changes: SettingChanges, caution: &Caution, options: &Options) -> Result<()> {
    let changes = changes.release_hold(caution.release_hold);
    let admin = options.admin().await?;
    let before = admin.describe_topic(name).await?.settings;
    let mut altered = admin.dry_run(true).alter_topic(name, changes.clone()).await?;
    if !caution.dry_run {
        loss::confirm(loss_of(name, &altered).as_slice(), &caution.consent)?;
        altered = admin.alter_topic(name, changes).await?;
    }
    diff::warn_of_unaware(name, &altered.unaware_brokers);

    let (mut json, mut text) = settings::differences(&before, &altered.settings, caution.dry_run)?;
    let loss = loss_of(name, &altered);
    json["deletes"] = loss::to_json(loss.as_ref());
    json["unaware_brokers"] = altered.unaware_brokers.as_slice().into();
    if caution.dry_run {
        text += &format!("\n{}", loss::forecast(loss.as_slice()));
    }
    options.format.show(&json, text)
}

fn loss_of<'a>(topic: &'a str, altered: &'a TopicAlteration) -> Option<Loss<'a>> {
    Loss::of(topic, altered.impact.as_ref(), altered.changes.iter().map(|change| &change.name))
}

pub async fn apply(path: &Path, caution: &Caution, options: &Options) -> Result<()> {
    let source = Source::open(path)?;
    let entries = file::read(&source)?;
    let entries: Vec<_> = entries.iter().collect();
    let admin = options.admin().await?;

    let mut diffs = Vec::new();
    for entries in entries.chunks(TopicSet::MAX_TOPICS) {
        diffs.extend(send(&admin.dry_run(true), &source, entries, caution).await?);
    }
    // Only what differs is sent, in one call, so that a file of any length is applied as a whole or not at all.
    let differs = |diff: &TopicDiff| diff.action() != TopicAction::Unchanged;
    let changed: Vec<_> = entries.iter().zip(&diffs).filter(|(_, diff)| differs(diff)).map(|pair| *pair.0).collect();
    ensure!(
        changed.len() <= TopicSet::MAX_TOPICS,
        "the file changes {} topics, and at most {} can change at once; split it",
        changed.len(),
        TopicSet::MAX_TOPICS
    );
    if !caution.dry_run && !changed.is_empty() {
        loss::confirm(&diffs.iter().filter_map(diff::loss_of).collect::<Vec<_>>(), &caution.consent)?;
        let fewer = diffs.iter().filter_map(|diff| fewer_replicas(&diff.name, diff.old_replicas, diff.new_replicas));
        let fewer: Vec<_> = fewer.collect();
        if !fewer.is_empty() {
            caution.consent.obtain(&fewer.join("\n"))?;
        }
        let made = send(&admin, &source, &changed, caution).await?;
        // A retry after a lost answer finds nothing left to do, and the dry run then tells what was done.
        for (diff, made) in diffs.iter_mut().filter(|diff| differs(diff)).zip(made).filter(|(_, made)| differs(made)) {
            *diff = made;
        }
    }
    diffs.iter().for_each(diff::warn_of_diff);

    let listed: BTreeSet<_> = entries.iter().map(|entry| &entry.topic.name).collect();
    let others = admin.list_topics().await.ok().map(|topics| {
        let others = topics.into_iter().filter(|topic| !topic.internal && !listed.contains(&topic.name));
        others.map(|topic| topic.name).collect::<Vec<_>>()
    });
    let json = serde_json::json!({
        "dry_run": caution.dry_run,
        "topics": Value::from_iter(diffs.iter().map(diff::to_json)),
        "unlisted_topics": others,
    });
    options.format.show(&json, diff::to_text(&diffs, others.map_or(0, |others| others.len()), caution.dry_run))
}

async fn send(admin: &Admin, source: &Source, entries: &[&Entry], caution: &Caution) -> Result<Vec<TopicDiff>> {
    let topics = TopicSet::new(entries.iter().map(|entry| entry.topic.to_request())).release_hold(caution.release_hold);
    admin.apply_topics(topics).await.map_err(|error| match error.entry.and_then(|entry| entries.get(entry as usize)) {
        Some(entry) => anyhow::Error::new(error.clone()).context(source.place(entry.line_of(&error))),
        None => error.into(),
    })
}
