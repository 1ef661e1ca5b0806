"""Records, and their forms in JSON."""

from base64 import b64decode, b64encode
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Record:
    """Two records are equal if their contents are, wherever they are stored."""

    key: bytes | None
    value: bytes | None
    timestamp: int | None = None
    headers: tuple[tuple[str, bytes | None], ...] = ()
    partition: int | None = field(default=None, compare=False)
    offset: int | None = field(default=None, compare=False)

    def to_json(self):
        """The form of the clients here, and of Protocol Buffers."""
        headers = [present(key=key, value=encode(value)) for key, value in self.headers]
        return present(key=encode(self.key), value=encode(self.value), timestamp=self.timestamp, headers=headers)

    @staticmethod
    def from_json(line):
        return read(line, lambda fields, name: decode(fields.get(name)))

    def to_skidway(self):
        """The form of `skidway produce --input jsonl`."""
        line = skidway_field("key", self.key) | skidway_field("value", self.value)
        line["headers"] = [{"key": key} | skidway_field("value", value) for key, value in self.headers]
        return line | present(timestamp=self.timestamp)

    @staticmethod
    def from_skidway(line):
        return read(line, skidway_bytes)


def present(**fields):
    return {name: value for name, value in fields.items() if value is not None}


def read(line, bytes_of):
    headers = tuple((header["key"], bytes_of(header, "value")) for header in line.get("headers", []))
    place = line.get("partition"), int(line["offset"])
    return Record(bytes_of(line, "key"), bytes_of(line, "value"), int(line["timestamp"]), headers, *place)


def skidway_field(name, data):
    return {name: None} if data is None else {f"{name}_base64": encode(data)}


def skidway_bytes(fields, name):
    text = fields.get(name)
    return decode(fields.get(f"{name}_base64")) if text is None else text.encode()


def encode(data):
    return None if data is None else b64encode(data).decode()


def decode(text):
    return None if text is None else b64decode(text)
