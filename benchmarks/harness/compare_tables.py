"""The comparison as tables."""

from fractions import Fraction
from statistics import median

from .markdown import section, spread, verdict
from .options import COLUMNS, SYSTEMS
from .results import Results, number
from .targets import AGAINST_KAFKA, DISK_SHARE, LARGE, PRODUCE, SPEEDS, Measure

LEVEL = Fraction(1)
TITLES = {
    "cached": "Neither syncs: Kafka's default, and Skidway with `write.caching=true`",
    "synced": "Both sync: Kafka with `flush.messages=1`, and Skidway's default",
}
USAGE = {
    "mb_per_s": "MB/s",
    "nodes_cpu_s_per_gb": "Nodes, s/GB",
    "client_cpu_s_per_gb": "Client, s/GB",
    "idle_percent": "Idle, %",
    "iowait_percent": "Waiting for the disk, %",
    "steal_percent": "Stolen, %",
    "batch_bytes": "Bytes in a batch",
}


def render(results: Results) -> str:
    kafka_heading = heading("Kafka", "Skidway")
    rows = [
        row(each, each.values(results, "kafka", "cached"), each.values(results, "skidway", "synced"), LEVEL)
        for each in SPEEDS
        if each.values(results, "kafka", "cached")
    ]
    note = "Each figure is the median of the rounds, with their range. A target is for the ratio of the medians."
    page = section("Skidway syncing every write, and Kafka syncing none", kafka_heading, [*filter(None, rows)], note)
    for column in COLUMNS:
        rows = [
            row(each, each.values(results, "kafka", column), each.values(results, "skidway", column), each.target)
            for each in AGAINST_KAFKA
        ]
        page += section(TITLES[column], kafka_heading, [*filter(None, rows)])
    return page + grpc(results) + disk(results) + cores(results)


def grpc(results: Results) -> str:
    rows = [
        row(each, each.values(results, "skidway", column), each.values(results, "grpc", column), LEVEL, f", {column}")
        for column in COLUMNS
        for each in SPEEDS
        if each.values(results, "grpc", column)
    ]
    return section("gRPC with Skidway's client", heading("Kafka's protocol", "gRPC"), rows)


def disk(results: Results) -> str:
    limit = results.values("disk", "disk", "synced", "mb_per_s")
    written = [(each, each.values(results, "grpc", "synced")) for each in (LARGE, PRODUCE)]
    rows = [row(each, limit, ours, DISK_SHARE) for each, ours in written if ours]
    note = "The limit is the rate of each of three plain writers that append and sync the same bytes in 1 MiB steps."
    return section("Against the disk's limit", heading("The limit", "gRPC, synced"), rows, note)


def cores(results: Results) -> str:
    rows = []
    for workload in ("large", "small", "read", "produce"):
        for column in COLUMNS:
            for system in SYSTEMS:
                figures = [results.values(workload, system, column, figure) for figure in USAGE]
                if figures[0]:
                    rows.append([workload, column, system, *(number(median(each)) if each else "" for each in figures)])
    note = "Medians. The percentages are shares of all cores; a run with none left over was limited by the CPU."
    return section("What limits a run", ["Workload", "Column", "System", *USAGE.values()], rows, note)


def heading(theirs: str, ours: str) -> list[str]:
    return ["Work", theirs, ours, "Ratio", "Best runs", "Target", "Outcome"]


def row(measure: Measure, theirs: list[float], ours: list[float], target: Fraction, detail: str = "") -> list[str]:
    """Empty if neither side was measured."""
    if not theirs and not ours:
        return []
    cells = [f"{measure.title}{detail} ({measure.unit})", spread(theirs), spread(ours)]
    goal = f"{'≥' if measure.more_is_better else '≤'} {target if target.numerator <= 2 else float(target)}"
    if not theirs or not ours:
        return [*cells, "", "", goal, ""]
    best = f"{number(measure.best(theirs))} and {number(measure.best(ours))}"
    return [*cells, f"{median(ours) / median(theirs):.2f}", best, goal, verdict(measure.meets(ours, theirs, target))]
