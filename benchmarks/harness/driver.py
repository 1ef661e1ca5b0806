"""The Java driver, as seen from here. benchmarks/driver/Driver.java describes the dialogue."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from .processes import Failure, tail, tied
from .results import Figures

# The young generation is large enough for a latency run to end without a collection.
JVM = ["-Xms1536m", "-Xmx1536m", "-Xmn768m", "-XX:+UseParallelGC", "-XX:+AlwaysPreTouch", "-XX:-UsePerfData"]
QUICK_JVM = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
QUIET_JVM = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"


class Driver:
    def __init__(self, classpath: str, scratch: Path, quick: bool) -> None:
        self._log = scratch / "driver.log"
        self._command = tied(["java", *(QUICK_JVM if quick else JVM), QUIET_JVM, "-classpath", classpath, "Driver"])
        self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()

    def restart(self) -> None:
        self.__exit__()
        self._start()

    def run(self, job: str, topic: str, **arguments: object) -> Figures:
        self.prepare(job, topic, **arguments)
        self.go()
        figures = self.result()
        self.end()
        return figures

    @contextmanager
    def meanwhile(self, job: str, topic: str, **arguments: object) -> Iterator[Figures]:
        """Runs a job for as long as the block. The figures are filled in afterwards."""
        figures: Figures = {}
        self.prepare(job, topic, **arguments)
        self.go()
        yield figures
        self._say("end")
        figures.update(self.result())
        self._expect("done")

    def prepare(self, job: str, topic: str, **arguments: object) -> None:
        self._say(" ".join([job, f"topic={topic}", *(f"{name}={value}" for name, value in arguments.items())]))
        self._expect("ready")

    def go(self) -> None:
        self._say("go")

    def result(self) -> Figures:
        figures: Figures = json.loads(self._hear())
        return figures

    def end(self) -> None:
        self._say("end")
        self._expect("done")

    def _start(self) -> None:
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
        self.pid = self._process.pid
        self._expect("started")

    def _say(self, line: str) -> None:
        assert self._process.stdin
        try:
            self._process.stdin.write(f"{line}\n".encode())
            self._process.stdin.flush()
        except BrokenPipeError:
            raise self._failure() from None

    def _hear(self) -> str:
        assert self._process.stdout
        if line := self._process.stdout.readline():
            return line.decode().strip()
        raise self._failure()

    def _expect(self, word: str) -> None:
        if (heard := self._hear()) != word:
            raise Failure(f"the driver said '{heard}' instead of '{word}'")

    def _failure(self) -> Failure:
        return Failure(f"the driver has ended\n{tail(self._log, 30)}")
