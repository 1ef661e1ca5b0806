"""Writes report.md and compare.svg from whichever parts have results in a directory, and prints the report."""

from pathlib import Path

from . import chart, compare_tables, costs_tables, interference_tables
from .processes import Failure, progress
from .results import Results

PAGES = {
    "compare": ("Side by side", compare_tables.render),
    "costs": ("Costs at 1x and 10x", costs_tables.render),
    "interference": ("Background work", interference_tables.render),
}


def write(directory: Path) -> None:
    report = ""
    for part, (title, render) in PAGES.items():
        path = directory / f"{part}.json"
        if not path.exists():
            continue
        results = Results.load(path)
        report += f"# {title}\n\n{setting(results)}\n\n{render(results)}"
        if part == "compare":
            (directory / "compare.svg").write_text(chart.render(results, setting(results)), encoding="utf-8")
    if not report:
        raise Failure(f"there are no results in {directory}: run a part first, or give --output")
    (directory / "report.md").write_text(report.rstrip() + "\n", encoding="utf-8")
    print(report, end="", flush=True)
    progress(f"the results and the report are in {directory}")


def setting(results: Results) -> str:
    hardware = "{cores} cores of {cpu}, {memory}, {file_system}, Linux {linux}."
    software = " Skidway {skidway}, Kafka {kafka}, {java}. {date}."
    scale = "" if results.environment["scale"] == "1" else " Scale {scale}."
    return (hardware + software + scale).format_map(results.environment)
