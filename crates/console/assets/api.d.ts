// What the routes under api/ answer. The Rust in ../src/api writes it.

/** A 64-bit number, in decimal. */
export type Exact = string;

export interface Answers {
  session: Session;
  cluster: Cluster;
  health: { problems: Findings[]; warnings: Findings[] };
  traffic: Counters[];
  disks: { brokers: Disk[]; warnings: Findings[] };
  topics: { topics: TopicSummary[]; page: Page };
  topic: Topic;
  timeline: Timeline;
  records: Run;
  groups: { groups: GroupSummary[]; page: Page };
  group: Group;
  audit: Audit;
}

export interface Page {
  skip: number;
  size: number;
  total: number;
}

export interface Session {
  /** Null on a node that is only a controller. */
  broker: number | null;
  version: string;
  user: string | null;
  sees_cluster: boolean;
  records_refusal: string | null;
  consoles: { broker: number; url: string | null; up: boolean }[];
}

export interface Cluster {
  id: string;
  active_controller: number | null;
  controllers: { id: number; address: string; up: boolean | null; joining: boolean; leaving: boolean }[];
  brokers: Broker[];
  topics: number;
  partitions: number;
  condition: Condition;
  map: { name: string; total: number; partitions: Placement[] }[];
}

export interface Broker {
  id: number;
  address: string;
  state: "up" | "down" | "stopped";
  rack: string;
  leaving: boolean;
  replicas: number;
  leaders: number;
  out_of_sync: number;
}

export interface Placement {
  leader: number | null;
  replicas: number[];
  isr: number[];
}

export interface Condition {
  offline: number;
  under_minimum: number;
  under_replicated: number;
}

export interface Findings {
  kind: string;
  count: number;
  first: { message: string; topic: string }[];
}

export interface Counters {
  broker: number;
  time: number;
  produced_records: Exact;
  produced_bytes: Exact;
  consumed_bytes: Exact;
}

export interface Disk {
  broker: number;
  used_bytes: number | null;
  capacity_bytes: number | null;
  bounded_bytes: number;
  unbounded_topics: string[];
  unbounded_count: number;
  full_in_ms: number | null;
}

export interface Policy {
  retention_ms: number | null;
  retention_bytes: number | null;
  local_retention_ms: number | null;
  local_retention_bytes: number | null;
  min_ms: number | null;
  max_ms: number | null;
  hold: boolean;
  compacted: boolean;
  tiered: boolean;
}

export interface TopicSummary {
  name: string;
  partitions: number;
  replicas: number;
  internal: boolean;
  condition: Condition;
  policy: Policy;
  oldest_ms: number | null;
  write_bytes_per_second: number;
  disk_bytes: number;
  remote_bytes: number;
  worst_case_bytes: number | null;
  unbounded: "no_size_limit" | "compact_only" | "minimum" | null;
  warnings: Findings[];
}

export interface Topic {
  id: string;
  total: number;
  amiss: number;
  may_read: boolean;
  may_audit: boolean;
  settings: Setting[];
  partitions: Partition[];
  page: Page;
}

export interface Setting {
  name: string;
  value: string;
  source: "default" | "configuration" | "cluster" | "topic";
  meaning: string | null;
}

export interface Partition {
  partition: number;
  leader: number | null;
  leader_epoch: number;
  min_isr: number;
  replicas: { broker: number; in_sync: boolean; adding: boolean; lag: Exact | null; fault: string | null }[];
  start_offset: Exact | null;
  end_offset: Exact | null;
  size_bytes: number | null;
  oldest_ms: number | null;
}

export interface Timeline {
  policy: Policy;
  partitions: Lane[];
}

export interface Lane {
  partition: number;
  error: string | null;
  /** The leader's clock. */
  now: number;
  overdue: boolean;
  cleaned_offset: Exact | null;
  segments: Segment[];
}

export interface Segment {
  start_offset: Exact;
  end_offset: Exact;
  records: Exact;
  size_bytes: number;
  /** How many neighbours it stands for. */
  count: number;
  first_time: number;
  last_time: number;
  retention_time: number;
  tier: "local" | "remote" | "both";
  fate: Fate;
  local_fate: Fate | null;
}

export interface Fate {
  rule: "time" | "size" | "ceiling" | "compaction" | "local_time" | "local_size" | "tiering_off" | null;
  block: "hold" | "minimum" | "earlier_segment" | "uncommitted" | "upload" | null;
  time: number | null;
}

export interface Run {
  topic_id: string;
  partitions: number;
  start_offset: Exact;
  end_offset: Exact;
  from: Exact;
  next: Exact;
  records: StoredRecord[];
}

export interface StoredRecord {
  offset: Exact;
  timestamp: Exact;
  key: Content | null;
  value: Content | null;
  headers: { key: Content; value: Content | null }[];
  header_count: number;
}

export interface Content {
  text: string;
  hex: boolean;
  shown_bytes: number;
  size_bytes: number;
}

export interface GroupSummary {
  name: string;
  state: "empty" | "stable" | "rebalancing";
  protocol: "grpc" | "kafka" | null;
  members: number;
  topics: string[];
  topic_count: number;
  lag: Exact | null;
  lag_ms: number | null;
}

export interface Group {
  group: GroupSummary;
  coordinator: number;
  members: { id: string; client: string; address: string; partitions: number }[];
  partitions: GroupPartition[];
  page: Page;
}

export interface GroupPartition {
  topic: string;
  partition: number;
  member: string;
  committed_offset: Exact | null;
  end_offset: Exact | null;
  lag: Exact | null;
  lag_ms: number | null;
  missed: Exact | null;
}

export interface Audit {
  entries: { number: Exact; time: number; by: string | null; topic: string; event: string; detail: string }[];
  next: string | null;
  dropped_routine: Exact;
  dropped_other: Exact;
}
