"""Each client produces, and consumes in a group of two, while every broker is killed in turn.

So each partition loses its leader and each group its coordinator. Before a kill another broker is frozen for a moment.
The victim then dies with batches that the third broker has copied and no producer has had acknowledged, which are the
ones that a retry would store twice.
"""

import threading

import pytest

from clients import Change, share
from cluster import Cluster
from processes import eventually
from records import Record

PARTITIONS = 3
BROKERS = [1, 2, 3]
LOADS = {
    "java": ("zstd", "cooperative"),
    "confluent-kafka": ("lz4", "eager"),
    "kafka-python": ("gzip", "eager"),
    "franz-go": ("snappy", "cooperative"),
    "kcat": ("none", "cooperative"),
}


class Load:
    """One client's topic, with a producer of numbered records and a group that reads them."""

    def __init__(self, client, cluster):
        self.topic = client.name
        self.sent = 0
        self._client = client
        self._cluster = cluster
        codec, self._assignor = LOADS[client.name]
        cluster.create_topic(self.topic, PARTITIONS)
        self._producer = client.producer(self.topic, codec, "all")
        self._done = threading.Event()
        self._feeder = threading.Thread(target=self._feed, daemon=True)
        self._feeder.start()
        self.members = []

    def _feed(self):
        while not self._done.wait(0.03):
            # The padding fills the blocks in which kcat reads its input.
            self._producer.write(self._client.encode(Record(b"%d" % self.sent, b"%0200d" % self.sent)))
            self.sent += 1

    def add_member(self):
        self.members.append(self._client.member(self.topic, self.topic, self._assignor))

    def await_assignments(self):
        eventually(f"the assignments of {self.topic}", lambda: share(self.members, PARTITIONS))

    def await_sending(self, count):
        def sent():
            self._producer.assert_running()
            return self.sent >= count

        eventually(f"the input of {self.topic}", sent)

    def consumed(self):
        return [record for member in self.members for record in member.events(Record)]

    def await_progress(self):
        """Waits until a record that is not yet sent has come out of every partition."""
        first = self.sent

        def partitions():
            self._producer.assert_running()
            return {record.partition for record in self.consumed() if int(record.key) >= first}

        eventually(f"new records from {self.topic}", lambda: len(partitions()) == PARTITIONS)

    def check_rebalance(self):
        first, second = self.members
        moved = second.assignment() if self._assignor == "cooperative" else set(range(PARTITIONS))
        assert first.revoked() == moved, self.topic

    def stop_producing(self):
        self._done.set()
        self._feeder.join()
        self._producer.close_input()

    def stop_consuming(self):
        self._producer.succeed()
        eventually(f"all of {self.topic}", lambda: len({record.key for record in self.consumed()}) >= self.sent)
        for process in [member.stop() for member in self.members]:
            process.succeed()

    def check(self):
        stored = self._cluster.consume(self.topic)
        assert sorted(int(record.value) for record in stored) == list(range(self.sent)), "lost or repeated"
        for partition in range(PARTITIONS):
            numbers = [int(record.value) for record in stored if record.partition == partition]
            assert numbers == sorted(numbers), f"{self.topic} is out of order"

        log = {(record.partition, record.offset): record for record in stored}
        assert all(record == log[record.partition, record.offset] for record in self.consumed()), self.topic
        for member in self.members:
            assert_consecutive(member)
        partitions = self._cluster.describe(self.topic)["partitions"]
        assert all(each["leader_epoch"] > 0 for each in partitions), f"a leader of {self.topic} was never replaced"
        assert self._cluster.committed(self.topic) == {each["partition"]: each["high_watermark"] for each in partitions}


def assert_consecutive(member):
    """A member goes back to a committed offset only when it is given a partition."""
    positions = {}
    for event in member.events():
        if isinstance(event, Change):
            positions = {partition: at for partition, at in positions.items() if partition not in event.partitions}
        else:
            assert event.offset == positions.get(event.partition, event.offset), member.process.name
            positions[event.partition] = event.offset + 1


@pytest.fixture
def cluster(skidway, tmp_path):
    """A cluster of its own, so that a failure here leaves no dead broker to other tests."""
    with Cluster(skidway, tmp_path, len(BROKERS)) as cluster:
        yield cluster
        cluster.report()


def test_nothing_is_lost_repeated_or_reordered_when_leaders_are_killed(clients, cluster):
    loads = [Load(client, cluster) for client in clients.values()]

    def each(*steps):
        for step in steps:
            for load in loads:
                step(load)

    each(Load.add_member, Load.await_assignments, Load.await_progress)
    each(Load.add_member, Load.await_assignments, Load.check_rebalance, Load.await_progress)
    for victim in BROKERS:
        frozen = victim % len(BROKERS) + 1
        cluster.order("freeze", frozen)
        for load, count in [(load, load.sent + 20) for load in loads]:
            load.await_sending(count)
        cluster.order("kill", victim)
        cluster.order("resume", frozen)
        cluster.await_down(victim)
        each(Load.await_progress)
        cluster.order("start", victim)
        cluster.run("cluster", "health", "--wait")
    each(Load.stop_producing, Load.stop_consuming, Load.check)
