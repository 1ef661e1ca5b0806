"""Apache Kafka in KRaft mode, run as its own start script would run it."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .cluster import CONTROLLER, NODES, Cluster
from .driver import QUICK_JVM, QUIET_JVM
from .processes import Command, output

CLUSTER_ID = "c2tpZHdheS1iZW5jaG1hcg"
# Those of kafka-server-start.sh and kafka-run-class.sh.
JVM = [
    *("-Xms1G", "-Xmx1G", "-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"),
    *("-XX:InitiatingHeapOccupancyPercent=35", "-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15"),
    "-Djava.awt.headless=true",
]
DAY_MS = 86_400_000
SETTINGS = {
    "controller.listener.names": "CONTROLLER",
    "auto.create.topics.enable": "false",
    # The kernel sizes the buffers, as it does for Skidway. Kafka's defaults are smaller than one batch.
    "socket.send.buffer.bytes": -1,
    "socket.receive.buffer.bytes": -1,
    "replica.socket.receive.buffer.bytes": -1,
    # The cluster is frozen while Skidway is measured, and must not take that for a failure.
    "broker.session.timeout.ms": DAY_MS,
    "replica.lag.time.max.ms": DAY_MS,
    "replica.socket.timeout.ms": DAY_MS,
    "initial.broker.registration.timeout.ms": DAY_MS,
    # A deleted topic's files go before the next run, and not a minute later in the middle of one.
    "log.segment.delete.delay.ms": 250,
    "log.initial.task.delay.ms": 0,
}


class KafkaCluster(Cluster):
    system = "kafka"
    columns = {"cached": {}, "synced": {"flush.messages": "1"}}

    def __init__(self, scratch: Path, classpath: str, quick: bool) -> None:
        super().__init__(scratch)
        self._classpath = classpath
        self._jvm = QUICK_JVM if quick else JVM
        with ThreadPoolExecutor() as pool:
            list(pool.map(self._format, NODES))

    def command(self, node: int) -> Command:
        return ["java", *self._jvm, QUIET_JVM, "-classpath", self._classpath, "kafka.Kafka", self._properties(node)]

    def logs(self, broker: int) -> Path:
        return self.data(broker)

    def _properties(self, node: int) -> Path:
        return self.directory / f"node-{node}.properties"

    def _format(self, node: int) -> None:
        if node == CONTROLLER:
            role = {"process.roles": "controller", "listeners": f"CONTROLLER://{self.controller_address}"}
        else:
            role = {"process.roles": "broker", "listeners": f"PLAINTEXT://{self.kafka_addresses[node]}"}
        voters = f"{CONTROLLER}@{self.controller_address}"
        settings = {
            **SETTINGS,
            **role,
            "node.id": node,
            "log.dirs": self.data(node),
            "controller.quorum.voters": voters,
        }
        self._properties(node).write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        tool = ["java", *QUICK_JVM, QUIET_JVM, "-classpath", self._classpath, "kafka.tools.StorageTool"]
        output([*tool, "format", "--cluster-id", CLUSTER_ID, "--config", self._properties(node)])
