"""What Skidway's costs do when the log, the partitions or the connections grow tenfold. Every write is synced.

Each size gets a cluster of its own, so that one's memory does not count against the next.
"""

import signal
import time

from . import machine
from .cluster import BROKERS, CONTROLLER, NODES
from .processes import progress
from .results import Figures
from .rig import LARGE_BATCH, LARGE_RECORD, PARTITIONS, SMALL_BATCH, Rig
from .skidway_cluster import SkidwayCluster

LOG_RECORDS, LOG_BATCH, LOOK_UPS = 300_000, 64 << 10, 500
MANY_PARTITIONS, SPREAD_RECORDS, SPREAD_RATE, IDLE_MS = 300, 800_000, 2000, 5000
CLIENTS, CROWD_RECORDS, CROWD_RATE = 100, 200_000, 500
PACED_SECONDS, READING_MS = 5, 4000
FAILOVER_RATE, FAILOVER_MS, FAILOVER_MOST_RECORDS = 1000, 4000, 100_000
# The Java client walks over all partitions whenever it sends, so it must not send each record on its own.
SPREAD_BURST = 20
# Small enough for the client's buffer to hold a batch for every partition.
SPREAD_BATCH = 8 << 10
WARM_UP_SHARE = 0.5


def run(rig: Rig) -> None:
    sizes = {
        "log": (log, rig.scaled(LOG_RECORDS)),
        "partitions": (partitions, rig.scaled(MANY_PARTITIONS, least=3)),
        "connections": (connections, rig.scaled(CLIENTS, least=2)),
    }
    for workload, (measure, size) in sizes.items():
        if workload not in rig.options.workloads:
            continue
        variants = {"1x": size, "10x": 10 * size}
        if workload == "partitions":
            variants = {"few": PARTITIONS} | variants
        if rig.options.warm_up:
            # A cold driver would slow the first size alone, and so hide some of the growth.
            progress(f"warming up the driver with {workload}")
            with rig.new_skidway() as cluster:
                rig.start(cluster)
                measure(rig.unwatched(scale=rig.options.scale * WARM_UP_SHARE), cluster, min(variants.values()))
        for variant, amount in variants.items():
            with rig.new_skidway() as cluster:
                rig.start(cluster)
                rig.results.add(workload, "skidway", variant, measure(rig, cluster, amount))


def log(rig: Rig, cluster: SkidwayCluster, records: int) -> Figures:
    def restart(topic: str) -> float:
        """Seconds until a write is acknowledged again."""
        began = time.monotonic()
        cluster.start(NODES)
        acknowledged = rig.driver.run("append", topic)["acknowledged_at_ns"] / 1e9
        rig.driver.run("whole", topic)
        return acknowledged - began

    def stop(topic: str, how: signal.Signals) -> None:
        cluster.stop(BROKERS, how)
        cluster.stop([CONTROLLER], how)
        rig.settle()
        # As after a reboot: whatever the start reads, it reads from the disk.
        machine.evict(cluster.files(topic))

    figures: Figures = {"megabytes": records * LARGE_RECORD / 1e6}
    with rig.topic(cluster, partitions=1) as topic:
        rig.driver.run("write", topic, records=records, batch=LOG_BATCH)
        figures["peak_mib"] = cluster.peak_mib()
        stop(topic, signal.SIGKILL)
        figures["after_kill_s"] = restart(topic)
        stop(topic, signal.SIGTERM)
        figures["after_stop_s"] = restart(topic)
        figures["restarted_mib"] = cluster.resident_mib()
        figures |= named("cold", rig.timed(cluster, "look-ups", topic, count=rig.scaled(LOOK_UPS)))
        rig.check(topic)
        figures |= named("warm", rig.timed(cluster, "look-ups", topic, count=rig.scaled(LOOK_UPS)))
    return figures


def partitions(rig: Rig, cluster: SkidwayCluster, count: int) -> Figures:
    figures: Figures = {"partitions": count}
    large = {"records": rig.scaled(SPREAD_RECORDS), "batch": LARGE_BATCH}
    small = {"rate": SPREAD_RATE, "burst": SPREAD_BURST, "batch": SPREAD_BATCH}
    with rig.topic(cluster, partitions=count) as topic:
        figures |= named("large", rig.timed(cluster, "write", topic, **large))
        figures["peak_mib"] = cluster.peak_mib()
        figures |= idle(rig, cluster)
        records = rig.scaled(SPREAD_RATE * PACED_SECONDS)
        figures |= named("small", rig.timed(cluster, "paced", topic, records=records, **small))
        small |= {"rate": FAILOVER_RATE, "records": FAILOVER_MOST_RECORDS}
        with rig.driver.meanwhile("paced", topic, **small) as failover:
            time.sleep(rig.scaled(FAILOVER_MS / 8, least=50) / 1000)
            cluster.stop(BROKERS[:1], signal.SIGKILL)
            time.sleep(rig.scaled(FAILOVER_MS, least=50) / 1000)
        figures["failover_ms"] = failover["max_ms"]
        cluster.start(BROKERS[:1])
        rig.check(topic)
    return figures


def idle(rig: Rig, cluster: SkidwayCluster) -> Figures:
    rig.settle()
    seconds = rig.scaled(IDLE_MS) / 1000
    before = machine.cpu_seconds(cluster.pids)
    time.sleep(seconds)
    return {
        "idle_nodes_percent": 100 * (machine.cpu_seconds(cluster.pids) - before) / seconds,
        "idle_mib": cluster.resident_mib(),
        "idle_open_files": max(map(machine.open_files, cluster.broker_pids)),
    }


def connections(rig: Rig, cluster: SkidwayCluster, clients: int) -> Figures:
    """Each client is a producer or consumer of Kafka's, with connections of its own."""
    figures: Figures = {"clients": clients}
    with rig.topic(cluster, partitions=min(PARTITIONS, clients), clients=clients) as topic:
        pace = {"records": rig.scaled(CROWD_RATE * PACED_SECONDS), "rate": CROWD_RATE}
        jobs: dict[str, dict[str, int]] = {
            "write": {"records": rig.scaled(CROWD_RECORDS), "batch": SMALL_BATCH},
            "paced": {**pace, "batch": SMALL_BATCH, "burst": 1},
            "readers": {"millis": rig.scaled(READING_MS)},
        }
        for job, arguments in jobs.items():
            cluster.reset_peak()
            figures |= named(job, rig.timed(cluster, job, topic, **arguments) | {"peak_mib": cluster.peak_mib()})
        rig.check(topic)
    return figures


def named(prefix: str, figures: Figures) -> Figures:
    return {f"{prefix}_{name}": value for name, value in figures.items()}
