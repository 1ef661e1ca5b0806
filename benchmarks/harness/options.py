"""The command line. Run as a program, it checks the options and prints what `benchmarks/run` must prepare for them."""

import argparse
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

WORKLOADS = {
    "compare": ["startup", "large", "read", "small", "one-by-one", "paced", "produce", "disk"],
    "costs": ["log", "partitions", "connections"],
    "interference": ["catch-up", "cold", "compaction"],
}
SYSTEMS = ["kafka", "skidway", "grpc"]
COLUMNS = ["cached", "synced"]
SMOKE_SCALE = 0.004
OUTPUT = Path(__file__).parents[2] / "target" / "benchmarks"


@dataclass(frozen=True)
class Options:
    parts: list[str]
    systems: list[str]
    columns: list[str]
    workloads: list[str]
    rounds: int
    scale: float
    warm_up: float
    output: Path
    beside: str | None
    interactive: bool
    smoke: bool

    @property
    def measures(self) -> list[str]:
        """The chosen parts that have a chosen workload."""
        return [part for part, own in WORKLOADS.items() if part in self.parts and set(own) & set(self.workloads)]


def parse(arguments: Sequence[str]) -> Options:
    parser = argparse.ArgumentParser(prog="benchmarks/run", allow_abbrev=False)
    add = parser.add_argument
    parts = "compare, costs, interference (the default is these three); report, from earlier results; lint"
    add("parts", nargs="*", metavar="PART", help=parts)
    workloads = [workload for own in WORKLOADS.values() for workload in own]
    for name, known in {"systems": SYSTEMS, "columns": COLUMNS, "workloads": workloads}.items():
        add(f"--{name}", type=some_of(known), default=known, metavar="NAME,...", help=f"some of {', '.join(known)}")
    add("--rounds", type=int, default=3, metavar="N", help="of the comparison (3)")
    add("--scale", type=float, default=1, metavar="FACTOR", help="multiplies sizes, counts and durations (1)")
    add(
        "--warm-up", type=float, default=30, metavar="GB", help="Kafka's traffic before it is measured (30); 0 for none"
    )
    add("--output", type=Path, metavar="DIR", help="for the results and the report (target/benchmarks)")
    beside = "a shell command that runs beside each timed run until it gets SIGINT; $NODES has the nodes' process ids"
    add("--beside", metavar="COMMAND", help=beside)
    interactive = "keep Kafka and the driver warm, and run each line of stdin as parts and options"
    add("--interactive", action="store_true", help=interactive)
    add("--smoke", action="store_true", help="lint, and run everything once at a tiny size; the figures mean nothing")
    given = parser.parse_intermixed_args(arguments)

    given.parts = given.parts or [*WORKLOADS, *(["lint"] if given.smoke else [])]
    for part in set(given.parts) - {*WORKLOADS, "report", "lint"}:
        parser.error(f"there is no part '{part}'")
    if not (given.rounds >= 1 and 0 < given.scale <= 100 and 0 <= given.warm_up <= 1000):
        parser.error("--rounds must be at least 1, --scale above 0 and at most 100, and --warm-up 0 to 1000")
    given.output = given.output or (OUTPUT / "smoke" if given.smoke else OUTPUT)
    if given.smoke:
        given.rounds, given.scale, given.warm_up = 1, SMOKE_SCALE, 0
    options = Options(**vars(given))
    if set(options.parts) & set(WORKLOADS) and not options.measures:
        parser.error("none of those workloads is in those parts")
    return options


def some_of(known: list[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        chosen = [name.strip() for name in text.split(",")]
        for name in set(chosen) - set(known):
            raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(known)}")
        return [name for name in known if name in chosen]

    return names


def needs(arguments: Sequence[str]) -> list[str]:
    with redirect_stdout(sys.stderr):
        options = parse(arguments)
    wanted = {"lint": "lint" in options.parts, "clusters": options.measures, "report": options.parts != ["lint"]}
    return [name for name, is_wanted in wanted.items() if is_wanted]


if __name__ == "__main__":
    print(*needs(sys.argv[1:]))
