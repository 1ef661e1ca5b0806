"""The producers' latency beside background work, as a table."""

from .markdown import section, verdict
from .results import Results, number

LEAST_MB_PER_S = 20
LEAST_SECONDS = 2
TITLES = {"cold": "A reader of cold data", "catch-up": "A replica that catches up", "compaction": "Compaction"}
HEADING = [
    "Work",
    "Quiet p99 (ms)",
    "Beside it (ms)",
    "Target (ms)",
    "Outcome",
    "Its MB/s",
    "Target",
    "Outcome",
    "For (s)",
]


def render(results: Results) -> str:
    rows, note = [], ""
    for sample in results.samples:
        if sample.workload not in TITLES:
            continue
        figures = sample.figures
        (peak,), load = results.values("peak", "skidway", "synced", "mb_per_s"), figures["producers_mb_per_s"]
        note = f"The peak is {number(peak)} MB/s, and the producers write {number(load)} MB/s."
        most_ms = 2 * figures["quiet_p99_ms"] + 5
        least_rate = max(LEAST_MB_PER_S, load if sample.workload == "catch-up" else 0)
        latency = [*map(number, (figures["quiet_p99_ms"], figures["p99_ms"], most_ms))]
        rate = [*map(number, (figures["work_mb_per_s"], least_rate)), verdict(figures["work_mb_per_s"] >= least_rate)]
        is_long_enough = figures["work_seconds"] >= LEAST_SECONDS
        outcome = verdict(figures["p99_ms"] <= most_ms) if is_long_enough else "too short to tell"
        rows.append([TITLES[sample.workload], *latency, outcome, *rate, number(figures["work_seconds"])])
    return section("The producers' p99 at a quarter of the peak", HEADING, rows, note)
