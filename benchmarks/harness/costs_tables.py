"""The costs as tables. Ten times the size may cost ten times as much, and should leave at least half of a rate."""

from .markdown import section, verdict
from .results import Results, number

MOST_GROWTH = 10
LEAST_RATE_SHARE = 0.5
# The first figure of each is the size itself.
TABLES = {
    "log": {
        "megabytes": "MB in one partition",
        "after_stop_s": "From a restart to an acknowledgement, after a clean stop (s)",
        "after_kill_s": "The same after all nodes were killed (s)",
        "cold_by_offset_ms": "Fetching a random offset, from the disk (ms)",
        "warm_by_offset_ms": "Fetching a random offset, from the page cache (ms)",
        "warm_by_time_ms": "Finding the offset for a time, from the page cache (ms)",
        "peak_mib": "A broker's peak memory while it is written (MiB)",
        "restarted_mib": "A broker's memory after the restart (MiB)",
    },
    "partitions": {
        "partitions": "Partitions, of three replicas",
        "idle_nodes_percent": "Idle: all nodes' CPU (% of a core)",
        "idle_mib": "Idle: a broker's memory (MiB)",
        "idle_open_files": "Idle: a broker's open files",
        "large_first_write_s": "The first write to all of them (s)",
        "large_mb_per_s": "256 KiB batches to each in turn (MB/s)",
        "large_nodes_cpu_s_per_gb": "The nodes' CPU for that (s/GB)",
        "peak_mib": "A broker's peak memory in that (MiB)",
        "small_p50_ms": "2,000 records a second, one to each in turn: p50 (ms)",
        "small_p99_ms": "The same: p99 (ms)",
        "small_nodes_percent": "The nodes' CPU for that (% of a core)",
        "small_client_percent": "The client's CPU for that (% of a core)",
        "failover_ms": "The longest wait of a write when a broker is killed (ms)",
    },
    "connections": {
        "clients": "Producers, and then consumers",
        "write_open_files": "The busiest broker's open connections and files",
        "write_mb_per_s": "Writing 16 KiB batches (MB/s)",
        "write_nodes_cpu_s_per_gb": "The nodes' CPU for that (s/GB)",
        "write_client_cpu_s_per_gb": "The clients' CPU for that (s/GB)",
        "write_peak_mib": "A broker's peak memory in that (MiB)",
        "paced_p99_ms": "500 records a second from each in turn: p99 (ms)",
        "paced_nodes_percent": "The nodes' CPU for that (% of a core)",
        "paced_client_percent": "The clients' CPU for that (% of a core)",
        "readers_mb_per_s": "Reading 64 KiB at a time (MB/s)",
        "readers_nodes_cpu_s_per_gb": "The nodes' CPU for that (s/GB)",
        "readers_client_cpu_s_per_gb": "The clients' CPU for that (s/GB)",
        "readers_peak_mib": "A broker's peak memory in that (MiB)",
    },
}


def render(results: Results) -> str:
    page = "One run each. At 10x a cost may be ten times that at 1x, and a rate half of the first column's.\n\n"
    for workload, titles in TABLES.items():
        sizes = [sample.figures for sample in results.samples if sample.workload == workload]
        if len(sizes) < 2:
            continue
        rows = [[title, *cells(figure, [size[figure] for size in sizes])] for figure, title in titles.items()]
        page += section(workload.capitalize(), [*rows[0][:-2], "Growth at 10x", "Outcome"], rows[1:])
    return page


def cells(figure: str, values: list[float]) -> list[str]:
    *_, small, large = values
    is_rate = figure.endswith("mb_per_s")
    is_met = large >= values[0] * LEAST_RATE_SHARE if is_rate else large <= small * MOST_GROWTH
    outcome = "" if "_client_" in figure else verdict(is_met)
    return [*map(number, values), f"{large / small:.2f}" if small else "", outcome]
