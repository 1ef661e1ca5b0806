"""What both programs share: a channel to one broker, which moves to the next after a failure that can pass."""

import itertools
import random
import sys
import time
from collections.abc import Callable
from typing import TypeVar

import grpc

from skidway.v1.error_pb2 import Error

T = TypeVar("T")

CHANNEL_OPTIONS = [
    # A frozen broker keeps its connections open, so only an unanswered ping shows that it is gone.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 5_000),
    ("grpc.http2.ping_timeout_ms", 5_000),
    ("grpc.http2.max_pings_without_data", 0),
    # One record can be larger than gRPC's default of 4 MiB.
    ("grpc.max_receive_message_length", 80 << 20),
]
FIRST_PAUSE_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 2.0


class RefusedError(Exception):
    """A failure that trying again will not mend."""


def error_of(failure: grpc.RpcError) -> Error:
    for trailer in failure.trailing_metadata() or ():
        if trailer.key == "skidway-error-bin":
            return Error.FromString(trailer.value)
    # No broker wrote this status, so it comes from the connection.
    return Error(message=failure.details() or str(failure.code()), retriable=True, outcome_unknown=True)


class Cluster:
    def __init__(self, addresses: str) -> None:
        self._addresses = itertools.cycle(address.strip() for address in addresses.split(","))
        self._connect()

    def retry(self, attempt: Callable[[grpc.Channel], T]) -> T:
        """Calls `attempt` on one broker after another, until it succeeds or is refused for good."""
        pause = FIRST_PAUSE_SECONDS
        while True:
            started = time.monotonic()
            try:
                return attempt(self._channel)
            except grpc.RpcError as failure:
                error = error_of(failure)
            if not error.retriable:
                raise RefusedError(error.message)
            print(f"{self._address}: {error.message}; trying again", file=sys.stderr)
            # A stream that has lasted ends in a new outage, which begins with short pauses.
            if time.monotonic() - started > LONGEST_PAUSE_SECONDS:
                pause = FIRST_PAUSE_SECONDS
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
            self._channel.close()
            self._connect()

    def _connect(self) -> None:
        self._address = next(self._addresses)
        self._channel = grpc.insecure_channel(self._address, CHANNEL_OPTIONS)
