"""One node of Apache Kafka, broker and controller at once, on free ports."""

import socket

from clients import java
from processes import eventually

CLUSTER_ID = "c2tpZHdheS1yZWZlcmVuYw"


class ApacheKafka:
    def __init__(self, built, directory, processes):
        self.address, controller = free_addresses(2)
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "log.dirs": directory / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 2 << 20,
            # The node must not fence itself on a busy machine.
            "broker.session.timeout.ms": 120_000,
            "initial.broker.registration.timeout.ms": 300_000,
        }
        config = directory / "server.properties"
        config.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        formatting = ["kafka.tools.StorageTool", "format", "--cluster-id", CLUSTER_ID, "--config", config]
        processes.start("Kafka's StorageTool", [*java(built), *formatting]).succeed()
        announce = "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info"
        self._process = processes.start("Apache Kafka", [*java(built, 512), announce, "kafka.Kafka", config])

    def await_ready(self):
        def started():
            self._process.assert_running()
            return any(b"Kafka Server started" in line for line in self._process.errors)

        eventually("Apache Kafka", started)


def free_addresses(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    addresses = [f"127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]
    for listener in listeners:
        listener.close()
    return addresses
