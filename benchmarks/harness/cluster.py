"""What the two systems' clusters share: a controller and three brokers, each a process with a directory and a log."""

import shutil
import signal
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

from . import machine
from .processes import PATIENCE_SECONDS, Command, Failure, eventually, free_address, is_listening, tail, tied

CONTROLLER = 100
BROKERS = [1, 2, 3]
NODES = [CONTROLLER, *BROKERS]


class Cluster(ABC):
    system: str
    # The topic settings of each column.
    columns: dict[str, dict[str, str]]

    def __init__(self, scratch: Path) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix=f"{self.system}-", dir=scratch))
        self.controller_address = free_address()
        self.kafka_addresses = {broker: free_address() for broker in BROKERS}
        self._running: dict[int, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.stop(list(self._running), signal.SIGKILL)
        if failure not in (None, KeyboardInterrupt):
            print(*(tail(self._log(node)) for node in NODES), sep="\n", file=sys.stderr)
        shutil.rmtree(self.directory)

    @abstractmethod
    def command(self, node: int) -> Command: ...

    @abstractmethod
    def logs(self, broker: int) -> Path:
        """The directory that has one of its own for each of the broker's replicas, named TOPIC-PARTITION and more."""

    def start(self, nodes: list[int]) -> None:
        """Returns once the brokers among the nodes accept connections."""
        for node in nodes:
            with self._log(node).open("ab") as log:
                command = tied(self.command(node))
                self._running[node] = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        for broker in set(nodes) & set(BROKERS):
            self._await_listener(broker)

    def stop(self, nodes: list[int], how: signal.Signals) -> None:
        for node in nodes:
            self._running[node].send_signal(how)
        for node in nodes:
            self._running[node].wait(PATIENCE_SECONDS)
            del self._running[node]

    def signal_all(self, how: signal.Signals) -> None:
        for process in self._running.values():
            process.send_signal(how)

    @property
    def pids(self) -> list[int]:
        return [process.pid for process in self._running.values()]

    @property
    def broker_pids(self) -> list[int]:
        return [process.pid for node, process in self._running.items() if node in BROKERS]

    def reset_peak(self) -> None:
        for pid in self.broker_pids:
            machine.reset_peak(pid)

    def peak_mib(self) -> float:
        """The most resident memory that any broker has had since `reset_peak`."""
        return max(map(machine.peak_mib, self.broker_pids))

    def resident_mib(self) -> float:
        return max(map(machine.resident_mib, self.broker_pids))

    def replicas(self, topic: str) -> list[Path]:
        return [replica for broker in BROKERS for replica in self.logs(broker).glob(f"{topic}-*")]

    def files(self, topic: str) -> list[Path]:
        return [file for replica in self.replicas(topic) for file in replica.iterdir() if file.is_file()]

    def data(self, node: int) -> Path:
        return self.directory / f"node-{node}"

    def _log(self, node: int) -> Path:
        return self.directory / f"{self.system}-{node}.log"

    def _await_listener(self, broker: int) -> None:
        def is_up() -> bool:
            for node, process in self._running.items():
                if process.poll() is not None:
                    raise Failure(f"node {node} of {self.system} has ended with status {process.returncode}")
            return is_listening(self.kafka_addresses[broker])

        eventually(f"broker {broker} of {self.system}", is_up, interval=0.01)
