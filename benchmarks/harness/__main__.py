"""Runs the chosen parts and reports on them. `benchmarks/run` starts this, with the paths of what it has installed."""

import shlex
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from subprocess import TimeoutExpired

from . import costs, interference, machine, report
from .compare import Comparison
from .driver import Driver
from .options import Options, parse
from .processes import Failure, progress
from .results import Results
from .rig import Installation, Rig


def main(arguments: list[str]) -> None:
    installation = Installation(*map(Path, arguments[:4]))
    options = parse(arguments[4:])
    if not options.measures:
        report.write(options.output)
        return
    with ExitStack() as lasting:
        driver = lasting.enter_context(Driver(installation.classpath, installation.scratch, quick=options.smoke))
        comparison = Comparison(lasting)
        if not options.interactive:
            measure(installation, options, driver, comparison)
            return
        while further := next_options(options.output):
            try:
                measure(installation, further, driver, comparison)
            except (Failure, OSError, TimeoutExpired) as failure:
                # Kafka's warm-up is worth keeping when a trial build of Skidway fails.
                progress(f"FAILED: {failure}")
                driver.restart()
                comparison.forget_warm_up()


def next_options(output: Path) -> Options | None:
    progress("waiting for a line of parts and options")
    for line in filter(str.strip, sys.stdin):
        try:
            return parse(["--output", str(output), *shlex.split(line)])
        except (SystemExit, ValueError):
            progress(f"cannot run `{line.strip()}`; waiting for a line of parts and options")
    return None


def measure(installation: Installation, options: Options, driver: Driver, comparison: Comparison) -> None:
    parts = {"compare": comparison.run, "costs": costs.run, "interference": interference.run}
    for part in options.measures:
        environment = machine.describe(installation.scratch) | installation.versions() | {"scale": f"{options.scale:g}"}
        results = Results(options.output / f"{part}.json", environment)
        parts[part](Rig(installation, options, driver, results))
    report.write(options.output)


def interrupt(*_: object) -> None:
    # A second signal must not cut the clean-up short.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


signal.signal(signal.SIGINT, interrupt)
signal.signal(signal.SIGTERM, interrupt)
try:
    main(sys.argv[1:])
except Failure as failure:
    sys.exit(f"FAILED: {failure}")
except KeyboardInterrupt:
    sys.exit(130)
