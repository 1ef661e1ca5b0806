"""What every part does around its runs: starting clusters, fresh topics, a disk at rest, and reading the meters."""

import itertools
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from . import machine
from .cluster import NODES, Cluster
from .driver import Driver
from .meter import Reading, usage
from .options import Options
from .processes import eventually, output
from .results import Figures, Results
from .skidway_cluster import SkidwayCluster

LARGE_RECORD, LARGE_BATCH = 1000, 256 << 10
SMALL_RECORD, SMALL_BATCH = 100, 16 << 10
PARTITIONS = 6
# For a profiler to attach.
BESIDE_LEAD_SECONDS = 1

_topic_numbers = itertools.count()


@dataclass(frozen=True)
class Installation:
    scratch: Path
    skidway: Path
    jars: Path
    classes: Path

    @property
    def classpath(self) -> str:
        return f"{self.classes}:{self.jars}/*"

    def versions(self) -> dict[str, str]:
        (broker,) = self.jars.glob("kafka_*.jar")
        return {
            "skidway": output([self.skidway, "--version"]).split()[-1],
            "kafka": broker.stem.split("-", 1)[1],
            "java": " ".join(output(["java", "--version"]).split()[:2]),
        }


@dataclass(frozen=True)
class Rig:
    installation: Installation
    options: Options
    driver: Driver
    results: Results

    def scaled(self, amount: float, least: int = 1) -> int:
        return max(round(amount * self.options.scale), least)

    def unwatched(self, **changes: Any) -> "Rig":
        """For a warm-up: with other options, and without the command of --beside."""
        return replace(self, options=replace(self.options, beside=None, **changes))

    def new_skidway(self) -> SkidwayCluster:
        return SkidwayCluster(self.installation.scratch, self.installation.skidway)

    def start(self, cluster: Cluster) -> float:
        """Starts a new cluster, and gives the seconds until it had acknowledged a record."""
        self.settle()
        topic = new_topic()
        self.driver.prepare("first-write", topic, **shape(cluster, 1, LARGE_RECORD))
        began = time.monotonic_ns()
        cluster.start(NODES)
        self.driver.go()
        seconds = (self.driver.result()["acknowledged_at_ns"] - began) / 1e9
        self.driver.end()
        self.check(topic)
        self.delete(cluster, topic)
        return seconds

    @contextmanager
    def topic(
        self,
        cluster: Cluster,
        settings: Mapping[str, object] | None = None,
        *,
        partitions: int = PARTITIONS,
        size: int = LARGE_RECORD,
        clients: int = 1,
        keys: int = 0,
    ) -> Iterator[str]:
        """A new topic whose ISRs are whole before and after the block. `size` is that of its records."""
        topic = new_topic()
        config = {f"config.{name}": value for name, value in (settings or {}).items()}
        self.driver.run("create", topic, **shape(cluster, partitions, size, clients, keys), **config)
        self.driver.run("whole", topic)
        yield topic
        self.driver.run("whole", topic)
        self.delete(cluster, topic)

    def check(self, topic: str) -> None:
        """Reads back all that the driver has written."""
        self.driver.run("read", topic, passes=1)

    def delete(self, cluster: Cluster, topic: str) -> None:
        self.driver.run("delete", topic)
        eventually(f"the files of {topic} to go", lambda: not cluster.replicas(topic))

    def settle(self) -> None:
        if not self.options.smoke:
            machine.settle(self.installation.scratch)

    def timed(self, cluster: Cluster, job: str, topic: str, **arguments: object) -> Figures:
        self.driver.prepare(job, topic, **arguments)
        self.settle()
        with self.beside(cluster):
            before = Reading.take(cluster.pids, self.driver.pid)
            self.driver.go()
            figures = self.driver.result()
            after = Reading.take(cluster.pids, self.driver.pid)
        open_files = max(map(machine.open_files, cluster.broker_pids))
        self.driver.end()
        return usage(before, after, figures) | {"open_files": open_files}

    @contextmanager
    def beside(self, cluster: Cluster) -> Iterator[None]:
        """Runs the command of --beside for as long as the block."""
        if not self.options.beside:
            yield
            return
        environment = os.environ | {"NODES": ",".join(map(str, cluster.pids))}
        command = ["bash", "-c", self.options.beside]
        with subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=sys.stderr, process_group=0
        ) as it:
            try:
                time.sleep(BESIDE_LEAD_SECONDS)
                yield
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(it.pid, signal.SIGINT)


def new_topic() -> str:
    return f"bench{next(_topic_numbers)}"


def shape(cluster: Cluster, partitions: int, size: int, clients: int = 1, keys: int = 0) -> dict[str, object]:
    brokers = ",".join(cluster.kafka_addresses.values())
    return {"brokers": brokers, "partitions": partitions, "size": size, "clients": clients, "keys": keys}
