"""What background work does to producers that run at a quarter of the peak. Every write is synced.

Each scene has a paced producer of its own. It first runs alone, which gives the quiet p99 of that minute, and then
beside the work. Only the records that were due while the work really ran count for the second p99.
"""

import signal
import time
from collections.abc import Callable
from dataclasses import dataclass

from . import machine
from .cluster import BROKERS
from .processes import Failure, eventually, output
from .results import Figures
from .rig import LARGE_BATCH, LARGE_RECORD, Rig
from .skidway_cluster import SkidwayCluster
from .workloads import LARGE_RECORDS

SHARE_OF_PEAK = 0.25
# The first is left out, since the driver's JVM may be compiling in it.
LEAD_MS, QUIET_MS, COLD_MS = 2000, 5000, 5000
BACKLOG_RECORDS, COMPACTED_RECORDS = 1_500_000, 400_000
MOST_SECONDS = 400
# A sleep and a request for each record would make a quarter of the bytes more work than all of them.
BURSTS_PER_SECOND = 200
POLL_SECONDS = 0.1

Window = tuple[int, int]


@dataclass(frozen=True)
class Work:
    # On the monotonic clock, in nanoseconds.
    windows: list[Window]
    bytes: float


@dataclass(frozen=True)
class Stage:
    rig: Rig
    cluster: SkidwayCluster
    rate: int

    def play(self, topic: str, work: Callable[[], Work]) -> Figures:
        """Runs the work beside a producer to the topic."""
        rig = self.rig
        rig.settle()
        burst = max(self.rate // BURSTS_PER_SECOND, 1)
        pace = {"records": self.rate * MOST_SECONDS, "rate": self.rate, "burst": burst, "batch": LARGE_BATCH}
        with rig.driver.meanwhile("paced", topic, **pace):
            self._pause(LEAD_MS)
            quiet = self._pause(QUIET_MS)
            with rig.beside(self.cluster):
                done = work()
        rig.check(topic)
        seconds = sum(end - start for start, end in done.windows) / 1e9
        return {
            "producers_mb_per_s": self.rate * LARGE_RECORD / 1e6,
            "work_seconds": seconds,
            "work_mb_per_s": done.bytes / 1e6 / seconds,
            **{f"quiet_{name}": value for name, value in self._latency(topic, [quiet]).items()},
            **self._latency(topic, done.windows),
        }

    def _pause(self, milliseconds: int) -> Window:
        began = time.monotonic_ns()
        time.sleep(self.rig.scaled(milliseconds, least=100) / 1000)
        return began, time.monotonic_ns()

    def _latency(self, topic: str, windows: list[Window]) -> Figures:
        return self.rig.driver.run("latency", topic, windows=",".join(f"{start},{end}" for start, end in windows))


def run(rig: Rig) -> None:
    chosen = rig.options.workloads
    with rig.new_skidway() as cluster:
        rig.start(cluster)
        peak = max(measure_peak(rig, cluster) for _ in range(2))
        rig.results.add("peak", "skidway", "synced", {"mb_per_s": peak})
        stage = Stage(rig, cluster, max(round(peak * 1e6 * SHARE_OF_PEAK / LARGE_RECORD), 100))
        for workload, scene in {"cold": cold, "catch-up": catch_up, "compaction": compaction}.items():
            if workload in chosen:
                rig.results.add(workload, "skidway", "synced", scene(stage))


def measure_peak(rig: Rig, cluster: SkidwayCluster) -> float:
    with rig.topic(cluster) as topic:
        figures = rig.timed(cluster, "write", topic, records=rig.scaled(LARGE_RECORDS), batch=LARGE_BATCH)
        rig.check(topic)
    return figures["mb_per_s"]


def cold(stage: Stage) -> Figures:
    """`skidway consume` reads a topic flat out, again and again, and before each time it leaves the page cache."""
    rig, cluster = stage.rig, stage.cluster
    records = rig.scaled(LARGE_RECORDS)

    def read() -> Work:
        windows: list[Window] = []
        while sum(end - start for start, end in windows) < rig.scaled(COLD_MS) * 1e6:
            machine.evict(cluster.files(old))
            began = time.monotonic_ns()
            printed = output(cluster.cli("consume", old, "-e", "-f", "."))
            windows.append((began, time.monotonic_ns()))
            if len(printed) < records:
                raise Failure(f"the cold reader got {len(printed)} of {records} records")
        return Work(windows, len(windows) * records * LARGE_RECORD)

    with rig.topic(cluster) as old, rig.topic(cluster) as live:
        rig.driver.run("write", old, records=records, batch=LARGE_BATCH)
        rig.check(old)
        before = sum(map(machine.bytes_from_disk, cluster.broker_pids))
        figures = stage.play(live, read)
        from_disk = sum(map(machine.bytes_from_disk, cluster.broker_pids)) - before
    return figures | {"from_disk_mb_per_s": from_disk / 1e6 / figures["work_seconds"]}


def catch_up(stage: Stage) -> Figures:
    """A broker is down while a backlog is written. Its quiet p99 is therefore that of two replicas."""
    rig, cluster = stage.rig, stage.cluster
    *others, late = BROKERS

    def is_whole() -> bool:
        name = "skidway_under_replicated_partitions"
        return not any(cluster.metric(broker, name, required=True) for broker in others)

    def held() -> float:
        return cluster.metric(late, "skidway_partition_size_bytes")

    def rejoin() -> Work:
        cluster.start([late])
        eventually("the first copied bytes", held, POLL_SECONDS / 5)
        began, before = time.monotonic_ns(), held()
        time.sleep(POLL_SECONDS)
        eventually("the replica to catch up", is_whole, POLL_SECONDS)
        return Work([(began, time.monotonic_ns())], held() - before)

    with rig.topic(cluster) as backlog, rig.topic(cluster) as live:
        cluster.stop([late], signal.SIGTERM)
        rig.driver.run("write", backlog, records=rig.scaled(BACKLOG_RECORDS), batch=LARGE_BATCH)
        figures = stage.play(live, rejoin)
        rig.check(backlog)
    return figures


def compaction(stage: Stage) -> Figures:
    """All three replicas of a log in which each key was written twice. The rate is the log's size over the time."""
    rig, cluster = stage.rig, stage.cluster
    records = rig.scaled(COMPACTED_RECORDS)

    def totals(name: str) -> list[float]:
        return [cluster.metric(broker, f"skidway_rewrite_{name}_total") for broker in BROKERS]

    def compact() -> Work:
        settings = ["-c", "cleanup.policy=compact", "-c", "max.compaction.lag.ms=1"]
        output(cluster.cli("topic", "alter", keyed, *settings, "--yes"))
        eventually("the compaction to begin", lambda: any(totals("io_bytes")), POLL_SECONDS / 5)
        began = time.monotonic_ns()
        eventually("the compaction", lambda: min(totals("removed_records")) >= records // 2, POLL_SECONDS)
        return Work([(began, time.monotonic_ns())], records * LARGE_RECORD)

    with rig.topic(cluster, partitions=1, keys=records // 2) as keyed, rig.topic(cluster) as live:
        rig.driver.run("write", keyed, records=records, batch=LARGE_BATCH)
        figures = stage.play(live, compact)
        rig.check(keyed)
    return figures
