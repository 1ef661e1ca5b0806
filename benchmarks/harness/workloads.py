"""The comparison's workloads through Kafka's protocol. Both systems run exactly these."""

from collections.abc import Iterator

from .cluster import Cluster
from .results import Figures
from .rig import LARGE_BATCH, SMALL_BATCH, SMALL_RECORD, Rig

LARGE_RECORDS = 600_000
SMALL_RECORDS = 1_000_000
READ_PASSES = 3
SINGLE_RECORDS = 2000
PACED_RECORDS, PACED_RATE = 5000, 1000

# Each workload's name and figures, as it ends.
Runs = Iterator[tuple[str, Figures]]


def run(rig: Rig, cluster: Cluster, column: str) -> Runs:
    chosen, settings = rig.options.workloads, cluster.columns[column]
    if "large" in chosen or "read" in chosen:
        with rig.topic(cluster, settings) as topic:
            yield "large", rig.timed(cluster, "write", topic, records=rig.scaled(LARGE_RECORDS), batch=LARGE_BATCH)
            if "read" in chosen:
                yield "read", rig.timed(cluster, "read", topic, passes=READ_PASSES)
            else:
                rig.check(topic)
    if "small" in chosen:
        with rig.topic(cluster, settings, size=SMALL_RECORD) as topic:
            yield "small", rig.timed(cluster, "write", topic, records=rig.scaled(SMALL_RECORDS), batch=SMALL_BATCH)
            rig.check(topic)
    if "one-by-one" in chosen:
        with rig.topic(cluster, settings, partitions=1) as topic:
            records = rig.scaled(SINGLE_RECORDS)
            yield "one-by-one", rig.timed(cluster, "one-by-one", topic, records=records, batch=SMALL_BATCH)
    if "paced" in chosen:
        with rig.topic(cluster, settings) as topic:
            pace = {"records": rig.scaled(PACED_RECORDS), "rate": PACED_RATE}
            yield "paced", rig.timed(cluster, "paced", topic, **pace, batch=SMALL_BATCH, burst=1)
            rig.check(topic)


def pour(rig: Rig, cluster: Cluster, records: int) -> None:
    """Writes and reads large records, untimed."""
    with rig.topic(cluster) as topic:
        rig.driver.run("write", topic, records=records, batch=LARGE_BATCH)
        rig.check(topic)
