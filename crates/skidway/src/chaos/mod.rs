//! `skidway chaos`: attacks a cluster under load, and checks that it kept its promise.
//!
//! The `workload` writes and reads on a runtime, and fills a `history`. The main thread owns the `target`, and the
//! `attack` carries out a seeded schedule of `faults` on it, aiming by what the `watch` sees. Then everything is
//! repaired, the topic is read once more, the `replicas`' files are read too, and `check` judges the history.

mod attack;
mod check;
mod faults;
mod flags;
mod history;
mod recovery;
mod replicas;
mod target;
mod timeline;
mod verdict;
mod watch;
mod workload;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Serialize;
use skidway_client::admin::NewTopic;
use skidway_client::{Admin, Client, ErrorCode};
use skidway_model::{PartitionId, TopicId};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use self::attack::Attack;
use self::faults::{Kind, Schedule};
pub use self::flags::Flags;
use self::history::History;
use self::target::{Compose, Member, Processes, Target};
use self::timeline::Timeline;
use self::verdict::{Observations, Verdict};
use self::watch::Watch;
use self::workload::Workload;
use crate::commands::output::counted;
use crate::local::Role;
use crate::serve::stop_signal;
use crate::{EXIT_FAILURE, EXIT_USAGE, fail};

const REPLICAS: u32 = 3;
/// For the calls that are repeated until the cluster answers them.
const POLL_TIMEOUT: Duration = Duration::from_secs(10);

pub fn run(flags: &Flags) -> ExitCode {
    match flags.kinds().map(|kinds| conduct(flags, kinds)) {
        Ok(Ok(verdict)) if verdict.is_success() => ExitCode::SUCCESS,
        Ok(Ok(_)) => ExitCode::from(EXIT_FAILURE),
        Ok(Err(error)) => fail(&error, EXIT_FAILURE),
        Err(error) => fail(&error, EXIT_USAGE),
    }
}

fn conduct(flags: &Flags, kinds: Vec<Kind>) -> Result<Verdict> {
    let runtime = Runtime::new().context("cannot start a runtime")?;
    let stop = runtime.block_on(async { stop_signal() })?;
    let dir = tempfile::Builder::new().prefix("skidway-chaos-").tempdir();
    let mut dir = dir.context("cannot create a temporary directory; set TMPDIR to a place for it")?;
    let timeline = Timeline::new(&dir.path().join("timeline.log"))?;
    let seed = flags.seed.unwrap_or_else(|| rand::random::<u32>().into());
    timeline.note("setup", format_args!("seed {seed}, files in {}", dir.path().display()));

    let mut target: Box<dyn Target> = match &flags.compose {
        Some(file) => Box::new(Compose::start(file, dir.path(), &timeline)?),
        None => Box::new(Processes::start(dir.path())?),
    };
    let scene = Scene::set_up(flags, &runtime, stop, timeline, &mut *target)?;
    let schedule = Schedule::new(seed, kinds, flags.partitions, flags.compose.is_some());
    let (history, mut observations) = scene.play(&mut *target, schedule).inspect_err(|_| drop(scene.delete_topic()))?;

    let findings = check::check(&history);
    let is_clean = findings.anomalies.is_empty() && observations.problems.is_empty();
    // The files of child processes go with their directory, but a compose project may outlive the run.
    if flags.compose.is_some() && is_clean && !flags.keep {
        scene.attempt(&mut observations, scene.delete_group());
        scene.attempt(&mut observations, scene.delete_topic());
    }
    scene.attempt(&mut observations, target.close());

    let mut verdict = Verdict::new(flags, seed, findings, observations);
    let mut saved = Ok(());
    if flags.keep || !verdict.passed {
        dir.disable_cleanup(true);
        verdict.kept = Some(dir.path().to_owned());
        saved = save(&dir.path().join("verdict.json"), &verdict).and(save(&dir.path().join("history.json"), &history));
    }
    flags.format.show(&verdict, &verdict)?;
    saved.map(|()| verdict)
}

fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    let write = || {
        let mut file = BufWriter::new(File::create(path)?);
        serde_json::to_writer(&mut file, value)?;
        file.flush()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// A running cluster's topic, and what every part of a run needs.
struct Scene<'a> {
    flags: &'a Flags,
    runtime: &'a Runtime,
    stop: CancellationToken,
    timeline: Timeline,
    client: Client,
    admin: Admin,
    topic: String,
    topic_id: TopicId,
}

impl<'a> Scene<'a> {
    /// Waits for the cluster to be whole, and creates the topic.
    fn set_up(
        flags: &'a Flags,
        runtime: &'a Runtime,
        stop: CancellationToken,
        timeline: Timeline,
        target: &mut dyn Target,
    ) -> Result<Self> {
        let client = recovery::wait_for(target, "the cluster is not ready", |target| {
            if stop.is_cancelled() {
                return Ok(None);
            }
            let client = runtime.block_on(Client::connect(target.bootstrap()))?;
            runtime.block_on(recovery::check_health(&client.with_timeout(POLL_TIMEOUT).admin()))?;
            Ok(Some(client))
        })?;
        let client = client.context("interrupted before the first fault")?;

        let topic = format!("chaos-{:08x}", rand::random::<u32>());
        // A cluster's own defaults must not weaken the topic, or remove its records.
        let request = NewTopic::new(&topic)
            .partitions(flags.partitions)
            .replicas(REPLICAS)
            .set("min.insync.replicas", flags.min_insync_replicas.to_string())
            .set("unclean.leader.election.enable", "false")
            .set("cleanup.policy", "delete")
            .set("retention.ms", "7d")
            .set("retention.bytes", flags.retention_bytes().to_string())
            .set("segment.bytes", flags.segment_bytes().to_string());
        let created = runtime.block_on(client.admin().create_topic(request)).context("cannot create the topic")?;
        let topic_id = created.topic.unwrap_or_default().id.parse().context("the cluster gave no topic id")?;
        let (partitions, brokers) = (counted(flags.partitions, "partition"), target.bootstrap().join(","));
        timeline.note("setup", format_args!("topic {topic} with {partitions} on {brokers}"));
        let admin = client.with_timeout(POLL_TIMEOUT).admin();
        Ok(Self { flags, runtime, stop, timeline, client, admin, topic, topic_id })
    }

    /// Runs the load and the faults. Once they have begun, whatever fails becomes a part of the result.
    fn play(&self, target: &mut dyn Target, schedule: Schedule) -> Result<(History, Observations)> {
        self.wait_level(target)?;
        let (mut watch, mut workload) = self.runtime.block_on(async {
            let watch = Watch::start(&self.client, &self.topic, &self.timeline).await?;
            anyhow::Ok((watch, Workload::start(target.bootstrap(), &self.topic, self.flags, schedule.seed).await?))
        })?;
        self.runtime.block_on(async { watch.report_progress(workload.shared.clone(), self.timeline.clone()) });

        let started = Instant::now();
        let mut seen = Observations::default();
        let impacts = &mut seen.impacts;
        let attack = Attack { scene: self, target, workload: &workload, watch: &watch, harmed: Vec::new(), impacts };
        let attacked = attack.run(schedule);
        (seen.duration, seen.interrupted) = (started.elapsed(), self.stop.is_cancelled());
        self.attempt(&mut seen, attacked);
        self.attempt(&mut seen, target.mend(&target.members()));
        self.runtime.block_on(workload.stop_writing());
        seen.impacts.entry(Kind::None).or_default().push(workload.take_impact());
        seen.changes = watch.changes();
        drop(watch);

        self.timeline.note("check", "reading the topic and every replica's files");
        let level = self.wait_whole(target, || Ok(())).and_then(|()| self.wait_level(target));
        let is_level = level.is_ok();
        self.attempt(&mut seen, level);
        self.attempt(&mut seen, self.runtime.block_on(workload.read_back()));
        seen.consumers_killed = workload.shared.progress().consumers_killed;
        let (mut history, problems) = self.runtime.block_on(workload.finish());
        seen.problems.extend(problems);
        self.attempt(&mut seen, self.read_replicas(target, &mut history));
        if !is_level {
            // Replicas that are known to be behind would bury the cause under their differences.
            history.partitions.iter_mut().for_each(|partition| partition.replicas.clear());
        }
        Ok((history, seen))
    }

    fn read_replicas(&self, target: &dyn Target, history: &mut History) -> Result<()> {
        let mut brokers = target.members();
        brokers.retain(|member| member.role == Role::Broker);
        for (index, partition) in (0..).zip(&mut history.partitions) {
            let name =
                skidway_storage::log_dir(Path::new(""), &self.topic, PartitionId { topic: self.topic_id, index });
            let scan = |broker: &Member| Ok(replicas::scan(broker.id, &target.log_files(*broker, &name)?));
            let copies = brokers.iter().map(scan).collect::<Result<_>>()?;
            replicas::record(partition, copies, self.flags.retention_bytes());
        }
        Ok(())
    }

    /// Its members have just been dropped, which the coordinator may not have noticed yet.
    fn delete_group(&self) -> Result<()> {
        let deadline = Instant::now() + POLL_TIMEOUT;
        loop {
            match self.runtime.block_on(self.client.admin().delete_group(&self.topic)) {
                Err(error) if error.code == ErrorCode::GroupInUse && Instant::now() < deadline => {
                    std::thread::sleep(recovery::POLL_INTERVAL);
                }
                result => return result.with_context(|| format!("cannot delete the group {}", self.topic)),
            }
        }
    }

    fn delete_topic(&self) -> Result<()> {
        let deleted = self.runtime.block_on(self.client.admin().delete_topic(&self.topic));
        deleted.map(drop).with_context(|| format!("cannot delete the topic {}", self.topic))
    }

    /// Makes a failure a problem of the run, which goes on.
    fn attempt(&self, observations: &mut Observations, outcome: Result<()>) {
        if let Err(error) = outcome {
            let problem = format!("{error:#}");
            self.timeline.note("problem", &problem);
            if !observations.problems.contains(&problem) {
                observations.problems.push(problem);
            }
        }
    }
}
