"""Child processes whose output is read as it comes, and waiting for conditions."""

import subprocess
import threading
import time

# Only a failing test waits this long. The clients' own timeouts are longer where a test is about promptness.
PATIENCE_SECONDS = 120


def eventually(what, condition):
    """Returns the first true result of `condition`."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.1)
    return result


class Process:
    """A program that runs beside the test. `lines` grows with its output, and `errors` with its diagnostics."""

    def __init__(self, name, command, merged=False):
        self.name = name
        self.lines = []
        self.errors = []
        stderr = subprocess.STDOUT if merged else subprocess.PIPE
        arguments = [str(argument) for argument in command]
        self._child = subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr)
        streams = [(self._child.stdout, self.lines), (self._child.stderr, self.errors)]
        self._readers = [threading.Thread(target=collect, args=pair, daemon=True) for pair in streams if pair[0]]
        for reader in self._readers:
            reader.start()

    def write(self, line):
        self._child.stdin.write(line + b"\n")
        self._child.stdin.flush()

    def close_input(self):
        self._child.stdin.close()

    def terminate(self):
        self._child.terminate()

    def assert_running(self):
        assert self._child.poll() is None, f"{self.name} has ended with status {self._child.returncode}"

    def wait(self):
        status = self._child.wait(PATIENCE_SECONDS)
        for reader in self._readers:
            reader.join()
        return status

    def succeed(self):
        status = self.wait()
        assert status == 0, f"{self.name} has ended with status {status}"
        return self.lines

    def kill(self):
        self._child.kill()
        self._child.wait()

    def report(self):
        """Prints the end of the output, which pytest shows if a test fails."""
        print(f"--- {self.name}")
        for line in self.lines[-5:] + self.errors[-25:]:
            print(line[:300].decode(errors="replace"))


class Processes:
    """Starts processes, and at the end of its block kills those that still run."""

    def __init__(self):
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
            process.report()

    def start(self, name, command, merged=False):
        self._started.append(Process(name, command, merged))
        return self._started[-1]


def collect(stream, lines):
    with stream:
        for line in stream:
            lines.append(line.removesuffix(b"\n"))
