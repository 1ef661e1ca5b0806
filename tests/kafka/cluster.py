"""A cluster of `skidway dev` on free ports, and its native side: the command line and plain gRPC calls."""

import json
import re
import subprocess

from processes import PATIENCE_SECONDS, Process, eventually
from records import Record


class Cluster:
    def __init__(self, skidway, directory, brokers):
        self._skidway = skidway
        self._directory = directory
        # A killed broker is noticed at once, so long timeouts only keep a busy machine from looking like a failure.
        settings = ["--set", "broker.session.timeout.ms=30s", "--set", "replica.lag.time.max.ms=30s"]
        options = ["--base-port", 0, "--brokers", brokers, "--data-dir", directory]
        self._dev = Process("skidway dev", [skidway, "dev", *options, *settings], merged=True)

    def __enter__(self):
        self.grpc_brokers = eventually("the cluster", lambda: self._announced("SKIDWAY_BROKERS"))
        self.kafka_brokers = eventually("the Kafka listeners", lambda: self._announced("bootstrap.servers"))
        return self

    def __exit__(self, *_):
        self._dev.terminate()
        self._dev.wait()

    def _announced(self, name):
        self._dev.assert_running()
        found = re.search(rf"{name}=([\d.:,]+)", b"\n".join(self._dev.lines).decode())
        return found and found[1]

    def report(self):
        self._dev.report()
        for log in sorted(self._directory.glob("*.log")):
            print(f"--- {log.name}", *log.read_text().splitlines()[-15:], sep="\n")

    def order(self, action, broker):
        """Tells `skidway dev` to kill, start, freeze or resume a broker."""
        self._dev.write(f"{action} {broker}".encode())

    def await_down(self, broker):
        def is_down():
            (listing,) = self.run("broker", "list")
            return any(each["id"] == broker and each["state"] == "down" for each in listing)

        eventually(f"broker {broker} to be taken for dead", is_down)

    def run(self, *arguments, input=""):
        options = ["--brokers", self.grpc_brokers, "--timeout", f"{PATIENCE_SECONDS}s", "--format", "json"]
        return json_lines(run([self._skidway, *options, *arguments], input))

    def create_topic(self, topic, partitions=1, settings=()):
        self.run("topic", "create", topic, "-p", partitions, *(f"--config={setting}" for setting in settings))

    def describe(self, topic):
        return self.run("topic", "describe", topic)[0]

    def produce(self, topic, records, *options):
        lines = "".join(json.dumps(record.to_skidway()) + "\n" for record in records)
        self.run("produce", topic, "--input", "jsonl", *options, input=lines)

    def consume(self, topic, *options):
        return [Record.from_skidway(line) for line in self.run("consume", topic, "-e", *options)]

    def produce_plain(self, topic, records):
        self._call("Produce", {"topic": topic, "records": [record.to_json() for record in records]})

    def consume_plain(self, topic):
        responses = self._call("Consume", {"topic": topic, "stop_at_end": True})
        return [Record.from_json(line) for each in responses for line in each.get("recordSet", {}).get("records", [])]

    def _call(self, method, request):
        broker = self.grpc_brokers.split(",")[0]
        command = ["grpcurl", "-plaintext", "-d", "@", broker, f"skidway.v1.RecordService/{method}"]
        return json_lines(run(command, json.dumps(request)))

    def committed(self, group):
        """The group's committed offsets, by partition."""
        offsets = self.run("group", "describe", group)[0]["partitions"]
        return {each["partition"]: each["committed_offset"] for each in offsets}

    def stored_batches(self, topic):
        """The batches of the topic's first partition, as they are on its leader's disk."""
        leader = self.describe(topic)["partitions"][0]["leader"]
        (log,) = self._directory.glob(f"*{leader}/logs/{topic}-0.*")
        return [line for line in self.run("log", "dump", log) if line["type"] == "batch"]


def run(command, input):
    arguments = [str(argument) for argument in command]
    done = subprocess.run(arguments, input=input, capture_output=True, text=True, timeout=2 * PATIENCE_SECONDS)
    assert done.returncode == 0, f"{' '.join(arguments)} failed: {done.stderr}"
    return done.stdout


def json_lines(text):
    """Reads JSON values that follow each other, on one line each or on several."""
    values, decoder, position = [], json.JSONDecoder(), 0
    while start := re.compile(r"\S").search(text, position):
        value, position = decoder.raw_decode(text, start.start())
        values.append(value)
    return values
