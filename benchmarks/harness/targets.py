"""What the comparison reports, and the ratio of Skidway's figure to Kafka's that each should reach."""

from dataclasses import dataclass
from fractions import Fraction
from statistics import median

from .results import Results

DISK_SHARE = Fraction(7, 10)


@dataclass(frozen=True)
class Measure:
    title: str
    unit: str
    workload: str
    figure: str
    target: Fraction

    @property
    def more_is_better(self) -> bool:
        return self.unit == "MB/s"

    def values(self, results: Results, system: str, column: str) -> list[float]:
        return results.values(self.workload, system, "any" if self.workload == "startup" else column, self.figure)

    def best(self, values: list[float]) -> float:
        return max(values) if self.more_is_better else min(values)

    def meets(self, ours: list[float], theirs: list[float], target: Fraction) -> bool:
        bound = median(theirs) * target
        return median(ours) >= bound if self.more_is_better else median(ours) <= bound


LARGE = Measure("Write 1,000-byte records in 256 KiB batches", "MB/s", "large", "mb_per_s", Fraction(2))
LARGE_CPU = Measure("The nodes' CPU for 1,000-byte records", "s/GB", "large", "nodes_cpu_s_per_gb", Fraction(1, 3))
SMALL = Measure("Write 100-byte records in 16 KiB batches", "MB/s", "small", "mb_per_s", Fraction(2))
SMALL_CPU = Measure("The nodes' CPU for 100-byte records", "s/GB", "small", "nodes_cpu_s_per_gb", Fraction(1, 3))
READ = Measure("Read", "MB/s", "read", "mb_per_s", Fraction(1))
ONE_BY_ONE = Measure("One record from producer to consumer, mean", "ms", "one-by-one", "mean_ms", Fraction(1, 3))
PACED = Measure("p99 to the acknowledgement at 1,000 records/s", "ms", "paced", "p99_ms", Fraction(1, 2))
MEMORY = Measure("A broker's peak resident memory", "MiB", "memory", "peak_mib", Fraction(1, 10))
STARTUP = Measure("From starting to the first acknowledgement", "s", "startup", "seconds", Fraction(1, 10))
PRODUCE = Measure("`skidway produce` of a file of 77-byte lines", "MB/s", "produce", "mb_per_s", DISK_SHARE)

AGAINST_KAFKA = [LARGE, LARGE_CPU, SMALL, SMALL_CPU, READ, ONE_BY_ONE, PACED, MEMORY, STARTUP]
SPEEDS = [LARGE, SMALL, READ, ONE_BY_ONE, PACED]
