"""The pieces of the report's pages."""

from collections.abc import Sequence
from statistics import median

from .results import number


def section(title: str, heading: Sequence[str], rows: Sequence[Sequence[str]], note: str = "") -> str:
    """A titled table, or nothing if it has no rows."""
    if not rows:
        return ""
    lines = [f"| {' | '.join(row)} |" for row in [heading, *rows]]
    lines.insert(1, "|---" * len(heading) + "|")
    return "\n\n".join(filter(None, [f"## {title}", note, "\n".join(lines)])) + "\n\n"


def spread(values: Sequence[float]) -> str:
    """The median, and the range if there is one."""
    if len(values) < 2:
        return "".join(map(number, values))
    return f"{number(median(values))} ({number(min(values))} to {number(max(values))})"


def verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"
