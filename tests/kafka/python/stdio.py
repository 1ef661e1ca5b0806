"""The input and output of the two Python clients."""

import base64
import json
import sys
import threading


def records():
    """Yields the timestamp, key, value and headers of each line of the input."""
    for text in sys.stdin:
        line = json.loads(text)
        headers = [(header["key"], decode(header.get("value"))) for header in line["headers"]]
        yield line.get("timestamp"), decode(line.get("key")), decode(line.get("value")), headers


def print_record(partition, offset, timestamp, key, value, headers):
    line = {"partition": partition, "offset": offset, "timestamp": timestamp}
    line |= {"key": encode(key), "value": encode(value)}
    line["headers"] = [{"key": name, "value": encode(data)} for name, data in headers or []]
    print(json.dumps(line), flush=True)


def announce(event, partitions):
    print(json.dumps({event: [each.partition for each in partitions]}), flush=True)


def watch_input():
    """Returns a function that tells whether the input is still open."""
    reader = threading.Thread(target=sys.stdin.read, daemon=True)
    reader.start()
    return reader.is_alive


def run(*commands):
    {command.__name__: command for command in commands}[sys.argv[1]](*sys.argv[2:])


def encode(data):
    return None if data is None else base64.b64encode(data).decode()


def decode(text):
    return None if text is None else base64.b64decode(text)
