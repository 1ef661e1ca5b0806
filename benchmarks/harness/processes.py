"""Child processes that cannot outlive the benchmark, free ports for them, and waiting for conditions."""

import random
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

PATIENCE_SECONDS = 180
# Below the ports that the kernel gives to outgoing connections, which could take one while its node is down.
PORTS = range(20_000, 32_000)

Command = Sequence[object]

_began = time.monotonic()
_ports = iter(random.sample(PORTS, len(PORTS)))


class Failure(Exception):
    """Ends the benchmark with a message."""


def progress(message: str) -> None:
    print(f"[{time.monotonic() - _began:5.0f} s] {message}", file=sys.stderr, flush=True)


def tied(command: Command) -> list[str]:
    """The command, such that the kernel kills it if this process dies without cleaning up."""
    return ["setpriv", "--pdeathsig", "KILL", *map(str, command)]


def output(command: Command) -> str:
    done = subprocess.run(tied(command), stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != 0:
        raise Failure(f"{' '.join(map(str, command))} has ended with status {done.returncode}:\n{done.stderr}")
    return done.stdout


def eventually(what: str, condition: Callable[[], object], interval: float = 0.05) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise Failure(f"timed out waiting for {what}")
        time.sleep(interval)


def free_address() -> str:
    for port in _ports:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return f"127.0.0.1:{port}"
    raise Failure("there is no free port left")


def is_listening(address: str) -> bool:
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def tail(log: Path, lines: int = 12) -> str:
    last = log.read_text(errors="replace").splitlines()[-lines:] if log.exists() else []
    return "\n".join([f"--- {log.name}", *(line[:300] for line in last)])
