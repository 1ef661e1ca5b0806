//! A cluster for scripts to act on: each step is one round, committed at once and checked against the invariants.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use skidway_model::control::{CleanShutdown, LogEnd, Registration, Report, ReportKind};
use skidway_model::metadata::{Actor, AuditEntry, Controller, Metadata, PartitionState, Profile, Record, RemoteLog};
use skidway_model::retention::Span;
use skidway_model::settings::SettingMap;
use skidway_model::versions::Versions;
use skidway_model::{
    BrokerEpoch, ClusterId, DirectoryId, ErrorCode, IncarnationId, LeaderEpoch, Moment, NodeId, Now, Offset,
    PartitionId, Result, Timestamp, TopicId,
};

use crate::{Command, Decider, Draft, Heartbeat, NewTopic, Outcome, SettingsEdit, TICK};

pub const CLUSTER: ClusterId = ClusterId::from_u128(7);

/// That of a controller of this release.
pub fn profile(settings: &[(&str, &str)]) -> Profile {
    Profile { settings: map(settings), versions: Versions::current(), lists_only_itself: false }
}

pub struct Cluster {
    pub metadata: Arc<Metadata>,
    pub now: Moment,
    /// The brokers that send heartbeats while time passes.
    pub running: BTreeSet<u32>,
    decider: Decider,
    last_id: u128,
}

impl Cluster {
    pub fn with_controllers(controllers: &[u32], brokers: u32) -> Self {
        let controller = |id: &u32| Controller {
            id: NodeId(*id),
            directory: DirectoryId::from_u128(0),
            address: String::new(),
            profile: None,
        };
        let mut metadata = Metadata::default();
        let controllers = controllers.iter().map(controller).collect();
        metadata.replay(&Record::Founded { cluster: CLUSTER, controllers });
        let (now, decider) = (Moment(0), Decider::new(&metadata, Moment(0)));
        let mut cluster = Self { metadata: Arc::new(metadata), now, running: BTreeSet::new(), decider, last_id: 1000 };
        (1..=brokers).for_each(|node| cluster.start_unclean(node));
        cluster
    }

    pub fn new(brokers: u32) -> Self {
        Self::with_controllers(&[101, 102, 103], brokers)
    }

    /// Three brokers, and `t` on all of them.
    pub fn with_topic(settings: &[(&str, &str)]) -> Self {
        let mut cluster = Self::new(3);
        cluster.create("t", 1, 3, settings).unwrap();
        cluster.expect("leader 1, isr 1 2 3");
        cluster
    }

    pub fn round<T>(&mut self, inputs: impl FnOnce(&mut Decider, &mut Draft) -> T) -> T {
        let mut draft = self.decider.draft(self.metadata.clone(), self.clocks());
        let answer = inputs(&mut self.decider, &mut draft);
        if let Some(change) = draft.finish() {
            let before = self.metadata.clone();
            assert!(Arc::make_mut(&mut self.metadata).apply(&change));
            check_invariants(&before, &self.metadata);
        }
        answer
    }

    /// A round whose change the quorum does not commit.
    pub fn lost_round<T>(&mut self, inputs: impl FnOnce(&mut Decider, &mut Draft) -> T) -> T {
        let mut draft = self.decider.draft(self.metadata.clone(), self.clocks());
        inputs(&mut self.decider, &mut draft)
    }

    /// The wall clock runs with the other.
    pub fn clocks(&self) -> Now {
        Now { moment: self.now, wall: Timestamp(self.now.0 as i64) }
    }

    pub fn fail_over(&mut self) {
        self.decider = Decider::new(&self.metadata, self.now);
    }

    pub fn pass(&mut self, millis: u64) {
        for _ in 0..millis / TICK.as_millis() as u64 {
            self.now = self.now.plus(TICK);
            for node in self.running.clone() {
                self.beat(node);
            }
            self.round(Decider::tick);
        }
    }

    pub fn epoch(&self, node: u32) -> BrokerEpoch {
        self.metadata.brokers[&NodeId(node)].epoch
    }

    pub fn is_active(&self, node: u32) -> bool {
        self.metadata.is_active(NodeId(node))
    }

    /// That of a new process in the broker's usual directory, which holds no marker.
    pub fn registration(&mut self, node: u32) -> Registration {
        Registration {
            node: NodeId(node),
            cluster: Some(CLUSTER),
            directory: DirectoryId::from_u128(node.into()),
            incarnation: IncarnationId::from_u128(self.fresh_id()),
            client_address: format!("broker-{node}:1"),
            cluster_address: format!("broker-{node}:2"),
            settings: SettingMap::new(),
            kafka_addresses: Default::default(),
            console_url: None,
            rack: None,
            versions: Versions::current(),
            clean_shutdown: None,
        }
    }

    /// That of a new process whose marker vouches for all partitions.
    pub fn clean_registration(&mut self, node: u32) -> Registration {
        let intact = self.metadata.partitions().map(|(id, _)| id).collect();
        let clean_shutdown = Some(CleanShutdown { epoch: self.epoch(node), intact });
        Registration { clean_shutdown, ..self.registration(node) }
    }

    pub fn register(&mut self, registration: &Registration) -> Result<BrokerEpoch> {
        self.round(|decider, draft| decider.register(draft, registration))
    }

    pub fn start(&mut self, registration: &Registration) {
        self.register(registration).unwrap();
        self.running.insert(registration.node.0);
        self.beat(registration.node.0);
    }

    pub fn start_unclean(&mut self, node: u32) {
        let registration = self.registration(node);
        self.start(&registration);
    }

    pub fn start_clean(&mut self, node: u32) {
        let registration = self.clean_registration(node);
        self.start(&registration);
    }

    /// What the broker would send now.
    pub fn heartbeat_of(&self, node: u32) -> Heartbeat {
        Heartbeat { node: NodeId(node), epoch: self.epoch(node), applied: self.metadata.version, stopping: false }
    }

    pub fn hear(&mut self, heartbeat: Heartbeat) -> Result<()> {
        self.round(|decider, draft| decider.heartbeat(draft, heartbeat))
    }

    pub fn beat(&mut self, node: u32) {
        self.hear(self.heartbeat_of(node)).unwrap();
    }

    pub fn stop(&mut self, node: u32) {
        self.running.remove(&node);
        self.hear(Heartbeat { stopping: true, ..self.heartbeat_of(node) }).unwrap();
    }

    /// They are found dead at the same moment.
    pub fn kill(&mut self, nodes: &[u32]) {
        self.running.retain(|node| !nodes.contains(node));
        let dead: Vec<_> = nodes.iter().map(|node| (NodeId(*node), self.epoch(*node))).collect();
        self.round(|decider, draft| decider.found_dead(draft, &dead));
    }

    pub fn kill_in_turn(&mut self, nodes: &[u32]) {
        nodes.iter().for_each(|node| self.kill(&[*node]));
    }

    pub fn administer(&mut self, command: Command) -> Result<Outcome> {
        self.round(|decider, draft| decider.administer(draft, &command, Some(&user())))
    }

    /// A trim that was checked under no minimum.
    pub fn trim_of(&self, before: u64) -> Command {
        let (from, before, leader_epoch) = (Offset(0), Offset(before), LeaderEpoch(0));
        Command::Trim { partition: self.id(), from, before, leader_epoch, minimum: Duration::ZERO }
    }

    /// Gives the cluster an object store, and `t` a remote log with that many records.
    pub fn tier(&mut self, records: u64) {
        self.administer(Command::AlterCluster(setting(&[("remote.storage.url", "file:///store")]))).unwrap();
        self.alter(&[("remote.storage.enable", "true")]).unwrap();
        self.report(1, upload(0, 1, records));
    }

    /// Fills the audit log faster than commands would.
    pub fn copy_audit_entry(&mut self, number: u64, copies: usize) {
        let audit = &mut Arc::make_mut(&mut self.metadata).audit;
        let entry = AuditEntry::clone(audit.get(number).unwrap());
        for _ in 0..copies {
            audit.insert(Arc::new(AuditEntry { number: audit.last_number + 1, ..entry.clone() }));
        }
    }

    pub fn new_topic(&mut self, name: &str) -> NewTopic {
        NewTopic {
            id: TopicId::from_u128(self.fresh_id()),
            name: name.to_owned(),
            partitions: None,
            replicas: None,
            settings: BTreeMap::new(),
            if_not_exists: false,
            dry_run: false,
        }
    }

    pub fn create(&mut self, name: &str, partitions: u32, replicas: u32, settings: &[(&str, &str)]) -> Result<Outcome> {
        let (partitions, replicas, settings) = (Some(partitions), Some(replicas), map(settings));
        let topic = NewTopic { partitions, replicas, settings, ..self.new_topic(name) };
        self.administer(Command::CreateTopic(topic))
    }

    pub fn alter(&mut self, settings: &[(&str, &str)]) -> Result<Outcome> {
        self.administer(Command::AlterTopic { name: "t".to_owned(), edit: setting(settings) })
    }

    pub fn id(&self) -> PartitionId {
        PartitionId { topic: self.metadata.topic_ids["t"], index: 0 }
    }

    pub fn state(&self) -> PartitionState {
        self.metadata.partition(self.id()).unwrap().clone()
    }

    /// A report made in the partition's present state.
    pub fn report_of(&self, kind: ReportKind) -> Report {
        Report { partition: self.id(), partition_epoch: self.state().partition_epoch, kind }
    }

    pub fn deliver(&mut self, node: u32, report: Report) {
        let epoch = self.epoch(node);
        self.round(|decider, draft| decider.reports(draft, NodeId(node), epoch, &[report])).unwrap();
    }

    pub fn report(&mut self, node: u32, kind: ReportKind) {
        self.deliver(node, self.report_of(kind));
    }

    /// The leader's proposal, with the epochs at which the members are registered now.
    pub fn proposal(&self, isr: &[u32]) -> Report {
        let isr: BTreeSet<_> = isr.iter().copied().map(NodeId).collect();
        let added = (&isr - &self.state().isr).into_iter().map(|node| (node, self.epoch(node.0))).collect();
        self.report_of(ReportKind::ProposeIsr { isr, added })
    }

    pub fn propose(&mut self, isr: &[u32]) {
        self.deliver(self.state().leader.unwrap().0, self.proposal(isr));
    }

    pub fn log_ends(&mut self, node: u32, last_epoch: u32, offset: u64) {
        self.report(node, log_end(last_epoch, offset));
    }

    /// Compares with the partition's state, written as `leader 1, isr 1, eligible 2, candidates 3` less the empty parts.
    #[track_caller]
    pub fn expect(&self, expected: &str) {
        let PartitionState { leader, isr, eligible, candidates, .. } = self.state();
        let sets = [
            ("leader", leader.into_iter().collect()),
            ("isr", isr),
            ("eligible", eligible),
            ("candidates", candidates),
        ];
        let parts = sets.iter().filter(|(_, set)| !set.is_empty());
        let parts = parts.map(|(name, set)| set.iter().fold(name.to_string(), |text, node| format!("{text} {node}")));
        assert_eq!(parts.collect::<Vec<_>>().join(", "), expected);
    }

    /// How many partitions each broker leads.
    pub fn leaderships(&self) -> Vec<usize> {
        let count = |node| self.metadata.partitions().filter(|(_, state)| state.leader == Some(node)).count();
        self.metadata.brokers.keys().copied().map(count).collect()
    }

    fn fresh_id(&mut self) -> u128 {
        self.last_id += 1;
        self.last_id
    }
}

pub fn log_end(last_epoch: u32, offset: u64) -> ReportKind {
    let end = LogEnd { last_epoch: Some(LeaderEpoch(last_epoch)), offset: Offset(offset) };
    ReportKind::LogEnd { end, watermark: Offset(0) }
}

pub fn upload(leader_epoch: u32, revision: u64, records: u64) -> ReportKind {
    let time = Timestamp(0);
    let span = Span {
        base_offset: Offset(0),
        end_offset: Offset(records),
        size_bytes: records,
        records,
        first_append_time: time,
        last_append_time: time,
        retention_time: time,
    };
    let log = RemoteLog { revision, manifest: format!("manifest-{revision}"), span, last_epoch: LeaderEpoch(0) };
    ReportKind::Remote { leader_epoch: LeaderEpoch(leader_epoch), log }
}

pub fn user() -> Actor {
    Actor { name: "ada".to_owned(), address: "127.0.0.1:1".to_owned(), verified: true }
}

pub fn deletion(name: &str) -> Command {
    Command::DeleteTopic { name: name.to_owned(), id: None, clearance: None }
}

pub fn map(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

pub fn setting(pairs: &[(&str, &str)]) -> SettingsEdit {
    SettingsEdit { set: map(pairs), ..SettingsEdit::default() }
}

#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T>, code: ErrorCode, cause: &str) {
    let error = result.unwrap_err();
    assert!(error.code == code && error.message.contains(cause) && !error.outcome_unknown, "{error:?}");
}

fn check_invariants(before: &Metadata, after: &Metadata) {
    for (id, state) in after.partitions() {
        let sets = [&state.isr, &state.eligible, &state.candidates];
        let holders: BTreeSet<_> = sets.into_iter().flatten().collect();
        assert_eq!(holders.len(), sets.map(BTreeSet::len).iter().sum::<usize>(), "the sets overlap: {state:?}");
        assert!(!holders.is_empty() && holders.iter().all(|node| state.replicas.contains(node)), "{state:?}");
        assert!(state.isr.iter().all(|node| after.is_active(*node)), "a member is down: {state:?}");
        assert!(!state.has_min_isr() || holders.len() == state.isr.len(), "stale eligible replicas: {state:?}");
        assert!(state.moving.iter().flat_map(|moving| &moving.adding).all(|node| state.replicas.contains(node)));
        assert!(state.replicas.iter().all(|node| after.brokers.contains_key(node)), "{state:?}");
        match state.leader {
            Some(leader) => assert!(state.isr.contains(&leader), "{state:?}"),
            None => assert!(!state.isr.iter().chain(&state.eligible).any(|node| after.is_active(*node)), "{state:?}"),
        }
        let differs = |old: &&PartitionState| {
            PartitionState { remote: state.remote.clone(), purged: state.purged, ..(*old).clone() } != *state
        };
        if let Some(old) = before.partition(id).filter(differs) {
            assert!(state.partition_epoch > old.partition_epoch, "{old:?} became {state:?}");
            assert_eq!(state.leader_epoch > old.leader_epoch, state.leader != old.leader, "{old:?} became {state:?}");
        }
    }
}
