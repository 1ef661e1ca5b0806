"""The same workloads through gRPC with Skidway's own client, `skidway produce` of a file, and the disk's limit."""

import json
import os
import select
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

from .cluster import BROKERS
from .meter import Reading, usage
from .processes import Command, Failure, output, tied
from .results import Figures
from .rig import LARGE_BATCH, LARGE_RECORD, PARTITIONS, SMALL_BATCH, SMALL_RECORD, Rig
from .skidway_cluster import SkidwayCluster
from .workloads import LARGE_RECORDS, PACED_RATE, PACED_RECORDS, SINGLE_RECORDS, SMALL_RECORDS, Runs

READING_INTERVAL_SECONDS = 0.02
DISK_STEP_BYTES = 1 << 20
# base64 makes a line of 77 bytes out of this many.
LINE_SOURCE_BYTES, LINE_BYTES = 57, 77


def run(rig: Rig, cluster: SkidwayCluster, column: str) -> Runs:
    def bench(records: int, size: int, batch: int, *flags: object, partitions: int = PARTITIONS) -> dict[str, Figures]:
        sizes = ["--bytes", rig.scaled(records) * size, "--record-size", size, "--batch-size", batch]
        with rig.topic(cluster, cluster.columns[column], partitions=partitions) as topic:
            text, readings = watch(
                rig, cluster, cluster.cli("bench", "--topic", topic, *sizes, *flags, "--format=json")
            )
        return phases(json.loads(text), readings)

    chosen = rig.options.workloads
    if "large" in chosen or "read" in chosen:
        large = bench(LARGE_RECORDS, LARGE_RECORD, LARGE_BATCH)
        yield "large", large["produce"]
        yield "read", large["consume"]
    if "small" in chosen:
        yield "small", bench(SMALL_RECORDS, SMALL_RECORD, SMALL_BATCH)["produce"]
    if "one-by-one" in chosen:
        yield "one-by-one", bench(SINGLE_RECORDS, LARGE_RECORD, SMALL_BATCH, "--one-by-one", partitions=1)["latency"]
    if "paced" in chosen:
        paced = bench(PACED_RECORDS, LARGE_RECORD, SMALL_BATCH, "--rate", PACED_RATE)
        yield "paced", paced["produce"] | paced["latency"]
    if "produce" in chosen and column == "synced":
        yield "produce", produce_file(rig, cluster)


def phases(report: dict[str, Any], readings: list[Reading]) -> dict[str, Figures]:
    """Cuts the readings by the times in a report of `skidway bench`."""

    def nearest(unix_time: float) -> Reading:
        return min(readings, key=lambda reading: abs(reading.unix_time - unix_time))

    if report["check"]["intact"] != report["records"] or report["check"]["unexpected"]:
        raise Failure(f"skidway bench did not read back what it wrote: {report['check']}")
    figures = {"latency": {f"{name}_ms": value for name, value in report["latency_ms"].items()}}
    for phase in ("produce", "consume"):
        began, seconds = report[phase]["started_at_ms"] / 1000, report[phase]["seconds"]
        figures[phase] = usage(nearest(began), nearest(began + seconds), {"bytes": report["bytes"], "seconds": seconds})
    return figures


def watch(rig: Rig, cluster: SkidwayCluster, command: Command) -> tuple[str, list[Reading]]:
    """Runs a client, and gives its output and readings of the meters from its start to its end."""
    rig.settle()
    with rig.beside(cluster), tempfile.TemporaryFile("w+") as printed:
        client = subprocess.Popen(tied(command), stdin=subprocess.DEVNULL, stdout=printed)
        readings = [Reading.take(cluster.pids, client.pid)]
        # This tells of the client's end without reaping it, so its CPU time can still be read.
        with open(os.pidfd_open(client.pid), "rb") as end:
            has_ended = False
            while not has_ended:
                has_ended = bool(select.select([end], [], [], READING_INTERVAL_SECONDS)[0])
                readings.append(Reading.take(cluster.pids, client.pid))
        if client.wait() != 0:
            raise Failure(f"skidway {command[1]} has ended with status {client.returncode}")
        printed.seek(0)
        return printed.read(), readings


def produce_file(rig: Rig, cluster: SkidwayCluster) -> Figures:
    """Into one partition, from which the file must come back byte for byte."""
    lines = rig.scaled(LARGE_RECORDS) * LARGE_RECORD // LINE_BYTES
    file = cluster.directory / "lines"
    output(["bash", "-c", 'head -c "$0" /dev/urandom | base64 >"$1"', lines * LINE_SOURCE_BYTES, file])
    with rig.topic(cluster, partitions=1) as topic:
        _, (first, *_, last) = watch(rig, cluster, cluster.cli("produce", topic, file))
        output(["bash", "-c", '"$@" | cmp - "$0" >&2', file, *cluster.cli("consume", topic, "-e")])
    figures = usage(first, last, {"bytes": file.stat().st_size, "seconds": last.unix_time - first.unix_time})
    file.unlink()
    return figures


def disk_limit(rig: Rig) -> Figures:
    """What the replicas must do at the least: each appends the bytes of the large workload, and syncs every step."""
    step = os.urandom(DISK_STEP_BYTES)
    steps = max(rig.scaled(LARGE_RECORDS) * LARGE_RECORD // DISK_STEP_BYTES, 1)

    def write(file: IO[bytes]) -> None:
        for _ in range(steps):
            file.write(step)
            file.flush()
            os.fdatasync(file.fileno())

    rig.settle()
    files = [tempfile.TemporaryFile(dir=rig.installation.scratch) for _ in BROKERS]
    began = time.monotonic()
    with ThreadPoolExecutor(len(files)) as pool:
        list(pool.map(write, files))
    seconds = time.monotonic() - began
    for file in files:
        file.close()
    return {"seconds": seconds, "mb_per_s": steps * DISK_STEP_BYTES / 1e6 / seconds}
