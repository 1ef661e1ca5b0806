"""The raw results: a JSON file for each part, which is rewritten after every sample so that a failure loses none."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .processes import Failure, progress

VERSION = 1

Figures = dict[str, float]


@dataclass(frozen=True)
class Sample:
    workload: str
    system: str
    # The column of a comparison, or the size at which a cost was measured.
    variant: str
    figures: Figures


@dataclass
class Results:
    path: Path
    environment: dict[str, str]
    samples: list[Sample] = field(default_factory=list)

    def add(self, workload: str, system: str, variant: str, figures: Figures) -> None:
        self.samples.append(Sample(workload, system, variant, figures))
        shown = " ".join(f"{name}={number(value)}" for name, value in sorted(figures.items()) if name != "bytes")
        progress(f"{system} {variant} {workload}: {shown}")
        content = {"version": VERSION, "environment": self.environment, "samples": list(map(asdict, self.samples))}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(json.dumps(content, indent=1) + "\n")

    def values(self, workload: str, system: str, variant: str, figure: str) -> list[float]:
        wanted = (workload, system, variant)
        chosen = [each.figures for each in self.samples if (each.workload, each.system, each.variant) == wanted]
        return [figures[figure] for figures in chosen if figure in figures]

    @staticmethod
    def load(path: Path) -> "Results":
        try:
            content = json.loads(path.read_bytes())
            if content["version"] != VERSION:
                raise Failure(f"{path} has version {content['version']}, and this benchmark reads {VERSION}")
            return Results(path, content["environment"], [Sample(**sample) for sample in content["samples"]])
        except (ValueError, KeyError, TypeError) as error:
            raise Failure(f"{path} does not hold results of this benchmark: {error!r}") from error


def number(value: float) -> str:
    """About three significant digits."""
    decimals = (
        0 if abs(value) >= 100 or value == int(value) else 1 if abs(value) >= 10 else 2 if abs(value) >= 0.1 else 3
    )
    return f"{value:,.{decimals}f}"
