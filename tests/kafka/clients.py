"""Five Kafka clients behind one interface.

Four are small programs (in java/, go/ and python/) that take the same commands, and kcat has flags for the same:

    produce BROKERS TOPIC CODEC ACKS    Writes its input, idempotently if ACKS is `all`. Fails unless all is delivered.
    read BROKERS TOPIC start|MILLIS     Prints partition 0 from its start, or from a time, to its end.
    member BROKERS TOPIC GROUP eager|cooperative|broker INSTANCE
                                        Prints records and changes of assignment until its input ends, then commits.
                                        `broker` asks for the newer group protocol. An INSTANCE makes it static.
    transact BROKERS TOPIC              Starts a transactional producer.

Records are lines of JSON, with bytes in base64. A change of assignment is `{"assigned": [0]}` or `{"revoked": [0]}`.
"""

import json
import re
import sys
from pathlib import Path
from typing import NamedTuple

from records import Record

NAMES = ["java", "confluent-kafka", "kafka-python", "franz-go", "kcat"]


class Change(NamedTuple):
    kind: str
    partitions: frozenset[int]


def java(built, heap_megabytes=128):
    """The start of a command for a JVM that starts quickly and stays small."""
    options = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", f"-Xmx{heap_megabytes}m"]
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return ["java", *options, quiet, "-Duser.language=en", "-classpath", f"{built}/classes:{built}/jars/*"]


def all_clients(built, brokers, processes):
    python = Path(__file__).parent / "python"
    clients = [
        Program("java", [*java(built), "Client"], brokers, processes),
        Program("confluent-kafka", [sys.executable, python / "with_confluent_kafka.py"], brokers, processes),
        Program("kafka-python", [sys.executable, python / "with_kafka_python.py"], brokers, processes),
        Program("franz-go", [built / "franz-go"], brokers, processes),
        Kcat("kcat", ["kcat"], brokers, processes),
    ]
    return {client.name: client for client in clients}


class Client:
    """Each method starts a process and returns at once, so that clients can run side by side."""

    def __init__(self, name, command, brokers, processes):
        self.name = name
        self._command = command
        self._brokers = brokers
        self._processes = processes

    def produce(self, topic, records, codec="none", acks="all"):
        producer = self.producer(topic, codec, acks)
        for record in records:
            producer.write(self.encode(record))
        producer.close_input()
        return producer

    def records(self, reader):
        return [event for event in map(self.decode, reader.succeed()) if isinstance(event, Record)]


class Program(Client):
    def _start(self, command, *arguments):
        name = " ".join([self.name, command, *map(str, arguments)])
        return self._processes.start(name, [*self._command, command, self._brokers, *arguments])

    def producer(self, topic, codec, acks):
        return self._start("produce", topic, codec, acks)

    def reader(self, topic, since="start"):
        return self._start("read", topic, since)

    def member(self, topic, group, assignor, instance=""):
        process = self._start("member", topic, group, assignor, instance)
        return Member(process, self.decode, process.close_input)

    def transactional_producer(self, topic):
        return self._start("transact", topic)

    def encode(self, record):
        return json.dumps(record.to_json()).encode()

    def decode(self, line):
        fields = json.loads(line)
        for kind in ("assigned", "revoked"):
            if kind in fields:
                return Change(kind, frozenset(fields[kind]))
        return Record.from_json(fields)


class Kcat(Client):
    """kcat writes keys and values only, and its records must hold no line breaks or tabs."""

    FORMAT = r"%p\t%o\t%T\t%K\t%k\t%S\t%s\t%h\n"

    def _start(self, arguments, settings=(), merged=False):
        command = [*self._command, "-b", self._brokers, *(f"-X{setting}" for setting in settings), *arguments]
        return self._processes.start(" ".join([self.name, *arguments]), command, merged)

    def producer(self, topic, codec, acks):
        # Without -E, kcat gives up when a connection breaks.
        settings = [f"acks={acks}", f"enable.idempotence={str(acks == 'all').lower()}"]
        return self._start(["-P", "-E", "-t", topic, "-K", r"\t", "-z", codec], settings)

    def reader(self, topic, since="start"):
        start = "beginning" if since == "start" else f"s@{since}"
        return self._start(["-C", "-t", topic, "-p", "0", "-o", start, "-e", "-f", self.FORMAT], ["check.crcs=true"])

    def member(self, topic, group, assignor, instance=""):
        strategy = {"eager": "range", "cooperative": "cooperative-sticky"}[assignor]
        settings = [f"partition.assignment.strategy={strategy}", "heartbeat.interval.ms=500"]
        settings += [f"group.instance.id={instance}"] if instance else []
        # Changes of assignment go to stderr, which is merged to keep their order. The library's log would cut in.
        settings += ["auto.offset.reset=earliest", "log_level=0"]
        process = self._start(["-G", group, "-E", "-u", "-f", self.FORMAT, topic], settings, merged=True)
        return Member(process, self.decode, process.terminate)

    def transactional_producer(self, topic):
        return self._start(["-P", "-t", topic, "-m", "600"], [f"transactional.id={topic}"])

    def encode(self, record):
        return record.key + b"\t" + record.value

    def decode(self, line):
        if line.startswith(b"%"):
            change = re.search(rb"rebalanced.*?(assign|revoke)", line)
            partitions = frozenset(map(int, re.findall(rb"\[(\d+)\]", line)))
            return change and Change("assigned" if change[1] == b"assign" else "revoked", partitions)
        partition, offset, timestamp, key_size, key, value_size, value, headers = line.split(b"\t")
        pairs = [header.split(b"=") for header in headers.split(b",") if header]
        return Record(
            None if key_size == b"-1" else key,
            None if value_size == b"-1" else value,
            int(timestamp),
            tuple((name.decode(), None if data == b"NULL" else data) for name, data in pairs),
            int(partition),
            int(offset),
        )


class Member:
    """A running member of a group, and what it has seen so far."""

    def __init__(self, process, decode, ask_to_stop):
        self.process = process
        self._decode = decode
        self._ask_to_stop = ask_to_stop
        self._stopped = False
        self._events = []

    def stop(self):
        self._stopped = True
        self._ask_to_stop()
        return self.process

    def events(self, kind=(Record, Change)):
        if not self._stopped:
            self.process.assert_running()
        self._events += map(self._decode, self.process.lines[len(self._events) :])
        return [event for event in self._events if isinstance(event, kind)]

    def assignment(self):
        held = frozenset()
        for change in self.events(Change):
            held = held | change.partitions if change.kind == "assigned" else held - change.partitions
        return held

    def revoked(self):
        """Every partition that was taken away at some time."""
        return {each for change in self.events(Change) if change.kind == "revoked" for each in change.partitions}


def share(members, partitions):
    """Whether every member has some of a topic's partitions, and every partition has one member."""
    held = [member.assignment() for member in members]
    return all(held) and sorted(partition for each in held for partition in each) == list(range(partitions))
