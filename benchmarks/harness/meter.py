"""Who used the cores during a run: the nodes, the client, or nobody."""

import time
from dataclasses import dataclass

from . import machine
from .results import Figures


@dataclass(frozen=True)
class Reading:
    unix_time: float
    nodes_cpu: float
    client_cpu: float
    ticks: dict[str, int]

    @staticmethod
    def take(nodes: list[int], client: int) -> "Reading":
        return Reading(time.time(), machine.cpu_seconds(nodes), machine.cpu_seconds([client]), machine.cpu_ticks())


def usage(before: Reading, after: Reading, figures: Figures) -> Figures:
    """The figures of a run, with its rate and its costs if they give its bytes and seconds."""
    if "bytes" not in figures:
        return figures
    gigabytes = figures["bytes"] / 1e9
    ticks = {state: after.ticks[state] - count for state, count in before.ticks.items()}
    return figures | {
        "mb_per_s": figures["bytes"] / 1e6 / figures["seconds"],
        "nodes_cpu_s_per_gb": (after.nodes_cpu - before.nodes_cpu) / gigabytes,
        "client_cpu_s_per_gb": (after.client_cpu - before.client_cpu) / gigabytes,
        "nodes_percent": 100 * (after.nodes_cpu - before.nodes_cpu) / figures["seconds"],
        "client_percent": 100 * (after.client_cpu - before.client_cpu) / figures["seconds"],
        **{
            f"{state}_percent": 100 * ticks[state] / max(sum(ticks.values()), 1)
            for state in ("idle", "iowait", "steal")
        },
    }
