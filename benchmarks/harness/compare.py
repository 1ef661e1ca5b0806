"""Kafka and Skidway side by side, in alternating rounds.

Only one of them runs at any time. Kafka is started and warmed up once, and is frozen with SIGSTOP outside its turns.
Skidway has nothing to warm up, so each of its turns starts a new cluster from the binary as it then is.
"""

import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from . import native, workloads
from .cluster import Cluster
from .kafka_cluster import KafkaCluster
from .processes import progress
from .rig import LARGE_RECORD, Rig

POUR_RECORDS = 500_000
# For the timers that fell due while Kafka was frozen.
THAW_SECONDS = 2


class Comparison:
    def __init__(self, lasting: ExitStack) -> None:
        self._lasting = lasting
        self._kafka: KafkaCluster | None = None
        self._unreported_starts: list[float] = []
        self._poured_bytes = 0
        self._warmed: set[tuple[str, str, str]] = set()

    def run(self, rig: Rig) -> None:
        systems = rig.options.systems
        # This comes first so that the driver is past its own start when it times Kafka's.
        if "skidway" in systems and self._cold(rig, "skidway", rig.options.columns[0]):
            with rig.new_skidway() as cluster:
                rig.start(cluster)
                self._warm_up(rig, cluster, rig.options.columns[0])
        for number in range(1, rig.options.rounds + 1):
            progress(f"round {number} of {rig.options.rounds}")
            if "kafka" in systems:
                self._kafka_turn(rig)
            if "skidway" in systems or "grpc" in systems:
                skidway_turn(rig)

    def forget_warm_up(self) -> None:
        """For a new driver."""
        self._warmed.clear()

    def _kafka_turn(self, rig: Rig) -> None:
        with self._thawed_kafka(rig) as cluster:
            while self._poured_bytes < rig.options.warm_up * 1e9:
                progress(f"warming up kafka: {self._poured_bytes / 1e9:g} of {rig.options.warm_up:g} GB")
                records = min(POUR_RECORDS, max(round(rig.options.warm_up * 1e9 / LARGE_RECORD), 1))
                workloads.pour(rig, cluster, records)
                self._poured_bytes += records * LARGE_RECORD
            for column in rig.options.columns:
                self._warm_up(rig, cluster, column)
            for column in rig.options.columns:
                record(rig, cluster, "kafka", column, workloads.run(rig, cluster, column))
        if "startup" in rig.options.workloads:
            if not self._unreported_starts:
                with new_kafka(rig) as spare:
                    self._unreported_starts.append(rig.start(spare))
            rig.results.add("startup", "kafka", "any", {"seconds": self._unreported_starts.pop()})

    @contextmanager
    def _thawed_kafka(self, rig: Rig) -> Iterator[KafkaCluster]:
        if self._kafka:
            self._kafka.signal_all(signal.SIGCONT)
            time.sleep(THAW_SECONDS)
        else:
            progress("starting kafka")
            self._kafka = self._lasting.enter_context(new_kafka(rig))
            self._unreported_starts.append(rig.start(self._kafka))
        try:
            yield self._kafka
        finally:
            self._kafka.signal_all(signal.SIGSTOP)

    def _cold(self, rig: Rig, system: str, column: str) -> list[str]:
        chosen = rig.options.workloads if rig.options.warm_up else []
        return [workload for workload in chosen if (system, column, workload) not in self._warmed]

    def _warm_up(self, rig: Rig, cluster: Cluster, column: str) -> None:
        """Runs each workload once for the sake of the JVMs: Kafka's, and with either system the driver's."""
        cold = self._cold(rig, cluster.system, column)
        for workload, _ in workloads.run(rig.unwatched(workloads=cold), cluster, column):
            progress(f"warmed up with {cluster.system} {column} {workload}")
        self._warmed.update((cluster.system, column, workload) for workload in cold)


def new_kafka(rig: Rig) -> KafkaCluster:
    return KafkaCluster(rig.installation.scratch, rig.installation.classpath, quick=rig.options.smoke)


def skidway_turn(rig: Rig) -> None:
    options = rig.options
    with rig.new_skidway() as cluster:
        seconds = rig.start(cluster)
        if "startup" in options.workloads:
            rig.results.add("startup", "skidway", "any", {"seconds": seconds})
        for column in options.columns:
            if "skidway" in options.systems:
                record(rig, cluster, "skidway", column, workloads.run(rig, cluster, column))
            if column == "synced" and "disk" in options.workloads:
                rig.results.add("disk", "disk", column, native.disk_limit(rig))
            if "grpc" in options.systems:
                record(rig, cluster, "grpc", column, native.run(rig, cluster, column))


def record(rig: Rig, cluster: Cluster, system: str, column: str, runs: workloads.Runs) -> None:
    """Adds the runs to the results, and then the most memory that a broker had in any of them."""
    cluster.reset_peak()
    before = len(rig.results.samples)
    for workload, figures in runs:
        rig.results.add(workload, system, column, figures)
    if len(rig.results.samples) > before:
        rig.results.add("memory", system, column, {"peak_mib": cluster.peak_mib()})
