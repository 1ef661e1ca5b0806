"""Single calls of Kafka's protocol, with no client logic in between, and their answers in a comparable form.

An answer is flattened to paths such as `topics[orders].partitions[0].error_code`. A list of named things is keyed by
name, so its order does not count. What no two clusters share (ids, ports, paths and sizes) is reduced to whether it is
there, and the wording of error messages is left out. Null and an empty list both count as absent.
"""

import re
import socket
import struct

from kafka import errors
from kafka.protocol import admin, consumer, metadata, producer, sasl
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.util import calc_crc32c

from processes import PATIENCE_SECONDS, eventually

MESSAGES = {
    name: getattr(module, name) for module in (admin, consumer, metadata, producer, sasl) for name in module.__all__
}
NAMING_FIELDS = "api_key name topic resource_name group_id key partition_index partition index".split()
UNIQUE_FIELDS = {"cluster_id", "topic_id", "port", "member_id", "leader", "producer_id", "log_append_time_ms"}
UNIQUE_FIELDS |= {"log_dir", "total_bytes", "usable_bytes", "partition_size"}
WORDING_FIELDS = {"error_message", "batch_index_error_message", "documentation"}
# Apache Kafka answers thus for a moment after a topic is created or its coordinator is first asked for.
NOT_YET = re.compile("NotLeader|LeaderNotAvailable|CoordinatorNotAvailable|CoordinatorLoadInProgress|NotCoordinator")


class Connection:
    def __init__(self, address):
        host, port = address.split(":")
        self._socket = socket.create_connection((host, int(port)), PATIENCE_SECONDS)
        self._input = self._socket.makefile("rb")

    def close(self):
        self._input.close()
        self._socket.close()

    def send(self, api, version, claimed_version=None, **fields):
        request = build(MESSAGES[f"{api}Request"], fields, version=version)
        request.with_header(client_id="script")
        request.header.request_api_version = claimed_version or version
        self._socket.sendall(request.encode(header=True, framed=True))

    def receive(self, api, version):
        """Returns None if the broker closes the connection instead."""
        try:
            size = self._input.read(4)
        except ConnectionResetError:
            return None
        if not size:
            return None
        frame = self._input.read(struct.unpack(">i", size)[0])
        return MESSAGES[f"{api}Response"].decode(frame, version=version, header=True)


class Transcript:
    """Makes each call on a new connection, and keeps its answer under the call's name."""

    def __init__(self, address):
        self._address = address
        self.answers = {}
        self.api_keys = set()

    def begin(self, name, api, version, **fields):
        """Sends a call that the broker may hold back, and returns a function that waits for its answer."""
        connection = Connection(self._address)
        connection.send(api, version, **fields)
        self.api_keys.add(MESSAGES[f"{api}Request"].API_KEY)

        def finish():
            response = connection.receive(api, version)
            connection.close()
            answer = {"connection": "closed"} if response is None else dict(flatten(response.to_dict(json=False)))
            self.answers[f"{api} {name}"] = answer
            return response

        return finish

    def ask(self, name, api, version, until=lambda _: True, **fields):
        """Repeats the call while the broker is not ready for it, or `until` is false of the response."""
        assert f"{api} {name}" not in self.answers

        def settled():
            response = self.begin(name, api, version, **fields)()
            ready = not NOT_YET.search(str(self.answers[f"{api} {name}"]))
            return [response] if ready and until(response) else None

        return eventually(f"{api} {name}", settled)[0]


def build(kind, fields, **options):
    def convert(name, value):
        field = kind.fields[name]
        nested = field.is_struct_array() and value is not None
        return [build(field.data_class, item) for item in value] if nested else value

    return kind(**{name: convert(name, value) for name, value in fields.items()}, **options)


def flatten(fields, prefix=""):
    for name, value in fields.items():
        path = prefix + name
        if name in WORDING_FIELDS:
            continue
        if name == "records":
            yield path, describe_batches(value)
        elif name.endswith("error_code"):
            yield path, errors.for_code(value).__name__
        elif name == "session_id":
            yield path, "some" if value else "none"
        elif name in UNIQUE_FIELDS:
            yield path, "none" if value in (None, "", -1) else "some"
        elif isinstance(value, dict):
            yield from flatten(value, f"{path}.")
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            for label, item in labelled(value):
                yield from flatten(item, f"{path}[{label}].")
        elif value not in (None, []):
            yield path, str(bytes(value) if isinstance(value, memoryview) else value)


def labelled(items):
    naming = next((field for field in NAMING_FIELDS if field in items[0]), None)
    if naming and len({item[naming] for item in items}) == len(items):
        return [(item[naming], item) for item in items]
    return enumerate(sorted(items, key=lambda item: list(flatten(item))))


def describe_batches(data):
    batches = MemoryRecords(bytes(data or b""))
    described = []
    while batch := batches.next_batch():
        intact = "intact" if batch.validate_crc() else "damaged"
        records = " ".join(f"{record.offset}={record.value.decode()[:8]}" for record in batch)
        described.append(f"epoch {batch.leader_epoch}, attributes {batch.attributes}, {records}, {intact}")
    return "; ".join(described)


def with_greatest_timestamp(data, timestamp):
    """Changes that field of a batch's header, and the checksum with it."""
    checked = data[21:35] + struct.pack(">q", timestamp) + data[43:]
    return data[:17] + struct.pack(">I", calc_crc32c(checked)) + checked


def batch(*values, timestamp, key=b"key", codec=0, producer_id=-1, epoch=-1, sequence=-1):
    """A record batch whose records are 10 ms apart."""
    builder = DefaultRecordBatchBuilder(2, codec, False, producer_id, epoch, sequence, batch_size=1 << 24)
    for offset, value in enumerate(values):
        builder.append(offset, timestamp + 10 * offset, key, value, [])
    return bytes(builder.build())
