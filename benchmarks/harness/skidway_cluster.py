"""Skidway with its default settings, and its command line and metrics."""

import http.client
import re
from contextlib import closing
from pathlib import Path

from .cluster import BROKERS, CONTROLLER, NODES, Cluster
from .processes import PATIENCE_SECONDS, Command, Failure, free_address


class SkidwayCluster(Cluster):
    system = "skidway"
    columns = {"cached": {"write.caching": "true"}, "synced": {}}

    def __init__(self, scratch: Path, binary: Path) -> None:
        super().__init__(scratch)
        self._binary = binary
        self._grpc = {broker: free_address() for broker in BROKERS}
        self._peers = {broker: free_address() for broker in BROKERS} | {CONTROLLER: self.controller_address}
        self._http = {node: free_address() for node in NODES}

    def command(self, node: int) -> Command:
        role = ["--roles", "controller"]
        if node != CONTROLLER:
            role = ["--roles", "broker", "--listen", self._grpc[node], "--kafka-listen", self.kafka_addresses[node]]
        return [
            *(self._binary, "serve", "--node-id", node, "--data-dir", self.data(node), *role),
            *("--controllers", f"{CONTROLLER}@{self.controller_address}"),
            *("--cluster-listen", self._peers[node], "--http-listen", self._http[node]),
        ]

    def logs(self, broker: int) -> Path:
        return self.data(broker) / "logs"

    def cli(self, *arguments: object) -> Command:
        brokers = ",".join(self._grpc.values())
        return [self._binary, *arguments, "--brokers", brokers, "--timeout", f"{PATIENCE_SECONDS}s"]

    def metric(self, broker: int, name: str, label: str = "", required: bool = False) -> float:
        """The sum over the metric's series, or over those that have a label such as `topic="orders"`."""
        with closing(http.client.HTTPConnection(self._http[broker], timeout=PATIENCE_SECONDS)) as connection:
            connection.request("GET", "/metrics")
            page = connection.getresponse().read().decode()
        if required and f"\n{name}" not in page:
            raise Failure(f"broker {broker} has no metric {name}")
        series = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", page, re.MULTILINE)
        return sum(float(value) for labels, value in series if label in labels)
